"""Runs whole scripts in Apache Spark and in costql, and prints where they differ.

    pip install pyspark==4.3.0
    python tests/differential/exchange.py target/debug/costql [AREA ...] [--only REGEX] [--record]

`--record` keeps Spark's answers and the files that it wrote, for `cargo test` to check without Java.
"""

import argparse
import base64
import json
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import file_scripts
import frame_scripts
import hive_scripts
import regex_scripts
import zone_scripts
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
from known import is_known_in_script
from scripts import Script, from_file

AREAS: dict[str, Callable[[], list[Script]]] = {
    "files": file_scripts.scripts,
    "hive": hive_scripts.scripts,
    "writes": lambda: from_file("writes.sql"),
    "zones": zone_scripts.scripts,
    "frames": frame_scripts.scripts,
    "regexes": regex_scripts.scripts,
    "edges": lambda: from_file("edges.sql"),
}

# The contents of a folder's files, in base 64, by their paths in it.
Files = dict[str, str]
Engine = Callable[[list[str]], list[Answer]]


class Run(NamedTuple):
    """What an engine gave for some statements, and the data files that were there afterwards."""

    answers: list[Answer]
    files: Files


def is_query(statement: str) -> bool:
    return statement.startswith(("SELECT", "SHOW"))


def drop_everything(session: Any) -> None:
    """Empties Spark's metastore, which all sessions share."""
    for database in session.sql("SHOW DATABASES").collect():
        if database[0] != "default":
            session.sql(f"DROP DATABASE {database[0]} CASCADE")
    views = {name for _, name, _ in session.sql("SHOW VIEWS IN default").collect()}
    for _, name, is_temporary in session.sql("SHOW TABLES IN default").collect():
        if not is_temporary:
            session.sql(f"DROP {'VIEW' if name in views else 'TABLE'} default.`{name}`")


def spark_engine(statements: list[str]) -> list[Answer]:
    session = new_session()
    answers = [ask_spark(session, statement) for statement in statements]
    if any(re.match(r"CREATE (?!TEMPORARY)", statement) for statement in statements):
        drop_everything(session)
    return answers


def write_files(folder: Path, files: Files) -> None:
    for name, contents in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(base64.b64decode(contents))


def read_data_files(folder: Path) -> Files:
    """The files that are not hidden. They are numbered, since an engine gives its files random names."""
    files: Files = {}
    for path in sorted(folder.rglob("[!._]*")):
        if path.is_file():
            extensions = "".join(path.suffixes[-2:])
            numbered = path.with_name(f"part-{len(files)}{extensions}")
            files[str(numbered.relative_to(folder))] = base64.b64encode(path.read_bytes()).decode()
    return files


def comparable_answer(statement: str, answer: Answer) -> Answer:
    """Of a statement that is no query, only its success or its error counts."""
    if is_query(statement) or isinstance(answer, str):
        return sort_if_unordered(statement, answer)
    return []


def run(engine: Engine, statements: list[str], files: Files) -> Run:
    """Runs statements with `${dir}` as a new folder that holds `files`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_files(folder, files)
        answers = engine([f"SET dir={folder}", *statements])[1:]
        files_afterwards = read_data_files(folder)
    pairs = zip(statements, answers, strict=True)
    return Run([comparable_answer(statement, answer) for statement, answer in pairs], files_afterwards)


class Comparison:
    """Compares the scripts of one area, and gathers what `--record` keeps."""

    def __init__(self, binary: str, area: str) -> None:
        self.binary = binary
        self.cache = Cache(area)
        self.counts: Counter[Verdict] = Counter()
        self.recorded: list[dict[str, Any]] = []

    def run_costql(self, statements: list[str], files: Files) -> Run:
        return run(lambda script: ask_costql(self.binary, script), statements, files)

    def run_spark(self, statements: list[str], files: Files) -> Run:
        key = json.dumps([statements, files])
        if key not in self.cache.known:
            self.cache.known[key] = run(spark_engine, statements, files)
        return Run(*self.cache.known[key])

    def judge_steps(self, name: str, statements: list[str], ours: list[Answer], theirs: list[Answer]) -> list[Any]:
        """Counts the verdicts, and returns the statements on which the engines agree, each with its answer.

        An empty class stands for any error.
        """
        steps: list[Any] = []
        for statement, our_answer, their_answer in zip(statements, ours, theirs, strict=True):
            verdict = judge(our_answer, their_answer)
            if verdict in FAULTS and is_known_in_script(name, statement):
                verdict = Verdict.KNOWN
            self.counts[verdict] += 1
            if verdict not in AGREEMENTS:
                print(f"{verdict.value}: {name}: {statement}\n  Spark:  {their_answer}\n  costql: {our_answer}")

            if verdict == Verdict.SAME:
                steps.append([statement, their_answer])
            elif isinstance(our_answer, str) and isinstance(their_answer, str):
                steps.append([statement, ""])
            elif not is_query(statement):
                # Only one engine made this change, so their later answers cannot be compared.
                break
        return steps

    def compare(self, script: Script) -> None:
        if script.writes:
            name = f"{script.name}, written by Spark"
            spark_writes = self.run_spark(script.writes, {})
            files = spark_writes.files
        else:
            name = script.name
            files = {path: base64.b64encode(contents).decode() for path, contents in script.given.items()}

        theirs = self.run_spark(script.statements, files).answers
        ours = self.run_costql(script.statements, files).answers
        steps = self.judge_steps(name, script.statements, ours, theirs)
        self.recorded.append({"name": name, "given": files, "steps": steps, "written": {}})

        if script.writes and script.both_write:
            self.compare_our_files(script, spark_writes.answers, theirs)

    def compare_our_files(self, script: Script, spark_write_answers: list[Answer], expected: list[Answer]) -> None:
        """Spark must find in costql's files what it finds in its own, and so must costql."""
        name = f"{script.name}, written by costql"
        our_writes = self.run_costql(script.writes, {})
        steps = self.judge_steps(name, script.writes, our_writes.answers, spark_write_answers)
        if len(steps) < len(script.writes):
            return

        read_by_spark = self.run_spark(script.statements, our_writes.files).answers
        self.judge_steps(f"{name}, read by Spark", script.statements, read_by_spark, expected)

        whole_script = self.run_costql(script.writes + script.statements, {})
        read_by_costql = whole_script.answers[len(script.writes) :]
        steps += self.judge_steps(name, script.statements, read_by_costql, read_by_spark)

        texts = {path: contents for path, contents in our_writes.files.items() if path.endswith((".csv", ".json"))}
        self.recorded.append({"name": name, "given": {}, "steps": steps, "written": texts})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"of {', '.join(AREAS)}; all by default")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", default="", help="a pattern that the scripts' names must match")
    choice.add_argument("--record", action="store_true")
    arguments = parser.parse_args()

    faults = 0
    for area in arguments.areas or AREAS:
        comparison = Comparison(arguments.binary, area)
        try:
            for script in AREAS[area]():
                if re.search(arguments.only, script.name):
                    comparison.compare(script)
        finally:
            comparison.cache.save()
        if arguments.record:
            lines = [json.dumps(script, ensure_ascii=False) + "\n" for script in comparison.recorded]
            (Path(__file__).parent / "answers" / f"{area}.jsonl").write_text("".join(lines))
        print(area, printable_counts(comparison.counts))
        faults += sum(comparison.counts[verdict] for verdict in FAULTS)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
