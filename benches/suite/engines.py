"""costql and its peers behind one interface, each over the same Parquet files."""

import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol

import datafusion
import duckdb

Rows = list[tuple[Any, ...]]
Tables = dict[str, Path]


class QueryError(Exception):
    """A statement gave no result."""


class Engine(Protocol):
    def query(self, sql: str) -> Rows: ...


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def with_standard_quotes(sql: str) -> str:
    return re.sub(r"`([^`]*)`", r'"\1"', sql)


def values_only(pairs: list[tuple[str, Any]]) -> tuple[Any, ...]:
    """Reads a JSON object as a row. A dictionary would lose columns that share a name."""
    return tuple(value for _, value in pairs)


class Costql:
    """A shell that is fed one statement at a time, so its times include printing JSON and reading that."""

    def __init__(self, binary: Path, warehouse: Path, *settings: str) -> None:
        # A query is measured as if it were new, unless the settings say otherwise.
        settings = ("costql.statistics.history.enabled=false", *settings)
        flags = [flag for setting in settings for flag in ("--conf", setting)]
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.command = [str(binary), "--warehouse", str(warehouse), "--format", "json", *flags]
        self.start()

    def start(self) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(self.command, stdin=pipe, stdout=pipe, stderr=self.errors, encoding="utf-8")

    def query(self, sql: str) -> Rows:
        assert self.process.stdin and self.process.stdout
        print(f"{sql}\n;", file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            # The shell exits at an error, so it is started again for the next statement.
            self.close()
            self.errors.seek(0)
            message = self.errors.read().strip().splitlines()[-1:]
            self.start()
            raise QueryError(*message)
        rows: Rows = json.loads(line, parse_float=Decimal, object_pairs_hook=values_only)
        return rows

    def explain(self, sql: str, mode: str = "") -> dict[str, Any]:
        document: dict[str, Any] = json.loads(self.query(f"EXPLAIN {mode} FORMAT JSON {sql}")[0][0])
        return document

    def register(self, tables: Mapping[str, Path | str], provider: str = "parquet") -> None:
        for name, path in tables.items():
            self.query(f"CREATE TABLE {name} USING {provider} LOCATION {literal(path)}")
            self.query(f"ANALYZE TABLE {name} COMPUTE STATISTICS FOR ALL COLUMNS")

    def peak_mib(self) -> float | None:
        """The most memory that the process has held, which only Linux tells."""
        status = Path(f"/proc/{self.process.pid}/status")
        if not status.exists():
            return None
        found = re.search(r"VmHWM:\s*(\d+)", status.read_text())
        return int(found[1]) / 1024 if found else None

    def close(self) -> None:
        self.process.communicate()


class DuckDB:
    """Reads the files in place or, if `loaded`, from its own analyzed tables."""

    def __init__(self, tables: Tables, loaded: bool = False) -> None:
        self.database = duckdb.connect()
        self.database.execute("SET parquet_metadata_cache = true")
        # DuckDB must treat NULLs as Spark does, in sorts and in concat.
        self.database.execute("SET default_null_order = 'nulls_first_on_asc_last_on_desc'")
        self.database.execute("CREATE MACRO concat(a, b) AS a || b, (a, b, c) AS a || b || c")
        for name, path in tables.items():
            self.database.execute(f"CREATE {'TABLE' if loaded else 'VIEW'} {name} AS FROM {literal(path)}")
        if loaded:
            self.database.execute("ANALYZE")

    def query(self, sql: str) -> Rows:
        # TPC-DS uses two of DuckDB's keywords as aliases.
        quoted = re.sub(r"\b(at|returns)\b", r'"\1"', with_standard_quotes(sql))
        try:
            rows: Rows = self.database.execute(quoted).fetchall()
        except duckdb.Error as error:
            raise QueryError(error) from error
        return rows

    def estimate(self, sql: str) -> float:
        """The estimated rows of the topmost operator that has an estimate."""
        node = json.loads(self.query(f"EXPLAIN (FORMAT json) {sql}")[0][1])[0]
        while not node["extra_info"].get("Estimated Cardinality") and node["children"]:
            node = node["children"][0]
        return float(node["extra_info"].get("Estimated Cardinality", 0))


class DataFusion:
    """Runs DataFusion with its own planner, and with Spark's rules for literals and for NULLs in a sort."""

    def __init__(self, tables: Tables) -> None:
        options = {"default_null_ordering": "nulls_min", "parse_float_as_decimal": "true"}
        config = datafusion.SessionConfig({f"datafusion.sql_parser.{key}": value for key, value in options.items()})
        self.context = datafusion.SessionContext(config)
        for name, path in tables.items():
            self.context.register_parquet(name, str(path))

    def attempt(self, sql: str, step: Callable[[Any], Any]) -> Any:
        try:
            return step(self.context.sql(with_standard_quotes(sql)))
        except Exception as error:  # It raises no class of its own.
            raise QueryError(error) from error

    def plan(self, sql: str) -> None:
        self.attempt(sql, datafusion.DataFrame.execution_plan)

    def query(self, sql: str) -> Rows:
        batches = self.attempt(sql, datafusion.DataFrame.collect)
        rows: Rows = []
        for batch in batches:
            columns = [array.to_pylist() for array in batch.columns]
            rows.extend(zip(*columns, strict=True))
        return rows
