"""Draws five-minute candlesticks of a simulated trading day.

Usage: candlesticks.py PICTURE.svg
"""

import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from connection import connect
from matplotlib.figure import Figure

BARS = """FROM tumble('trades', 'ts', '5 minutes', metrics => 'first(price) AS open, max(price) AS high,
    min(price) AS low, last(price) AS close, sum(volume) AS volume')"""
AVERAGE = "FROM hop('trades', 'ts', '5 minutes', '30 minutes', metrics => 'vwap(price, volume) AS vwap')"
RISING, FALLING, LINE = "#1a9870", "#d6453d", "#2b6cb0"


def simulate(rows: int = 200_000) -> pd.DataFrame:
    """A random walk from 09:30 to 16:00, busiest at both ends."""
    random = np.random.default_rng(7)
    seconds = np.sort(random.beta(0.8, 0.8, rows)) * 6.5 * 3600
    return pd.DataFrame(
        {
            "ts": pd.Timestamp("2025-01-06 09:30") + pd.to_timedelta(seconds, unit="s"),
            "price": (100 + random.normal(0, 0.004, rows).cumsum()).round(2),
            "volume": random.integers(1, 500, rows),
        }
    )


def bars(trades: pd.DataFrame) -> pd.DataFrame:
    """Each bar, with the average price of the half hour that it ends."""
    with connect() as con:
        con.register("trades", trades)
        joined = f"SELECT bars.*, vwap FROM ({BARS}) bars JOIN ({AVERAGE}) USING (window_end) ORDER BY ALL"
        return con.sql(joined).df()


def draw(bars: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(9, 4), layout="constrained")
    prices, volumes = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    length = bars.window_end - bars.window_start
    middle, width = bars.window_start + length / 2, length * 0.7
    colours = np.where(bars.close >= bars.open, RISING, FALLING).tolist()

    prices.vlines(middle, bars.low, bars.high, colours, linewidth=1)
    prices.bar(middle, bars.close - bars.open, width, bars.open, color=colours, edgecolor=colours)
    prices.plot(middle, bars.vwap, color=LINE, linewidth=1.2, label="30-minute VWAP, from hop")
    prices.use_sticky_edges = False
    prices.set_title("Five-minute bars of simulated trades, from tumble", loc="left")
    prices.legend(frameon=False)
    volumes.bar(middle, bars.volume / 1e6, width, color=colours)
    hours = bars.window_start[bars.window_start.dt.minute == 0]
    volumes.set_xticks(hours, hours.dt.strftime("%H:%M"))
    for axes, label in ((prices, "price"), (volumes, "volume, M")):
        axes.set_ylabel(label)
        axes.margins(x=0.01)
        axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "transom"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    draw(bars(simulate()), Path(sys.argv[1]))
