"""Delimited text and JSON, as people and programs write them."""

import csv
import io
import json
import random
from pathlib import Path

import pytest
from harness import ask, connect, error, free_port, rows, running, stream, until

COLUMNS = "ts TIMESTAMP, name VARCHAR, n INT, price DOUBLE"
ROW = {"ts": "2025-01-06T09:30:00", "name": "Zoë 北京", "n": 12, "price": -1.5}
LINE = "2025-01-06 09:30:00,Zoë 北京,12,-1.5"
OBJECT = json.dumps(ROW, ensure_ascii=False)


def select(text, options="", stored_as="CSV", columns=COLUMNS):
    Path("in").write_bytes(text if isinstance(text, bytes) else text.encode())
    return stream("t", columns, "in", options, stored_as) + "SELECT * FROM t"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (f"{LINE}\r\n{LINE}\r\n", ""),
        (f"{LINE}\r{LINE}", ""),
        (f"\ufeff{LINE}\n\ufeff{LINE}\n", ""),
        (f"\n\n{LINE}\n  \r\n\n{LINE}\n\n", ""),
        (f'\ufeff"TS", Name ,n,price\n{LINE}\n{LINE}', ""),
        ("price,n,extra,name,ts\n" + "-1.5,12,x,Zoë 北京,2025-01-06T09:30:00\n" * 2, ""),
        (f"time,who,n,cost\n{LINE}\n{LINE}", "has_header true"),
        (f"{LINE}\n,,,\n{LINE}\n, , ,", ""),
        (f"ts,name,n,price\n{LINE}\n{LINE}".replace(",", ";"), ""),
        (
            "6 Jan 2025 9:30,Zoë 北京,\uff11\uff12,-1.5\n"
            + '"January 6, 2025 9:30\u202fAM",Zoë 北京,12,-1.5',
            "",
        ),
        (f"Trades\n\n{LINE}\n{LINE}", "skip_lines 1"),
        ('"2025-01-06 09:30:00" , "Zoë 北京",  12 ,"-1.5"\n' * 2, ""),
        ("2025/1/6 9:30, Zoë 北京 ,12.0,\u22121.5\n2025.01.06 9:30 AM,Zoë 北京,+12,-15e-1", ""),
        ("2025-01-06T10:30:00+01:00,Zoë 北京,12,-1.5\n2025-01-06 09:30 UTC,Zoë 北京,1.2e1,-1.5", ""),
        (
            "06.01.2025 09:30;Zoë 北京;12;-1,5\n" * 2,
            "delimiter ';', decimal_separator ',', timestamp_format '%d.%m.%Y %H:%M'",
        ),
        ("1736155800000\tZoë 北京\t12\t-1.5\n" * 2, r"delimiter '\t', timestamp_format 'epoch_ms'"),
    ],
)
def test_delimited_spellings_give_the_clean_rows(text, options):
    assert rows(select(text, options)) == [ROW, ROW]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("01/06/2025 09:30,a,1,1", "timestamp_format"),
        ("1736155800,a,1,1", "epoch_s"),
        ("2025-02-30 09:30,a,1,1", "'2025-02-30 09:30' is not a time"),
        ("9999-01-01,a,1,1", "out of range"),
        ("2025-01-06,a,1.5,1", "'1.5' is not a number that Int32 can hold"),
        ("2025-01-06,a,1.000,1", "'1.000'"),
        ("2025-01-06,a,3000000000,1", "Int32"),
        ('2025-01-06,a,1,"1,234"', "thousands"),
        ("2025-01-06,a,\u0661\u0662,1", "plain number"),
        ("2025-01-06;a;1;1", "set 'delimiter' ';'"),
        ("2025-01-06,a,b,1,1", "5 field(s), not 4"),
        ('2025-01-06,"a,1,1', "not closed"),
        ('2025-01-06,"a"b,1,1', "closing quote"),
        ("2025-01-06,é,1,1".encode("cp1252"), "not UTF-8"),
        (LINE.encode("utf-16"), "UTF-16"),
    ],
)
def test_a_doubtful_line_is_refused_with_its_place_and_cause(line, cause):
    line = line if isinstance(line, bytes) else line.encode()
    message = error(select(f"{LINE}\r\n\r\n".encode() + line))
    assert "t, line 3: " in message and cause in message


def test_a_header_that_lacks_a_column_is_refused():
    assert "no column 'price'" in error(select(f"name,ts,n,cost\n{LINE}"))
    assert "skip_lines" in error(select(f"Trades\n{LINE}"))


def test_missing_values():
    assert rows(select(",NULL,null,N/A\n-,-,-,\\N", "null_value '-'")) == [{"name": "NULL"}, {}]
    assert "NOT NULL" in error(select("1,", columns="a INT, b INT NOT NULL"))


def test_dates_times_and_zones():
    columns = "d DATE, t TIME, z TIMESTAMPTZ, m DECIMAL(20, 2), b BOOLEAN"
    zone = "SET datafusion.execution.time_zone = 'America/New_York';"
    row = {"d": "2025-01-06", "t": "21:30:00", "z": "2025-01-06T09:30:00-05:00", "m": 1200.0, "b": True}
    assert rows(zone + select("2025/1/6,9:30 pm,2025-01-06 09:30,1.2e3,Yes", columns=columns)) == [row]
    assert rows(select("06/01/2025", "date_format '%d/%m/%Y'", columns="d DATE")) == [{"d": row["d"]}]
    assert "date_format" in error(select("06/01/25", "date_format '%d/%m/%Y'", columns="d DATE"))
    assert "time of day" in error(select("930", columns="t TIME"))
    assert "clock change" in error(zone + select("2025-11-02 01:30:00", columns="z TIMESTAMPTZ"))


NESTED = "s STRUCT<a INT, b VARCHAR>, l INT[], m MAP(VARCHAR, INT), p ARRAY<STRUCT<x INT, y INT>>"
NESTED_ROW = {"s": {"a": 5, "b": "five"}, "l": [1, 2], "m": {"job": 8, "team": 6}, "p": [{"x": 1, "y": 2}]}


def test_nested_values():
    assert rows(select("5|five,1|2,job:8|team:6,1:2\n,1|,,", columns=NESTED)) == [
        NESTED_ROW,
        {"l": [1, None]},
    ]
    assert rows(select(json.dumps(NESTED_ROW), "", "JSON", NESTED)) == [NESTED_ROW]
    assert "'5' does not have 2 parts" in error(select("5,,,", columns=NESTED))
    assert "'2.5'" in error(select('{"l": [1, 2.5]}', "", "JSON", NESTED))


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{OBJECT}\r\n\r\n  {OBJECT}  ",
        f"{OBJECT}{json.dumps(ROW)}",
        '{"price": "-1.5", "n": 12.0, "extra": [{}], "name": "Zoë 北京", "ts": "2025/01/06 9:30"}\n' * 2,
    ],
)
def test_json_spellings_give_the_clean_rows(text):
    assert rows(select(text, "", "JSON")) == [ROW, ROW]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"ts": 1736155800}', "epoch_s"),
        ('{"n": 1.5}', "'1.5'"),
        ('{"n": 1, "Price": 2}', 'declare the column as "Price"'),
        ('{"data": 1}', "none of the table's columns"),
        ('{"n":\n1}', "cut short"),
        (f"[{OBJECT}]", "not a JSON object"),
        ("{'n': 1}", "JSON"),
        ('{"n": [1]}', "JSON"),
    ],
)
def test_doubtful_json_is_refused(text, cause):
    message = error(select(f"{OBJECT}\n{text}", "", "JSON"))
    assert "t, line 2: " in message and cause in message


def test_a_line_without_an_end_is_refused():
    assert "line 2 is longer than 16 MiB" in error(select('a\n"' + "b\n" * 9_000_000, columns="s VARCHAR"))


def test_any_text_cut_anywhere_reads_as_pythons_csv_wrote_it():
    chance, port = random.Random(1), free_port()
    words = ["".join(chance.choices('ab ,"\r\né\ufeff', k=chance.randint(1, 6))) for _ in range(600)]
    text = io.StringIO()
    for index, word in enumerate(words):
        ending = chance.choice(["\n", "\r\n", "\r", "\n\n"])
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator=ending).writerow([word, index])
    data = io.BytesIO(text.getvalue().encode())

    options = "listen true, newlines_in_values true, batch_rows 7, batch_wait 0"
    with running() as shell:
        ask(shell, stream("t", "word VARCHAR, n INT", f"tcp://:{port}", options))
        ask(shell, "CREATE TABLE got (word VARCHAR, n INT); CREATE JOB j AS INSERT INTO got SELECT * FROM t")
        with connect(port) as sender:
            while piece := data.read(chance.randint(1, 40)):
                sender.sendall(piece)
                if chance.random() < 0.2:
                    ask(shell, "SELECT 1")
        until(lambda: ask(shell, "SHOW JOBS")[0]["rows_out"] == len(words))
        assert [row["word"] for row in ask(shell, "SELECT word FROM got ORDER BY n")] == words


def test_what_is_written_reads_back():
    values = """(VALUES (' a ', 1), ('b,"c"', NULL), (NULL, NULL), (concat('d', chr(10), 'e'), 4))"""
    for stored_as in ["CSV", "JSON"]:
        table = stream("t", "column1 VARCHAR, column2 INT", stored_as, "", stored_as)
        assert rows(f"{table} INSERT INTO t {values[1:-1]}; SELECT * FROM t") == rows(
            f"SELECT * FROM {values}"
        )
