"""Jobs through a real broker: `make test-kafka`."""

import os
import random
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from gateway import gateway
from harness import connect, error, folder, free_port, in_any_order, kill_midway, process, rows, stream

TANSU = os.path.abspath("target/tansu/bin/tansu")
TICKS = "ts TIMESTAMP, sym VARCHAR, price DOUBLE, volume BIGINT"
BARS = "start TIMESTAMP, sym VARCHAR, open DOUBLE, high DOUBLE, close DOUBLE, volume BIGINT"
KILLS, TICKS_PER_KILL = 20, 600


def bars(table):
    return f"""SELECT window_start AS start, sym, open, high, close, volume
        FROM tumble({table}, ts, '10 seconds', by => 'sym', watermark => '1 second', metrics =>
            'first(price) AS open, max(price) AS high, last(price) AS close, sum(volume) AS volume')"""


@contextmanager
def tansu(port, advertised_port):
    """A broker with the topic `ticks`. Gives the LOCATION of that."""
    url, advertised = f"tcp://127.0.0.1:{port}", f"127.0.0.1:{advertised_port}"
    addresses = ["--listener-url", url, "--advertised-listener-url", f"tcp://{advertised}"]
    # An environment could name other addresses.
    quietly = {"env": {}, "stdout": subprocess.DEVNULL}
    with process(TANSU, "broker", "--storage-engine", "memory://tansu/", *addresses, **quietly):
        connect(port).close()
        subprocess.run([TANSU, "topic", "create", "--broker", url, "--partitions", "3", "ticks"], check=True)
        yield f"kafka://{advertised}/ticks"


@pytest.fixture
def location():
    port = free_port()
    with tansu(port, port) as location:
        yield location


def test_rows_go_through_tls_and_a_login():
    port, broker_port = free_port(), free_port()
    with gateway(port, broker_port, "me", "hunter2"), tansu(broker_port, port) as location:

        def topic(password="hunter2", trust="'kafka.ssl.ca.location' 'ca.pem',"):
            options = f"""{trust} 'end' latest, connect_timeout '3s', 'kafka.security.protocol' SASL_SSL,
                'kafka.sasl.mechanism' PLAIN, 'kafka.sasl.username' me, 'kafka.sasl.password' {password}"""
            return stream("ticks", "n INT", location, options)

        rows(topic() + "INSERT INTO ticks VALUES (1), (2), (3)")
        assert sorted(row["n"] for row in rows(topic() + "SELECT * FROM ticks")) == [1, 2, 3]
        refusal = error(topic(password="hunter3") + "SELECT * FROM ticks")
        assert "SASL authentication error" in refusal
        assert "hunter3" not in refusal
        assert "certificate verify failed" in error(topic(trust="") + "SELECT * FROM ticks")


def test_after_twenty_kills_the_files_equal_the_bounded_query(location):
    count = KILLS * TICKS_PER_KILL
    source = f"""CREATE VIEW source AS SELECT to_timestamp_millis(value * 250 + value * 7 % 900) AS ts,
        concat('s', value * value % 47) AS sym, value * 31 % 1000 / 4.0 AS price, value AS volume
        FROM range({count});"""
    # Asked for an offset inside a batch of messages, tansu 0.6 skips the rest of that batch.
    options = "key sym, batch_rows 10, 'kafka.batch.num.messages' 1"
    topic = stream("ticks", TICKS, location, options, "JSON")
    job = "CREATE JOB j OPTIONS (checkpoint 'state', commit_rows 20, commit_interval '50ms')"
    job = f"{folder('bars', BARS)} {job} AS INSERT INTO bars {bars('ticks')};"

    def written():
        return rows(folder("bars", BARS) + "SELECT * FROM bars")

    chance, progress = random.Random(9), []
    for kill in range(KILLS):
        insert = f"INSERT INTO ticks SELECT * FROM source WHERE volume / {TICKS_PER_KILL} = {kill}"
        rows(source + topic + insert)
        assert kill_midway(topic + job, lambda: len(list(Path("bars").glob("*.parquet"))), chance)
        progress.append(len(written()))
    rows(topic.replace("key sym", "'end' latest") + job)

    assert in_any_order(written()) == in_any_order(rows(source + bars("source")))
    print(f"{count} ticks gave {len(written())} bars. After each kill there were {progress}")
