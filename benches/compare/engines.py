"""The engines, each with the data loaded as table t."""

import itertools
import os
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from .data import ROOT, Store
from .workload import Query

EXTENSION = Path(os.environ.get("TRANSOM_EXTENSION", ROOT / "target/transom.duckdb_extension")).resolve()
SHELL = Path(os.environ.get("TRANSOM_SHELL", ROOT / "target/release/transom")).resolve()


def quote(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


class Engine(ABC):
    """Runs one query at a time, and holds its whole result until told to forget it."""

    _result: object = None

    def take_turn(self) -> None:
        """Restores what another engine may have changed."""
        return

    @abstractmethod
    def run(self, query: Query) -> None: ...

    def result(self) -> pa.Table:
        return self._result

    def forget(self) -> None:
        self._result = None

    def close(self) -> None:
        self.forget()


class DuckDb(Engine):
    """The Python client on a checkpointed file that it has read into its cache."""

    def __init__(self, database: Path, threads: int, extension: bool) -> None:
        self._connection = duckdb.connect(
            database, read_only=True, config={"allow_unsigned_extensions": True}
        )
        self._threads, self._table_numbers = threads, itertools.count()
        self._connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        self.take_turn()
        if extension:
            self._connection.execute(f"LOAD {quote(EXTENSION)}")
        self._connection.execute("SELECT max(hash(COLUMNS(*))) FROM t").fetchall()

    def take_turn(self) -> None:
        """Connections to one file share their threads."""
        self._connection.execute(f"SET threads = {self._threads}")

    def run(self, query: Query) -> None:
        assert isinstance(query, str)
        self._result = self._connection.sql(query).to_arrow_table()

    def store(self, query: str) -> str:
        """Keeps a query's result in memory, uncompressed, and returns the name of its table."""
        table = f"stored_{next(self._table_numbers)}"
        self._connection.execute(f"CREATE TEMP TABLE {table} AS {query}")
        return table

    def close(self) -> None:
        super().close()
        self._connection.close()


class Shell(Engine):
    """The transom shell, whose table has the partitions and batches of DataFusion's."""

    def __init__(self, store: Store, threads: int) -> None:
        self._folder = store.folder
        self.process = subprocess.Popen(
            [SHELL],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env={**os.environ, "TOKIO_WORKER_THREADS": str(threads)},
        )
        # With one target partition nothing is split or dealt out, so each file becomes one partition.
        files = " UNION ALL ".join(f"SELECT * FROM {quote(path)}" for path in store.arrow_files(threads))
        self._execute("SET datafusion.execution.target_partitions = 1")
        self._execute(f"CREATE TABLE t AS {files}")
        self._execute(f"SET datafusion.execution.target_partitions = {threads}")

    def _execute(self, statement: str) -> None:
        assert self.process.stdin and self.process.stdout
        print(f"{statement};", file=self.process.stdin, flush=True)
        printed = ""
        for line in self.process.stdout:
            if line.startswith("Elapsed"):
                return
            printed += line
        raise RuntimeError(f"the shell stopped on {statement}\n{printed}")

    def run(self, query: Query) -> None:
        self._execute(f"CREATE TABLE result AS {query}")

    def result(self) -> pa.Table:
        path = self._folder / "result.parquet"
        options = "'format.compression' 'uncompressed', 'format.dictionary_enabled' 'false'"
        self._execute(f"COPY result TO {quote(path)} OPTIONS ({options})")
        return pq.read_table(path)

    def forget(self) -> None:
        self._execute("DROP TABLE IF EXISTS result")

    def close(self) -> None:
        self.process.communicate()


class DataFusion(Engine):
    def __init__(self, store: Store, threads: int) -> None:
        import datafusion

        config = datafusion.SessionConfig().with_target_partitions(threads)
        self._context = datafusion.SessionContext(config).enable_url_table()
        self._context.register_record_batches("t", store.partitions(threads))

    def run(self, query: Query) -> None:
        assert isinstance(query, str)
        self._result = self._context.sql(query).to_arrow_table()


class Polars(Engine):
    def __init__(self, store: Store) -> None:
        frame = pl.DataFrame(store.table).rechunk()
        self._frame = frame.set_sorted("ts") if frame["ts"].is_sorted() else frame

    def run(self, query: Query) -> None:
        assert callable(query)
        self._result = query(self._frame.lazy()).collect()


class ClickHouse(Engine):
    """A Memory table with dictionary-coded symbols. It is spared building a result."""

    def __init__(self, store: Store) -> None:
        import chdb.session

        self._session = chdb.session.Session()
        columns = "ts DateTime64(6), sym LowCardinality(String), price Float64, volume Int64"
        self._session.query(f"CREATE OR REPLACE TABLE t ({columns}) ENGINE = Memory")
        self._session.query(f"INSERT INTO t SELECT * FROM file({quote(store.parquet)})")

    def run(self, query: Query) -> None:
        self._session.query(query, "Null")

    def close(self) -> None:
        self._session.query("DROP TABLE t")
        self._session.close()


class Engines:
    """The engines of one data set, each started when it is first needed."""

    def __init__(self, store: Store, threads: int, extension: bool) -> None:
        self.store, self._threads, self._extension = store, threads, extension
        self._started: dict[str, Engine] = {}

    def get(self, engine: str, ours: bool) -> Engine:
        name = "shell" if ours and engine == "datafusion" else engine
        if name not in self._started:
            self._started[name] = self._start(name)
        self._started[name].take_turn()
        return self._started[name]

    def _start(self, name: str) -> Engine:
        match name:
            case "duckdb":
                return DuckDb(self.store.database, self._threads, self._extension)
            case "shell":
                return Shell(self.store, self._threads)
            case "datafusion":
                return DataFusion(self.store, self._threads)
            case "polars":
                return Polars(self.store)
            case _:
                return ClickHouse(self.store)

    def close(self) -> None:
        for engine in self._started.values():
            engine.close()
