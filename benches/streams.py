"""Times streams in DuckDB beside a plain INSERT and what could be written by hand. Prints Markdown."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

Connection = duckdb.DuckDBPyConnection

EXTENSION = Path(os.environ.get("TRANSOM_EXTENSION", "target/transom.duckdb_extension")).absolute()
STORES = ("file", "memory")
ROUNDS = 5
TABLE = "CREATE TABLE trades (ts TIMESTAMP, sym VARCHAR, price DOUBLE, volume BIGINT)"
BARS = """SELECT time_bucket(INTERVAL '{size}', ts) AS w, sym, min(ts) AS t0, max(ts) AS t1,
    arg_min(price, ts) AS o, max(price) AS h, min(price) AS l, arg_max(price, ts) AS c, sum(volume) AS v"""
EMPTY_BARS = f"CREATE TABLE bars AS {BARS} FROM trades GROUP BY ALL;"
TRIGGER = "CREATE TRIGGER keep AFTER INSERT ON trades REFERENCING NEW TABLE AS new FOR EACH STATEMENT "
ON_STATE = "AFTER UPDATE ON state REFERENCING NEW TABLE AS new FOR EACH STATEMENT"

# Each way to keep bars: what sets it up, and what follows each INSERT.
METHODS = {
    "plain INSERT": ("", ""),
    "stream": (
        """PRAGMA create_stream('bars', $$ tumble('trades', 'ts', '{size}', by => 'sym', watermark => '0s',
            metrics => 'first(price) AS o, max(price) AS h, min(price) AS l, last(price) AS c,
                        sum(volume) AS v') $$)""",
        "",
    ),
    # Not a way to keep bars, but the least that DuckDB takes for triggers of a stream's shape.
    "five empty triggers": (
        f"""CREATE TABLE state AS SELECT 0::BIGINT AS n; CREATE TABLE log AS FROM state;
        CREATE TABLE bars AS FROM state; CREATE TABLE late AS FROM state;
        {TRIGGER} UPDATE state SET n = total FROM (SELECT max(place) AS total
            FROM (SELECT row_number() OVER () AS place FROM (FROM new LIMIT 1000000000)));
        CREATE TRIGGER to_bars {ON_STATE} INSERT INTO bars FROM new WHERE n < 0;
        CREATE TRIGGER to_late {ON_STATE} INSERT INTO late FROM new WHERE n < 0;
        CREATE TRIGGER to_log {ON_STATE} INSERT INTO log FROM new;
        CREATE TRIGGER trim_log {ON_STATE} DELETE FROM log USING new WHERE log.n < new.n""",
        "",
    ),
    "upsert trigger": (
        f"""{EMPTY_BARS} ALTER TABLE bars ADD PRIMARY KEY (w, sym);
        {TRIGGER} INSERT INTO bars {BARS} FROM new GROUP BY ALL ON CONFLICT DO UPDATE SET
            o = if(excluded.t0 < t0, excluded.o, o), c = if(excluded.t1 >= t1, excluded.c, c),
            t0 = least(t0, excluded.t0), t1 = greatest(t1, excluded.t1),
            h = greatest(h, excluded.h), l = least(l, excluded.l), v = v + excluded.v""",
        "",
    ),
    "recomputing the open bars": (
        EMPTY_BARS,
        f"""SET VARIABLE open = (SELECT coalesce(max(w), '-infinity') FROM bars);
        DELETE FROM bars WHERE w >= getvariable('open');
        INSERT INTO bars {BARS} FROM trades WHERE ts >= getvariable('open') GROUP BY ALL""",
    ),
}


@contextmanager
def database(store: str, method: str, size: str) -> Iterator[tuple[Connection, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/bench.db" if store == "file" else ":memory:"
        with duckdb.connect(path, config={"allow_unsigned_extensions": True}) as con:
            con.execute(f"LOAD '{EXTENSION}'; SET enable_progress_bar = false; {TABLE}")
            con.execute(METHODS[method][0].format(size=size))
            yield con, Path(folder)


def feed(first: int, rows: int, keys: int) -> str:
    """A thousand trades a second. Each run of `keys` rows has every key."""
    return f"""SELECT TIMESTAMP '2025-01-06' + to_milliseconds(i), 'S' || i * 7919 % {keys},
        100 + hash(i) % 1000 / 100, (hash(i, 1) % 1000)::BIGINT FROM range({first}, {first + rows}) n(i)"""


def batch_seconds(store: str, method: str, size: str, rows: int, keys: int, batches: int) -> float:
    """The mean time of a batch, commit and checkpoints included, once every key has a window."""
    with database(store, method, size) as (con, _):
        insert = f"BEGIN; INSERT INTO trades FROM batch; {METHODS[method][1].format(size=size)}; COMMIT"
        seconds = []
        for first, count in [(0, keys), *((keys + n * rows, rows) for n in range(batches))]:
            con.execute(f"CREATE OR REPLACE TEMP TABLE batch AS {feed(first, count, keys)}")
            start = time.perf_counter()
            con.execute(insert)
            seconds.append(time.perf_counter() - start)
        return statistics.mean(seconds[1:])


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(title: str, *cells: str) -> None:
    print(f"\n{title}\n")
    row(*cells)
    row(*["---"] * len(cells))


def throughput(scale: float) -> None:
    title = f"Batches of 100,000 rows, 1,000 keys: the median of {ROUNDS} rounds"
    header(title, "database", "method", "M rows/s", "of a plain INSERT", "range")
    for store in STORES:
        rounds = [
            {m: batch_seconds(store, m, "1 minute", 100_000, 1000, int(50 * scale)) for m in METHODS}
            for _ in range(ROUNDS)
        ]
        for method in METHODS:
            seconds = statistics.median(times[method] for times in rounds)
            shares = [times["plain INSERT"] / times[method] for times in rounds]
            spread = f"{min(shares):.0%} to {max(shares):.0%}"
            row(store, method, f"{0.1 / seconds:.1f}", f"{statistics.median(shares):.0%}", spread)


def open_keys(scale: float) -> None:
    header("A batch of 1,000 rows, in ms", "database", "method", "1,000 open keys", "1,000,000", "ratio")
    for store in STORES:
        for method in METHODS:
            # Enough batches for the stream to pay for a snapshot. Recomputing takes a second each.
            batches = 5 if METHODS[method][1] else int(1500 * scale)
            few, many = (batch_seconds(store, method, "1 day", 1000, k, batches) for k in (1000, 1_000_000))
            row(store, method, f"{few * 1e3:.1f}", f"{many * 1e3:.1f}", f"{many / few:.1f}")


def growth(scale: float) -> None:
    batches = int(20_000 * scale)
    marks = [batches * quarter // 4 for quarter in range(1, 5)]
    title = "MB held after this many batches of 200 rows, 100 keys"
    header(title, "database", "method", *(f"{mark:,}" for mark in marks))
    for store in STORES:
        for method in ("plain INSERT", "stream"):
            with database(store, method, "1 minute") as (con, folder):
                sizes = []
                for batch in range(1, batches + 1):
                    con.execute(f"INSERT INTO trades {feed(batch * 200, 200, 100)}")
                    if batch in marks:
                        sizes.append(held(con, store, folder))
                row(store, method, *sizes)


def held(con: Connection, store: str, folder: Path) -> str:
    query = """SELECT sum(memory_usage_bytes) + (SELECT coalesce(sum(state_bytes), 0) FROM streams())
        FROM duckdb_memory()"""
    [(memory,)] = con.execute(query).fetchall()
    on_disk = sum(file.stat().st_size for file in folder.iterdir())
    return f"{memory / 1e6:.0f}" + (f" (files {on_disk / 1e6:.0f})" if store == "file" else "")


def main() -> None:
    suites = {"throughput": throughput, "open-keys": open_keys, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=suites, default=list(suites), help="default: all")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of batches")
    options = parser.parse_args()
    for suite in options.suites:
        suites[suite](options.scale)


if __name__ == "__main__":
    main()
