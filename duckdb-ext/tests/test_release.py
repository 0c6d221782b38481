"""What the extension says about itself is true, and one step moves it to another DuckDB release."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import duckdb
import pytest

ROOT = Path(__file__).parents[2]
EXTENSION = os.environ.get("TRANSOM_EXTENSION", ROOT / "target/transom.duckdb_extension")
PREPARE = "duckdb-ext/community/prepare.py"
WORKFLOW = ".github/workflows/extension.yml"
TABLES = """CREATE TABLE trades AS
    SELECT TIMESTAMP '2025-01-06 10:00' AS ts, 'A' AS sym, 1.5 AS price, 2 AS volume;
    CREATE TABLE clicks AS SELECT ts, sym AS visitor FROM trades"""


def connect():
    con = duckdb.connect(config={"allow_unsigned_extensions": True})
    con.load_extension(str(EXTENSION))
    return con


@pytest.fixture(scope="module")
def descriptor():
    command = [sys.executable, ROOT / PREPARE, "descriptor", "owner/transom", "someone"]
    return subprocess.check_output(command, text=True)


def test_every_function_has_an_example_that_runs():
    stock = duckdb.sql("SELECT list(function_name) FROM duckdb_functions()").fetchall()[0][0]
    listed = (
        "SELECT function_name, examples FROM duckdb_functions() WHERE NOT list_contains(?, function_name)"
    )
    examples = dict(connect().execute(listed, [stock]).fetchall())
    assert {"tumble", "create_stream", "streams"} < examples.keys()
    for name, (example, *_) in examples.items():
        con = connect()
        con.execute(TABLES)
        if name.endswith("_stream") and name != "create_stream":
            con.execute(examples["create_stream"][0])
        con.execute(example if re.match("(FROM|SELECT|PRAGMA) ", example) else f"FROM {example}").fetchall()


def test_descriptor_example_runs(descriptor):
    example = textwrap.dedent(descriptor.split("hello_world: |")[1].split("extended_description")[0])
    bars = sorted(connect().execute(example).fetchall())
    assert [bar[2:] for bar in bars] == [("ABC", 10.0, 10.5, 10.0, 10.5), ("ABC", 10.2, 10.2, 10.2, 10.2)]


def test_workflow_builds_what_the_descriptor_asks_for(descriptor):
    def values(text, *keys):
        return [re.search(rf"{key}: (.+)", text)[1] for key in keys]

    asked = values(descriptor, "requires_toolchains", "opt_in_platforms", "excluded_platforms")
    assert values((ROOT / WORKFLOW).read_text(), "extra_toolchains", "opt_in_archs", "exclude_archs") == asked


def test_moving_to_another_release_changes_every_pin(tmp_path):
    shutil.copytree(
        ROOT, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("target", "build", ".git")
    )
    subprocess.run([sys.executable, tmp_path / PREPARE, "move", duckdb.__version__, "9.8.7"], check=True)

    assert '"=1.90807.0"' in (tmp_path / "Cargo.toml").read_text()
    for name in ["requirements/cli.txt", "requirements/dev.txt", WORKFLOW, "docs/install.md"]:
        moved = (tmp_path / name).read_text()
        assert "9.8.7" in moved
        assert not re.search(rf"(?i)duckdb.*{re.escape(duckdb.__version__)}", moved)
