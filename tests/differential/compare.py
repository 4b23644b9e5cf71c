"""Runs every function and operator in Apache Spark and in costql, and prints where they differ.

    pip install pyspark==4.3.0
    python tests/differential/compare.py target/debug/costql [--only REGEX] [--zone ZONE] [--record]

`--record` keeps Spark's answers, where costql gives them too, for `cargo test` to check without Java.
"""

import argparse
import itertools
import json
import random
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from calls import AGGREGATE_CALLS, CALLS, POOLS
from engines import Answer, Cache, ask_costql, ask_spark, in_order, new_session, verdict
from known import is_known

HERE = Path(__file__).parent
SETUP = [line for line in (HERE / "setup.sql").read_text().splitlines() if line and not line.startswith("--")]
QUERIES = [line for line in (HERE / "queries.sql").read_text().splitlines() if line and not line.startswith("--")]
PLACE = re.compile(r"\{([a-z]+)\}")
MAX_COMBINATIONS = 14


class Spark:
    """Starts Spark only for what the cache lacks."""

    def __init__(self, zone: str) -> None:
        self.zone = zone
        self.cache = Cache(zone)
        self.session: Any = None

    def answer(self, query: str) -> Answer:
        if query not in self.cache.known:
            if self.session is None:
                self.session = new_session(self.zone)
                for statement in SETUP:
                    self.session.sql(statement)
            self.cache.known[query] = ask_spark(self.session, query)
        answer: Answer = self.cache.known[query]
        return answer


def run_costql(binary: str, queries: list[str], zone: str = "UTC") -> list[Answer]:
    return ask_costql(binary, [*SETUP, *queries], zone)[len(SETUP) :]


def filled(call: str, values: tuple[str, ...] | list[str]) -> str:
    remaining = iter(values)
    return PLACE.sub(lambda _: next(remaining), call)


def over_rows(call: str, rows: list[tuple[str, ...]], rest: str = "") -> str:
    names = [f"c{position}" for position in range(len(rows[0]))]
    values = ", ".join(f"({', '.join(row)})" for row in rows)
    return f"SELECT {filled(call, names)} AS v, typeof({filled(call, names)}) AS t FROM VALUES {values} AS t({', '.join(names)}){rest}"


def scalar_queries(call: str, spark: Spark) -> list[str]:
    """The call on literals and on columns. Values that it fails on get queries of their own."""
    combinations = list(itertools.product(*(POOLS[pool] for pool in PLACE.findall(call))))
    random.Random(call).shuffle(combinations)
    rows = combinations[:MAX_COMBINATIONS]
    queries = [f"SELECT {filled(call, row)} AS v" for row in rows]
    if not rows[0]:
        return [f"SELECT {call} AS v, typeof({call}) AS t"]
    passing = [row for row, query in zip(rows, queries, strict=True) if isinstance(spark.answer(query), list)]
    failing = [row for row in rows if row not in passing]
    return queries + [over_rows(call, part) for part in (passing, failing[:1]) if part]


def aggregate_queries(call: str) -> list[str]:
    rows = list(zip(*(POOLS[pool] for pool in PLACE.findall(call)), strict=False))
    return [
        over_rows(call, rows),
        over_rows(call, rows[:3]),
        over_rows(call, rows[1:2]),
        over_rows(call, rows, " WHERE false"),
    ]


def untried_functions(binary: str) -> list[str]:
    names = run_costql(binary, ["SHOW FUNCTIONS"])[0][1:]
    return sorted(set(names) - set(re.findall(r"(\w+)\(", "\n".join(CALLS + AGGREGATE_CALLS + QUERIES))))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--only", default="", help="a pattern that the calls and queries must match")
    parser.add_argument("--zone", default="UTC", help="the session's time zone")
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    spark, chosen = Spark(arguments.zone), re.compile(arguments.only).search
    try:
        groups = [scalar_queries(call, spark) for call in filter(chosen, CALLS)]
        groups += [aggregate_queries(call) for call in filter(chosen, AGGREGATE_CALLS)]
        queries = list(dict.fromkeys([*itertools.chain(*groups), *filter(chosen, QUERIES)]))
        expected = [in_order(query, spark.answer(query)) for query in queries]
    finally:
        spark.cache.save()
    counts: Counter[str] = Counter()
    agreed = []
    for query, answer, theirs in zip(
        queries, run_costql(arguments.binary, queries, arguments.zone), expected, strict=True
    ):
        ours = in_order(query, answer)
        outcome = verdict(ours, theirs)
        if outcome in ("WRONG", "fails") and is_known(query):
            outcome = "known difference"
        counts[outcome] += 1
        if outcome not in ("same", "close"):
            print(f"{outcome}: {query}\n  Spark:  {theirs}\n  costql: {ours}")
        # A query on columns covers the values that the same call on literals was given.
        elif outcome == "same" and not query.endswith(" AS v"):
            agreed.append(json.dumps([query, theirs], ensure_ascii=False))
    if arguments.record:
        (HERE / "answers" / f"{arguments.zone.replace('/', '-')}.jsonl").write_text("\n".join(agreed) + "\n")
    untried = untried_functions(arguments.binary)
    print(dict(counts), f"functions not tried: {untried}")
    return int(bool(counts["WRONG"] or counts["fails"] or untried))


if __name__ == "__main__":
    sys.exit(main())
