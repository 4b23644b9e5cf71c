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
from typing import Any

import file_scripts
import frame_scripts
import regex_scripts
import zone_scripts
from engines import Answer, Cache, ask_costql, ask_spark, in_order, new_session, verdict
from known import is_known_in_script
from scripts import Script, from_file

AREAS: dict[str, Callable[[], list[Script]]] = {
    "files": file_scripts.scripts,
    "writes": lambda: from_file("writes.sql"),
    "zones": zone_scripts.scripts,
    "frames": frame_scripts.scripts,
    "regexes": regex_scripts.scripts,
    "edges": lambda: from_file("edges.sql"),
}

# A folder's files by their paths in it, in base 64.
Files = dict[str, str]
Engine = Callable[[list[str]], list[Answer]]


def is_query(statement: str) -> bool:
    return statement.startswith(("SELECT", "SHOW"))


def in_spark(statements: list[str]) -> list[Answer]:
    session = new_session()
    answers = [ask_spark(session, statement) for statement in statements]
    if any(re.match(r"CREATE (?!TEMPORARY)", statement) for statement in statements):
        for database in session.sql("SHOW DATABASES").collect():
            if database[0] != "default":
                session.sql(f"DROP DATABASE {database[0]} CASCADE")
        views = {row[1] for row in session.sql("SHOW VIEWS IN default").collect()}
        for _, name, is_temporary in session.sql("SHOW TABLES IN default").collect():
            if not is_temporary:
                session.sql(f"DROP {'VIEW' if name in views else 'TABLE'} default.`{name}`")
    return answers


def run(engine: Engine, statements: list[str], files: Files) -> tuple[list[Answer], Files]:
    """The answers, and the data files that are there afterwards. Those that an engine wrote lose their random names."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, contents in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(base64.b64decode(contents))
        answers = engine([f"SET dir={folder}", *statements])[1:]
        left: Files = {}
        for path in sorted(folder.rglob("[!._]*")):
            if path.is_file():
                plain = path.with_name(f"part-{len(left)}{''.join(path.suffixes[-2:])}")
                left[str(plain.relative_to(folder))] = base64.b64encode(path.read_bytes()).decode()
    # Of a statement that is no query, only its success counts.
    pairs = zip(statements, answers, strict=True)
    return [in_order(text, answer) if is_query(text) or isinstance(answer, str) else [] for text, answer in pairs], left


class Comparison:
    def __init__(self, binary: str, area: str) -> None:
        self.costql: Engine = lambda statements: ask_costql(binary, statements)
        self.cache = Cache(area)
        self.counts: Counter[str] = Counter()
        self.recorded: list[dict[str, Any]] = []

    def spark(self, statements: list[str], files: Files) -> tuple[list[Answer], Files]:
        key = json.dumps([statements, files])
        if key not in self.cache.known:
            self.cache.known[key] = run(in_spark, statements, files)
        answers, left = self.cache.known[key]
        return answers, left

    def agreed(self, name: str, statements: list[str], ours: list[Answer], theirs: list[Answer]) -> list[Any]:
        """The statements on which the engines agree, each with its answer. An empty class stands for any error."""
        steps: list[Any] = []
        for statement, own, other in zip(statements, ours, theirs, strict=True):
            outcome = verdict(own, other)
            if outcome in ("WRONG", "fails") and is_known_in_script(name, statement):
                outcome = "known difference"
            self.counts[outcome] += 1
            if outcome not in ("same", "close"):
                print(f"{outcome}: {name}: {statement}\n  Spark:  {other}\n  costql: {own}")
            if outcome == "same":
                steps.append([statement, other])
            elif isinstance(own, str) and isinstance(other, str):
                steps.append([statement, ""])
            elif not is_query(statement):
                break
        return steps

    def compare(self, script: Script) -> None:
        name, statements = script.name, script.statements
        files = {path: base64.b64encode(contents).decode() for path, contents in script.given.items()}
        if script.writes:
            name = f"{script.name}, written by Spark"
            written, files = self.spark(script.writes, {})
        theirs = self.spark(statements, files)[0]
        steps = self.agreed(name, statements, run(self.costql, statements, files)[0], theirs)
        self.recorded.append({"name": name, "given": files, "steps": steps, "written": {}})
        if script.writes and script.both_write:
            self.compare_our_files(script, written, theirs)

    def compare_our_files(self, script: Script, written: list[Answer], expected: list[Answer]) -> None:
        """Spark must find in costql's files what it finds in its own, and so must costql."""
        name = f"{script.name}, written by costql"
        answers, files = run(self.costql, script.writes, {})
        steps = self.agreed(name, script.writes, answers, written)
        if len(steps) < len(script.writes):
            return
        in_our_files = self.spark(script.statements, files)[0]
        self.agreed(f"{name}, read by Spark", script.statements, in_our_files, expected)
        read_back = run(self.costql, script.writes + script.statements, {})[0][len(script.writes) :]
        steps += self.agreed(name, script.statements, read_back, in_our_files)
        texts = {path: contents for path, contents in files.items() if path.endswith((".csv", ".json"))}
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
        print(area, dict(comparison.counts))
        faults += comparison.counts["WRONG"] + comparison.counts["fails"]
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
