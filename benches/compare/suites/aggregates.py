"""Each aggregate alone, in a tumble and in a 60-fold hop, beside each host's own."""

from dataclasses import dataclass

from ..data import Trades
from ..workload import HOSTS, Query, Workload
from . import sql


@dataclass(frozen=True)
class Own:
    """An aggregate in a host's words."""

    whole: str
    # If its results can be merged: what to keep for each minute, and how to merge that.
    panes: tuple[str, str] | None = None


def _merged_by(merge: str, whole: str) -> Own:
    return Own(whole, (f"{whole} AS p", f"{merge}(p)"))


def _quotient(top: str, bottom: str, whole: str) -> Own:
    return Own(whole, (f"{top} AS p, {bottom} AS q", "sum(p) / sum(q)"))


def _both(own: Own | str) -> dict[str, Own]:
    return dict.fromkeys(HOSTS, Own(own) if isinstance(own, str) else own)


def _picked(end: str, value: str, by: str, condition: str = "") -> dict[str, Own]:
    """The `value` of the row where `by` is at its `end`, min or max."""
    only = condition and f" FILTER (WHERE {condition})"
    found = condition and " FILTER (WHERE q IS NOT NULL)"
    spellings = {
        "duckdb": f"arg_{end}({{}}, {{}})",
        "datafusion": f"{'first' if end == 'min' else 'last'}_value({{}} ORDER BY {{}})",
    }
    return {
        host: Own(
            pick.format(value, by) + only,
            (f"{pick.format(value, by)}{only} AS p, {end}({by}){only} AS q", pick.format("p", "q") + found),
        )
        for host, pick in spellings.items()
    }


def _position_of(value: str) -> dict[str, Own]:
    return _both(f"list_position(array_agg(price ORDER BY ts), {value}) - 1")


# Ours, and the hosts' own. A host that has no such aggregate is left out.
AGGREGATES: dict[str, dict[str, Own]] = {
    "count(*)": _both(_merged_by("sum", "count(*)")),
    "count(price)": _both(_merged_by("sum", "count(price)")),
    "count(DISTINCT volume)": _both("count(DISTINCT volume)"),
    "nunique(price)": _both("count(DISTINCT price)"),
    "sum(volume)": _both(_merged_by("sum", "sum(volume)")),
    "sum(price)": _both(_merged_by("sum", "sum(price)")),
    "avg(price)": _both(_quotient("sum(price)", "count(price)", "avg(price)")),
    "prod(price / 100)": {"duckdb": _merged_by("product", "product(price / 100)")},
    "sum2(price)": _both(_merged_by("sum", "sum(price * price)")),
    "sum3(price)": _both(_merged_by("sum", "sum(price * price * price)")),
    "sum4(price)": _both(_merged_by("sum", "sum(price * price * price * price)")),
    "min(price)": _both(_merged_by("min", "min(price)")),
    "max(price)": _both(_merged_by("max", "max(price)")),
    "arg_min(price, volume)": _picked("min", "price", "volume"),
    "arg_max(price, volume)": _picked("max", "price", "volume"),
    "first(price)": _picked("min", "price", "ts"),
    "last(price)": _picked("max", "price", "ts"),
    "firstNot(volume, 1)": _picked("min", "volume", "ts", "volume <> 1"),
    "lastNot(volume, 1)": _picked("max", "volume", "ts", "volume <> 1"),
    "imin(price)": _position_of("min(price)"),
    "imax(price)": _position_of("max(price)"),
    "ifirstNot(price)": _both("list_position(array_agg(price IS NOT NULL ORDER BY ts), true) - 1"),
    "ilastNot(price)": _both("count(*) - list_position(array_agg(price IS NOT NULL ORDER BY ts DESC), true)"),
    "var_samp(price)": _both("var_samp(price)"),
    "var_pop(price)": _both("var_pop(price)"),
    "stddev_samp(price)": _both("stddev_samp(price)"),
    "stddev_pop(price)": _both("stddev_pop(price)"),
    "sem(price)": _both("stddev_samp(price) / sqrt(count(price))"),
    "covar_samp(price, volume)": _both("covar_samp(price, volume)"),
    "covar_pop(price, volume)": _both("covar_pop(price, volume)"),
    "corr(price, volume)": _both("nullif(corr(price, volume), CAST('NaN' AS DOUBLE))"),
    "beta(price, volume)": _both("nullif(regr_slope(price, volume), CAST('NaN' AS DOUBLE))"),
    "wsum(price, volume)": _both(_merged_by("sum", "sum(price * volume)")),
    "wavg(price, volume)": _both(_quotient("sum(price * volume)", "sum(volume)", sql.VWAP)),
    "median(price)": _both("median(price)"),
    "quantile(price, 0.9)": _both("quantile_cont(price, 0.9)"),
    "percentile(price, 90)": _both("quantile_cont(price, 0.9)"),
    "quantile_disc(price, 0.9)": {"duckdb": Own("quantile_disc(price, 0.9)")},
    # DataFusion's nearest expression sorts a list for each window, and takes minutes in the hop.
    "searchK(price, 3)": {"duckdb": Own("min(price, 3)[3]")},
    "mode(volume)": {"duckdb": Own("mode(volume)")},
}
# The hosts break these aggregates' ties as they please.
TIED = ("arg_min", "arg_max", "mode")


def _hop(host: str, own: Own) -> dict[str, Query]:
    if own.panes:
        return {"panes": sql.hop_by_panes(host, 60, *own.panes)}
    return {"copies": sql.hop_by_copying(host, 60, own.whole)}


def workloads(rows: int) -> list[Workload]:
    # The hosts copy each row 60 times for most of the hops, so those have far fewer rows.
    many, few = Trades(rows // 10, keys=100), Trades(rows // 100, keys=20)
    tumbles, hops = [], []
    for call, owns in AGGREGATES.items():
        metric, comparable = f"{call} AS m", not call.startswith(TIED)
        grouped = {
            host: {"group by": sql.group_by(sql.MINUTE[host], own.whole)} for host, own in owns.items()
        }
        hopped = {host: _hop(host, own) for host, own in owns.items()}
        tumbles.append(
            Workload(f"tumble `{call}`", many, sql.ours(sql.TUMBLE, metric), grouped, comparable=comparable)
        )
        hops.append(
            Workload(f"hop `{call}`", few, sql.ours(sql.hop_call(60), metric), hopped, comparable=comparable)
        )
    return tumbles + hops
