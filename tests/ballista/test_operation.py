"""What a cluster shuffles and listens on, and how it copes with little memory or a lost executor."""

import re
import socket
import struct
import sys
from pathlib import Path

import pytest
from cluster import PATIENCE_SECONDS, Cluster, in_one_process, rows, wait_until, write_trades

HOP_60 = """SELECT window_start, sym, min(price) AS low, max(price) AS high, sum(volume) AS v, count(*) AS n
    FROM hop(trades, ts, '1 minute', '1 hour') GROUP BY window_start, sym"""
BARS = """SELECT * FROM tumble(trades, ts, '10 seconds', by => 'sym',
    metrics => 'first(id) AS a, last(id) AS z, median(price) AS m, count(*) AS n')"""


def shuffle_files(work_dir, stage):
    """An executor writes a stage's output to JOB/STAGE/."""
    return list(work_dir.glob(f"*/{stage}/**/*.arrow"))


@pytest.mark.parametrize("stage", [0, 1])
@pytest.mark.parametrize("adaptive", [True, False])
def test_killed_executor_gives_the_answer_or_an_error(tmp_path, many_trades, adaptive, stage, capsys):
    sql = f"{many_trades} SELECT window_start, sum(a * n - z) AS ids, sum(m) AS m FROM ({BARS}) GROUP BY 1"
    with Cluster(tmp_path, "--cores", "1") as cluster:
        client = cluster.submit(f"SET ballista.planner.adaptive.enabled = {adaptive}; {sql}", partitions=12)
        stage += not adaptive  # The static planner counts from 1.
        # It dies holding output that the next stage needs.
        wait_until(lambda: shuffle_files(cluster.work_dirs[0], stage) or client.poll() is not None)
        cluster.executors[0].kill()
        assert client.poll() is None
        printed, error = client.communicate(timeout=PATIENCE_SECONDS)

        expected = in_one_process(sql)
        if client.returncode:
            assert re.search(r"Cancelled|Stage \d+ has failed", error)
        else:
            assert rows(printed) == expected
        with capsys.disabled():
            print(f"\n{adaptive=}, killed in {stage=}: {error.strip()[:150] or 'the right answer'}")
        assert rows(cluster.run(sql)) == expected


def test_a_query_outlasts_executors_that_never_worked_on_it(tmp_path, trades):
    with Cluster(tmp_path) as cluster:

        def logged(text):
            return (tmp_path / "scheduler.log").read_text().count(text)

        # Once both have worked, the scheduler knows them.
        wait_until(lambda: cluster.run(trades + BARS) and all(any(it.iterdir()) for it in cluster.work_dirs))
        for executor in cluster.executors:
            executor.kill()
            executor.wait()
        submitted = logged("Job submitted")
        client = cluster.submit(trades + BARS)
        wait_until(lambda: logged("Job submitted") > submitted)
        wait_until(lambda: logged("Removing executor") == 2)
        cluster.start_executor(0)
        printed, error = client.communicate(timeout=PATIENCE_SECONDS)
    assert rows(printed) == in_one_process(trades + BARS), error


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_listens_on_loopback_only(cluster):
    table = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    listening = [fields[1].split(":") for fields in table if fields[3] == "0A"]
    hosts = {
        str(int(port, 16)): socket.inet_ntoa(struct.pack("=I", int(host, 16))) for host, port in listening
    }
    assert [hosts[port] for port in cluster.ports] == ["127.0.0.1"] * 3


@pytest.mark.parametrize("keys", [10, 1000])
def test_fused_hop_shuffles_less(tmp_path, keys, capsys):
    trades = write_trades(tmp_path / "trades", 5000, keys=keys, seconds=23_400)
    with Cluster(tmp_path) as cluster:

        def shuffled_so_far(fuse):
            plan = cluster.run(f"SET transom.fuse = {fuse}; {trades} EXPLAIN ANALYZE {HOP_60}")
            assert ("mode=partial" in plan, "WindowAssignExec" in plan) == (fuse, not fuse)
            return sum(file.stat().st_size for each in cluster.work_dirs for file in shuffle_files(each, 0))

        fused = shuffled_so_far(True)
        unfused = shuffled_so_far(False) - fused
    with capsys.disabled():
        print(f"\nhop-60, 60,000 rows, {keys} keys: {fused:,} bytes shuffled fused, {unfused:,} unfused")
    assert 0 < fused < unfused


def test_both_executors_work_and_spill_under_a_memory_limit(tmp_path, many_trades):
    with Cluster(tmp_path, "--cores", "1", "--memory-limit", "6MiB") as cluster:
        plan = cluster.run(f"{many_trades} EXPLAIN ANALYZE {BARS}")
        assert re.search(r"mode=final.*spill_count=[1-9]", plan), plan
        assert all(shuffle_files(each, 0) for each in cluster.work_dirs)
        assert rows(cluster.run(many_trades + BARS)) == in_one_process(many_trades + BARS)


def test_reads_files_by_name_and_sees_new_ones(cluster, tmp_path):
    count = f"SELECT sum(n) AS n FROM tumble('{tmp_path}/*.parquet', t, 10, metrics => 'count(*) AS n')"
    for files in (1, 2):
        cluster.run(f"COPY (SELECT * FROM (VALUES (1), (25)) v(t)) TO '{tmp_path}/{files}.parquet'")
        assert cluster.run(count).split() == ["n", str(2 * files)]
