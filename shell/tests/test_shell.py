"""The `transom` command."""

import os
import pty
import re
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import SHELL, transom

SUMS = "SELECT s FROM tumble(range(10), value, 5, metrics => 'sum(value) AS s') ORDER BY s"


def csv(*args, stdin=""):
    done = transom("--quiet", "--format", "csv", *args, stdin=stdin)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_each_statement_is_timed():
    done = transom("-c", f"{SUMS}; SELECT 1")
    assert len(re.findall(r"^Elapsed [\d.]+ seconds\.$", done.stdout, re.MULTILINE)) == 2


def test_sql_comes_from_a_command_a_file_or_a_pipe(tmp_path):
    (tmp_path / "sums.sql").write_text(SUMS)
    expected = ["s", "10", "35"]
    assert csv("-c", SUMS) == csv("-f", tmp_path / "sums.sql") == csv(stdin=SUMS) == expected


def test_only_a_table_leaves_rows_out():
    assert len(csv("-c", "SELECT * FROM range(100000)")) == 100_001


def test_a_script_is_cut_only_at_real_semicolons(tmp_path):
    script = "\ufeffSELECT 'a;\r\n--b' AS x; -- done;\r\n/* not;\r\nyet */ SELECT 2 AS y;\r\n-- end"
    (tmp_path / "windows.sql").write_bytes(script.encode())
    assert csv("-f", tmp_path / "windows.sql") == ["x", '"a;', '--b"', "y", "2"]


@pytest.mark.parametrize("source", ["command", "file", "pipe"])
def test_an_error_stops_the_script_and_fails(tmp_path, source):
    script = "SELECT 'before';\nSELECT * FROM missing;\nSELECT 'after';\n"
    (tmp_path / "bad.sql").write_text(script)
    args = {"command": ["-c", script], "file": ["-f", tmp_path / "bad.sql"], "pipe": []}[source]
    done = transom(*args, stdin=script)
    assert done.returncode == 1
    assert "before" in done.stdout and "after" not in done.stdout
    assert "missing" in done.stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [(["-f", "absent.sql"], "absent.sql"), (["-m", "lots"], "512M"), (["-b", "0"], "batch-size")],
)
def test_bad_options_are_named(args, cause):
    done = transom(*args)
    assert done.returncode != 0
    assert cause in done.stderr


def test_the_prompt_goes_on_after_an_error(tmp_path):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"SELECT * FROM missing;\n{SUMS};\n\\q\n".encode())
    done = subprocess.run(
        [SHELL],
        stdin=terminal,
        capture_output=True,
        text=True,
        timeout=120,
        cwd=tmp_path,
        env=os.environ | {"TERM": "dumb"},
    )
    os.close(keyboard)
    os.close(terminal)
    assert done.returncode == 0
    assert "missing" in done.stderr and "| 35 |" in done.stdout


def test_windows_spill_under_a_memory_limit():
    windows = "tumble(range(1000000), value, 1, metrics => 'sum(value) AS s')"
    sql = f"SELECT sum(s) AS total FROM {windows}"
    assert csv("-m", "4mb", "-c", sql) == ["total", "499999500000"]
    assert "disk" in transom("-m", "4mb", "-d", "100K", "-c", sql).stderr


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_a_new_table_keeps_the_order_of_its_query(tmp_path, threads):
    rows = 400_000
    pq.write_table(pa.table({"id": range(rows)}), tmp_path / "t.parquet", row_group_size=1000)
    for source in [f"'{tmp_path}/t.parquet'", f"range({rows}) AS r(id)"]:
        script = f"""
            SET datafusion.execution.target_partitions = {threads};
            SET datafusion.optimizer.repartition_file_min_size = 1;
            CREATE TABLE t AS SELECT id + 1 AS id FROM {source} WHERE id % 3 > 0;
            SELECT count(*) AS late FROM tumble(t, id, 1, watermark => 0, emit => 'late');"""
        assert csv("-c", script)[-2:] == ["late", "0"]
