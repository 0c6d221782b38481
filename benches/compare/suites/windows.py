"""Calendars, cumulate, count windows and fill."""

import polars as pl

from ..data import YEAR, Trades
from ..workload import HOSTS, Query, Workload
from . import sql
from .headline import PRICE, TS, VOLUME

NEW_YORK = "America/New_York"


def _calendars(data: Trades) -> list[Workload]:
    def ours(size: str, options: str = "") -> str:
        return sql.ours(f"tumble('t', 'ts', '{size}'", sql.MOVING, options=options)

    def polars(start: pl.Expr) -> dict[str, Query]:
        return {
            "group_by": lambda t: t.group_by(start, "sym").agg(v=VOLUME.sum(), h=PRICE.max(), a=PRICE.mean())
        }

    local_days = sql.group_by(f"date_trunc('day', timezone('{NEW_YORK}', ts))", sql.MOVING)
    zoned_day = f"""date_trunc('day', arrow_cast(ts, 'Timestamp(Microsecond, Some("{NEW_YORK}"))'))"""
    day_peers: dict[str, dict[str, Query]] = {
        "duckdb": {"group by": f"SELECT * REPLACE (timezone('{NEW_YORK}', w) AS w) FROM ({local_days})"},
        "datafusion": {"group by": sql.group_by(zoned_day, sql.MOVING)},
        "polars": polars(TS.dt.convert_time_zone(NEW_YORK).dt.truncate("1d")),
    }
    month_peers: dict[str, dict[str, Query]] = {
        host: {"group by": sql.group_by("date_trunc('month', ts)", sql.MOVING)} for host in HOSTS
    }
    month_peers["polars"] = polars(TS.dt.truncate("1mo"))
    days, thirty_days = Workload("UTC days", data, ours("1 day")), Workload("30 days", data, ours("30 days"))
    return [
        days,
        Workload("New York days", data, ours("1 day", f"timezone => '{NEW_YORK}'"), day_peers, baseline=days),
        thirty_days,
        Workload("months", data, ours("1 month"), month_peers, baseline=thirty_days),
    ]


def _cumulate(data: Trades) -> Workload:
    totals = "sum(volume) AS v, max(price) AS h"
    call = f"cumulate('t', 'ts', '1 minute', '1 hour', by => 'sym', metrics => '{totals}')"
    # Running totals over every minute of a key's hours, since an empty minute still ends a window.
    running = f"""
        WITH panes AS ({sql.group_by(sql.MINUTE["duckdb"], totals)}),
        hours AS (SELECT DISTINCT date_trunc('hour', w) AS hour, sym FROM panes),
        steps AS (SELECT hour, sym, hour + to_minutes(i) AS w FROM hours, range(60) r(i))
        SELECT w + INTERVAL 1 MINUTE, sym, sum(v) OVER so_far AS total, max(h) OVER so_far
        FROM steps LEFT JOIN panes USING (w, sym)
        WINDOW so_far AS (PARTITION BY hour, sym ORDER BY w ROWS UNBOUNDED PRECEDING)
        QUALIFY total IS NOT NULL"""

    def polars(trades: pl.LazyFrame) -> pl.LazyFrame:
        panes = trades.group_by(TS.dt.truncate("1m"), "sym").agg(v=VOLUME.sum(), h=PRICE.max())
        hours = panes.group_by(TS.dt.truncate("1h").alias("hour"), "sym").agg(TS.min())
        steps = hours.with_columns(
            ts=pl.datetime_ranges(TS, pl.col("hour") + pl.duration(minutes=59), "1m")
        ).explode("ts")
        so_far = pl.col("v").cum_sum().forward_fill(), pl.col("h").cum_max().forward_fill()
        joined = steps.join(panes, ["ts", "sym"], "left", maintain_order="left")
        return joined.select("ts", "sym", *(total.over("hour", "sym") for total in so_far))

    peers: dict[str, dict[str, Query]] = {
        "duckdb": {"running totals": running},
        "polars": {"running totals": polars},
    }
    return Workload("cumulate", data, f"SELECT * EXCLUDE (window_start) FROM {call}", peers)


def _count_window(data: Trades) -> Workload:
    numbered = "(SELECT *, CAST(row_number() OVER (PARTITION BY sym ORDER BY ts) AS BIGINT) - 1 AS i FROM t)"
    peers: dict[str, dict[str, Query]] = {
        host: {"row_number": sql.group_by("i - i % 100", sql.MOVING, source=numbered)} for host in HOSTS
    }
    number = (pl.int_range(pl.len()).over("sym") // 100).alias("w")
    peers["polars"] = {
        "int_range": lambda t: t.group_by(number, "sym").agg(v=VOLUME.sum(), h=PRICE.max(), a=PRICE.mean())
    }
    return Workload("count_window", data, sql.ours("count_window('t', 'ts', 100", sql.MOVING), peers)


def _fill(data: Trades) -> Workload:
    closes = sql.group_by("time_bucket(INTERVAL 10 SECOND, ts)", "arg_max(price, ts) AS c")
    until = "lead(w, 1, w + INTERVAL 10 SECOND) OVER (PARTITION BY sym ORDER BY w)"
    stretches = f"SELECT *, {until} AS stop FROM ({closes})"
    repeated = f"SELECT unnest(range(w, stop, INTERVAL 10 SECOND)), sym, c FROM ({stretches})"

    def polars(trades: pl.LazyFrame) -> pl.LazyFrame:
        bars = trades.group_by_dynamic("ts", every="10s", group_by="sym").agg(PRICE.last())
        stop = TS.shift(-1).over("sym").fill_null(TS + pl.duration(seconds=10))
        return bars.with_columns(ts=pl.datetime_ranges(TS, stop, "10s", closed="left")).explode("ts")

    peers: dict[str, dict[str, Query]] = {
        "duckdb": {"repeat bars": repeated},
        "polars": {"repeat bars": polars},
    }
    ours = sql.ours("tumble('t', 'ts', '10 seconds'", "last(price) AS c", options="fill => 'prev'")
    return Workload("fill", data, ours, peers)


def workloads(rows: int) -> list[Workload]:
    day = Trades(rows // 4)
    return [
        *_calendars(Trades(rows // 4, span=YEAR, zone="UTC")),
        _cumulate(day),
        _count_window(day),
        _fill(day),
    ]
