"""costql beside Spark on one Hive metastore and one HDFS, which .ci/with-servers starts."""

import json
import os
import re
import socket
from contextlib import closing
from functools import partial
from pathlib import Path

from engines import Costql, QueryError
from parts import CBO, Bench, Table, seconds
from workloads import demo_statements

METASTORE = os.environ.get("COSTQL_TEST_METASTORE")
ANALYZE = "ANALYZE TABLE {} COMPUTE STATISTICS FOR ALL COLUMNS"
PARTITIONS = 10_000
# A filter of the table `events` for each number of partitions that a query needs.
PARTITION_FILTERS = {"1": "day = 5000", "100": "day BETWEEN 5000 AND 5099", "10,000": "true"}


class Spark:
    """A session of the running Spark, so no time includes the start of a JVM."""

    def __init__(self) -> None:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(os.environ["COSTQL_TEST_SPARK"])
            self.stream = connection.makefile("rw")

    def query(self, sql: str) -> list[str]:
        print(json.dumps(sql), file=self.stream, flush=True)
        answer = json.loads(self.stream.readline())
        if "error" in answer:
            raise QueryError(answer["error"])
        rows: list[str] = answer["rows"]
        return rows

    def use_new_database(self, name: str) -> None:
        self.query(f"DROP DATABASE IF EXISTS {name} CASCADE; CREATE DATABASE {name}; USE {name}")

    def close(self) -> None:
        self.stream.close()


def new_shell(bench: Bench, database: str, *settings: str) -> "closing[Costql]":
    """A shell with an empty warehouse, so that it has no sketches or footers from an earlier run."""
    uris = f"spark.hadoop.hive.metastore.uris={METASTORE}"
    shell = Costql(bench.binary, Path(":memory:"), uris, *settings, *bench.settings)
    shell.query(f"USE {database}")
    return closing(shell)


def analyze_all(engine: Spark | Costql, tables: list[str]) -> None:
    for table in tables:
        engine.query(ANALYZE.format(table))


def shown_rows(spark: Spark, tables: list[str]) -> list[list[str]]:
    """The number of rows that the metastore has for each table."""
    return [re.findall(r"bytes, (\d+) rows", "\n".join(spark.query(f"DESC FORMATTED {name}"))) for name in tables]


def analyze(bench: Bench, is_full_size: bool) -> Table:
    """Times ANALYZE of the course shop's tables, which Spark has written, in both engines."""
    with closing(Spark()) as spark:
        spark.use_new_database("bench_shop")
        for statement in demo_statements(is_full_size):
            if statement.startswith("CREATE OR REPLACE TABLE"):
                spark.query(statement.replace(" OR REPLACE", ""))
        tables = spark.query("SHOW TABLES")

        costql_times = []
        spark_times = []
        rows = []
        for _ in range(bench.runs):
            with new_shell(bench, "bench_shop") as shell:
                costql_times.append(seconds(partial(analyze_all, shell, tables)))
            rows.append(shown_rows(spark, tables))
            spark_times.append(seconds(partial(analyze_all, spark, tables)))
            rows.append(shown_rows(spark, tables))

    if any(counts != rows[-1] for counts in rows):
        bench.faults.append("ANALYZE through the metastore")
    return [{
        "ANALYZE of the course shop, rows": f"{sum(int(count) for (count,) in rows[-1]):,}",
        "costql, seconds": f"{min(costql_times):.2f}",
        "Spark, seconds": f"{min(spark_times):.2f}",
        "Over Spark": f"{min(costql_times) / min(spark_times):.3f}",
    }]  # fmt: skip


def planning(bench: Bench) -> Table:
    """Times EXPLAIN on a table of many partitions, each with one small file."""
    with closing(Spark()) as spark:
        spark.use_new_database("bench_events")
        with new_shell(bench, "bench_events") as shell:
            rows = f"SELECT id, int(id) AS day FROM range({PARTITIONS})"
            shell.query(f"CREATE TABLE events USING parquet PARTITIONED BY (day) AS {rows}")

        table = []
        for needed, condition in PARTITION_FILTERS.items():
            explain = f"EXPLAIN SELECT sum(id) FROM events WHERE {condition}"
            times = []
            for _ in range(bench.runs):
                with new_shell(bench, "bench_events", *CBO) as shell:
                    times.append(seconds(partial(shell.query, explain)))
            table.append({f"Partitions needed, of {PARTITIONS:,}": needed, "Planning, ms": f"{1000 * min(times):,.0f}"})
    return table
