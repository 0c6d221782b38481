"""A pandas frame in, a pandas frame out: each airport's weather by the local day."""

import pandas as pd
from connection import DATA, connect


def daily(weather: pd.DataFrame) -> pd.DataFrame:
    with connect() as con:
        con.register("weather", weather)
        return con.sql("""
            FROM tumble('weather', 'ts', '1 day', by => 'origin',
                metrics => 'min(temp) AS low, max(temp) AS high, sum(precip) AS rain, count(*) AS hours')
            ORDER BY origin, window_start
        """).df()


if __name__ == "__main__":
    print(daily(pd.read_parquet(DATA / "weather.parquet")))
