"""Statements whose size is a parameter. The job of each grows in proportion to `{n}`, or to that times its logarithm."""

from collections.abc import Callable
from dataclasses import dataclass

# Rows with a unique `id`, a shuffled `u`, a key `k` of ten rows each, a group `g` of seven, a number and a string.
ROWS = (
    "(SELECT id, id * 7919 % {n} AS u, id DIV 10 AS k, id % 7 AS g, CAST(id * 31 % 1009 AS DOUBLE) AS x,"
    " concat('the name of row ', id * 7919 % {n}) AS s FROM range({n}))"
)
# A few values that each have `{n}` parts. They depend on `id`, so that none is a constant.
LONG_STRINGS = "(SELECT repeat(concat('ab', id, ' '), {n}) AS s FROM range(4))"
LONG_ARRAYS = "(SELECT transform(sequence(1, {n}), i -> (i * 7919L + id) % {n}) AS a FROM range(4))"


@dataclass(frozen=True)
class Shape:
    """In `sql`, `{t}` stands for ROWS. A `setup` runs before it, in another process."""

    size: int
    sql: str | Callable[[int], str]
    # Whether its memory should not grow at all.
    streams: bool = False
    setup: str = ""

    def statement(self, size: int) -> str:
        return self.sql(size) if callable(self.sql) else expand(self.sql, size)


def expand(template: str, size: int) -> str:
    return template.replace("{t}", ROWS).replace("{n}", str(size))


def over_window(call: str, size: int = 100_000) -> Shape:
    return Shape(size, f"SELECT max(w) FROM (SELECT {call} AS w FROM {{t}})")


def joined(join: str, size: int = 100_000, hint: str = "") -> Shape:
    return Shape(size, f"SELECT {hint} count(*), max(a.s) FROM {{t}} a {join.replace(' ON ', ' {t} b ON ')}")


def where(condition: str, size: int = 100_000) -> Shape:
    return Shape(size, f"SELECT count(*) FROM {{t}} a WHERE {condition}")


def of_strings(value: str) -> Shape:
    return Shape(50_000, f"SELECT max(hash({value})) FROM {LONG_STRINGS}")


def of_arrays(value: str) -> Shape:
    return Shape(20_000, f"SELECT max(hash({value})) FROM {LONG_ARRAYS}")


def written(provider: str) -> Shape:
    return Shape(100_000, f"CREATE TABLE w USING {provider} AS SELECT * FROM {{t}}", streams=True)


def read(provider: str) -> Shape:
    setup = f"CREATE TABLE r USING {provider} AS SELECT * FROM {{t}}"
    return Shape(100_000, "SELECT max(s), sum(x), sum(u) FROM r", streams=True, setup=setup)


def listed(part: str, count: int, separator: str = ", ") -> str:
    return separator.join(part.replace("{i}", str(number)) for number in range(count))


FORMATS = ("parquet", "orc", "avro", "csv", "json")

SHAPES = {
    "filter": Shape(400_000, "SELECT count(*) FROM {t} WHERE s LIKE '%77%' AND x > 5", streams=True),
    "few groups": Shape(400_000, "SELECT g, sum(x), max(s) FROM {t} GROUP BY g", streams=True),
    "many groups": Shape(100_000, "SELECT max(c) FROM (SELECT s, count(*) AS c FROM {t} GROUP BY s)"),
    "distinct counts": Shape(100_000, "SELECT g, count(DISTINCT u), count(DISTINCT s), sum(x) FROM {t} GROUP BY g"),
    "cube": Shape(100_000, "SELECT max(c) FROM (SELECT count(*) AS c FROM {t} GROUP BY CUBE (g, k, x))"),
    "median and mode": Shape(100_000, "SELECT median(u), mode(k) >= 0 FROM {t}"),
    "approx_percentile": Shape(100_000, "SELECT g, approx_percentile(u, 0.9) FROM {t} GROUP BY g"),
    "collect_set": Shape(100_000, "SELECT max(size(c)) FROM (SELECT collect_set(s) AS c FROM {t} GROUP BY k)"),
    "listagg": Shape(100_000, "SELECT length(listagg(s, ',') WITHIN GROUP (ORDER BY u)) FROM {t}"),
    "sort": Shape(100_000, "SELECT s FROM {t} ORDER BY s OFFSET {n} - 1"),
    "top ten": Shape(400_000, "SELECT s FROM {t} ORDER BY id DESC LIMIT 10", streams=True),
    "except all": Shape(50_000, "SELECT count(*) FROM (SELECT k FROM {t} EXCEPT ALL SELECT u FROM {t})"),
    "intersect all, few values": Shape(
        50_000, "SELECT count(*) FROM (SELECT g FROM {t} INTERSECT ALL SELECT g FROM {t})"
    ),
    "explode": Shape(100_000, "SELECT sum(e) FROM {t} LATERAL VIEW explode(sequence(g, 20)) AS e", streams=True),
    "recursion, many rounds": Shape(
        200,
        "WITH RECURSIVE r(i) MAX RECURSION LEVEL 1000000 AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < {n})"
        " SELECT count(*) FROM r",
        streams=True,
    ),
    "hash join": joined("JOIN ON a.s = b.s"),
    "full join": joined("FULL JOIN ON a.u = b.k"),
    "sort-merge join": joined("JOIN ON a.u = b.id", hint="/*+ MERGE(a) */"),
    "join with a hot key": joined("JOIN ON a.id = if(b.g > 0, 0, b.id) AND a.s <> b.s", hint="/*+ MERGE(a) */"),
    "semi join, few keys": joined("SEMI JOIN ON a.g = b.g"),
    "semi join with an inequality": joined("SEMI JOIN ON a.g = b.g AND a.u < b.u", 20_000),
    "band join": joined("JOIN ON b.u BETWEEN a.id - 1 AND a.id + 1", 20_000),
    "range join with a key": joined("JOIN ON a.g = b.g AND b.u >= a.id AND b.u < a.id + 9", 20_000),
    "join on OR": joined("JOIN ON a.id = b.u OR a.u = b.k", 20_000),
    "EXISTS, uncorrelated": where("EXISTS (SELECT 1 FROM {t} WHERE g = 3)"),
    "NOT EXISTS with an inequality": where("NOT EXISTS (SELECT 1 FROM {t} b WHERE b.u > a.id)", 20_000),
    "IN under OR": where("g = 1 OR u IN (SELECT k FROM {t})"),
    "NOT IN": where("u NOT IN (SELECT nullif(k, -1) FROM {t})"),
    "NOT IN, two columns": where("(u, g) NOT IN (SELECT k, nullif(g, 3) FROM {t})", 20_000),
    "NOT IN, correlated": where("u NOT IN (SELECT nullif(k, 5) FROM {t} b WHERE b.g = a.g)", 20_000),
    "scalar subquery, correlated": where("x > (SELECT avg(x) FROM {t} b WHERE b.k = a.k)"),
    "lateral top one": Shape(
        50_000, "SELECT sum(l.u) FROM {t} a, LATERAL (SELECT u FROM {t} b WHERE b.k = a.id ORDER BY u LIMIT 1) l"
    ),
    "rank, many ties": over_window("rank() OVER (ORDER BY g)"),
    "row_number, small partitions": over_window("row_number() OVER (PARTITION BY k ORDER BY u)"),
    "ntile": over_window("ntile(10) OVER (ORDER BY u)"),
    "lag, far back": over_window("lag(s, {n} DIV 2) OVER (ORDER BY u)"),
    "running sum, many ties": over_window("sum(x) OVER (ORDER BY g)"),
    "median of all": over_window("median(u) OVER ()", 20_000),
    "running median": over_window("median(u) OVER (ORDER BY id)", 5_000),
    "sliding max, long frame": over_window(
        "max(u) OVER (ORDER BY id ROWS BETWEEN {n} PRECEDING AND 5 FOLLOWING)", 20_000
    ),
    "sum to the end": over_window("sum(x) OVER (ORDER BY u ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)", 20_000),
    "stddev over a range": over_window(
        "stddev(x) OVER (ORDER BY u * 10 RANGE BETWEEN {n} PRECEDING AND CURRENT ROW)", 20_000
    ),
    "last value that is not NULL": over_window("last_value(if(id = 3, s, NULL)) IGNORE NULLS OVER (ORDER BY id)"),
    "long string: split": of_strings("split(s, ' ')"),
    "long string: replace, translate": of_strings("replace(s, 'ab', 'c'), translate(s, 'ab', 'éc')"),
    "long string: regexp": of_strings("regexp_replace(s, '[0-9]', 'x'), regexp_extract_all(s, '(b.)')"),
    "long string: LIKE": of_strings("s LIKE '%a%b%a_b%c%', instr(s, concat(substr(s, 1, {n}), 'c'))"),
    "long string: cases": of_strings("initcap(s), reverse(s), substring_index(s, ' ', -{n} DIV 2)"),
    "long string: str_to_map": Shape(
        10_000, "SELECT size(str_to_map(concat_ws(',', transform(sequence(id, {n}), i -> i || ':v')))) FROM range(4)"
    ),
    "long array: distinct, sort": of_arrays("array_distinct(a), sort_array(a)"),
    "long array: set operations": of_arrays(
        "array_except(a, reverse(a)), array_intersect(a, a), arrays_overlap(a, transform(a, v -> -1 - v))"
    ),
    "long array: comparator": Shape(
        2_000, f"SELECT max(hash(array_sort(a, (l, r) -> CAST(sign(r - l) AS INT)))) FROM {LONG_ARRAYS}"
    ),
    "long array: aggregate": Shape(2_000, f"SELECT max(aggregate(a, 0L, (sum, v) -> sum + v)) FROM {LONG_ARRAYS}"),
    "long array: lambda reads the array": Shape(
        2_000, f"SELECT max(hash(transform(a, (v, i) -> v - a[i DIV 2]))) FROM {LONG_ARRAYS}"
    ),
    "long array: exploded beside itself": Shape(
        2_000, f"SELECT sum(e + size(a)) FROM {LONG_ARRAYS} LATERAL VIEW explode(a) AS e"
    ),
    "long array: to a map": of_arrays("size(map_filter(map_from_arrays(a, a), (k, v) -> v > 5))"),
    "long array: JSON": of_arrays("from_json(to_json(a), 'array<bigint>'), get_json_object(to_json(a), '$[7]')"),
    "long IN list": Shape(2_000, lambda n: f"SELECT count(*) FROM range(100000) WHERE id IN ({listed('{i}7', n)})"),
    "long VALUES": Shape(2_000, lambda n: f"SELECT sum(col1) FROM VALUES {listed('({i}, 1.5)', n)}"),
    "long CASE": Shape(
        200, lambda n: f"SELECT sum(CASE {listed('WHEN id = {i} THEN {i}', n, ' ')} END) FROM range(10000)"
    ),
    "long UNION ALL": Shape(
        50, lambda n: f"SELECT sum(v) FROM ({listed('SELECT id + {i} AS v FROM range(9)', n, ' UNION ALL ')})"
    ),
    "many columns": Shape(200, lambda n: f"CREATE TABLE w AS SELECT {listed('id + {i} AS c{i}', n)} FROM range(999)"),
    **{f"write {provider}": written(provider) for provider in FORMATS},
    **{f"read {provider}": read(provider) for provider in FORMATS},
    "write to many partitions": Shape(
        100, "CREATE TABLE w PARTITIONED BY (p) AS SELECT id, id % {n} AS p FROM range({n} * 100)"
    ),
    "ANALYZE": Shape(
        100_000,
        "ANALYZE TABLE r COMPUTE STATISTICS FOR ALL COLUMNS",
        streams=True,
        setup="CREATE TABLE r AS SELECT * FROM {t}",
    ),
}

# A value of 100 KB that differs from row to row.
LARGE_VALUE = "repeat(lpad(id, 10, '0'), 10000)"

# Each of these would take far more than the limit of the part `memory` if it held all that it reads.
LARGE_SHAPES = {
    "many groups": Shape(10_000_000, SHAPES["many groups"].sql),
    "distinct counts": Shape(8_000_000, SHAPES["distinct counts"].sql),
    "approx_percentile": Shape(40_000_000, SHAPES["approx_percentile"].sql),
    "sort": Shape(10_000_000, SHAPES["sort"].sql),
    "hash join": Shape(8_000_000, SHAPES["hash join"].sql),
    "join with a hot key": Shape(8_000_000, SHAPES["join with a hot key"].sql),
    "NOT IN": where("id NOT IN (SELECT nullif(u * 7919, -1) FROM {t})", 20_000_000),
    "sum of all": over_window("concat(s, sum(x) OVER ())", 10_000_000),
    "ntile": over_window("concat(s, ntile(10) OVER (ORDER BY u))", 8_000_000),
    "median of all": over_window("median(u) OVER ()", 5_000_000),
    "explode of long arrays": Shape(
        20_000, "SELECT max(e) FROM (SELECT explode(sequence(id, id + 9999)) AS e FROM {t})"
    ),
    "large values, filtered": Shape(
        20_000, f"SELECT max(v) > '' FROM (SELECT {LARGE_VALUE} AS v FROM {{t}}) WHERE ascii(v) + rand() > 0"
    ),
    "large values, sorted": Shape(
        10_000, f"SELECT length(v) FROM (SELECT {LARGE_VALUE} AS v FROM {{t}} ORDER BY v OFFSET {{n}} - 1)"
    ),
    "large values, joined": Shape(
        10_000,
        f"WITH l AS (SELECT u, concat({LARGE_VALUE}, rand()) AS v FROM {{t}})"
        " SELECT /*+ SHUFFLE_HASH(a) */ count_if(a.v = b.v) FROM l a JOIN l b USING (u)",
    ),
    "large values, written": Shape(10_000, f"CREATE TABLE w AS SELECT {LARGE_VALUE} AS v FROM {{t}}"),
    "large values, read": Shape(
        10_000, "SELECT max(v) > '' FROM r", setup=f"CREATE TABLE r AS SELECT {LARGE_VALUE} AS v FROM {{t}}"
    ),
    "1,000 columns, written": Shape(
        50_000, f"CREATE TABLE w AS SELECT {listed('id + {i} AS c{i}', 1000)} FROM range({{n}})"
    ),
    "1,000 columns, to 100 partitions": Shape(
        100, f"CREATE TABLE w PARTITIONED BY (c999) AS SELECT {listed('id + {i} AS c{i}', 1000)} FROM range({{n}})"
    ),
    "write to 190 partitions": Shape(
        10_000_000, "CREATE TABLE w PARTITIONED BY (p) AS SELECT *, id % 190 AS p FROM {t}"
    ),
}
