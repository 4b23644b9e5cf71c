"""Runs the same SQL in Apache Spark and in costql, and prints where they differ.

    pip install pyspark==4.3.0
    python tests/differential/compare.py target/debug/costql [--only REGEX] [--zone ZONE] [--record]

`--record` keeps Spark's answers, where costql gives them too, for `cargo test` to check without Java.
"""

import argparse
import itertools
import json
import logging
import math
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from calls import AGGREGATE_CALLS, CALLS, POOLS
from known import is_known

HERE = Path(__file__).parent
SETUP = [line for line in (HERE / "setup.sql").read_text().splitlines() if line and not line.startswith("--")]
QUERIES = [line for line in (HERE / "queries.sql").read_text().splitlines() if line and not line.startswith("--")]
PLACE = re.compile(r"\{([a-z]+)\}")
MAX_COMBINATIONS = 14
SEPARATOR = "-- next --"
NUMBER = re.compile(r"(-?\d+\.\d+(?:E-?\d+)?)")

# The class of an error, or a header and rows as `--format tsv` prints them.
Answer = str | list[str]


class Spark:
    """Starts Spark only for what the cache lacks."""

    def __init__(self, zone: str) -> None:
        self.zone = zone
        self.cache = cache = Path.home() / f".cache/costql/spark-answers-{zone.replace('/', '-')}.json"
        self.known: dict[str, Answer] = json.loads(cache.read_text()) if cache.exists() else {}
        self.session: Any = None

    def start(self) -> None:
        from pyspark.sql import SparkSession

        logging.disable()  # PySpark logs a stack trace for every query that fails.
        settings = {"ui.enabled": "false", "sql.shuffle.partitions": "1", "sql.session.timeZone": self.zone}
        settings |= {"sql.codegen.wholeStage": "false", "sql.adaptive.enabled": "false", "log.level": "OFF"}
        self.session = (
            SparkSession.builder.master("local[1]")
            .config(map={f"spark.{k}": v for k, v in settings.items()})
            .getOrCreate()
        )
        for statement in SETUP:
            self.session.sql(statement)

    def answer(self, query: str) -> Answer:
        if query not in self.known:
            if self.session is None:
                self.start()
            try:
                self.known[query] = self.run(query)
            except Exception as error:  # noqa: BLE001 (Spark raises Java's exceptions as well as its own)
                found = re.search(r"\[([A-Z_][A-Z0-9_.]+)\]", str(error))
                self.known[query] = found[1] if found else "UNNAMED"
        return self.known[query]

    def run(self, query: str) -> list[str]:
        frame = self.session.sql(query)
        names = frame.columns
        plain = frame.toDF(*(f"c{position}" for position in range(len(names))))
        rows = plain.selectExpr(*(f"CAST(CAST({name} AS STRING) AS BINARY)" for name in plain.columns)).collect()
        texts = [["NULL" if cell is None else bytes(cell).decode(errors="replace") for cell in row] for row in rows]
        escapes = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
        return ["\t".join(cell.translate(escapes) for cell in row) for row in [names, *texts]]

    def save(self) -> None:
        self.cache.parent.mkdir(parents=True, exist_ok=True)
        self.cache.write_text(json.dumps(self.known))


def run_costql(binary: str, queries: list[str], zone: str = "UTC") -> list[Answer]:
    script = "".join(f"{text};\nSELECT 1 AS `{SEPARATOR}` LIMIT 0;\n" for text in [";".join(SETUP), *queries])
    command = [binary, "--warehouse", ":memory:", "--format", "tsv", "--continue-on-error"]
    command += ["--conf", f"spark.sql.session.timeZone={zone}"]
    output = subprocess.run(
        command, input=script.encode(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    ).stdout
    answers: list[Answer] = []
    for text in output.decode(errors="replace").split(f"{SEPARATOR}\n")[1:-1]:
        error = re.search(r"^\[([A-Z_][A-Z0-9_.]+)\] ", text, re.MULTILINE)
        answers.append(
            error[1] if error else [line for line in text.split("\n")[:-1] if not line.startswith("Notice: ")]
        )
    if len(answers) != len(queries):
        sys.exit(f"costql stopped at: {queries[len(answers)]}")
    return answers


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


def is_close(ours: str, theirs: str) -> bool:
    """The last digits of a double depend on the maths library and on the order of a sum."""
    parts = [NUMBER.split(text) for text in (ours, theirs)]
    pairs = list(zip(*parts, strict=False))
    close = all(math.isclose(float(a), float(b), rel_tol=1e-14) for a, b in pairs[1::2])
    return len(parts[0]) == len(parts[1]) and close and all(a == b for a, b in pairs[::2])


def verdict(ours: Answer, theirs: Answer) -> str:
    if isinstance(ours, str):
        if isinstance(theirs, list):
            return "refused" if ours.startswith("UNSUPPORTED") else "fails"
        is_unnamed = theirs == "UNNAMED" or theirs.startswith(("_LEGACY", "INTERNAL"))
        if ours.split(".")[0] == theirs.split(".")[0]:
            return "same"
        return "close" if is_unnamed and ours != "INTERNAL_ERROR" else "other error"
    if isinstance(theirs, str):
        return "accepts"
    if ours == theirs:
        return "same"
    return "close" if is_close("\n".join(ours), "\n".join(theirs)) else "WRONG"


def in_order(query: str, answer: Answer) -> Answer:
    is_ordered = isinstance(answer, str) or re.search(r"ORDER BY [^()]*$", query)
    return answer if is_ordered else [*answer[:1], *sorted(answer[1:])]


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
        spark.save()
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
