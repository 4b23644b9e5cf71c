"""The differences that `docs/spark.md` lists. They are printed and counted, and do not fail the comparison."""

import re

# Each reason has a pattern for the queries that it excuses.
KNOWN = {
    "Java 17 prints some floats with more digits than they need": r"CAST\((-?21474836\d+|TIMESTAMP'2021[^']*') AS FLOAT\)|CAST\(c0 AS FLOAT\).*(21474836|TIMESTAMP'2021)",
    "an empty match splits a surrogate pair in Java": r"(split|regexp_replace)\(.*😀', '(\\\\s\*)?'",
    "Spark wraps or clamps where costql overflows": r"(9223372036854775|9999999999\.9|1E300D).*(AS TIMESTAMP\)| DIV )"
    r"|(AS TIMESTAMP\)| DIV c1|timestamp_seconds\().*(9223372036854775|9999999999\.9|1E300D)",
    "Spark does not read the pattern of a NULL": r"date_format.*'YYYY'",
    "Spark's sum overflows on the way": r"try_sum\(c0\).*9223372036854775807L",
    "only Databricks has these names": r"\b(iff|charindex|getdate)\(",
    "the names of sums of dates": r"hired \+ 1, hired - 1",
    "not supported": r"percentile_cont",
}


def is_known(query: str) -> bool:
    return any(re.search(pattern, query) for pattern in KNOWN.values())


# These patterns are matched against "the script's name: the statement".
KNOWN_IN_SCRIPTS = {
    "Spark drops a second JSON object on a line": r"""^json b'\{"id": 1\} \{""",
    "Spark trims the strings that it writes to CSV": r"^csv of blanks .*read by Spark",
    "Spark reads an empty string in CSV as NULL": r"^csv of empties \(\), written by costql:",
}


def is_known_in_script(name: str, statement: str) -> bool:
    return any(re.search(pattern, f"{name}: {statement}") for pattern in KNOWN_IN_SCRIPTS.values())
