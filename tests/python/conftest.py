"""Fixtures for the tests that run the extension in DuckDB's Python client and CLI."""

import pytest
from duck import connect


@pytest.fixture
def con():
    with connect() as connection:
        yield connection


@pytest.fixture
def path(tmp_path):
    """Where a test can keep a database."""
    return tmp_path / "test.db"
