"""The Python examples run as scripts, and agree with pandas and Polars."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

EXAMPLES = Path(__file__).parents[1] / "python"
sys.path.append(str(EXAMPLES))

import candlesticks  # noqa: E402
import with_pandas  # noqa: E402
import with_polars  # noqa: E402
from connection import DATA  # noqa: E402


def run(script, *args):
    return subprocess.check_output([sys.executable, EXAMPLES / script, *args], text=True)


@pytest.mark.parametrize("script", ["with_pandas.py", "with_polars.py"])
def test_script_prints_windows(script):
    assert "window_start" in run(script)


def test_script_draws_the_chart(tmp_path):
    run("candlesticks.py", tmp_path / "chart.svg")
    assert "VWAP" in (tmp_path / "chart.svg").read_text()


def test_days_match_a_pandas_group_by():
    weather = pd.read_parquet(DATA / "weather.parquet")
    day = weather.ts.dt.tz_convert("America/New_York").dt.normalize().rename("window_start")
    expected = weather.groupby(["origin", day]).agg(
        low=("temp", "min"), high=("temp", "max"), rain=("precip", "sum"), hours=("ts", "size")
    )
    actual = with_pandas.daily(weather).set_index(["origin", "window_start"]).drop(columns="window_end")
    pd.testing.assert_frame_equal(actual, expected, check_index_type=False)


def test_stream_emits_each_hour_once_as_polars_counts_it():
    flights = pl.read_parquet(DATA / "flights.parquet").drop_nulls("ts").sort("ts").head(5000)
    emitted = list(with_polars.hourly_departures(flights.iter_slices(1000)))
    assert all(len(hours) > 0 for hours in emitted)

    actual = pl.concat(emitted).select("origin", pl.col("window_start").dt.epoch("s"), "departures")
    hour = pl.col("ts").dt.truncate("1h").dt.epoch("s").alias("window_start")
    expected = flights.group_by("origin", hour).len("departures")
    assert_frame_equal(actual, expected, check_row_order=False, check_dtypes=False)


def test_bars_match_a_pandas_resample():
    trades = candlesticks.simulate()
    periods = trades.assign(value=trades.price * trades.volume).resample("5min", on="ts")
    expected = periods.price.ohlc().assign(volume=periods.volume.sum())
    half_hours = periods[["value", "volume"]].sum().rolling(6, min_periods=1).sum()
    expected["vwap"] = half_hours.value / half_hours.volume
    actual = candlesticks.bars(trades).set_index("window_start").drop(columns="window_end")
    pd.testing.assert_frame_equal(actual, expected, check_names=False, check_freq=False)


def test_the_manuals_example_runs(monkeypatch):
    root = EXAMPLES.parents[1]
    monkeypatch.chdir(root)
    code = (root / "docs/python.md").read_text().split("```python")[1].split("```")[0]
    built = "target/transom.duckdb_extension"
    names = {}
    exec(code.replace(built, os.environ.get("TRANSOM_EXTENSION", built)), names)
    assert names["months"].high.max() == names["weather"].temp.max()
