"""A scheduler and two executors as processes on loopback, and the shell to compare them with."""

import csv
import os
import socket
import subprocess
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).parents[2]
PROGRAM = os.environ.get("TRANSOM_BALLISTA", ROOT / "target/debug/transom-ballista")
SHELL = os.environ.get("TRANSOM_SHELL", ROOT / "target/release/transom")
# Only a hang takes this long.
PATIENCE_SECONDS = 180


def write_trades(folder, rows_per_file, keys=20, seconds=7200):
    """Twelve files in three Hive partitions. Each spans all the time, so ties and sessions cross files."""
    random = np.random.default_rng(10)
    for number in range(12):
        times = 1_736_155_800 + random.integers(0, seconds, rows_per_file)
        symbols = np.char.add("S", random.integers(0, keys, rows_per_file).astype(str))
        table = pa.table(
            {
                "ts": pa.array(times * 1000, pa.timestamp("ms"), mask=random.random(rows_per_file) < 0.001),
                "sym": pa.array(symbols, mask=random.random(rows_per_file) < 0.01),
                "price": random.integers(1, 4000, rows_per_file) / 4,
                "volume": random.integers(1, 1000, rows_per_file),
                "id": np.arange(rows_per_file) + number * rows_per_file,
            }
        )
        path = folder / f"venue={'ABC'[number // 4]}" / f"{number:02}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, path, row_group_size=rows_per_file // 4)
    return f"CREATE EXTERNAL TABLE trades STORED AS PARQUET LOCATION '{folder}/';"


def rows(printed):
    """CSV as a bag of rows, header included, without the last bits of floating-point sums."""

    def steady(cell):
        try:
            return f"{float(cell):.10g}" if "." in cell else cell
        except ValueError:
            return cell

    return Counter(tuple(map(steady, row)) for row in csv.reader(printed.splitlines()) if row)


def in_one_process(sql):
    settings = {"DATAFUSION_EXECUTION_TARGET_PARTITIONS": "1", "DATAFUSION_FORMAT_NULL": ""}
    command = [SHELL, "--quiet", "--format", "csv", "--maxrows", "inf", "-c", sql]
    return rows(subprocess.check_output(command, env=os.environ | settings, text=True))


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [str(each.getsockname()[1]) for each in sockets]


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(port))) == 0


class Cluster(ExitStack):
    """Its processes end with the `with` block."""

    def __init__(self, folder, *executor_options):
        super().__init__()
        self.folder, self.executor_options = folder, executor_options
        self.ports = free_ports(3)
        self.address = f"127.0.0.1:{self.ports[0]}"
        self.work_dirs = [folder / "first", folder / "second"]

    def __enter__(self):
        try:
            self.serve("scheduler", "scheduler", "--port", self.ports[0], "--executor-timeout", "10")
            self.executors = [self.start_executor(0), self.start_executor(1)]
            wait_until(lambda: all(map(is_open, self.ports)))
        except BaseException:
            self.close()
            raise
        return self

    def start_executor(self, index):
        work_dir, ports = (
            self.work_dirs[index],
            ["--scheduler", self.address, "--port", self.ports[1 + index]],
        )
        return self.serve(work_dir.name, "executor", *ports, "--work-dir", work_dir, *self.executor_options)

    def serve(self, name, *args):
        with (self.folder / f"{name}.log").open("w") as log:
            return self.spawn(*args, stderr=log, env=os.environ | {"RUST_LOG": "info"})

    def spawn(self, *args, **options):
        process = self.enter_context(subprocess.Popen([PROGRAM, *args], text=True, **options))
        self.callback(process.kill)
        return process

    def submit(self, sql, partitions=5):
        script = f"SET datafusion.execution.target_partitions = {partitions}; {sql}"
        args = ["sql", "--scheduler", self.address, "--format", "csv", "-c", script]
        return self.spawn(*args, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def run(self, sql, **options):
        client = self.submit(sql, **options)
        printed, error = client.communicate(timeout=PATIENCE_SECONDS)
        assert client.returncode == 0, error
        return printed

    def error(self, sql):
        client = self.submit(sql)
        _, error = client.communicate(timeout=PATIENCE_SECONDS)
        assert client.returncode == 1, error
        return error
