"""The headline figures as a bar chart."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure as Canvas

from .report import NAMES, Figures
from .workload import Workload

COLOURS = {"Transom in DuckDB": "#d9a400", "Transom in DataFusion": "#2b6cb0", "fastest peer": "#9aa0a6"}
BAR = 0.27


def draw(workloads: list[Workload], figures: Figures, path: Path) -> None:
    """Draws each workload's speeds relative to its fastest peer. Those without a peer are left out."""
    rivals = [(workload, peer) for workload in workloads if (peer := figures.best(workload))]
    if not rivals:
        return
    canvas = Canvas(figsize=(8, 1 + 0.7 * len(rivals)), layout="constrained")
    axes = canvas.subplots()
    legend = {}
    for row, (workload, peer) in enumerate(rivals):
        contenders = (figures.ours(workload, "duckdb"), figures.ours(workload, "datafusion"), peer)
        for slot, (figure, (series, colour)) in enumerate(zip(contenders, COLOURS.items(), strict=True)):
            if figure:
                gain = peer.value / figure.value
                legend[series] = axes.barh(row + (slot - 1) * BAR, gain, BAR, color=colour, label=series)
                name = f"{gain:.1f}x" if figure.ours else NAMES[figure.engine]
                label = f"{name}, {figure.rows / figure.value / 1e6:,.1f} M rows/s"
                axes.bar_label(legend[series], [label], padding=3, fontsize=8)
    axes.set_yticks(range(len(rivals)), [workload.name for workload, _ in rivals])
    axes.invert_yaxis()
    axes.margins(x=0.25, y=0.02)
    axes.set_xlabel(f"speed relative to the fastest peer, {rivals[0][1].rows:,} rows")
    axes.spines[["top", "right"]].set_visible(False)
    canvas.legend(handles=list(legend.values()), loc="outside upper center", ncols=3, frameon=False)
    # Text stays text and nothing is random or dated, so that the file is small and its diffs readable.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "transom"}):
        canvas.savefig(path, metadata={"Date": None})
