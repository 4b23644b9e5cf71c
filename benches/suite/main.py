"""Measures costql beside DuckDB and DataFusion, and prints Markdown tables. Exits 1 if costql is at fault."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import chart
import growth
import history
import lies
import metastore
import ranges
import workers
import workloads
from parts import ENGINES, Bench, Table
from workloads import Workload

# These parts need the servers of .ci/with-servers.
METASTORE_PARTS = ("metastore", "partitions")
PARTS = (
    *("tpch", "tpcds", "flights", "sources", "estimates", "analyze", "planning", "startup", "demo", "cluster"),
    *("everyday", "cliffs", "growth", "memory", "ranges", "history", "lies"),
    *METASTORE_PARTS,
)
# The start-up time is measured with so many tables in the warehouse.
WAREHOUSE_SIZES = (1, 2000)
# The engine that each value of --skip leaves out.
SKIPPABLE = {"off": "costql, CBO off", "datafusion": "DataFusion"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    parser.add_argument("--skip", nargs="+", choices=SKIPPABLE, default=[], help="engines to leave out")
    parser.add_argument("--shapes", nargs="+", default=[], metavar="WORD", help="of growth and memory, by their names")
    parser.add_argument("--scale", type=float, default=1, help="of TPC-H and TPC-DS")
    parser.add_argument("--runs", type=int, default=3, help="of each query, of which the best counts")
    parser.add_argument("--conf", action="append", default=[], metavar="KEY=VALUE", help="a setting for costql")
    parser.add_argument("--binary", type=Path, help="by default, a release build is made")
    parser.add_argument("--chart", type=Path, default=workloads.CACHE / "speed.svg", help="where to draw the races")
    return parser.parse_args()


def build_release() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(command, cwd=workloads.ROOT).splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def print_markdown(table: Table) -> None:
    titles = list(dict.fromkeys(title for row in table for title in row))
    alignments = ["---"] + ["---:"] * (len(titles) - 1)
    rows = [[row.get(title, "") for title in titles] for row in table]
    for cells in [titles, alignments, *rows]:
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def main() -> int:
    options = parse_arguments()
    bench = Bench(options.binary or build_release(), options.runs, options.conf)
    skipped = [SKIPPABLE[word] for word in options.skip]
    engines = [name for name in ENGINES if name not in skipped]

    # A workload is generated when a part first needs it.
    tpch = cache(partial(workloads.tpch, options.scale))
    tpcds = cache(partial(workloads.tpcds, options.scale))
    flights = cache(workloads.flights)

    totals = {}
    everyday = partial(workloads.everyday, options.scale)
    races: dict[str, Callable[[], Workload]] = {"tpch": tpch, "tpcds": tpcds, "everyday": everyday, "flights": flights}
    for name, load in races.items():
        if name in options.only:
            workload = load()
            race = bench.race(workload, engines)
            totals[workload.title] = race.totals
            print_markdown(race.table)
    if totals:
        chart.draw(totals, options.chart)
        print(f"The chart is in {options.chart}", file=sys.stderr)

    others: dict[str, Callable[[], Table]] = {
        "cliffs": lambda: bench.race(workloads.cliffs(), ["costql", "DuckDB"]).table,
        "growth": lambda: growth.measure(bench, options.shapes),
        "memory": lambda: growth.measure_peaks(bench, options.shapes),
        "sources": lambda: bench.sources(tpch()),
        "estimates": lambda: bench.estimates(flights()),
        "history": lambda: [
            row
            for load in (tpch, tpcds)
            for is_analyzed in (True, False)
            for row in history.measure(bench, load(), is_analyzed)
        ],
        "ranges": lambda: [row for load in (tpch, tpcds, flights) for row in ranges.measure(bench, load())],
        "lies": lambda: lies.measure(bench, tpcds()),
        "analyze": lambda: bench.analyze(tpch()),
        "planning": lambda: bench.planning(tpch()) + bench.planning(tpcds()),
        "startup": lambda: [row for tables in WAREHOUSE_SIZES for row in bench.startup(tables)],
        "demo": bench.demo,
        "cluster": lambda: workers.measure(bench, tpch(), tpcds()),
        "metastore": lambda: metastore.analyze(bench, is_full_size=False) + metastore.analyze(bench, is_full_size=True),
        "partitions": lambda: metastore.planning(bench),
    }
    for name, measure in others.items():
        if name not in options.only:
            continue
        if name in METASTORE_PARTS and not metastore.METASTORE:
            print(f"The part {name} is left out. To include it: .ci/with-servers benches/run", file=sys.stderr)
        else:
            print_markdown(measure())

    if bench.faults:
        print("Failed, gave other rows or was flagged:", ", ".join(bench.faults), file=sys.stderr)
    return 1 if bench.faults else 0


if __name__ == "__main__":
    sys.exit(main())
