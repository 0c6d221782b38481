"""The figures as Markdown tables."""

import os
import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from .workload import FLOOR, GROUP_BY, HOSTS, METRICS, PEERS, Figure, Suite, Workload

NAMES = {"duckdb": "DuckDB", "datafusion": "DataFusion", "polars": "Polars", "clickhouse": "ClickHouse"}


def machine() -> str:
    """The hardware and the peers' versions, in a sentence."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    model = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    peers = ", ".join(
        f"{package} {version(package)}" for package in ("duckdb", "datafusion", "polars", "chdb")
    )
    return f"{model}, {os.cpu_count()} cores; {peers}."


class Figures:
    """The figures of one unit, with the ways to pick among them."""

    def __init__(self, figures: Iterable[Figure], unit: str) -> None:
        self._all = [figure for figure in figures if figure.unit == unit]

    def ours(self, workload: Workload, host: str, form: str = METRICS) -> Figure | None:
        wanted = (workload.name, host, True, form)
        return next((f for f in self._all if (f.workload, f.engine, f.ours, f.form) == wanted), None)

    def best(self, workload: Workload, peers: Iterable[str] = PEERS) -> Figure | None:
        own = (f for f in self._all if f.workload == workload.name and not f.ours and f.engine in peers)
        return min(own, key=lambda figure: figure.value, default=None)


def _amount(figure: Figure | None, unit: str) -> str:
    if figure is None:
        return ""
    if unit == "M rows/s":
        amount = figure.rows / figure.value / 1e6
    else:
        amount = figure.value * {"ms": 1e3, "MB": 1e-6, "%": 100}[unit]
    return f"{amount:,.0f}" if amount >= 100 else f"{amount:.1f}"


def _ratio(top: Figure | None, bottom: Figure | None) -> str:
    return f"{top.value / bottom.value:.2f}x" if top and bottom and bottom.value else ""


def _cells(suite: Suite, workload: Workload, figures: Figures) -> dict[str, str]:
    ours = {host: figures.ours(workload, host) for host in HOSTS}
    fused = figures.ours(workload, "datafusion", GROUP_BY)
    cells = {"workload": workload.name, "rows": f"{workload.data.rows:,}"}
    cells |= {f"Transom in {NAMES[host]}": _amount(ours[host], suite.unit) for host in HOSTS}
    cells |= {"as GROUP BY": _amount(fused, suite.unit)}
    cells |= {NAMES[peer]: _amount(figures.best(workload, [peer]), suite.unit) for peer in PEERS}
    if suite.against != "nothing":
        for host in HOSTS:
            rival = figures.best(workload, [host] if suite.against == "host's own" else PEERS)
            cells[f"gain in {NAMES[host]}"] = _ratio(rival, ours[host])
            cells[f"gain at {NAMES[host]}'s floor"] = _ratio(rival, figures.ours(workload, host, FLOOR))
    cells["cost of GROUP BY"] = _ratio(fused, ours["datafusion"])
    cells["baseline"] = workload.baseline.name if workload.baseline else ""
    for host in HOSTS:
        cells[f"cost in {NAMES[host]}"] = _ratio(
            ours[host], figures.ours(workload.baseline, host) if workload.baseline else None
        )
    return cells


def table(suite: Suite, workloads: list[Workload], measured: list[Figure]) -> str:
    """One suite's section, without the columns that nothing was measured for."""
    figures = Figures(measured, {"MB": "bytes", "%": "share"}.get(suite.unit, "seconds"))
    rows = [_cells(suite, workload, figures) for workload in workloads]
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    rule = ["---" if column in ("workload", "baseline") else "--:" for column in columns]
    lines = [columns, rule, *([row[column] for column in columns] for row in rows)]
    legend = f"In {suite.unit}."
    if any(column.startswith("gain") for column in columns):
        legend += f" Gain is over the {suite.against} query: under 1x is a loss."
    if any(column.endswith("floor") for column in columns):
        legend += " The floor is the host's scan and output, with no work between them."
    if "baseline" in columns:
        legend += " Cost is our time over our time on the baseline."
    return f"### {suite.title}\n\n{legend}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)
