"""How often the true rows of an operator lie within the range of its estimate, and how wide the ranges are."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engines import Costql, literal
from parts import Bench, Table
from workloads import Workload

Node = dict[str, Any]
JUDGED_OPERATORS = ("Filter", "Join", "Aggregate")


def judged_nodes(node: Node) -> Iterator[Node]:
    """The filters, joins and whole aggregates that ran to their ends."""
    is_judged = any(name in node["operator"] for name in JUDGED_OPERATORS) and "partial" not in node["arguments"]
    if is_judged and not node["cut_short_by"]:
        yield node
    for child in node["children"]:
        yield from judged_nodes(child)


def coverage_row(title: str, shell: Costql, workload: Workload) -> dict[str, str]:
    nodes = [node for sql in workload.queries.values() for node in judged_nodes(shell.explain(sql, "ANALYZE")["plan"])]
    below = sum(node["actual_rows"] < node["estimated_rows_low"] for node in nodes) / len(nodes)
    above = sum(node["actual_rows"] > node["estimated_rows_high"] for node in nodes) / len(nodes)
    widths = [max(node["estimated_rows_high"], 1) / max(node["estimated_rows_low"], 1) for node in nodes]
    return {
        "Ranges of estimates": title,
        "Operators": f"{len(nodes):,}",
        "Within": f"{1 - below - above:.0%}",
        "Below": f"{below:.0%}",
        "Above": f"{above:.0%}",
        "Median width": f"{statistics.median(widths):,.2f}",
    }


def measure(bench: Bench, workload: Workload) -> Table:
    """Runs a workload before ANALYZE and after it."""
    with bench.shell(Path(":memory:")) as shell:
        # Every estimate is to be the one that was made before the query ran.
        shell.query("SET costql.statistics.history.enabled = false")
        shell.query("SET spark.sql.adaptive.enabled = false")
        for name, path in workload.tables.items():
            shell.query(f"CREATE TABLE {name} USING parquet LOCATION {literal(path)}")
        unanalyzed = coverage_row(f"{workload.title}, without ANALYZE", shell, workload)
        shell.query("ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS")
        return [coverage_row(workload.title, shell, workload), unanalyzed]
