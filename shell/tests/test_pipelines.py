"""Streams, sinks and jobs. Kafka is tested in main/ and with_broker.py."""

import json
import os
import pty
import signal
import socket
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from harness import (
    PATIENCE,
    SHELL,
    ask,
    connect,
    error,
    folder,
    free_port,
    process,
    rows,
    running,
    stream,
    transom,
    until,
)

TICKS = "t BIGINT, v BIGINT"
SUMS = "SELECT window_start AS t, sum(v) AS v FROM tumble(ticks, t, 10, watermark => 0) GROUP BY 1"


def pairs(rows):
    return [(row["t"], row["v"]) for row in rows]


def from_file(text, options=""):
    Path("ticks.csv").write_text(text)
    return stream("ticks", TICKS, "ticks.csv", options)


def listening():
    port = free_port()
    return port, stream("ticks", TICKS, f"tcp://:{port}", "listen true")


def job(shell, name="j"):
    return ask(shell, f"DESCRIBE JOB {name}")[0]


def test_a_select_prints_rows_as_they_come_until_a_limit_or_an_interrupt():
    with running(stream("ticks", TICKS, "stdin") + "SELECT * FROM ticks WHERE v > 0 LIMIT 1") as shell:
        shell.stdin.write("1,0\n2,5\n")
        assert shell.wait(PATIENCE) == 0 and json.loads(shell.stdout.read()) == {"t": 2, "v": 5}
    with running(stream("ticks", TICKS, "/dev/stdin") + SUMS) as shell:
        for time in [10, 20, 30]:
            shell.stdin.write(f"{time - 1},1\n{time},0\n")
            assert json.loads(shell.stdout.readline()) == {"t": time - 10, "v": 1}
        shell.send_signal(signal.SIGINT)
        assert shell.wait(PATIENCE) == 0


def test_a_named_pipe():
    os.mkfifo("pipe")
    with running(stream("ticks", TICKS, "pipe") + SUMS) as shell:
        with open("pipe", "w", buffering=1) as pipe:
            pipe.write("1,2\n11,3\n")
            assert json.loads(shell.stdout.readline()) == {"t": 0, "v": 2}
        assert json.loads(shell.stdout.read()) == {"t": 10, "v": 3}


def test_a_socket_that_connects():
    with socket.create_server(("127.0.0.1", 0)) as server:
        table = stream("ticks", TICKS, f"tcp://127.0.0.1:{server.getsockname()[1]}", "", "JSON")
        with running(table + SUMS) as shell:
            with server.accept()[0] as feed:
                feed.sendall(b'{"t": 1, "v": 2}\n{"t": 11, "v": 3}')
            assert pairs(map(json.loads, shell.stdout)) == [(0, 2), (10, 3)]
    assert "cannot connect" in error(table + SUMS)


def listeners(pid):
    """The addresses, in /proc's spelling, on which a process listens."""
    sockets = {os.readlink(file) for file in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [Path(f"/proc/net/{name}") for name in ["tcp", "tcp6"]]
    entries = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()]
    return [entry[1] for entry in entries if entry[3] == "0A" and f"socket:[{entry[9]}]" in sockets]


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="it reads Linux's /proc")
def test_a_port_is_open_only_on_loopback_from_the_first_read_until_the_drop():
    port, table = listening()
    with running() as shell:
        ask(shell, f"{table} CREATE TABLE got ({TICKS}); EXPLAIN SELECT * FROM ticks")
        assert listeners(shell.pid) == []
        ask(shell, "CREATE JOB j AS INSERT INTO got SELECT * FROM ticks")
        assert listeners(shell.pid) == [f"0100007F:{port:04X}"]
        ask(shell, "DROP JOB j; DROP TABLE ticks")
        until(lambda: listeners(shell.pid) == [])


@pytest.mark.parametrize(
    ("options", "at_stop", "at_end"),
    [
        ("", [(0, 1), (10, 2)], [(0, 1), (10, 2), (10, 4), (20, 8)]),
        ("checkpoint 'state'", [(0, 1)], [(0, 1), (10, 6)]),
    ],
)
def test_a_job_stops_and_starts_again_without_losing_a_row(options, at_stop, at_end):
    port, table = listening()
    with running() as shell:
        ask(shell, f"{table} CREATE TABLE sums ({TICKS})")
        ask(shell, f"CREATE JOB j OPTIONS ({options}) AS INSERT INTO sums {SUMS}")
        with connect(port) as sender:
            sender.sendall(b"1,1\n11,2\n")
            until(lambda: job(shell)["rows_out"] == 1)
            assert job(shell).items() >= {"status": "running", "rows_in": 2, "watermark": "11"}.items()
            assert pairs(ask(shell, "STOP JOB j; SELECT * FROM sums ORDER BY t, v")) == at_stop
            assert job(shell)["status"] == "stopped"
            sender.sendall(b"12,4\n21,8\n")
            ask(shell, "START JOB j")
            until(lambda: job(shell)["rows_in"] == 2)
            assert pairs(ask(shell, "STOP JOB j; SELECT * FROM sums ORDER BY t, v")) == at_end


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_script_runs_until_a_signal_and_files_show_only_when_complete(stop):
    port, table = listening()
    insert = f"CREATE JOB j OPTIONS (commit_interval '1 hour') AS INSERT INTO sums {SUMS}"
    with running(table + folder("sums", TICKS) + insert) as shell, connect(port) as sender:
        sender.sendall(b"1,1\n11,2\n")
        until(lambda: list(Path("sums").glob(".*/*")))
        assert rows(folder("sums", TICKS) + "SELECT * FROM sums") == []
        shell.send_signal(stop)
        assert shell.wait(PATIENCE) == 0
    [file] = Path("sums").iterdir()
    assert pairs(pq.read_table(file).to_pylist()) == [(0, 1), (10, 2)]


def test_files_roll_by_time():
    port, table = listening()
    insert = "CREATE JOB j OPTIONS (commit_interval '20ms') AS INSERT INTO copy SELECT * FROM ticks"
    with running() as shell:
        ask(shell, table + folder("copy", TICKS) + insert)
        with connect(port) as sender:
            for count in [1, 2]:
                sender.sendall(b"1,1\n")
                until(lambda count=count: len(ask(shell, "SELECT * FROM copy")) == count)
    assert len(list(Path("copy").glob("*.parquet"))) == 2


@pytest.mark.parametrize("stored_as", ["PARQUET", "CSV", "JSON"])
def test_files_roll_by_rows(stored_as):
    ticks = from_file("".join(f"{n},{n}\n" for n in range(10)))
    insert = "CREATE JOB j OPTIONS (file_rows 4) AS INSERT INTO copy SELECT * FROM ticks; WAIT JOB j;"
    assert len(rows(ticks + folder("copy", TICKS, stored_as) + insert + "SELECT * FROM copy")) == 10
    files = [rows(f"SELECT t FROM '{file}'") for file in sorted(Path("copy").iterdir())]
    assert [[row["t"] for row in file] for file in files] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_a_partitioned_folder_is_a_sink():
    table = f"CREATE EXTERNAL TABLE copy ({TICKS}) STORED AS PARQUET PARTITIONED BY (v) LOCATION 'copy/';"
    copied = rows(from_file("1,7\n2,8") + table + "INSERT INTO copy SELECT * FROM ticks; SELECT * FROM copy")
    assert sorted(pairs(copied)) == [(1, 7), (2, 8)] and Path("copy/v=7").is_dir()


def test_a_slow_sink_slows_the_source():
    os.mkfifo("unread")
    port, table = listening()
    sql = table + stream("sink", TICKS, "unread") + "INSERT INTO sink SELECT * FROM ticks"
    with running(sql), connect(port) as sender, pytest.raises(TimeoutError):
        sender.settimeout(1)
        for _ in range(1000):
            sender.sendall(b"1000000000000000000,1000000000000000000\n" * 2500)


def test_late_rows_and_bad_records_go_to_their_tables():
    sql = from_file("11,1\nx,2\n3,4\n12,8")
    sql += f"""
        CREATE TABLE sums ({TICKS}); CREATE TABLE bad (source VARCHAR, position VARCHAR, record VARCHAR);
        {folder("late", TICKS)}
        CREATE VIEW counts AS
            SELECT window_start, n FROM tumble(ticks, t, 10, watermark => 0, metrics => 'count(*) AS n');
        CREATE JOB j OPTIONS (late late, rejects bad) AS INSERT INTO sums SELECT * FROM counts; WAIT JOB j;
        SELECT * FROM sums; SELECT * FROM late; SELECT * FROM bad;
        SELECT status, late, rejected FROM jobs()"""
    assert rows(sql) == [
        {"t": 10, "v": 2},
        {"t": 3, "v": 4},
        {"source": "ticks", "position": "line 2", "record": "x,2"},
        {"status": "finished", "late": 1, "rejected": 1},
    ]


def test_nothing_is_dropped_unasked():
    insert = folder("sums", TICKS) + f"CREATE JOB j AS INSERT INTO sums {SUMS}"
    assert "job public.j failed: ticks, line 2" in error(from_file("1,1\nx,2\n3,3") + insert)
    assert pairs(pq.read_table("sums").to_pylist()) == [(0, 1)]
    assert "late" in error(from_file("11,1\n2,2") + insert)
    assert pairs(rows(from_file("1,1\nx,2\n3,3", "on_error drop") + SUMS)) == [(0, 4)]


def test_jobs_and_joins_share_standard_input():
    ticks = "".join(f"{n},1\n" for n in range(1000))
    sql = stream("ticks", TICKS, "stdin", "batch_rows 10") + f"CREATE TABLE got ({TICKS});"
    copy = "INSERT INTO got SELECT * FROM ticks;"
    joined = f"INSERT INTO got SELECT a.t, a.v + b.v FROM ({SUMS}) a JOIN ({SUMS}) b USING (t);"
    together = f"CREATE JOB a OPTIONS (start false) AS {copy} CREATE JOB b OPTIONS (start false) AS {joined}"
    together += "START JOB a, b; WAIT JOB a, b; SELECT count(*) AS t, sum(v) AS v FROM got"
    assert pairs(rows(sql + together, ticks)) == [(1100, 3000)]
    assert "START JOB a, b" in error(f"{sql} CREATE JOB a AS {copy} CREATE JOB b AS {copy}", ticks)


def test_a_memory_limit_fails_only_its_own_job():
    ticks = from_file("".join(f"1,{n}\n" for n in range(50_000)))
    insert = "INSERT INTO got SELECT window_start, v FROM tumble(ticks, t, 10, watermark => 0) GROUP BY 1, 2;"
    with running() as shell:
        ask(shell, f"{ticks} CREATE TABLE got ({TICKS})")
        ask(shell, f"CREATE JOB j OPTIONS (memory_limit '100K') AS {insert} CREATE JOB free AS {insert}")
        until(lambda: all(job["status"] != "running" for job in ask(shell, "SHOW JOBS")))
        assert job(shell)["status"] == "failed" and "100.0 KB" in job(shell)["error"]
        assert job(shell, "free")["rows_out"] == 50_000


def test_schemas_group_streams_and_jobs():
    _, table = listening()
    setup = f"""
        CREATE SCHEMA app; SET datafusion.catalog.default_schema = 'app';
        {table} CREATE VIEW sums AS {SUMS}; CREATE TABLE got ({TICKS});
        CREATE JOB j AS INSERT INTO got SELECT * FROM sums;
        SET datafusion.catalog.default_schema = 'public';"""
    listings = "SELECT schema, name, kind FROM streams(); SELECT schema, name, status FROM jobs();"
    assert rows(
        f"{setup} STOP JOB app.j; START JOB app.j; {listings} DROP SCHEMA app CASCADE; {listings}"
    ) == [
        {"schema": "app", "name": "sums", "kind": "view"},
        {"schema": "app", "name": "ticks", "kind": "table"},
        {"schema": "app", "name": "j", "status": "running"},
    ]
    assert "CASCADE" in error(f"{setup} DROP SCHEMA app")
    assert "the job app.j uses app.ticks" in error(f"{setup} DROP TABLE app.ticks")
    assert [row["column_name"] for row in rows(f"{table} DESCRIBE ticks")] == ["t", "v"]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        (stream("s", TICKS, "x", "delimeter ';'"), "Did you mean 'delimiter'?"),
        (stream("s", TICKS, "x", "batch_rows 0"), "'batch_rows' is '0'; write a whole number above 0"),
        (stream("s", TICKS, "x", "", "PARQUET"), "CSV, JSON or"),
        (stream("s", TICKS, "kafka://127.0.0.1:1"), "kafka://host:9092/topic"),
        (stream("s", TICKS, "tcp://127.0.0.1"), "tcp://host:port"),
        (stream("s", TICKS, "absent.csv") + "SELECT * FROM s", "absent.csv"),
        (stream("ticks", TICKS, "x"), "already exists"),
        ("CREATE JOB j AS SELECT * FROM ticks", "INSERT INTO"),
        ("CREATE JOB j OPTIONS (commit_interval 5) AS INSERT INTO got SELECT * FROM ticks", "'10 seconds'"),
        ("CREATE JOB j OPTIONS (rejects got) AS INSERT INTO got SELECT * FROM ticks", "source, position"),
        ("CREATE JOB j AS INSERT INTO got SELECT * FROM ticks;" * 2, "OR REPLACE"),
        ("STOP JOB nothing", "no job public.nothing"),
    ],
)
def test_mistakes_are_named(sql, cause):
    assert cause in error(f"{from_file('1,1')} CREATE TABLE got ({TICKS}); {sql}")


def test_secrets_are_never_shown():
    secret = "'kafka.sasl.password' 'hunter2'"
    topic = stream("s", TICKS, f"kafka://127.0.0.1:{free_port()}/s", f"{secret}, connect_timeout '50ms'")
    for sql in [
        f"{topic} SHOW STREAMS; SHOW CREATE TABLE s; SELECT * FROM information_schema.views; EXPLAIN {topic}",
        f"{topic} EXPLAIN VERBOSE SELECT * FROM s",
        f"{topic} {topic}",
        topic.replace(secret, f"'kafka.debug' {secret}"),
        topic.replace("sasl.password", "sasl.jaas.config") + "SELECT * FROM s",
        stream("s", TICKS, "kafka://me:hunter2@127.0.0.1:1/s"),
    ]:
        done = transom("-c", sql)
        assert "hunter2" not in done.stdout + done.stderr
    assert "'kafka.sasl.password' '***'" in rows(f"{topic} SHOW STREAMS")[0]["sql"]


def test_at_the_prompt_an_interrupt_ends_only_the_query_and_history_has_no_secret():
    keyboard, terminal = pty.openpty()
    port, table = listening()
    topic = stream("s", TICKS, "kafka://127.0.0.1:1/s", "'kafka.sasl.password' 'hunter2'")
    options = {
        "stdin": terminal,
        "stdout": subprocess.PIPE,
        "text": True,
        "env": os.environ | {"TERM": "dumb"},
    }
    with process(SHELL, "-q", **options) as shell:
        os.write(keyboard, f"{topic}\n{table}\nSELECT * FROM ticks;\n".encode())
        with connect(port) as sender:
            sender.sendall(b"1,77\n")
            assert any("| 77 |" in line for line in iter(shell.stdout.readline, ""))
        shell.send_signal(signal.SIGINT)
        os.write(keyboard, b"SHOW JOBS;\n\\q\n")
        assert "rows_in" in shell.stdout.read() and shell.wait(PATIENCE) == 0
    os.close(keyboard)
    os.close(terminal)
    assert "ticks" in Path(".history").read_text() and "hunter2" not in Path(".history").read_text()
