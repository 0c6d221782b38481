"""Runs the `transom` command for the tests."""

import json
import os
import random
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

SHELL = os.path.abspath(os.environ.get("TRANSOM_SHELL", "target/release/transom"))
# Only a hang takes this long.
PATIENCE = 120


def transom(*args, stdin=""):
    return subprocess.run([SHELL, *args], input=stdin, capture_output=True, text=True, timeout=PATIENCE)


def rows(sql, stdin=""):
    """The rows that `sql` prints, without their NULLs."""
    done = transom("-q", "--format", "nd-json", "-c", sql, stdin=stdin)
    assert done.returncode == 0, done.stderr
    printed = map(json.loads, done.stdout.splitlines())
    return [row for row in printed if list(row) != ["count"]]


def in_any_order(rows):
    return sorted(json.dumps(row, sort_keys=True) for row in rows)


def error(sql, stdin=""):
    done = transom("-q", "-c", sql, stdin=stdin)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stderr


def stream(name, columns, location, options="", stored_as="CSV"):
    table = f"CREATE UNBOUNDED EXTERNAL TABLE {name} ({columns}) STORED AS {stored_as} LOCATION '{location}'"
    return f"{table} OPTIONS ({options});" if options else f"{table};"


def folder(name, columns, stored_as="PARQUET"):
    return f"CREATE EXTERNAL TABLE {name} ({columns}) STORED AS {stored_as} LOCATION '{name}/';"


def until(condition):
    """Waits until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)
    return result


@contextmanager
def process(*command, **options):
    with subprocess.Popen(command, **options) as running:
        try:
            yield running
        finally:
            running.kill()


def running(sql=None):
    """A shell that runs `sql` as a file, or else what is written to it."""
    if sql is not None:
        Path("job.sql").write_text(sql)
    script = [] if sql is None else ["-f", "job.sql"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    return process(SHELL, "-q", "--format", "nd-json", *script, **pipes)


def ask(shell, sql):
    """The rows that `sql` prints in a shell that reads its standard input."""
    shell.stdin.write(f"{sql}; SELECT 1 AS over;\n")
    return list(iter(lambda: json.loads(shell.stdout.readline()), {"over": 1}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def connect(port):
    def attempt():
        try:
            return socket.create_connection(("127.0.0.1", port))
        except ConnectionRefusedError:
            return None

    return until(attempt)


def kill_midway(sql, progress, chance: random.Random):
    """Runs a job, and kills it soon after `progress` has changed twice. False if it ended first."""
    seen = {progress()}
    with running(sql) as job:
        # The first change may only be the job's recovery.
        until(lambda: job.poll() is not None or seen.add(progress()) or len(seen) > 2)
        time.sleep(chance.uniform(0, 0.03))
        job.kill()
    assert job.returncode in (0, -9)
    return job.returncode == -9
