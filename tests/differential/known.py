"""The differences that `docs/spark.md` lists. They are printed and counted, and do not fail the comparison."""

import re

KNOWN = {
    "Java 17 prints some floats with more digits than they need": r"CAST\((-?21474836\d+|TIMESTAMP'2021[^']*') AS FLOAT\)|CAST\(c0 AS FLOAT\).*(21474836|TIMESTAMP'2021)",
    "an empty match splits a surrogate pair in Java": r"(split|regexp_replace)\(.*😀', '(\\\\s\*)?'",
    "Spark wraps or clamps where costql overflows": r"(9223372036854775|9999999999\.9|1E300D).*(AS TIMESTAMP\)| DIV )"
    r"|(AS TIMESTAMP\)| DIV c1|timestamp_seconds\().*(9223372036854775|9999999999\.9|1E300D)",
    "Spark skips an operand beside a NULL": r"^SELECT (nullif\(c0, c1\)|c0 (/|%|DIV|<) c1) .*'.*CAST\(NULL|c0 < c1 .*NULL AS DATE"
    r"|date_format.*'YYYY'",
    "Spark's sum overflows on the way": r"try_sum\(c0\).*9223372036854775807L",
    "the names of sums of dates": r"hired \+ 1, hired - 1",
    "not supported": r"percentile_cont|IDENTIFIER\(|\|>|EXCEPT \(s\.a\)|AS 1a",
}


def is_known(query: str) -> bool:
    return any(re.search(pattern, query) for pattern in KNOWN.values())


# Patterns for "the script's name: the statement".
KNOWN_IN_SCRIPTS: dict[str, str] = {}


def is_known_in_script(name: str, statement: str) -> bool:
    return any(re.search(pattern, f"{name}: {statement}") for pattern in KNOWN_IN_SCRIPTS.values())
