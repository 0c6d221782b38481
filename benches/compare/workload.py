"""What is timed, and what came of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from .data import Dataset

HOSTS = ("duckdb", "datafusion")
PEERS = (*HOSTS, "polars", "clickhouse")
# The forms in which a query of ours is written.
METRICS, GROUP_BY = "metrics", "GROUP BY"
# The form that only reads the input and hands over a result that was stored before.
FLOOR = "floor"
# Stands for the data's Parquet file in a query.
PARQUET = "'t.parquet'"
Unit = Literal["seconds", "bytes", "share"]

# SQL over the table t, or a Polars query.
Query = str | Callable[[pl.LazyFrame], pl.LazyFrame]
# By peer, the ways to write one query there, by name.
Peers = Mapping[str, Mapping[str, Query]]


@dataclass(frozen=True)
class Workload:
    """One question, asked of every engine. Ours and DuckDB's own give the same columns."""

    name: str
    data: Dataset
    ours: str
    peers: Peers = field(default_factory=dict)
    # The row form with an ordinary GROUP BY, which DataFusion fuses.
    group_by: str | None = None
    # How many of the first columns tell the result's rows apart.
    identity: int = 2
    # False if DuckDB's own query may rightly give other values.
    comparable: bool = True
    # The workload of ours whose cost this one's is measured against.
    baseline: "Workload | None" = None
    # None is every core.
    threads: int | None = None
    # A DuckDB query that reads the same input and does nothing with it. With one, the floor is timed.
    scan: str | None = None


@dataclass(frozen=True)
class Suite:
    """The workloads of one table of the report."""

    title: str
    # Makes the workloads, from the number of rows that the headline workloads have.
    workloads: Callable[[int], list[Workload]]
    unit: Literal["M rows/s", "ms", "MB", "%"]
    against: Literal["fastest peer", "host's own", "nothing"]


@dataclass(frozen=True)
class Figure:
    """One query's best time, its peak memory or its serial share."""

    workload: str
    rows: int
    engine: str
    ours: bool
    form: str
    value: float
    unit: Unit
