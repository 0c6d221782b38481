"""Times Transom in both hosts beside its peers, and writes results.json, results.md and a chart."""

import argparse
import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack, closing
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
    usual = [name for name in SUITES if name != "large"]
    add("--suites", nargs="+", choices=SUITES, default=usual, help="default: all but large (needs 22 GB)")
    add("--only", type=re.compile, default="", metavar="REGEX", help="only the workloads whose name matches")
    add(
        "--rows", type=float, default=2e7, help="headline rows; most other suites take a share (default: 2e7)"
    )
    add("--seed", type=int, default=1)
    add("--turns", type=int, default=5, help="how often the queries take turns (default: 5)")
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


class Run:
    """Gathers the figures. A workload with a wrong result gets none, and the others go on."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._hosts, self._peers, self._cores = options.hosts, options.peers, os.cpu_count() or 1
        self._turns = options.turns
        self.figures: list[Figure] = []
        self.wrong: list[str] = []

    def time(self, store: Store, workloads: Collection[Workload]) -> None:
        """Times the workloads of one data set, loading it once for each number of threads."""
        with ExitStack() as stack:
            engines = {
                threads: stack.enter_context(closing(self._engines(store, threads or self._cores)))
                for threads in {workload.threads for workload in workloads}
            }
            timings: list[measure.Timing] = []
            for workload in workloads:
                entries = measure.entries(workload, store, self._hosts, self._peers)
                entries += measure.floor(workload, self._hosts, engines[workload.threads])
                try:
                    timings += measure.first_turn(workload, entries, engines[workload.threads])
                except measure.WrongResult as error:
                    self.wrong.append(str(error))
            self._record(measure.best_times(timings, self._turns))

    def weigh(self, store: Store, workloads: Collection[Workload]) -> None:
        own = [host for host in self._hosts if host in self._peers]
        for workload in workloads:
            entries = measure.entries(workload, store, self._hosts, own)
            self._record(measure.peaks(workload, entries, store, self._cores))

    def watch(self, store: Store, workloads: Collection[Workload]) -> None:
        with closing(self._engines(store, self._cores)) as engines:
            for workload in workloads:
                entries = measure.entries(workload, store, self._hosts, ())
                self._record(measure.serial_shares(workload, entries, engines, self._cores, self._turns))

    def _engines(self, store: Store, threads: int) -> Engines:
        return Engines(store, threads, extension="duckdb" in self._hosts)

    def _record(self, figures: list[Figure]) -> None:
        for figure in figures:
            who = f"{'transom in ' if figure.ours else ''}{figure.engine}, {figure.form}"
            print(f"{figure.workload:32} {who:36} {figure.value:10.4g} {figure.unit}", file=sys.stderr)
        self.figures += figures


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
    watched: defaultdict[Dataset, list[Workload]] = defaultdict(list)
    for name, workloads in chosen.items():
        for workload in workloads:
            if (untimed := {"MB": weighed, "%": watched}.get(SUITES[name].unit)) is not None:
                untimed[workload.data].append(workload)
                continue
            timed[workload.data][workload.name] = workload
            if baseline := workload.baseline:
                timed[baseline.data].setdefault(baseline.name, baseline)

    options.output.mkdir(parents=True, exist_ok=True)
    run = Run(options)
    for dataset in dict.fromkeys([*timed, *weighed, *watched]):
        with closing(Store(dataset, options.seed)) as store:
            run.time(store, timed[dataset].values())
            run.weigh(store, weighed[dataset])
            run.watch(store, watched[dataset])
        results = {
            "machine": report.machine(),
            "seed": options.seed,
            "figures": [asdict(f) for f in run.figures],
        }
        (options.output / "results.json").write_text(json.dumps(results, indent=1))

    tables = [report.table(SUITES[name], workloads, run.figures) for name, workloads in chosen.items()]
    text = "\n".join([f"{report.machine()}\n", *tables])
    (options.output / "results.md").write_text(text)
    print(text)
    if "headline" in chosen:
        from . import chart

        chart.draw(
            chosen["headline"],
            report.Figures(run.figures, "seconds"),
            options.chart or options.output / "headline.svg",
        )
    if run.wrong:
        sys.exit("\n".join(run.wrong))


if __name__ == "__main__":
    main()
