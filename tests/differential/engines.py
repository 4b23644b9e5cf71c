"""Runs SQL in Apache Spark and in costql, and judges one answer against the other."""

import json
import logging
import math
import re
import subprocess
import sys
import tempfile
from collections import Counter
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

# A column of this name is selected after each statement, to cut the output into answers.
SEPARATOR = "-- next --"
NUMBER = re.compile(r"(-?\d+\.\d+(?:E-?\d+)?)")
ERROR_CLASS = r"\[([A-Z_][A-Z0-9_.]+)\]"

# An answer is the class of an error, or a header and rows as `--format tsv` prints them.
Answer = str | list[str]


class Verdict(Enum):
    """How costql's answer compares with Spark's. The values are what is printed."""

    SAME = "same"
    # They differ only in a double's last digit, or in an error to which Spark gives no class.
    CLOSE = "close"
    # Both fail, with different classes.
    OTHER_ERROR = "other error"
    # Spark fails, and costql answers.
    ACCEPTS = "accepts"
    # Spark answers, and costql says that the statement is not supported.
    REFUSED = "refused"
    # Spark answers, and costql fails for another reason.
    FAILS = "fails"
    WRONG = "WRONG"
    # It would be a fault, but `known.py` lists it.
    KNOWN = "known difference"


AGREEMENTS = (Verdict.SAME, Verdict.CLOSE)
FAULTS = (Verdict.FAILS, Verdict.WRONG)


@cache
def start_spark() -> Any:
    from pyspark.sql import SparkSession

    logging.disable()  # PySpark logs a stack trace for every query that fails.
    home = tempfile.mkdtemp(prefix="spark-")
    settings = {
        "ui.enabled": "false",
        "log.level": "OFF",
        "sql.shuffle.partitions": "1",
        "sql.codegen.wholeStage": "false",
        "sql.adaptive.enabled": "false",
        "sql.timeType.enabled": "true",
        "sql.warehouse.dir": f"{home}/warehouse",
        "hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "driver.extraJavaOptions": f"-Dderby.system.home={home}",
    }
    builder = SparkSession.builder.master("local[1]").enableHiveSupport()
    return builder.config(map={f"spark.{key}": value for key, value in settings.items()}).getOrCreate()


def new_session(zone: str = "UTC") -> Any:
    session = start_spark().newSession()
    session.conf.set("spark.sql.session.timeZone", zone)
    return session


def ask_spark(session: Any, statement: str) -> Answer:
    try:
        frame = session.sql(statement)
        names = frame.columns
        if not names:
            return []
        plain = frame.toDF(*(f"c{position}" for position in range(len(names))))
        rows = plain.selectExpr(*(f"CAST(CAST({name} AS STRING) AS BINARY)" for name in plain.columns)).collect()
    except Exception as error:  # noqa: BLE001 (Spark raises Java's exceptions as well as its own)
        found = re.search(ERROR_CLASS, str(error))
        return found[1] if found else "UNNAMED"
    texts = [["NULL" if cell is None else bytes(cell).decode(errors="replace") for cell in row] for row in rows]
    escapes = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
    return ["\t".join(cell.translate(escapes) for cell in row) for row in [names, *texts]]


def ask_costql(binary: str, statements: list[str], zone: str = "UTC") -> list[Answer]:
    """Runs the statements in one process, on an empty warehouse."""
    script = "".join(f"{statement};\nSELECT 1 AS `{SEPARATOR}` LIMIT 0;\n" for statement in statements)
    command = [binary, "--warehouse", ":memory:", "--format", "tsv", "--continue-on-error"]
    command += ["--conf", f"spark.sql.session.timeZone={zone}"]
    done = subprocess.run(command, input=script.encode(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    answers: list[Answer] = []
    for text in done.stdout.decode(errors="replace").split(f"{SEPARATOR}\n")[:-1]:
        error = re.search(f"^{ERROR_CLASS} ", text, re.MULTILINE)
        lines = [line for line in text.split("\n")[:-1] if not line.startswith("Notice: ")]
        answers.append(error[1] if error else lines)
    if len(answers) != len(statements):
        sys.exit(f"costql stopped at: {statements[len(answers)]}")
    return answers


class Cache:
    """Spark's answers from earlier runs. Delete the file to ask again."""

    def __init__(self, name: str) -> None:
        self.path = Path.home() / f".cache/costql/spark-answers-{name.replace('/', '-')}.json"
        self.known: dict[str, Any] = json.loads(self.path.read_text()) if self.path.exists() else {}

    def save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(self.known))


def is_close(ours: str, theirs: str) -> bool:
    """Whether two texts differ only in the last digits of doubles.

    Those depend on the maths library and on the order of a sum.
    """
    # Each list alternates between the text before a number and the number.
    our_parts = NUMBER.split(ours)
    their_parts = NUMBER.split(theirs)
    if len(our_parts) != len(their_parts) or our_parts[::2] != their_parts[::2]:
        return False
    numbers = zip(our_parts[1::2], their_parts[1::2], strict=True)
    return all(math.isclose(float(a), float(b), rel_tol=1e-14) for a, b in numbers)


def judge_errors(ours: str, theirs: str) -> Verdict:
    """Compares two classes of errors, without their subclasses."""
    if ours.split(".")[0] == theirs.split(".")[0]:
        return Verdict.SAME
    spark_has_no_class = theirs == "UNNAMED" or theirs.startswith(("_LEGACY", "INTERNAL"))
    if spark_has_no_class and ours != "INTERNAL_ERROR":
        return Verdict.CLOSE
    return Verdict.OTHER_ERROR


def judge(ours: Answer, theirs: Answer) -> Verdict:
    if isinstance(ours, str):
        if isinstance(theirs, str):
            return judge_errors(ours, theirs)
        return Verdict.REFUSED if ours.startswith("UNSUPPORTED") else Verdict.FAILS
    if isinstance(theirs, str):
        return Verdict.ACCEPTS
    if ours == theirs:
        return Verdict.SAME
    return Verdict.CLOSE if is_close("\n".join(ours), "\n".join(theirs)) else Verdict.WRONG


def printable_counts(counts: Counter[Verdict]) -> dict[str, int]:
    return {verdict.value: count for verdict, count in counts.items()}


def sort_if_unordered(query: str, answer: Answer) -> Answer:
    """Sorts the rows below the header, unless the query ends with an ORDER BY."""
    if isinstance(answer, str) or re.search(r"ORDER BY [^()]*$", query):
        return answer
    return [*answer[:1], *sorted(answer[1:])]
