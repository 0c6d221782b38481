"""The suites, by the names that select them."""

from ..workload import Suite
from . import aggregates, headline, shapes, windows

SUITES = {
    "headline": Suite("Headline", headline.workloads, "M rows/s", "fastest peer"),
    "memory": Suite("Peak memory above the loaded data", headline.in_the_hosts, "MB", "host's own"),
    "windows": Suite("Kinds of window", windows.workloads, "M rows/s", "fastest peer"),
    "aggregates": Suite("Aggregates", aggregates.workloads, "ms", "host's own"),
    "event-time": Suite("Watermarks, with 5% of rows out of order", shapes.event_time, "M rows/s", "nothing"),
    "wide": Suite("Other shapes of input", shapes.wide, "ms", "host's own"),
    "grains": Suite("Few and many groups, in any order", shapes.grains, "ms", "host's own"),
    "threads": Suite("One thread against all", shapes.threads, "ms", "nothing"),
    "serial": Suite("CPU time spent on one core alone", shapes.ours_alone, "%", "nothing"),
    "large": Suite("Ten times the rows", shapes.large, "ms", "host's own"),
}
