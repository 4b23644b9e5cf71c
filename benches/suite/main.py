"""Measures costql beside DuckDB and DataFusion, and prints Markdown tables. Exits 1 if costql gets a query wrong."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import chart
import workers
import workloads
from parts import RACERS, Bench, Table

RACES = ("tpch", "tpcds", "flights")
PARTS = (*RACES, "sources", "estimates", "analyze", "planning", "startup", "demo", "cluster")
WAREHOUSE_SIZES = (1, 2000)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    parser.add_argument("--skip", nargs="+", choices=["off", "datafusion"], default=[], help="engines to leave out")
    parser.add_argument("--scale", type=float, default=1, help="of TPC-H and TPC-DS")
    parser.add_argument("--runs", type=int, default=3, help="of each query, of which the best counts")
    parser.add_argument("--conf", action="append", default=[], metavar="KEY=VALUE", help="a setting for costql")
    parser.add_argument("--binary", type=Path, help="by default, a release build is made")
    parser.add_argument("--chart", type=Path, default=workloads.CACHE / "speed.svg", help="where to draw the races")
    return parser.parse_args()


def built() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(command, cwd=workloads.ROOT).splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def show(table: Table) -> None:
    titles = list(dict.fromkeys(title for row in table for title in row))
    rows = [
        titles,
        ["---", *["---:"] * (len(titles) - 1)],
        *([row.get(title, "") for title in titles] for row in table),
    ]
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n", end="\n\n", flush=True)


def main() -> int:
    options = arguments()
    bench = Bench(options.binary or built(), options.runs, options.conf)
    tpch, tpcds = (cache(partial(load, options.scale)) for load in (workloads.tpch, workloads.tpcds))
    flights = cache(workloads.flights)
    racers = [name for name in RACERS if name.split()[-1].lower() not in options.skip]
    totals = {}
    for name, load in zip(RACES, (tpch, tpcds, flights), strict=True):
        if name in options.only:
            table, totals[load().title] = bench.race(load(), racers)
            show(table)
    if totals:
        chart.draw(totals, options.chart)
        print(f"The chart is in {options.chart}", file=sys.stderr)
    others: dict[str, Callable[[], Table]] = {
        "sources": lambda: bench.sources(tpch()),
        "estimates": lambda: bench.estimates(flights()),
        "analyze": lambda: bench.analyze(tpch()),
        "planning": lambda: bench.planning(tpch()) + bench.planning(tpcds()),
        "startup": lambda: [row for tables in WAREHOUSE_SIZES for row in bench.startup(tables)],
        "demo": bench.demonstration,
        "cluster": lambda: workers.measure(bench, tpch(), tpcds()),
    }
    for name, measure in others.items():
        if name in options.only:
            show(measure())
    if bench.faults:
        print("Failed, or gave other rows:", ", ".join(bench.faults), file=sys.stderr)
    return 1 if bench.faults else 0


if __name__ == "__main__":
    sys.exit(main())
