"""Checks and times a workload's queries, or measures their memory."""

import multiprocessing
import os
import time
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from .data import Store
from .digest import Digest
from .engines import DuckDb, Engine, Engines, Shell, quote
from .workload import FLOOR, GROUP_BY, METRICS, PARQUET, Figure, Query, Unit, Workload

# To even out noise, a query runs until it has taken this long in all, or a second per so many rows.
QUICK_SECONDS, ROWS_PER_SECOND = 0.1, 20_000_000
# A peer's query runs only once if it takes this long and another's is this many times faster.
SLOW_SECONDS, HOPELESS = 1.0, 1.5
# The system counts CPU time in hundredths of a second.
SERIAL_SECONDS = 1.0


class WrongResult(Exception):
    """Two queries that should give the same rows did not."""


@dataclass(frozen=True)
class Entry:
    """One query in one engine."""

    engine: str
    ours: bool
    form: str
    query: Query


@dataclass(frozen=True)
class Timing:
    """An entry of a workload, and the seconds that its runs have taken."""

    workload: Workload
    entry: Entry
    engines: Engines
    runs: list[float]
    is_hopeless: bool


def _figure(workload: Workload, entry: Entry, value: float, unit: Unit) -> Figure:
    return Figure(workload.name, workload.data.rows, entry.engine, entry.ours, entry.form, value, unit)


def _located(query: str, store: Store) -> str:
    return query.replace(PARQUET, quote(store.parquet)) if PARQUET in query else query


def entries(workload: Workload, store: Store, hosts: Collection[str], peers: Collection[str]) -> list[Entry]:
    """The peers' queries, then ours."""
    chosen = [
        Entry(peer, False, form, _located(query, store) if isinstance(query, str) else query)
        for peer, forms in workload.peers.items()
        if peer in peers
        for form, query in forms.items()
    ]
    chosen += [Entry(host, True, METRICS, _located(workload.ours, store)) for host in hosts]
    if workload.group_by and "datafusion" in hosts:
        chosen.append(Entry("datafusion", True, GROUP_BY, workload.group_by))
    return chosen


def floor(workload: Workload, hosts: Collection[str], engines: Engines) -> list[Entry]:
    """DuckDB's scan and output, around windows that cost nothing. DataFusion's copy nothing."""
    if not workload.scan or "duckdb" not in hosts:
        return []
    engine = engines.get("duckdb", ours=True)
    assert isinstance(engine, DuckDb)
    result, scan = (
        engine.store(_located(workload.ours, engines.store)),
        _located(workload.scan, engines.store),
    )
    return [Entry("duckdb", True, FLOOR, f"FROM {result} WHERE ({scan}) <> 0")]


def _seconds(engine: Engine, query: Query) -> float:
    engine.forget()
    start = time.perf_counter()
    engine.run(query)
    return time.perf_counter() - start


def first_turn(workload: Workload, chosen: list[Entry], engines: Engines) -> list[Timing]:
    """Runs every query once, checking ours against DuckDB's own or else each other."""
    first: list[float] = []
    reference: tuple[Entry, Digest] | None = None
    for entry in chosen:
        engine = engines.get(entry.engine, entry.ours)
        first.append(_seconds(engine, entry.query))
        if entry.ours or (reference is None and entry.engine == "duckdb" and workload.comparable):
            digest = Digest.of(engine.result(), workload.identity)
            reference = reference or (entry, digest)
            if not digest.agrees_with(reference[1]):
                engine.forget()
                raise WrongResult(f"{workload.name}: the results differ\n{entry}\n{digest}\n{reference}")
        engine.forget()

    fastest_peer = min((took for entry, took in zip(chosen, first, strict=True) if not entry.ours), default=0)
    too_slow = max(SLOW_SECONDS, HOPELESS * fastest_peer)
    return [
        Timing(workload, entry, engines, [took], is_hopeless=not entry.ours and took > too_slow)
        for entry, took in zip(chosen, first, strict=True)
    ]


def best_times(timings: list[Timing], turns: int) -> list[Figure]:
    """Gives the queries their other turns, one after another, so that the machine's drift reaches all."""
    for turn in range(2, turns + 1):
        for timing in (timing for timing in timings if not timing.is_hopeless):
            entry, runs = timing.entry, timing.runs
            engine = timing.engines.get(entry.engine, entry.ours)
            seconds = max(QUICK_SECONDS, timing.workload.data.rows / ROWS_PER_SECOND) * turn / turns
            runs.append(_seconds(engine, entry.query))
            while sum(runs) < seconds:
                runs.append(_seconds(engine, entry.query))
            engine.forget()
    return [_figure(timing.workload, timing.entry, min(timing.runs), "seconds") for timing in timings]


def _cpu_seconds(pid: int) -> float:
    """Linux only."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _serial_share(engine: Engine, query: Query, cores: int) -> float:
    """The share of a query's CPU time that it would have if cores idled only while one worked alone."""
    pid = engine.process.pid if isinstance(engine, Shell) else os.getpid()
    wall = busy = 0.0
    while wall < SERIAL_SECONDS:
        engine.forget()
        before = _cpu_seconds(pid)
        wall += _seconds(engine, query)
        busy += _cpu_seconds(pid) - before
    engine.forget()
    return (cores * wall - busy) / max(cores - 1, 1) / busy


def serial_shares(
    workload: Workload, chosen: list[Entry], engines: Engines, cores: int, turns: int
) -> list[Figure]:
    """The least share of some turns. Other tenants, and waiting for fresh memory, only add to it."""
    shares: list[list[float]] = [[] for _ in chosen]
    for _ in range(turns):
        for entry, own in zip(chosen, shares, strict=True):
            own.append(_serial_share(engines.get(entry.engine, entry.ours), entry.query, cores))
    return [_figure(workload, entry, min(own), "share") for entry, own in zip(chosen, shares, strict=True)]


def _peak_growth(pid: int, engine: Engine, query: Query) -> int:
    """How far a query raises the resident memory of process `pid`, in bytes. Linux only."""

    def high_water() -> int:
        fields = Path(f"/proc/{pid}/status").read_text().split()
        return int(fields[fields.index("VmHWM:") + 1]) * 1024

    # This code brings the high-water mark down to the present size.
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    before = high_water()
    engine.run(query)
    return high_water() - before


def _peak_in_duckdb(database: Path, threads: int, query: Query) -> int:
    with closing(DuckDb(database, threads, extension=True)) as engine:
        return _peak_growth(os.getpid(), engine, query)


def peaks(workload: Workload, chosen: list[Entry], store: Store, threads: int) -> list[Figure]:
    """Runs each query in a new process of its host, where no earlier query has left memory to reuse."""
    figures = []
    for entry in chosen:
        if entry.engine == "duckdb":
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                peak = process.submit(_peak_in_duckdb, store.database, threads, entry.query).result()
        else:
            with closing(Shell(store, threads)) as shell:
                peak = _peak_growth(shell.process.pid, shell, entry.query)
        figures.append(_figure(workload, entry, peak, "bytes"))
    return figures
