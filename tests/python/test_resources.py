"""Memory counts against the limit and comes back however a query ends; connections do not interfere."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest
from duck import EXTENSION, create_stream, one, trades


def groups(rows, metrics="sum(range) AS s"):
    return f"tumble('range({rows})', '0', 1, by => 'range', metrics => $${metrics}$$)"


def test_running_out_is_an_ordinary_error(con):
    con.execute("SET memory_limit = '20MB'")
    with pytest.raises(duckdb.InvalidInputException, match="SET memory_limit"):
        con.execute(f"SELECT count(*) FROM {groups(5_000_000)}").fetchall()
    assert one(con, f"SELECT count(*) FROM {groups(50_000)}") == 50_000


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT count(*) FROM {groups(50_000)}",
        f"FROM {groups(50_000)} LIMIT 1",
        f"SELECT error('stop') FROM {groups(50_000)}",
        f"FROM {groups(50_000, 'sum(CASE WHEN range < 49999 THEN 1 ELSE error($s$stop$s$) END)')}",
    ],
)
def test_nothing_is_left_behind(con, query):
    """Each run holds over a megabyte, so a leak would reach the limit."""
    con.execute("SET memory_limit = '20MB'")
    for _ in range(25):
        try:
            assert len(con.execute(query).fetchall()) == 1
        except duckdb.InvalidInputException as error:
            assert str(error).endswith("stop")


def test_windows_are_computed_as_they_are_read(con):
    con.execute("SET memory_limit = '20MB'")
    call = "tumble('(VALUES (0), (9000000))', 'col0', 1, metrics => 'count(*)', fill => 'null')"
    assert len(con.execute(f"FROM {call} LIMIT 5").fetchall()) == 5
    assert one(con, f"SELECT count(*) FROM {call}") == 9_000_001


@pytest.mark.parametrize(
    "endless",
    [
        "FROM tumble('range(1000000000000)', '0', 1, by => 'range % 50000', metrics => 'count(*)')",
        "SELECT max(window_end) FROM hop('range(1000000000000)', 'range', 1, 3)",
        """SELECT max(n) FROM hop('range(100000)', '0', 1, 1000000, by => 'range',
            metrics => 'count(*) AS n')""",
        "INSERT INTO t FROM range(1000000000000)",
    ],
    ids=["input", "row form", "output", "stream"],
)
def test_long_calls_show_progress_and_can_be_interrupted(con, endless):
    con.execute("""CREATE TABLE t (ts BIGINT);
        SET enable_progress_bar = true; SET enable_progress_bar_print = false; SET progress_bar_time = 0""")
    create_stream(con, "s", "tumble('t', 'ts', 10, metrics => 'count(*)', watermark => 0)")
    with ThreadPoolExecutor(1) as pool:
        query = pool.submit(lambda: con.execute(endless).fetchall())
        while not 0 < con.query_progress() < 100 and not query.done():
            time.sleep(0.01)
        con.interrupt()
        assert isinstance(query.exception(), duckdb.InterruptException)
    con.execute("SET memory_limit = '20MB'")
    assert one(con, f"SELECT count(*) FROM {groups(50_000)}") == 50_000


def test_a_replay_can_be_interrupted(con):
    """The filter makes the rows wait for the input's end. Replaying them all would fail on the last."""
    con.execute("SET threads = 1; CREATE TABLE t AS SELECT range % 4000000 AS ts FROM range(4000002)")
    timer = threading.Timer(0.2, con.interrupt)
    con.create_function("read_all", lambda: timer.start() or True, [], "BOOLEAN", side_effects=True)
    call = """hop('t', 'ts', 10, 50000, metrics => 'max(ts)', watermark => 0,
        filter => 'CASE WHEN rowid = 4000001 THEN read_all() ELSE ts > 0 END')"""
    with pytest.raises(duckdb.InterruptException):
        con.execute(f"FROM {call}").fetchall()


def test_concurrent_connections(con):
    con.execute(f"CREATE TABLE t AS {trades(0, 20_000)}")

    def run(modulus):
        cursor, condition = con.cursor(), f"volume % {modulus} = 0"
        call = f"tumble('t', 'ts', '1s', by => 'sym', filter => '{condition}', metrics => 'sum(volume) AS v')"
        return one(cursor, f"SELECT sum(v) FROM {call}")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(1, 41))) == [sum(range(0, 20_000, m)) for m in range(1, 41)]


@pytest.mark.parametrize(
    "expression",
    [
        "transom_sql()",
        "transom_sql('tumble', 1)",
        "transom_windows()",
        "transom_windows($$tumble('t', 'ts', 1, metrics => 'first(ts)')$$)",
        "transom_windows($$tumble('t', 'ts', 1, metrics => 'first(ts)')$$, 1, 'x')",
        "transom_window('nonsense', 1)",
        "transom_read({'id': 1, 'windows': {'a': 1}}, 2)",
        "transom_read(1, 2)",
        "transom_job('{}', 'open', NULL, 1, 2)",
        """transom_windows($$tumble('t', 'ts', 1, metrics => 'count(*)')$$, NULL, range)
            OVER (ROWS 100 PRECEDING) FROM range(5000)""",
        "transom_hash()",
        "transom_job_try(1, 2)",
        "transom_job_windows(1, {'a': 1})",
        "(SELECT count(*) FROM transom_lanes())",
    ],
)
def test_internal_functions_check_their_arguments(con, expression):
    with pytest.raises(duckdb.InvalidInputException):
        con.execute(f"SELECT {expression}").fetchall()
    assert one(con, f"SELECT count(*) FROM {groups(10)}") == 10


def test_the_thread_that_loaded_the_extension_may_end():
    script = f"""
import duckdb, threading

def query():
    with duckdb.connect(config=dict(allow_unsigned_extensions=True, threads=1)) as con:
        con.execute("LOAD '{EXTENSION}'")
        print(len(con.execute({"FROM " + groups(10)!r}).fetchall()))

for _ in range(20):
    thread = threading.Thread(target=query)
    thread.start()
    thread.join()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stdout.split()) == (0, [b"10"] * 20), done.stderr
