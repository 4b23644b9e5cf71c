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
from engines import (
    AGREEMENTS,
    FAULTS,
    Answer,
    Cache,
    Verdict,
    ask_costql,
    ask_spark,
    judge,
    new_session,
    printable_counts,
    sort_if_unordered,
)
from known import is_known

HERE = Path(__file__).parent
# A placeholder in a call, such as `{i}`, names the pool of values that go there.
PLACEHOLDER = re.compile(r"\{([a-z]+)\}")
# A call is tried on at most so many combinations of its pools' values.
MAX_COMBINATIONS = 14


def read_statements(name: str) -> list[str]:
    """The lines of a file, without its comments and blank lines."""
    lines = (HERE / name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("--")]


SETUP = read_statements("setup.sql")
QUERIES = read_statements("queries.sql")


class Spark:
    """Gives Spark's answers, and starts Spark only if the cache lacks one."""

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


def fill_call(call: str, values: tuple[str, ...] | list[str]) -> str:
    remaining = iter(values)
    return PLACEHOLDER.sub(lambda _: next(remaining), call)


def pools_of(call: str) -> list[list[str]]:
    return [POOLS[name] for name in PLACEHOLDER.findall(call)]


def query_over_rows(call: str, rows: list[tuple[str, ...]], suffix: str = "") -> str:
    """A query of the call's value and type, in which its arguments are columns."""
    names = [f"c{position}" for position in range(len(rows[0]))]
    values = ", ".join(f"({', '.join(row)})" for row in rows)
    filled = fill_call(call, names)
    return f"SELECT {filled} AS v, typeof({filled}) AS t FROM VALUES {values} AS t({', '.join(names)}){suffix}"


def scalar_queries(call: str, spark: Spark) -> list[str]:
    """Queries of a call on literals and on columns. A row that it fails on is kept apart from the others."""
    pools = pools_of(call)
    if not pools:
        return [f"SELECT {call} AS v, typeof({call}) AS t"]

    combinations = list(itertools.product(*pools))
    random.Random(call).shuffle(combinations)
    rows = combinations[:MAX_COMBINATIONS]
    queries = [f"SELECT {fill_call(call, row)} AS v" for row in rows]

    passing = [row for row, query in zip(rows, queries, strict=True) if isinstance(spark.answer(query), list)]
    failing = [row for row in rows if row not in passing]
    if passing:
        queries.append(query_over_rows(call, passing))
    if failing:
        queries.append(query_over_rows(call, failing[:1]))
    return queries


def aggregate_queries(call: str) -> list[str]:
    """Queries of an aggregate over all its values, over three, over one and over none."""
    rows = list(zip(*pools_of(call), strict=False))
    return [
        query_over_rows(call, rows),
        query_over_rows(call, rows[:3]),
        query_over_rows(call, rows[1:2]),
        query_over_rows(call, rows, " WHERE false"),
    ]


def chosen_queries(pattern: str, spark: Spark) -> list[str]:
    """The queries of the calls that match a pattern, and the whole queries that do, each once."""
    matches = re.compile(pattern).search
    queries = []
    for call in filter(matches, CALLS):
        queries += scalar_queries(call, spark)
    for call in filter(matches, AGGREGATE_CALLS):
        queries += aggregate_queries(call)
    queries += filter(matches, QUERIES)
    return list(dict.fromkeys(queries))


def untried_functions(binary: str) -> list[str]:
    [listing] = run_costql(binary, ["SHOW FUNCTIONS"])
    tried = re.findall(r"(\w+)\(", "\n".join(CALLS + AGGREGATE_CALLS + QUERIES))
    # pyspark comes without the module that has these.
    needs_avro = {"from_avro", "schema_of_avro", "to_avro"}
    return sorted(set(listing[1:]) - set(tried) - needs_avro)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--only", default="", help="a pattern that the calls and queries must match")
    parser.add_argument("--zone", default="UTC", help="the session's time zone")
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()

    spark = Spark(arguments.zone)
    try:
        queries = chosen_queries(arguments.only, spark)
        spark_answers = [spark.answer(query) for query in queries]
    finally:
        spark.cache.save()
    costql_answers = run_costql(arguments.binary, queries, arguments.zone)

    counts: Counter[Verdict] = Counter()
    recorded = []
    for query, costql_answer, spark_answer in zip(queries, costql_answers, spark_answers, strict=True):
        ours = sort_if_unordered(query, costql_answer)
        theirs = sort_if_unordered(query, spark_answer)
        verdict = judge(ours, theirs)
        if verdict in FAULTS and is_known(query):
            verdict = Verdict.KNOWN
        counts[verdict] += 1
        if verdict not in AGREEMENTS:
            print(f"{verdict.value}: {query}\n  Spark:  {theirs}\n  costql: {ours}")

        # A call on literals is not recorded, since the same call on columns covers its values.
        is_on_literals = query.endswith(" AS v")
        if verdict == Verdict.SAME and not is_on_literals:
            recorded.append(json.dumps([query, theirs], ensure_ascii=False))

    if arguments.record:
        path = HERE / "answers" / f"{arguments.zone.replace('/', '-')}.jsonl"
        path.write_text("\n".join(recorded) + "\n")
    untried = untried_functions(arguments.binary)
    print(printable_counts(counts), f"functions not tried: {untried}")
    has_faults = any(counts[verdict] for verdict in FAULTS)
    return 1 if has_faults or untried else 0


if __name__ == "__main__":
    sys.exit(main())
