"""Bars, sliding windows and sessions, against the best query that we know for each peer."""

from dataclasses import replace

import polars as pl

from ..data import Trades
from ..workload import HOSTS, Query, Workload
from . import sql

TS, PRICE, VOLUME = pl.col("ts"), pl.col("price"), pl.col("volume")


def bars(name: str, data: Trades, keys: str = "sym") -> Workload:
    by = [keys] if keys else []
    ordered = data.order == "time"
    first, last = (PRICE.first(), PRICE.last()) if ordered else (PRICE.min_by(TS), PRICE.max_by(TS))
    vwap = (PRICE * VOLUME).sum() / VOLUME.sum()
    metrics = {"o": first, "h": PRICE.max(), "l": PRICE.min(), "c": last, "v": VOLUME.sum(), "vwap": vwap}
    polars: dict[str, Query] = {
        "group_by": lambda t: t.group_by(TS.dt.truncate("1m").alias("w"), *by).agg(**metrics)
    }
    if ordered:
        polars["dynamic"] = lambda t: t.group_by_dynamic("ts", every="1m", group_by=by or None).agg(**metrics)
    peers: dict[str, dict[str, Query]] = {
        peer: {"group by": sql.group_by(minute, sql.bar_metrics(peer), keys)}
        for peer, minute in sql.MINUTE.items()
    }
    peers["duckdb"]["time_bucket"] = sql.group_by(
        "time_bucket(INTERVAL 1 MINUTE, ts)", sql.bar_metrics("duckdb"), keys
    )
    fused = sql.grouped(sql.TUMBLE, sql.bar_metrics("datafusion"), keys)
    ours, scan = sql.ours(sql.TUMBLE, sql.BARS, keys), sql.scan(sql.listed(sql.TRADE, keys))
    return Workload(name, data, ours, {**peers, "polars": polars}, fused, 1 + len(by), scan=scan)


def _polars_hop(minutes: int, **metrics: pl.Expr) -> dict[str, Query]:
    period, offset = f"{minutes}m", f"-{minutes - 1}m"
    return {
        "dynamic": lambda t: t.group_by_dynamic(
            "ts", every="1m", period=period, offset=offset, group_by="sym"
        ).agg(**metrics)
    }


def hop(name: str, data: Trades, minutes: int) -> Workload:
    peers: dict[str, dict[str, Query]] = {
        peer: {"panes": sql.hop_by_panes(peer, minutes, sql.MOVING_PARTS, sql.MOVING_MERGED)}
        for peer in sql.MINUTE
    }
    peers["polars"] = _polars_hop(minutes, v=VOLUME.sum(), h=PRICE.max(), a=PRICE.mean())
    call, scan = sql.hop_call(minutes), sql.scan(f"{sql.TRADE}, sym")
    return Workload(name, data, sql.ours(call, sql.MOVING), peers, sql.grouped(call, sql.MOVING), scan=scan)


def hop_median(data: Trades) -> Workload:
    call, median = sql.hop_call(10), "median(price) AS m"
    peers: dict[str, dict[str, Query]] = {
        "duckdb": {"copies": sql.hop_by_copying("duckdb", 10, median)},
        "clickhouse": {
            "panes": sql.hop_by_panes("clickhouse", 10, "medianExactState(price) AS s", "medianExactMerge(s)")
        },
        "polars": _polars_hop(10, m=PRICE.median()),
    }
    scan = sql.scan("ts, price, sym")
    return Workload("hop-median", data, sql.ours(call, median), peers, sql.grouped(call, median), scan=scan)


def session(name: str, data: Trades, options: str = "") -> Workload:
    totals, by_key = "count(*) AS n, sum(volume) AS v", "PARTITION BY sym ORDER BY ts"
    starts = f"CASE WHEN ts > lag(ts) OVER ({by_key}) + INTERVAL '10' SECOND THEN 1 ELSE 0 END"
    marked = f"SELECT sym, ts, volume, {starts} AS starts FROM t"
    numbered = (
        f"SELECT sym, ts, volume, sum(starts) OVER ({by_key} ROWS UNBOUNDED PRECEDING) AS s FROM ({marked})"
    )
    lag = f"SELECT min(ts), sym, max(ts), {totals} FROM ({numbered}) GROUP BY sym, s"
    number = (TS.diff() > pl.duration(seconds=10)).fill_null(False).cum_sum().over("sym").alias("s")
    peers: dict[str, dict[str, Query]] = {host: {"lag": lag} for host in HOSTS}
    peers["polars"] = {
        "diff": lambda t: t.group_by("sym", number).agg(a=TS.min(), z=TS.max(), n=pl.len(), v=VOLUME.sum())
    }
    call = sql.listed("session('t', 'ts', '10 seconds', by => 'sym', closed => 'right'", options)
    bounds = "window_start, sym, window_end - INTERVAL '10 seconds' AS last_row"
    ours = f"SELECT {bounds}, n, v FROM {call}, metrics => '{totals}')"
    return Workload(
        name,
        data,
        ours,
        peers,
        f"SELECT {bounds}, {totals} FROM {call}) GROUP BY window_start, window_end, sym",
        scan=sql.scan("ts, volume, sym"),
    )


def workloads(rows: int) -> list[Workload]:
    return [
        bars("bars-1k", Trades(rows)),
        bars("bars-nokey", Trades(rows, keys=1), keys=""),
        bars("bars-100k", Trades(rows, keys=100_000)),
        bars("bars-shuffled", Trades(rows, order="shuffled")),
        hop("hop-60", Trades(rows), 60),
        hop_median(Trades(rows)),
        session("session", Trades(rows)),
    ]


def in_hosts_only(workload: Workload) -> Workload:
    """Keeps only each host's first query of its own."""
    own = {host: dict([next(iter(forms.items()))]) for host, forms in workload.peers.items() if host in HOSTS}
    return replace(workload, peers=own, group_by=None)


def in_the_hosts(rows: int) -> list[Workload]:
    return [in_hosts_only(workload) for workload in workloads(rows)]
