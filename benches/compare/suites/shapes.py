"""The headline queries on other input, with watermarks, and at other sizes and thread counts."""

from dataclasses import replace

from ..data import Flights, Trades
from ..workload import HOSTS, PARQUET, Workload
from . import headline, sql


def _only_ours(workload: Workload) -> Workload:
    return replace(workload, peers={}, group_by=None, scan=None)


def event_time(rows: int) -> list[Workload]:
    data = Trades(rows // 2, order="nearly")
    watermark, tight = "watermark => '5 seconds'", "watermark => '1 second', on_late => 'drop'"

    def pair(name: str, plain: str, *timed: tuple[str, str]) -> list[Workload]:
        baseline = Workload(f"{name}, no watermark", data, plain)
        return [
            baseline,
            *(Workload(f"{name}, {how}", data, query, baseline=baseline) for how, query in timed),
        ]

    def bars(options: str = "") -> str:
        return sql.ours(sql.TUMBLE, sql.BARS, options=options)

    def hop(options: str = "") -> str:
        return sql.ours(sql.hop_call(60), sql.MOVING, options=options)

    def session(options: str = "") -> str:
        return headline.session("", data, options).ours

    return [
        *pair("bars", bars(), ("watermark", bars(watermark)), ("key_watermark", bars(f"key_{watermark}"))),
        *pair("hop-60", hop(), ("watermark", hop(watermark)), ("rows behind it", hop(tight))),
        *pair("session", session(), ("watermark", session(watermark)), ("rows behind it", session(tight))),
    ]


def _bars(
    name: str, data: Trades, keys: str = "sym", table: str = "'t'", condition: str = "", unit: str = "minute"
) -> Workload:
    vwap = {
        "float": sql.VWAP,
        "half null": "sum(price * volume) / sum(CASE WHEN price IS NOT NULL THEN volume END)",
        "decimal": "CAST(sum(price * volume) AS DOUBLE) / sum(volume)",
    }[data.price]
    source = (table if table == PARQUET else "t") + (condition and f" WHERE {condition}")
    buckets = {host: sql.MINUTE[host].replace("minute", unit) for host in HOSTS}
    own = {host: sql.group_by(buckets[host], sql.bar_metrics(host, vwap), keys, source) for host in HOSTS}
    if data.price == "half null":
        own["duckdb"] = own["duckdb"].replace("arg_min", "arg_min_null").replace("arg_max", "arg_max_null")
    if data.zone:
        own["duckdb"] = own["duckdb"].replace(sql.MINUTE["duckdb"], "time_bucket(INTERVAL 1 MINUTE, ts)")
    options = sql.listed(
        condition and f"filter => '{condition}'", f"timezone => '{data.zone}'" if data.zone else ""
    )
    ours = sql.ours(f"tumble({table}, 'ts', '1 {unit}'", sql.BARS, keys, options)
    identity = 2 + keys.count(",") if keys else 1
    peers = {host: {"group by": own[host]} for host in HOSTS}
    return Workload(
        name, data, ours, peers, identity=identity, scan=sql.scan(sql.listed(sql.TRADE, keys), source)
    )


def _hour_by_second(data: Trades) -> Workload:
    """3,600-fold overlap, where the hosts do best with a window frame over one row a second."""

    def framed(second: str, start: str) -> dict[str, str]:
        panes = f"SELECT {second} AS w, {sql.MOVING_PARTS} FROM t GROUP BY w"
        seconds = (
            "SELECT unnest(range(a - 3599, z + 1)) AS w FROM (SELECT min(w) AS a, max(w) AS z FROM panes)"
        )
        return {
            "frame": f"""WITH panes AS ({panes}), seconds AS ({seconds})
            SELECT {start}, sum(v) OVER hour, max(h) OVER hour, sum(s) OVER hour / sum(n) OVER hour
            FROM seconds LEFT JOIN panes USING (w)
            WINDOW hour AS (ORDER BY w ROWS BETWEEN CURRENT ROW AND 3599 FOLLOWING)"""
        }

    peers = {
        "duckdb": framed("epoch_us(ts) // 1000000", "make_timestamp(w * 1000000)"),
        "datafusion": framed("CAST(ts AS BIGINT) / 1000000", "to_timestamp_seconds(w)"),
    }
    return Workload(
        "overlap 3,600",
        data,
        sql.ours("hop('t', 'ts', '1 second', '1 hour'", sql.MOVING, ""),
        peers,
        identity=1,
        scan=sql.scan(sql.TRADE),
    )


def _same_metrics(
    name: str, data: Trades | Flights, metrics: str, columns: str, keys: str, unit: str, source: str = "t"
) -> Workload:
    buckets = {
        "duckdb": f"time_bucket(INTERVAL '1 {unit}', ts)",
        "datafusion": f"date_bin(INTERVAL '1 {unit}', ts)",
    }
    buckets = sql.MINUTE if unit == "minute" else buckets
    peers = {host: {"group by": sql.group_by(buckets[host], metrics, keys, source)} for host in HOSTS}
    ours = sql.ours(f"tumble('t', 'ts', '1 {unit}'", metrics, keys)
    return Workload(name, data, ours, peers, scan=sql.scan(sql.listed(columns, keys)))


def _row_form(data: Trades) -> Workload:
    peers = {
        host: {"select": f"SELECT *, w + INTERVAL '1 minute' FROM (SELECT *, {sql.MINUTE[host]} AS w FROM t)"}
        for host in HOSTS
    }
    return Workload(
        "row form", data, f"SELECT * FROM {sql.TUMBLE})", peers, scan=sql.scan(f"{sql.TRADE}, sym")
    )


def wide(rows: int) -> list[Workload]:
    data = Trades(rows // 10)
    columns = ("price", "volume", "price * volume", "price - 100", "volume % 100")
    calls = [
        f"{name}({column})" for name in ("sum", "avg", "min", "max", "var_pop", "count") for column in columns
    ]
    thirty = ", ".join(f"{call} AS m{number}" for number, call in enumerate(calls))
    delays = "count(*) AS n, avg(dep_delay) AS mean, max(dep_delay) AS worst, sum(distance) AS miles"
    return [
        _bars("10,000 rows", Trades(10_000, keys=10)),
        _bars("a twentieth of the rows", Trades(rows // 20)),
        _bars("1 key", replace(data, keys=1)),
        _bars("30 keys", replace(data, keys=30)),
        _bars("10,000 keys", replace(data, keys=10_000)),
        _bars("as many keys as rows", Trades(rows // 4, keys=rows // 4)),
        _bars("long strings", replace(data, key="long")),
        _bars("two keys", replace(data, key="two"), "sym, venue"),
        _bars("integer keys", replace(data, key="integer")),
        _bars("sorted by key", replace(data, order="key")),
        _bars("nearly ordered", replace(data, order="nearly")),
        _bars("half NULLs", replace(data, price="half null")),
        _bars("decimals", replace(data, price="decimal")),
        _bars("zoned times", replace(data, zone="America/New_York")),
        _bars("Parquet", data, table=PARQUET),
        _bars("filtered", data, condition="volume > 500"),
        headline.in_hosts_only(headline.hop("overlap 2", data, 2)),
        _hour_by_second(replace(data, keys=1)),
        _same_metrics("30 metrics", data, thirty, sql.TRADE, "sym", "minute"),
        _row_form(data),
        _same_metrics(
            "flights",
            Flights(),
            delays,
            "ts, dep_delay, distance",
            "origin",
            "hour",
            "t WHERE ts IS NOT NULL",
        ),
    ]


def grains(rows: int) -> list[Workload]:
    """Bars from a few large groups to one for each row, where those are hardest for us."""
    data = Trades(rows // 5)
    shuffled, crowd = replace(data, order="shuffled"), rows // 40
    return [
        _bars("many keys, hours", replace(data, keys=crowd), unit="hour"),
        _bars("many pairs of keys, days", replace(data, keys=crowd, key="two"), "sym, venue", unit="day"),
        _bars("few rows, sorted by many keys", Trades(rows // 200, keys=crowd, order="key"), unit="second"),
        _bars("filtered to one row in twenty", data, condition="volume > 950"),
        _bars("nearly ordered, no keys, seconds", replace(data, order="nearly", keys=1), "", unit="second"),
        _bars("shuffled, no keys, seconds", replace(shuffled, keys=1), "", unit="second"),
        _bars("shuffled, 10 keys", replace(shuffled, keys=10)),
        _bars("shuffled, hours", shuffled, unit="hour"),
        _bars("shuffled, seconds", shuffled, unit="second"),
        _bars("shuffled, many keys, seconds", replace(shuffled, keys=crowd), unit="second"),
    ]


def ours_alone(rows: int) -> list[Workload]:
    return [*map(_only_ours, headline.workloads(rows))]


def threads(rows: int) -> list[Workload]:
    """The cost of one thread over all, with a bare scan to compare."""
    scan = "SELECT max(ts) AS w, max(sym) AS sym, sum(price) AS p, sum(volume) AS v FROM t"
    return [
        replace(full, name=f"{full.name}, one thread", threads=1, baseline=full)
        for full in [Workload("the host's scan", Trades(rows), scan), *ours_alone(rows)]
    ]


def large(rows: int) -> list[Workload]:
    """Ten times the rows. The hosts' own medians and sessions would take more memory than the data."""
    return [
        replace(
            tenfold if tenfold.name in ("bars-1k", "hop-60") else _only_ours(tenfold),
            name=f"{tenfold.name}, ten times the rows",
            baseline=usual,
        )
        for usual, tenfold in zip(ours_alone(rows), headline.in_the_hosts(10 * rows), strict=True)
        if usual.data == Trades(rows)
    ]
