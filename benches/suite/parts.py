"""The parts of the benchmark. Each makes a measurement, and returns the rows of a table."""

import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from answers import same_rows
from copies import S3_SERVER, as_delta, in_s3
from engines import Costql, DataFusion, DuckDB, Engine, QueryError, Rows
from workloads import Workload, demo_queries, demo_statements

CBO = ("spark.sql.cbo.enabled=true", "spark.sql.cbo.joinReorder.enabled=true")
# The settings of each of costql's planners.
PLANNERS = {"costql": CBO, "costql, Spark's CBO": (*CBO, "costql.optimizer=spark"), "costql, CBO off": ()}
# The engines that race on a workload.
ENGINES = ("costql", "costql, CBO off", "DuckDB", "DataFusion")
STARTUP_RUNS = 21
ERROR_QUANTILES = {"Median": 0.5, "95th percentile": 0.95, "Worst": 1}

# Each row maps the columns' titles to its cells.
Table = list[dict[str, str]]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def format_mib(peak: float | None) -> str:
    return "" if peak is None else f"{peak:,.0f}"


def error_factor(estimate: float | None, truth: float) -> float:
    """The larger of estimate / truth and its inverse. No estimate, or one of zero, counts as one row."""
    ratio = max(estimate or 0, 1) / truth
    return max(ratio, 1 / ratio)


def quantile(values: list[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1]


@dataclass
class Timings:
    """One engine's best time for each query that it ran, and the queries that it failed or got wrong."""

    best: dict[str, float] = field(default_factory=dict)
    faults: set[str] = field(default_factory=set)

    def run(self, engine: Engine, name: str, sql: str) -> Rows | None:
        """Times one run of a query, and returns its rows unless it fails."""
        start = time.perf_counter()
        try:
            rows = engine.query(sql)
        except QueryError as error:
            print(f"{name}: {error}", file=sys.stderr)
            return None
        self.best[name] = min(time.perf_counter() - start, self.best.get(name, math.inf))
        return rows

    def total(self) -> float:
        return sum(self.best.values())

    def ratios(self, baseline: "Timings") -> dict[str, float]:
        """This engine's time divided by the baseline's, for each query that both ran."""
        return {query: best / baseline.best[query] for query, best in self.best.items() if query in baseline.best}

    def total_ratio(self, baseline: "Timings") -> float:
        """This engine's total time divided by the baseline's, over the queries that both ran."""
        shared = [query for query in self.best if query in baseline.best]
        return sum(self.best[query] for query in shared) / sum(baseline.best[query] for query in shared)


@dataclass
class Race:
    table: Table
    # Each engine's total time divided by DuckDB's.
    totals: dict[str, float]


@dataclass
class Bench:
    binary: Path
    runs: int
    settings: list[str]
    # The queries that costql failed or got wrong.
    faults: list[str] = field(default_factory=list)

    def shell(self, warehouse: Path, planner: str = "costql") -> "closing[Costql]":
        return closing(Costql(self.binary, warehouse, *PLANNERS[planner], *self.settings))

    @contextmanager
    def analyzed_warehouse(self, workload: Workload) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as warehouse:
            with self.shell(Path(warehouse)) as shell:
                shell.register(workload.tables)
            yield Path(warehouse)

    def create_demo_tables(self, warehouse: Path) -> None:
        with self.shell(warehouse) as shell:
            for statement in demo_statements():
                shell.query(statement)

    def time_queries(
        self, engines: dict[str, Engine], queries: dict[str, str], duckdb_queries: dict[str, str] | None = None
    ) -> dict[str, Timings]:
        """Times each engine, and checks its answers against DuckDB's.

        The engines take turns, so that a slow minute of the machine's falls on all of them.
        """
        timings = {name: Timings() for name in engines}
        for query, sql in queries.items():
            texts = dict.fromkeys(engines, sql) | {"DuckDB": (duckdb_queries or {}).get(query, sql)}
            for _ in range(self.runs):
                answers = {name: timings[name].run(engine, query, texts[name]) for name, engine in engines.items()}
                expected = answers["DuckDB"]
                for name, rows in answers.items():
                    if rows is None or expected is None or not same_rows(rows, expected):
                        timings[name].faults.add(query)
            times = [f"{name} {timing.best.get(query, math.nan):.3f} s" for name, timing in timings.items()]
            print(query, *times, sep="\t", file=sys.stderr)

        for name, engine in engines.items():
            if isinstance(engine, Costql):
                self.faults += [f"{query} ({name})" for query in sorted(timings[name].faults)]
        return timings

    def race(self, workload: Workload, names: list[str]) -> Race:
        """Runs a workload's queries in each of the named engines."""
        peers: dict[str, Callable[[], Engine]] = {
            "DuckDB": partial(DuckDB, workload.tables),
            "DataFusion": partial(DataFusion, workload.tables),
        }
        with self.analyzed_warehouse(workload) as warehouse, ExitStack() as stack:
            shells = {name: stack.enter_context(self.shell(warehouse, name)) for name in names if name in PLANNERS}
            engines = {name: shells[name] if name in shells else peers[name]() for name in names}
            timings = self.time_queries(engines, workload.queries, workload.duckdb_queries)
            peaks = {name: shell.peak_mib() for name, shell in shells.items()}

        baseline = timings["DuckDB"]
        totals = {name: timing.total_ratio(baseline) for name, timing in timings.items()}
        table = []
        for name, timing in timings.items():
            ratios = timing.ratios(baseline)
            worst = max(ratios, key=lambda query: ratios[query])
            table.append({
                workload.title: name,
                "Seconds": f"{timing.total():.2f}",
                "Over DuckDB": f"{totals[name]:.2f}",
                "Geometric mean": f"{statistics.geometric_mean(ratios.values()):.2f}",
                "Worst": f"{ratios[worst]:.1f} ({worst})" if name != "DuckDB" else "",
                "Failed or different": str(len(timing.faults)),
                "Peak MiB": format_mib(peaks.get(name)),
            })  # fmt: skip
        return Race(table, totals)

    def sources(self, workload: Workload) -> Table:
        """Runs a workload from Parquet files, from Delta tables and, if there is a server, from S3."""
        # Each copy's tables, and the format that reads them.
        copies: dict[str, tuple[Mapping[str, Path | str], str]] = {
            "costql, Parquet": (workload.tables, "parquet"),
            "costql, Delta": (as_delta(workload.tables), "delta"),
        }
        if S3_SERVER:
            copies["costql, Parquet in S3"] = (in_s3(workload.tables), "parquet")
        else:
            print("S3 is left out. To include it: .ci/with-s3 benches/run", file=sys.stderr)

        with ExitStack() as stack:
            shells = {name: stack.enter_context(self.shell(Path(":memory:"))) for name in copies}
            for name, shell in shells.items():
                if S3_SERVER:
                    shell.query(f"SET fs.s3a.endpoint = {S3_SERVER}")
                    shell.query("SET fs.s3a.aws.credentials.provider = AnonymousAWSCredentialsProvider")
                shell.register(*copies[name])
            timings = self.time_queries({**shells, "DuckDB": DuckDB(workload.tables)}, workload.queries)

        baseline = timings["costql, Parquet"]
        return [
            {
                f"{workload.title}, from": name.removeprefix("costql, "),
                "Seconds": f"{timings[name].total():.2f}",
                "Over Parquet": f"{timings[name].total_ratio(baseline):.2f}",
                "Failed or different": str(len(timings[name].faults)),
            }
            for name in copies
        ]

    def estimates(self, workload: Workload) -> Table:
        """Compares estimated rows with the truth, for a workload whose queries count the rows of a join."""
        database = DuckDB(workload.tables, loaded=True)
        true_rows = {sql.replace("count(*)", "*"): database.query(sql)[0][0] for sql in workload.queries.values()}

        estimated_rows = {}
        with self.analyzed_warehouse(workload) as warehouse:
            for planner in ("costql", "costql, Spark's CBO"):
                with self.shell(warehouse, planner) as shell:
                    estimated_rows[planner] = {sql: shell.explain(sql)["plan"]["estimated_rows"] for sql in true_rows}
        estimated_rows["DuckDB"] = {sql: database.estimate(sql) for sql in true_rows}

        table = []
        for name, estimates in estimated_rows.items():
            errors = [error_factor(estimates[sql], truth) for sql, truth in true_rows.items()]
            row = {f"Errors of estimates, {workload.title.lower()}": name}
            for title, share in ERROR_QUANTILES.items():
                row[title] = f"{quantile(errors, share):,.2f}"
            table.append(row)
        return table

    def analyze(self, workload: Workload) -> Table:
        """Times ANALYZE beside DuckDB's summaries of the same columns."""
        summaries = ", ".join(f"{name}(COLUMNS(*))" for name in ("count", "min", "max", "approx_count_distinct"))
        summary_queries = [f"SELECT {summaries} FROM {name}" for name in workload.tables]
        database = DuckDB(workload.tables)

        costql_times = []
        duckdb_times = []
        peaks = []
        for _ in range(self.runs):
            with tempfile.TemporaryDirectory() as warehouse, self.shell(Path(warehouse)) as shell:
                costql_times.append(seconds(partial(shell.register, workload.tables)))
                peaks.append(shell.peak_mib())
            duckdb_times.append(sum(seconds(partial(database.query, sql)) for sql in summary_queries))

        return [{
            "ANALYZE of all columns": workload.title,
            "Seconds": f"{min(costql_times):.2f}",
            "Over DuckDB's summaries": f"{min(costql_times) / min(duckdb_times):.2f}",
            "Peak MiB": format_mib(max((peak for peak in peaks if peak), default=None)),
        }]  # fmt: skip

    def planning(self, workload: Workload) -> Table:
        """Times the planning of each query, and gives the means."""
        datafusion = DataFusion(workload.tables)
        first_ms = []
        best_ms = []
        datafusion_ms = []
        with self.analyzed_warehouse(workload) as warehouse, self.shell(warehouse) as shell:
            for sql in workload.queries.values():
                runs_ms = [shell.explain(sql)["planning_ms"] for _ in range(self.runs)]
                first_ms.append(runs_ms[0])
                best_ms.append(min(runs_ms))
                datafusion_ms.append(1000 * min(seconds(partial(datafusion.plan, sql)) for _ in range(self.runs)))

        return [{
            "Planning, mean ms": workload.title,
            "costql, first run": f"{statistics.mean(first_ms):.1f}",
            "costql": f"{statistics.mean(best_ms):.1f}",
            "DataFusion": f"{statistics.mean(datafusion_ms):.1f}",
        }]  # fmt: skip

    def startup(self, tables: int) -> Table:
        """Times a whole process that answers one query, on a warehouse of so many analyzed tables."""
        with tempfile.TemporaryDirectory() as warehouse:
            with self.shell(Path(warehouse)) as shell:
                for number in range(tables):
                    shell.query(f"CREATE TABLE t{number} AS SELECT id FROM range(1000)")
                shell.query("ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS")
            command = [*shell.command, "-e", "SELECT sum(id) FROM t0 WHERE id < 5"]
            times = [seconds(partial(subprocess.check_output, command)) for _ in range(STARTUP_RUNS)]

        return [{
            "Tables in the warehouse": f"{tables:,}",
            "From start to first answer and exit, median ms": f"{1000 * statistics.median(times):.1f}",
        }]  # fmt: skip

    def demo(self) -> Table:
        """Times the queries of `costql --demo` at full size, under each planner and in DuckDB."""
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            warehouse = Path(folder)
            self.create_demo_tables(warehouse)
            files = {path.name: path / "**" / "*.parquet" for path in warehouse.glob("*course*")}
            shells = {name: stack.enter_context(self.shell(warehouse, name)) for name in reversed(PLANNERS)}
            timings = self.time_queries({**shells, "DuckDB": DuckDB(files)}, demo_queries())

        table = []
        for name, timing in timings.items():
            times = {f"`{query}`": f"{best:.2f}" for query, best in timing.best.items()}
            table.append({"The demo, seconds": name} | times)
        return table
