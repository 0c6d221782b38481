"""Times Transom in both hosts beside its peers, and writes results.json, results.md and a chart."""

import argparse
import json
import os
import re
import sys
from collections import defaultdict
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from . import measure, report
from .data import ROOT, Dataset, Store
from .engines import Engines
from .suites import SUITES
from .workload import HOSTS, PEERS, Figure, Workload


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench BENCH=", description=__doc__)
    add = parser.add_argument
    add("--suites", nargs="+", choices=SUITES, default=list(SUITES), help="default: all")
    add("--only", type=re.compile, default="", metavar="REGEX", help="only the workloads whose name matches")
    add(
        "--rows", type=float, default=2e7, help="headline rows; most other suites take a share (default: 2e7)"
    )
    add("--seed", type=int, default=1)
    add("--hosts", nargs="+", choices=HOSTS, default=HOSTS, help="where ours runs (default: both)")
    add(
        "--peers",
        nargs="*",
        choices=PEERS,
        default=PEERS,
        help="with none, only ours is timed (default: all)",
    )
    add("--output", type=Path, default=ROOT / "target/bench", help="the folder for the results")
    add("--chart", type=Path, help="where to draw the headline chart (default: in that folder)")
    return parser.parse_args()


def measure_dataset(
    store: Store, timed: list[Workload], weighed: list[Workload], options: argparse.Namespace
) -> list[Figure]:
    """Measures the workloads of one data set, loading it once for each number of threads."""
    cores = os.cpu_count() or 1
    figures: list[Figure] = []

    def record(new: list[Figure]) -> None:
        for figure in new:
            who = f"{'transom in ' if figure.ours else ''}{figure.engine}, {figure.form}"
            print(f"{figure.workload:32} {who:36} {figure.value:10.4g} {figure.unit}", file=sys.stderr)
        figures.extend(new)

    for threads in dict.fromkeys(workload.threads for workload in timed):
        with closing(Engines(store, threads or cores, extension="duckdb" in options.hosts)) as engines:
            for workload in (workload for workload in timed if workload.threads == threads):
                record(
                    measure.times(
                        workload, measure.entries(workload, store, options.hosts, options.peers), engines
                    )
                )
    for workload in weighed:
        own = [host for host in options.hosts if host in options.peers]
        record(measure.peaks(workload, measure.entries(workload, store, options.hosts, own), store, cores))
    return figures


def main() -> None:
    options = parse_arguments()
    offered = {name: SUITES[name].workloads(int(options.rows)) for name in options.suites}
    matching = {
        name: [w for w in workloads if options.only.search(w.name)] for name, workloads in offered.items()
    }
    chosen = {name: workloads for name, workloads in matching.items() if workloads}
    if not chosen:
        names = dict.fromkeys(workload.name for workloads in offered.values() for workload in workloads)
        sys.exit(f"no workload matches {options.only.pattern!r}. There are: {'; '.join(names)}")

    timed: defaultdict[Dataset, dict[str, Workload]] = defaultdict(dict)
    weighed: defaultdict[Dataset, list[Workload]] = defaultdict(list)
    for name, workloads in chosen.items():
        for workload in workloads:
            if SUITES[name].unit == "MB":
                weighed[workload.data].append(workload)
                continue
            timed[workload.data][workload.name] = workload
            if baseline := workload.baseline:
                timed[baseline.data].setdefault(baseline.name, baseline)

    options.output.mkdir(parents=True, exist_ok=True)
    figures: list[Figure] = []
    for dataset in dict.fromkeys([*timed, *weighed]):
        with closing(Store(dataset, options.seed)) as store:
            figures += measure_dataset(store, list(timed[dataset].values()), weighed[dataset], options)
        results = {"machine": report.machine(), "seed": options.seed, "figures": [asdict(f) for f in figures]}
        (options.output / "results.json").write_text(json.dumps(results, indent=1))

    tables = [report.table(SUITES[name], workloads, figures) for name, workloads in chosen.items()]
    text = "\n".join([f"{report.machine()}\n", *tables])
    (options.output / "results.md").write_text(text)
    print(text)
    if "headline" in chosen:
        from . import chart

        chart.draw(
            chosen["headline"],
            report.Figures(figures, "seconds"),
            options.chart or options.output / "headline.svg",
        )


if __name__ == "__main__":
    main()
