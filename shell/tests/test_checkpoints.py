"""Checkpoints: whatever the plan and wherever a job is killed, its files equal the bounded query."""

import os
import random
import shutil
import subprocess
import zlib
from pathlib import Path

import pytest
from harness import PATIENCE, SHELL, ask, error, folder, in_any_order, kill_midway, rows, running, stream

TICKS = "t BIGINT, k BIGINT, v BIGINT"
CHECKPOINT = Path("state/public.j.checkpoint")


def sums(table, size=10, by="k"):
    return f"tumble({table}, t, {size}, by => '{by}', watermark => 5, metrics => 'sum(v) AS v')"


QUERIES = {
    "filter and unnest": "SELECT t, k, unnest([v, -v]) FROM a WHERE v % 20 = 0",
    "hop": "SELECT window_end, k, max(v) FROM hop(a, t, 10, 30, watermark => 5) GROUP BY 1, 2",
    "session rows": "SELECT window_start, k, v FROM session(a, t, 2, by => 'k', watermark => 5)",
    "count": "SELECT window_end, k, v FROM count_window(a, NULL, 7, by => 'k', metrics => 'sum(v) AS v')",
    "chain": f"""SELECT window_end, k, v FROM tumble((SELECT * FROM {sums("a")}), window_start, 100,
        by => 'k', metrics => 'max(v) AS v')""",
    "join": f"""SELECT x.window_end, x.k, x.v - y.v FROM {sums("a")} x
        LEFT JOIN {sums("b")} y ON x.window_end = y.window_end AND x.k = y.k""",
    "rank": f"""SELECT window_end, k, rank() OVER (PARTITION BY window_end ORDER BY v) FROM {sums("a")}""",
    "table": f"""SELECT window_end, name, v FROM {sums("a")}
        JOIN (SELECT value, -value FROM range(3)) n(k, name) USING (k)""",
    "union": f"""SELECT window_end, k, v FROM {sums("(SELECT * FROM a UNION ALL SELECT * FROM b)")}""",
    "union of windows": " UNION ALL ".join(f"SELECT window_end, k, v FROM {sums(it)}" for it in "ab"),
}


def saved():
    return CHECKPOINT.read_bytes() if CHECKPOINT.exists() else None


def write_ticks(name, count, pace):
    chance = random.Random(name)
    ticks = (f"{n * pace // 4 + chance.randint(0, 4)},{chance.randint(0, 4)},{n}\n" for n in range(count))
    Path(name).write_text("".join(ticks))


def job(query, options="", batch_rows=23):
    streams = "".join(stream(name, TICKS, name, f"batch_rows {batch_rows}") for name in "ab")
    insert = f"CREATE JOB j OPTIONS (checkpoint 'state', {options}) AS INSERT INTO got {query};"
    return streams + folder("got", TICKS) + insert


def written(name="got"):
    return in_any_order(rows(folder(name, TICKS) + f"SELECT * FROM {name}"))


def bounded(query):
    table = "CREATE EXTERNAL TABLE {0} ({1}) STORED AS CSV LOCATION '{0}' OPTIONS (has_header false);"
    tables = "".join(table.format(name, TICKS) for name in "ab")
    # A union of tables is not in time order.
    query = query.replace("watermark => 5", "watermark => 1000000")
    return in_any_order(rows(f"{tables} SELECT * FROM ({query}) AS result(t, k, v)"))


@pytest.mark.parametrize("name", QUERIES)
def test_a_killed_job_writes_each_row_once(name):
    write_ticks("a", 12_000, 1)
    write_ticks("b", 3000, 3)
    sql, chance = job(QUERIES[name], "commit_rows 60, file_rows 40"), random.Random(name)
    assert sum(kill_midway(sql, saved, chance) for _ in range(5)) > 0
    rows(job(QUERIES[name]))
    assert written() == bounded(QUERIES[name]) != []
    assert not list(Path("got").glob(".*"))


def test_late_rows_and_rejects_are_written_once():
    Path("a").write_text("".join(f"{n + 100},0,1\n0,0,{n}\nbad {n}\n" for n in range(600)))
    sinks = folder("late", TICKS) + folder("bad", "record VARCHAR")
    sql = sinks + job(f"SELECT window_end, k, v FROM {sums('a')}", "commit_rows 5, late late, rejects bad")
    chance = random.Random(1)
    assert sum(kill_midway(sql, saved, chance) for _ in range(8)) > 0
    rows(sql.replace("commit_rows 5,", ""))
    assert written("late") == in_any_order({"t": 0, "k": 0, "v": n} for n in range(600))
    assert sorted(row["record"] for row in rows(sinks + "SELECT * FROM bad")) == sorted(
        f"bad {n}" for n in range(600)
    )


def test_a_crash_between_the_checkpoint_and_the_renaming_loses_nothing():
    Path("a").write_text("1,1,1\n")
    rows(job("SELECT * FROM a"))
    [file] = Path("got").iterdir()
    hidden = Path("got", "." + file.name.rsplit("-", 1)[0])
    hidden.mkdir()
    file.rename(hidden / "0")
    (hidden / "1").write_text("half a file")
    rows(job("SELECT * FROM a"))
    assert list(Path("got").iterdir()) == [file]


def test_a_full_disk_leaves_the_last_good_checkpoint():
    """A limit on the size of files stands in for it. The state outgrows it; no output file does."""
    Path("a").write_text("".join(f"{n // 1000},{n},1\n" for n in range(4000)))
    Path("b").touch()
    query = f"SELECT window_end, k, v FROM {sums('a')}"
    sql = job(query, "commit_rows 100", batch_rows=100)
    capped = ["bash", "-c", 'trap "" XFSZ; ulimit -f 30; exec "$@"', "-", SHELL, "-q", "-c", sql]
    done = subprocess.run(capped, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1 and str(CHECKPOINT) in done.stderr and "too large" in done.stderr
    assert CHECKPOINT.stat().st_size > 1000
    rows(sql)
    assert written() == bounded(query) != []


def test_a_bad_record_stops_a_job_where_it_can_go_on():
    query = QUERIES["hop"]
    write_ticks("a", 100, 1)
    good = Path("a").read_text().splitlines(keepends=True)
    Path("a").write_text("".join([*good[:50], "oops\n", *good[51:]]))
    assert "line 51" in error(job(query)) and "line 51" in error(job(query))
    Path("a").write_text("".join(good))
    rows(job(query))
    assert written() == bounded(query)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT * FROM a LIMIT 5", "LIMIT"),
        ("SELECT * FROM a UNION ALL VALUES (1, 1, 1)", "bounded table"),
        ("SELECT a.* FROM a JOIN b USING (t)", "SymmetricHashJoinExec holds rows"),
        ("SELECT t, k, lag(v) OVER () FROM a", "WindowAggExec holds rows"),
    ],
)
def test_a_plan_that_cannot_be_saved_is_refused(query, cause):
    Path("a").touch()
    Path("b").touch()
    message = error(job(query))
    assert "cannot have checkpoints" in message and cause in message


def test_a_checkpoint_that_does_not_fit_is_refused_and_kept():
    write_ticks("a", 10, 1)
    write_ticks("b", 10, 1)
    query = "SELECT window_end, k, v FROM {}".format
    rows(job(query(sums("a"))))
    good = saved()
    for other in [query(sums("a", 20)), query(sums("b")), "SELECT * FROM a", QUERIES["rank"]]:
        message = error(job(other))
        assert f"cannot resume from {CHECKPOINT}" in message and "another query" in message
        assert saved() == good

    newer = good[:8] + (2).to_bytes(4, "little") + good[12:-4]
    newer += zlib.crc32(newer).to_bytes(4, "little")
    for damaged, cause in [(good[:-1], "corrupt"), (b"", "corrupt"), (newer, "upgrade")]:
        CHECKPOINT.write_bytes(damaged)
        assert cause in error(job(query(sums("a"))))
    CHECKPOINT.write_bytes(good)
    Path("a").write_text("1,1,1\n")
    assert "shorter" in error(job(query(sums("a"))))


def test_two_processes_cannot_run_one_job():
    os.mkfifo("a")
    with running() as shell:
        ask(shell, job("SELECT * FROM a"))
        assert "another process" in error(job("SELECT * FROM a"))


def test_a_checkpoint_of_format_1_still_resumes():
    shutil.copytree(Path(__file__).parent / "fixtures/format-1", ".", dirs_exist_ok=True)
    _comment, script = Path("job.sql").read_text().split("\n", 1)
    expected = bounded(script.split("INSERT INTO got")[1].strip().removesuffix(";"))
    # What the job has already read is no longer there to be read again.
    for name, lines in [("a", 46), ("b", 26)]:
        ticks = Path(name).read_text().splitlines(keepends=True)
        Path(name).write_text("".join(["gone\n"] * lines + ticks[lines:]))
    assert in_any_order(rows(f"{script} WAIT JOB j; SELECT * FROM got")) == expected
