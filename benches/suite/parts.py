"""The measurements. Each gives rows for a table."""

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
from workloads import Workload, course_shop, shop_queries

CBO = ("spark.sql.cbo.enabled=true", "spark.sql.cbo.joinReorder.enabled=true")
PLANNERS = {"costql": CBO, "costql, Spark's CBO": (*CBO, "costql.optimizer=spark"), "costql, CBO off": ()}
RACERS = ("costql", "costql, CBO off", "DuckDB", "DataFusion")
STARTUP_RUNS = 21

Table = list[dict[str, str]]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def mib(peak: float | None) -> str:
    return "" if peak is None else f"{peak:,.0f}"


@dataclass
class Laps:
    """One engine's best time for each query that it ran, and the queries that it failed or got wrong."""

    best: dict[str, float] = field(default_factory=dict)
    faults: set[str] = field(default_factory=set)

    def run(self, engine: Engine, name: str, sql: str) -> Rows | None:
        start = time.perf_counter()
        try:
            rows = engine.query(sql)
        except QueryError as error:
            print(f"{name}: {error}", file=sys.stderr)
            return None
        self.best[name] = min(time.perf_counter() - start, self.best.get(name, math.inf))
        return rows

    def ratios(self, other: "Laps") -> dict[str, float]:
        return {name: own / other.best[name] for name, own in self.best.items() if name in other.best}

    def total_over(self, other: "Laps") -> float:
        return sum(self.best[name] for name in self.ratios(other)) / sum(
            other.best[name] for name in self.ratios(other)
        )


@dataclass
class Bench:
    binary: Path
    runs: int
    settings: list[str]
    # What costql failed or got wrong.
    faults: list[str] = field(default_factory=list)

    def shell(self, warehouse: Path, planner: str = "costql") -> "closing[Costql]":
        return closing(Costql(self.binary, warehouse, *PLANNERS[planner], *self.settings))

    @contextmanager
    def analyzed(self, workload: Workload) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as warehouse:
            with self.shell(Path(warehouse)) as shell:
                shell.register(workload.tables)
            yield Path(warehouse)

    def compete(self, engines: dict[str, Engine], queries: dict[str, str]) -> dict[str, Laps]:
        """The engines take turns, so that a slow minute of the machine's falls on all."""
        laps = {name: Laps() for name in engines}
        for query, sql in queries.items():
            for _ in range(self.runs):
                answers = {name: laps[name].run(engine, query, sql) for name, engine in engines.items()}
                for name, rows in answers.items():
                    if rows is None or answers["DuckDB"] is None or not same_rows(rows, answers["DuckDB"]):
                        laps[name].faults.add(query)
            print(
                query,
                *(f"{name} {lap.best.get(query, math.nan):.3f} s" for name, lap in laps.items()),
                sep="\t",
                file=sys.stderr,
            )
        self.faults += [
            f"{query} ({name})" for name in laps if name.startswith("costql") for query in sorted(laps[name].faults)
        ]
        return laps

    def race(self, workload: Workload, racers: list[str]) -> tuple[Table, dict[str, float]]:
        """Also gives each engine's total time over DuckDB's."""
        peers: dict[str, Callable[[], Engine]] = {
            "DuckDB": partial(DuckDB, workload.tables),
            "DataFusion": partial(DataFusion, workload.tables),
        }
        with self.analyzed(workload) as warehouse, ExitStack() as stack:
            shells = {name: stack.enter_context(self.shell(warehouse, name)) for name in racers if name in PLANNERS}
            laps = self.compete({name: shells.get(name) or peers[name]() for name in racers}, workload.queries)
            peaks = {name: shell.peak_mib() for name, shell in shells.items()}
        totals, table = ({name: own.total_over(laps["DuckDB"]) for name, own in laps.items()}, [])
        for name, own in laps.items():
            ratios = own.ratios(laps["DuckDB"])
            worst = max(ratios, key=ratios.__getitem__)
            table.append({
                workload.title: name,
                "Seconds": f"{sum(own.best.values()):.2f}",
                "Over DuckDB": f"{totals[name]:.2f}",
                "Geometric mean": f"{statistics.geometric_mean(ratios.values()):.2f}",
                "Worst": f"{ratios[worst]:.1f} ({worst})" if name != "DuckDB" else "",
                "Failed or different": str(len(own.faults)),
                "Peak MiB": mib(peaks.get(name)),
            })  # fmt: skip
        return table, totals

    def sources(self, workload: Workload) -> Table:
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
            laps = self.compete({**shells, "DuckDB": DuckDB(workload.tables)}, workload.queries)
        return [
            {
                f"{workload.title}, from": name.removeprefix("costql, "),
                "Seconds": f"{sum(laps[name].best.values()):.2f}",
                "Over Parquet": f"{laps[name].total_over(laps['costql, Parquet']):.2f}",
                "Failed or different": str(len(laps[name].faults)),
            }
            for name in copies
        ]

    def estimates(self, workload: Workload) -> Table:
        database = DuckDB(workload.tables, loaded=True)
        truths = {sql.replace("count(*)", "*"): database.query(sql)[0][0] for sql in workload.queries.values()}
        guesses = {"DuckDB": list(map(database.estimate, truths))}
        with self.analyzed(workload) as warehouse:
            for planner in ("costql, Spark's CBO", "costql"):
                with self.shell(warehouse, planner) as shell:
                    guesses[planner] = [shell.explain(sql)["plan"]["estimated_rows"] for sql in truths]
        table = []
        for name, guessed in reversed(guesses.items()):
            factors = (max(guess or 0, 1) / truth for guess, truth in zip(guessed, truths.values(), strict=True))
            errors = sorted(max(factor, 1 / factor) for factor in factors)
            shares = {"Median": 0.5, "95th percentile": 0.95, "Worst": 1}
            cells = {title: f"{errors[math.ceil(share * len(errors)) - 1]:,.2f}" for title, share in shares.items()}
            table.append({f"Errors of estimates, {workload.title.lower()}": name} | cells)
        return table

    def analyze(self, workload: Workload) -> Table:
        summaries = ", ".join(f"{name}(COLUMNS(*))" for name in ("count", "min", "max", "approx_count_distinct"))
        database, ours, theirs, peaks = DuckDB(workload.tables), [], [], []
        for _ in range(self.runs):
            with tempfile.TemporaryDirectory() as warehouse, self.shell(Path(warehouse)) as shell:
                ours.append(seconds(partial(shell.register, workload.tables)))
                peaks.append(shell.peak_mib())
            theirs.append(
                sum(seconds(partial(database.query, f"SELECT {summaries} FROM {name}")) for name in workload.tables)
            )
        return [{
            "ANALYZE of all columns": workload.title,
            "Seconds": f"{min(ours):.2f}",
            "Over DuckDB's summaries": f"{min(ours) / min(theirs):.2f}",
            "Peak MiB": mib(max(filter(None, peaks), default=None)),
        }]  # fmt: skip

    def planning(self, workload: Workload) -> Table:
        peer, times = DataFusion(workload.tables), []
        with self.analyzed(workload) as warehouse, self.shell(warehouse) as shell:
            for sql in workload.queries.values():
                ours = [shell.explain(sql)["planning_ms"] for _ in range(self.runs)]
                times.append(
                    (ours[0], min(ours), 1000 * min(seconds(partial(peer.plan, sql)) for _ in range(self.runs)))
                )
        means = (f"{statistics.mean(column):.1f}" for column in zip(*times, strict=True))
        titles = ("costql, first run", "costql", "DataFusion")
        return [{"Planning, mean ms": workload.title} | dict(zip(titles, means, strict=True))]

    def startup(self, tables: int) -> Table:
        with tempfile.TemporaryDirectory() as warehouse:
            with self.shell(Path(warehouse)) as shell:
                for number in range(tables):
                    shell.query(f"CREATE TABLE t{number} AS SELECT id FROM range(1000)")
                shell.query("ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS")
            command = [*shell.command, "-e", "SELECT sum(id) FROM t0 WHERE id < 5"]
            times = [seconds(partial(subprocess.check_output, command)) for _ in range(STARTUP_RUNS)]
        return [
            {
                "Tables in the warehouse": f"{tables:,}",
                "From start to first answer and exit, median ms": f"{1000 * statistics.median(times):.1f}",
            }
        ]

    def demonstration(self) -> Table:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            with self.shell(Path(folder)) as shell:
                for statement in course_shop():
                    shell.query(statement)
            files = {path.name: path / "**" / "*.parquet" for path in Path(folder).glob("*course*")}
            shells = {name: stack.enter_context(self.shell(Path(folder), name)) for name in reversed(PLANNERS)}
            laps = self.compete({**shells, "DuckDB": DuckDB(files)}, shop_queries())
        return [
            {"The course shop, seconds": name} | {f"`{query}`": f"{best:.2f}" for query, best in own.best.items()}
            for name, own in laps.items()
        ]
