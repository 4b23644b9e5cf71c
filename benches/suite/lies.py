"""A workload's time without statistics and with false ones, beside its time with true ones."""

import random
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from engines import Costql, DuckDB, literal
from parts import CBO, Bench, Table
from workloads import Workload

SEED = 1
# Each table's statistics are scaled by one of these, chosen at random.
FACTORS = (0.001, 1, 1000)
# A query that has run before would be planned by its history, whatever the statistics say.
NO_HISTORY = "costql.statistics.history.enabled=false"
BASELINE = "true, not adaptive"


def preparations(workload: Workload) -> dict[str, list[str]]:
    """The statements that give registered tables each kind of statistics."""
    analyze = [f"ANALYZE TABLE {name} COMPUTE STATISTICS FOR ALL COLUMNS" for name in workload.tables]
    generator = random.Random(SEED)
    factors = {name: generator.choice(FACTORS) for name in workload.tables}
    scale = [f"ALTER TABLE {name} SCALE STATISTICS BY {factor}" for name, factor in factors.items() if factor != 1]
    return {"true": analyze, "none": [], "1,000 times off": analyze + scale}


def measure(bench: Bench, workload: Workload) -> Table:
    with ExitStack() as stack:
        shells = {}
        for kind, statements in preparations(workload).items():
            warehouse = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            with bench.shell(warehouse) as shell:
                for name, path in workload.tables.items():
                    shell.query(f"CREATE TABLE {name} USING parquet LOCATION {literal(path)}")
                for statement in statements:
                    shell.query(statement)
            for mode, is_on in (("not adaptive", "false"), ("adaptive", "true")):
                settings = [*CBO, *bench.settings, NO_HISTORY, f"spark.sql.adaptive.enabled={is_on}"]
                shells[f"{kind}, {mode}"] = stack.enter_context(closing(Costql(bench.binary, warehouse, *settings)))
        timings = bench.time_queries({**shells, "DuckDB": DuckDB(workload.tables)}, workload.queries)

    baseline = timings[BASELINE]
    table = []
    for name in shells:
        ratios = timings[name].ratios(baseline)
        worst = max(ratios, key=ratios.__getitem__)
        table.append({
            f"{workload.title}, statistics": name,
            "Seconds": f"{timings[name].total():.2f}",
            "Over true statistics": f"{timings[name].total_ratio(baseline):.2f}",
            "Worst": f"{ratios[worst]:.1f} ({worst})" if name != BASELINE else "",
            "Failed or different": str(len(timings[name].faults)),
        })  # fmt: skip
    return table
