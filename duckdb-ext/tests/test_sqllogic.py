"""Runs the sqllogictests in sql/. It needs only duckdb and pytest, so it runs on every platform.

It knows `require`, `statement ok`, `statement error` and `query`.
"""

import os
import re
from pathlib import Path

import duckdb
import pytest

HERE = Path(__file__).parent
EXTENSION = os.environ.get("TRANSOM_EXTENSION", HERE.parents[1] / "target/transom.duckdb_extension")


def records(path):
    """The header words, SQL and expected lines of each record."""
    for block in re.split(r"\n{2,}", re.sub(r"(?m)^#.*\n", "", path.read_text()).strip()):
        head, _, expected = block.partition("\n----")
        header, _, sql = head.partition("\n")
        yield header.split(), sql, expected.strip("\n").splitlines()


@pytest.mark.parametrize("path", sorted(HERE.glob("sql/*.test")), ids=lambda path: path.stem)
def test_file(path):
    con = duckdb.connect(config={"allow_unsigned_extensions": True})
    for header, sql, expected in records(path):
        match header:
            case ["require", "transom"]:
                con.load_extension(str(Path(EXTENSION).absolute()))
            case ["statement", "ok"]:
                con.execute(sql)
            case ["statement", "error"]:
                with pytest.raises(duckdb.Error, match=re.escape(expected[0])):
                    con.execute(sql)
            case ["query", types]:
                result = con.sql(sql)
                rows = result.select("coalesce(COLUMNS(*)::VARCHAR, 'NULL')").fetchall()
                assert (len(result.columns), ["\t".join(row) for row in rows]) == (len(types), expected), sql
            case _:
                pytest.fail(f"unknown record: {header}")
