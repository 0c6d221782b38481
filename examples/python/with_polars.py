"""Polars frames through a stream: each insert emits the hours that it completes."""

from collections.abc import Iterable, Iterator

import polars as pl
from connection import DATA, connect


def hourly_departures(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    with connect() as con:
        con.execute("CREATE TABLE flights (ts TIMESTAMPTZ, origin VARCHAR)")
        con.execute("""PRAGMA create_stream('hours', $$
            tumble('flights', 'ts', '1 hour', by => 'origin', metrics => 'count(*) AS departures',
                   watermark => '10 minutes') $$)""")

        def take_emitted() -> pl.DataFrame:
            hours: pl.DataFrame = con.table("hours").pl()
            con.execute("DELETE FROM hours")
            return hours

        for frame in frames:
            con.register("frame", frame)
            con.execute("INSERT INTO flights SELECT ts, origin FROM frame")
            yield take_emitted()
        con.execute("PRAGMA flush_stream('hours')")
        yield take_emitted()


if __name__ == "__main__":
    flights = pl.read_parquet(DATA / "flights.parquet").drop_nulls("ts").sort("ts")
    for hours in hourly_departures(flights.head(1000).iter_slices(250)):
        print(hours.tail(3))
