"""The generated trades, and the files from which the engines load them."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parents[2]
SECOND = 10**6
MARKET_OPEN = 1_704_187_800 * SECOND
TRADING_DAY = 23_400 * SECOND
YEAR = 366 * 86_400 * SECOND
BATCH_ROWS = 8192


@dataclass(frozen=True)
class Trades:
    """Columns ts, sym, price and volume. No two times are equal, so first and last have one answer."""

    rows: int
    # The n-th most traded symbol has 1 / sqrt(n) of the first one's rows.
    keys: int = 1000
    # "nearly" holds back one row in twenty by up to two seconds.
    order: Literal["time", "nearly", "key", "shuffled"] = "time"
    # "two" adds a column venue.
    key: Literal["short", "long", "integer", "two"] = "short"
    price: Literal["float", "half null", "decimal"] = "float"
    span: int = TRADING_DAY
    zone: str | None = None

    def generate(self, seed: int) -> pa.Table:
        rng, rows = np.random.default_rng(seed), self.rows
        ts = MARKET_OPEN + np.sort(rng.integers(0, self.span - rows, rows)) + np.arange(rows)
        if self.order == "shuffled":
            rng.shuffle(ts)
        elif self.order == "nearly":
            delay = rng.integers(0, 2 * SECOND, rows) * (rng.random(rows) < 0.05)
            ts = ts[np.argsort(ts + delay, kind="stable")]
        share = np.arange(1, self.keys + 1) ** -0.5
        rank = rng.choice(self.keys, rows, p=share / share.sum())
        if self.order == "key":
            by_key = np.argsort(rank, kind="stable")
            ts, rank = ts[by_key], rank[by_key]
        numbers = rng.permutation(self.keys)
        prefix = "plant-07/line-12/vibration-sensor-" if self.key == "long" else "S"
        symbols = pa.array(numbers if self.key == "integer" else [f"{prefix}{n:06d}" for n in numbers])
        prices = rng.normal(100, 5, rows).round(2)
        price = pa.array(prices, mask=rng.random(rows) < 0.5 if self.price == "half null" else None)
        columns = {
            "ts": pa.array(ts, pa.timestamp("us", self.zone)),
            "sym": symbols.take(rank),
            "price": price.cast(pa.decimal128(10, 2)) if self.price == "decimal" else price,
            "volume": rng.integers(1, 1000, rows),
        }
        if self.key == "two":
            columns["venue"] = pa.array(["XNYS", "XNAS", "BATS", "IEXG"]).take(rng.integers(0, 4, rows))
        return pa.table(columns)


@dataclass(frozen=True)
class Flights:
    """The real departures of examples/data."""

    rows: int = 336_776

    def generate(self, _seed: int) -> pa.Table:
        return pq.read_table(ROOT / "examples/data/flights.parquet")


Dataset = Trades | Flights


class Store:
    """One data set in each form that an engine loads. Each form is made once, when first asked for."""

    def __init__(self, dataset: Dataset, seed: int) -> None:
        self.table = pa.Table.from_batches(dataset.generate(seed).to_batches(65_536))
        self._scratch = tempfile.TemporaryDirectory(prefix="transom-bench-")
        self.folder = Path(self._scratch.name)

    def close(self) -> None:
        self._scratch.cleanup()

    def partitions(self, count: int) -> list[list[pa.RecordBatch]]:
        """Up to `count` consecutive runs of batches, as DataFusion holds a table in memory."""
        batches = self.table.to_batches(BATCH_ROWS)
        runs = (batches[len(batches) * n // count : len(batches) * (n + 1) // count] for n in range(count))
        return [run for run in runs if run]

    def arrow_files(self, count: int) -> list[Path]:
        """A file for each of the partitions."""
        paths = []
        for number, batches in enumerate(self.partitions(count)):
            paths.append(self.folder / f"{number}-of-{count}.arrow")
            if not paths[-1].exists():
                with pa.ipc.new_file(paths[-1], self.table.schema) as file:
                    file.write_table(pa.Table.from_batches(batches))
        return paths

    @cached_property
    def parquet(self) -> Path:
        path = self.folder / "t.parquet"
        pq.write_table(self.table, path, row_group_size=122_880)
        return path

    @cached_property
    def database(self) -> Path:
        """A checkpointed DuckDB file."""
        path = self.folder / "trades.db"
        with duckdb.connect(path) as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.from_arrow(self.table).create("t")
        return path
