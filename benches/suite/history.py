"""Measures how far the history corrects the estimates of a query that has run before."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from engines import Costql, literal
from parts import CBO, ERROR_QUANTILES, Bench, Table, error_factor, quantile
from workloads import Workload

RUNS = 4
Node = dict[str, Any]


def operators(node: Node) -> Iterator[Node]:
    yield node
    for child in node["children"]:
        yield from operators(child)


def errors(plan: Node) -> list[float]:
    """The errors of the filters, joins and aggregates that gave all their rows."""
    return [
        error_factor(node["estimated_rows"], max(node["actual_rows"], 1))
        for node in operators(plan)
        if any(kind in node["operator"] for kind in ("Filter", "Join", "Aggregate"))
        and node.get("actual_rows") is not None
        and not node.get("cut_short_by")
    ]


def shape(node: Node) -> tuple[Any, ...]:
    return (node["operator"], node.get("table"), *map(shape, node["children"]))


def measure(bench: Bench, workload: Workload, is_analyzed: bool) -> Table:
    """Runs each query several times in a row, starting with no history, and gives a row for each run."""
    settings = (*CBO, *bench.settings, "costql.statistics.history.enabled=true", "spark.sql.adaptive.enabled=false")
    plans: list[list[Node]] = []
    with tempfile.TemporaryDirectory() as folder, closing(Costql(bench.binary, Path(folder), *settings)) as shell:
        if is_analyzed:
            shell.register(workload.tables)
        else:
            for name, path in workload.tables.items():
                shell.query(f"CREATE TABLE {name} USING parquet LOCATION {literal(path)}")
        for sql in workload.queries.values():
            (Path(folder) / ".history").unlink(missing_ok=True)
            plans.append([shell.explain(sql, "ANALYZE")["plan"] for _ in range(RUNS)])

    table = []
    for run in range(RUNS):
        factors = [error for runs in plans for error in errors(runs[run])]
        row = {"Errors of operators": f"{workload.title}, {'analyzed' if is_analyzed else 'not analyzed'}"}
        row["Run"] = str(run + 1)
        for title, share in ERROR_QUANTILES.items():
            row[title] = f"{quantile(factors, share):,.2f}"
        row["Off tenfold"] = f"{sum(factor >= 10 for factor in factors) / len(factors):.1%}"
        row["Plans changed"] = str(sum(shape(runs[run]) != shape(runs[run - 1]) for runs in plans)) if run else ""
        table.append(row)
    return table
