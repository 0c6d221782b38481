"""SQL that several suites share: ours, and the fastest spelling that we know for each peer."""

MINUTE = {
    "duckdb": "date_trunc('minute', ts)",
    "datafusion": "date_bin(INTERVAL '1 minute', ts)",
    "clickhouse": "toStartOfMinute(ts)",
}
OPEN_AND_CLOSE = {
    "duckdb": ("arg_min(price, ts)", "arg_max(price, ts)"),
    "datafusion": ("first_value(price ORDER BY ts)", "last_value(price ORDER BY ts)"),
    "clickhouse": ("argMin(price, ts)", "argMax(price, ts)"),
}
VWAP = "sum(price * volume) / sum(volume)"

TUMBLE = "tumble('t', 'ts', '1 minute'"
BARS = (
    "first(price) AS o, max(price) AS h, min(price) AS l, last(price) AS c, "
    "sum(volume) AS v, vwap(price, volume) AS vwap"
)
TRADE = "ts, price, volume"
MOVING = "sum(volume) AS v, max(price) AS h, avg(price) AS a"
# MOVING for one slice, and for a window of slices.
MOVING_PARTS = "sum(volume) AS v, max(price) AS h, sum(price) AS s, count(*) AS n"
MOVING_MERGED = "sum(v), max(h), sum(s) / sum(n)"


def listed(*items: str) -> str:
    return ", ".join(item for item in items if item)


def hop_call(minutes: int) -> str:
    return f"hop('t', 'ts', '1 minute', '{minutes} minutes'"


def ours(call: str, metrics: str, keys: str = "sym", options: str = "") -> str:
    """The aggregating form of `call`, which is left unclosed. Like the peers it gives one bound."""
    arguments = listed(call, keys and f"by => '{keys}'", f"metrics => '{metrics}'", options)
    return f"SELECT * EXCLUDE (window_end) FROM {arguments})"


def grouped(call: str, metrics: str, keys: str = "sym") -> str:
    """The row form of `call`, with an ordinary GROUP BY."""
    return (
        f"SELECT {listed('window_start', keys, metrics)} FROM {call}) GROUP BY {listed('window_start', keys)}"
    )


def group_by(bucket: str, metrics: str, keys: str = "sym", source: str = "t") -> str:
    return f"SELECT {listed(f'{bucket} AS w', keys, metrics)} FROM {source} GROUP BY {listed(keys, 'w')}"


def scan(columns: str, source: str = "t") -> str:
    """One number, for which DuckDB reads all the rows of `columns` and compares none."""
    firsts = (f"first({column})" for column in columns.split(", "))
    return f"SELECT hash({listed(*firsts)}) FROM {source}"


def bar_metrics(peer: str, vwap: str = VWAP) -> str:
    first, last = OPEN_AND_CLOSE[peer]
    return f"{first} AS o, max(price) AS h, min(price) AS l, {last} AS c, sum(volume) AS v, {vwap} AS vwap"


def _copies(peer: str, minute: str, count: int, metrics: str, source: str) -> str:
    """Groups `source` once for each of the `count` windows that hold its `minute`."""
    match peer:
        case "duckdb":
            return group_by(f"{minute} - to_minutes(i)", metrics, source=f"{source}, range({count}) r(i)")
        case "datafusion":
            start = f"CAST({minute} AS BIGINT) - value * 60000000"
            return group_by(start, metrics, source=f"{source} CROSS JOIN range({count})")
        case _:
            return group_by(f"{minute} - 60 * arrayJoin(range({count}))", metrics, source=source)


def hop_by_copying(peer: str, minutes: int, metrics: str) -> str:
    """A hop that copies every row into each of its windows."""
    return _copies(peer, MINUTE[peer], minutes, metrics, "t")


def hop_by_panes(peer: str, minutes: int, parts: str, merged: str) -> str:
    """A hop that aggregates `parts` by minute, and copies only those."""
    panes = f"(SELECT {MINUTE[peer]} AS m, sym, {parts} FROM t GROUP BY m, sym)"
    return _copies(peer, "m", minutes, merged, panes)
