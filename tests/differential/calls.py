"""Calls of every function and operator, and the values to try them on.

In a call, `{name}` stands for each value of that pool in turn.
"""


def typed(data_type: str, *values: str) -> list[str]:
    """The values and NULL, each cast to the type."""
    return [f"CAST({value} AS {data_type})" for value in (*values, "NULL")]


# The pools' names are short, since the tables of calls below repeat them hundreds of times:
#   y TINYINT, i INT, n a small INT, l BIGINT, f FLOAT, d DOUBLE, m DECIMAL, w a wide DECIMAL, b BOOLEAN
#   s STRING, p a part of a string, k a string to cast, r a regular expression, x BINARY
#   a DATE, t TIMESTAMP, z TIMESTAMP_NTZ, when a time as text, ym and ds the two kinds of INTERVAL
#   ai, as and ad arrays of INT, STRING and DOUBLE, v VARIANT, vpath a path into one
POOLS: dict[str, list[str]] = {
    "y": ["0Y", "-1Y", "127Y", "-128Y", *typed("TINYINT")],
    "i": ["0", "7", "-3", "2147483647", "-2147483648", *typed("INT")],
    "n": ["0", "1", "2", "-1", "-3", "5", "40", *typed("INT")],
    "l": ["0L", "12L", "-5L", "9223372036854775807L", "-9223372036854775808L", *typed("BIGINT")],
    "f": ["0.1F", "-2.5F", "3.4E38F", *typed("FLOAT", "'NaN'")],
    "d": ["0D", "-0D", "0.5D", "2.5D", "-1.75D", "1E-7D", "1E300D", *typed("DOUBLE", "'NaN'", "'-Inf'")],
    "m": typed("DECIMAL(10,2)", "0", "2.50", "-1.05", "99999999.99"),
    "w": typed("DECIMAL(38,10)", "0.0000000001", "-3.5", "9999999999999999999999999999.9999999999"),
    "b": ["true", "false", *typed("BOOLEAN")],
    "s": ["''", "'hello world'", "' aXbX '", "'Ünï-çödé 世界😀'", "'a,b,,c'", *typed("STRING")],
    "p": ["''", "'l'", "'X'", "','", "'世'", "'hello'", *typed("STRING")],
    "k": ["'12'", "' -7 '", "'1.5'", "'1e2'", "'abc'", "''", "'true'", "'NaN'", "'3000000000'", *typed("STRING")],
    "r": ["'l+'", r"'(\\w)(\\w)'", "''", "'^'", "'[A-Z]|,'", r"'\\s*'", "'('", *typed("STRING")],
    "like": ["'%'", "'h_llo%'", "'%X_'", "'H%'", r"'a\\%'", "''", *typed("STRING")],
    "x": ["X''", "X'4142'", "X'00FF'", *typed("BINARY")],
    "a": ["DATE'2020-02-29'", "DATE'1969-12-31'", "DATE'2021-01-03'", "DATE'0001-01-01'", *typed("DATE")],
    "t": [
        "TIMESTAMP'2020-01-31 13:04:05.12'",
        "TIMESTAMP'1969-12-31 23:59:59.999999'",
        "TIMESTAMP'2021-03-14 02:30:00'",
        *typed("TIMESTAMP"),
    ],
    "z": ["TIMESTAMP_NTZ'2020-01-31 13:04:05.12'", *typed("TIMESTAMP_NTZ")],
    "when": ["'2020-02-15'", "'2020-2-5 1:2:3'", "'2020'", "'2020-02-30'", "'2020-02-15T10:00:00+02:00'", "'x'"],
    "ym": ["INTERVAL '1-2' YEAR TO MONTH", "INTERVAL '-0-1' YEAR TO MONTH", *typed("INTERVAL YEAR TO MONTH")],
    "ds": ["INTERVAL '1 02:03:04.5' DAY TO SECOND", "INTERVAL '-0 00:00:01' DAY TO SECOND"],
    "zone": ["'UTC'", "'America/Los_Angeles'", "'+05:30'", "'Nowhere'"],
    "unit": [f"'{unit}'" for unit in "year quarter MM week day hour minute second millisecond x".split()],
    "ai": ["array(3, 1, 2, 1)", "array(1, NULL, 7)", *typed("ARRAY<INT>", "array()")],
    "as": ["array('b', 'a', NULL)", "array('')", *typed("ARRAY<STRING>")],
    "ad": ["array(0D, -0D, double('NaN'), 1.5D, double('NaN'))"],
    "map": ["map(1, 'a', 2, NULL)", *typed("MAP<INT,STRING>", "map()")],
    "json": ["""'{"a": {"b": [1, 2.50, "x", null]}, "c d": "é"}'""", """'[{"a": 1}, {"a": 2}]'""", "'{'", "''"],
    "csv": ["'1,x'", "'1'", """'x,"a,b",3'""", "''", *typed("STRING")],
    "url": ["'http://u@h.test:80/p?k=1%20#f'", "'//a_b/p'", "'mailto:a@b'", "'a b'", "'%'", *typed("STRING")],
    "part": [f"'{part}'" for part in "PROTOCOL AUTHORITY USERINFO HOST FILE PATH QUERY REF host".split()],
    "v": [
        *(
            f"parse_json('{text}')"
            for text in ('{"a": {"b": [1, 2.50, null]}, "c d": "7"}', '[{"a": 300}]', '"2020-01-02"', "1.5", "null")
        ),
        *typed("VARIANT"),
    ],
    "vpath": ["'$'", "'$.a'", "'$.a.b'", "'$.a.b[4]'", "'$[0].a'", """"$['c d']\"""", "'a'"],
    "path": ["'$'", "'$.a'", "'$.a.b[1]'", "'$.a.b[*]'", "'$[*].a'", """"$['c d']\"""", "'a'"],
}

NUMBERS = "y i l f d m w".split()
ATOMS = [*NUMBERS, *"b s x a t z".split()]
TARGETS = "TINYINT INT BIGINT FLOAT DOUBLE DECIMAL(5,2) BOOLEAN STRING BINARY DATE TIMESTAMP TIMESTAMP_NTZ".split()
PAIRS = ["i i", "y l", "l l", "i d", "f f", "d d", "m i", "m m", "w w", "m w", "l m", "d m", "f i", "k i", "k d", "k m"]
PATTERNS = [
    "yyyy-MM-dd HH:mm:ss.SSS", "d/M/yy h:m a", "EEE, MMMM d", "EEEE MMM", "D Q G", "yyyy''T''HH XXX", "z Z", "YYYY", "k K S",
]  # fmt: skip
FIELDS = "YEAR YEAROFWEEK QUARTER MONTH WEEK DAY DOW DOW_ISO DOY HOUR MINUTE SECOND".split()

# Functions, and the pools of their arguments in each of some signatures.
SIGNATURES: dict[str, list[str]] = {
    "abs negative positive sign signum ceil ceiling floor round bround": [*NUMBERS, "k"],
    "acos asin atan cbrt cos cosh degrees exp expm1 ln log log10 log1p log2 radians rint sin sinh sqrt tan tanh": ["d"],
    "atan2 hypot log pow power nanvl": ["d d", "n m"],
    "isnan": ["d", "f", "i"],
    "mod pmod try_add try_subtract try_multiply try_divide try_mod": ["i i", "l l", "d d", "m m", "w w", "m i"],
    "bin hex factorial chr char": ["l", "n"],
    "shiftleft shiftright shiftrightunsigned": ["i n", "l n"],
    "width_bucket": ["d m m n", "n n i n"],
    "coalesce greatest least nvl ifnull nullif equal_null": ["i l", "d d", "s s", "m w", "a t", "i k", "ai ai"],
    "if nvl2": ["b i d", "b s k"],
    "isnull isnotnull typeof hash xxhash64 string": [*ATOMS, "ai", "as", "ym", "ds"],
    "nullifzero zeroifnull": ["i", "d", "m"],
    "tinyint smallint int bigint float double decimal boolean binary": ["k", "d"],
    "date timestamp to_date to_timestamp try_to_date try_to_timestamp to_timestamp_ltz to_timestamp_ntz": ["when", "t"],
    "unix_timestamp to_unix_timestamp": ["when", "a", "t"],
    "ascii initcap lcase lower ucase upper ltrim rtrim trim btrim reverse": ["s", "i"],
    "length len char_length character_length octet_length bit_length base64 hex md5 sha sha1 crc32": ["s", "x"],
    "unhex unbase64": ["k", "p"],
    "space": ["n"],
    "concat": ["s p", "s i d", "x x", "ai ai", "s x"],
    "concat_ws": ["p s s", "p as i"],
    "contains startswith endswith instr locate position levenshtein ltrim rtrim trim btrim replace": ["s p", "p s"],
    "locate position": ["p s n"],
    "left right repeat substr substring lpad rpad": ["s n"],
    "substr substring": ["s n n", "s i i", "x n n"],
    "lpad rpad": ["s n p"],
    "replace translate": ["s p p"],
    "split_part substring_index": ["s p n"],
    "overlay": ["s p n", "s p n n"],
    "format_number": ["d n", "m n", "l n"],
    "like ilike": ["s like"],
    "rlike regexp regexp_like regexp_count regexp_substr regexp_extract regexp_extract_all split": ["s r"],
    "regexp_extract regexp_extract_all split": ["s r n"],
    "regexp_replace": ["s r p"],
    "year quarter month day dayofmonth dayofweek dayofyear weekday weekofyear last_day": ["a", "t", "when"],
    "hour minute second": ["t", "z", "a"],
    "add_months date_add dateadd date_sub": ["a n", "t n", "when n"],
    "datediff date_diff months_between": ["a a", "t a", "t t"],
    "date_trunc": ["unit t", "unit a"],
    "trunc": ["a unit"],
    "from_utc_timestamp to_utc_timestamp": ["t zone"],
    "from_unixtime timestamp_micros timestamp_millis timestamp_seconds date_from_unix_date": ["n"],
    "timestamp_seconds": ["d", "m", "l"],
    "unix_date": ["a"],
    "unix_micros unix_millis unix_seconds": ["t"],
    "make_date": ["n n n"],
    "array struct": ["i l", "s d", "ai a"],
    "map": ["i s", "n d n d"],
    "array_compact array_distinct array_max array_min array_size cardinality size sort_array reverse": [
        "ai",
        "as",
        "ad",
    ],
    "array_append array_prepend array_contains array_position array_remove": ["ai n", "as p", "ad d"],
    "element_at try_element_at get": ["ai n"],
    "element_at try_element_at map_contains_key": ["map n"],
    "array_except array_intersect array_union arrays_overlap map_from_arrays": ["ai ai", "as as", "ad ad"],
    "array_join": ["as p", "as p p"],
    "array_repeat": ["s n"],
    "sort_array": ["ad b"],
    "slice": ["ai n n"],
    "sequence": ["n n", "n n n"],
    "map_keys map_values size cardinality to_json": ["map"],
    "get_json_object": ["json path"],
    "acosh asinh atanh cot csc sec": ["d"],
    "bit_count bitmap_bit_position bitmap_bucket_number": ["y", "l"],
    "bit_get getbit div": ["i n", "l n"],
    "bitmap_count to_base32 is_valid_utf8 make_valid_utf8 validate_utf8 try_validate_utf8": ["x"],
    "mask quote soundex sentences str_to_map": ["s"],
    "luhn_check to_binary try_to_binary from_base32": ["k"],
    "find_in_set jaro_winkler_similarity": ["p s"],
    "regexp_instr": ["s r"],
    "elt": ["n s p"],
    "contains startswith endswith hmac": ["x x"],
    "rpad lpad": ["x n", "x n x"],
    "array_insert": ["ai n i"],
    "array_sort": ["ai", "as", "ad"],
    "arrays_zip": ["ai as"],
    "map_entries": ["map"],
    "map_concat": ["map map"],
    "json_array_length json_object_keys": ["json"],
    "parse_url try_parse_url": ["url part"],
    "url_encode url_decode try_url_decode": ["url", "s"],
    "dayname monthname make_timestamp try_make_timestamp": ["a"],
    "convert_timezone": ["zone z", "zone zone z"],
    "make_dt_interval make_ym_interval": ["i", "n n"],
}

OTHER_CALLS = [
    *(f"{{{a}}} {op} {{{b}}}" for op in "+ - * / % DIV".split() for a, b in map(str.split, PAIRS)),
    *(f"{{{a}}} {op} {{{b}}}" for op in "= < <=>".split() for a, b in map(str.split, PAIRS)),
    *(f"{{{pool}}} {op} {{{pool}}}" for op in "<> <= > >=".split() for pool in "d s b x ai".split()),
    *(f"{{{a}}} {op} {{{b}}}" for op in "& | ^".split() for a, b in (("i", "i"), ("y", "l"))),
    *(f"{{{a}}} {op} {{{b}}}" for op in "+-" for a in "a t z".split() for b in "ym ds n a t".split()),
    *(f"{{{a}}} {op} {{{b}}}" for op in "*/" for a in ("ym", "ds") for b in "n m d".split()),
    *(f"{cast}({{{pool}}} AS {to})" for cast in ("CAST", "TRY_CAST") for pool in [*ATOMS, "k"] for to in TARGETS),
    *(f"{name}({{{pool}}}, {scale})" for name in ("round", "bround", "ceil") for pool in "i d m w".split() for scale in (1, -1)),
    *(f"date_format({{t}}, '{pattern}')" for pattern in PATTERNS),
    *(f"extract({field} FROM {{{pool}}})" for field in FIELDS for pool in "a t".split()),
    *(f"{name}({unit}, {{{pool}}}, {{t}})" for name, pool in (("timestampadd", "n"), ("timestampdiff", "t")) for unit in ("MONTH", "DAY", "HOUR")),
    *(f"format_string('{spec}', {{{pool}}})" for spec, pool in (("%5d|%<x", "i"), ("%,.2f", "d"), ("%-8s|", "s"), ("%05d", "l"), ("%s", "d"), ("%e", "d"))),
    *(f"to_json(named_struct('v', {{{pool}}}))" for pool in [*ATOMS, "as"]),
    *(f"{name}({{{pool}}}, {bits})" for name, pool in (("sha2", "s"),) for bits in (0, 224, 384, 512, 7)),
    *(f"from_json({{json}}, '{schema}')" for schema in ("a STRUCT<b: ARRAY<STRING>>, _corrupt_record STRING", "array<struct<a: int>>", "map<string, string>")),
    *(f"to_csv(named_struct('n', 1, 'v', {{{pool}}}))" for pool in "i d m s a t z as".split()),
    *(f"{name}({{m}}, '{format}')" for name, format in (("to_char", "S9,990.99"), ("to_char", "$000.9PR"), ("to_varchar", "99D99MI"))),
    *(f"{name}({{k}}, 'S99.9')" for name in ("to_number", "try_to_number")),
    *(f"{prefix}make_timestamp_{kind}(2020, {{n}}, 1, 2, 3, {{m}})" for prefix in ("", "try_") for kind in ("ltz", "ntz")),
    *(f"time_bucket(INTERVAL {size}, {{{pool}}})" for size in ("7 HOURS", "2 DAYS", "5 MONTHS") for pool in "t z".split()),
    *(f"to_json({name}({{json}}))" for name in ("parse_json", "try_parse_json")),
    *(f"{name}({{v}})" for name in ("is_variant_null", "is_valid_variant", "schema_of_variant")),
    *(f"{name}({{v}}, {{vpath}}, '{to}')" for name in ("variant_get", "try_variant_get") for to in ("string", "tinyint", "array<int>")),
    *(f"TRY_CAST({{v}} AS {to})" for to in TARGETS if to != "BINARY"),
    *(f"to_json(CAST({{{pool}}} AS VARIANT))" for pool in "l m w b s x a t z ai".split()),
    *(f"to_json({prefix}variant_{edit}({{v}}, {{vpath}}, 9))" for prefix in ("", "try_") for edit in ("insert", "set", "array_append")),
    *(f"(SELECT max(concat_ws(' ', pos, key, to_json(value))) FROM {name}(parse_json('[4, [7]]')))" for name in ("variant_explode", "variant_explode_outer")),
    "to_json(variant_delete({v}, {vpath}))", "to_json(variant_strip_nulls({v}))", "to_json(to_variant_object(named_struct('b', {ai}, 'a', {m})))",
    "from_csv({csv}, 'a INT, b STRING, _corrupt_record STRING')", "schema_of_csv('1,0.5,2020-01-02,x')",
    """schema_of_json('{"b": [1, 0.5], "a": null}')""", "timediff(HOUR, {t}, {t})", "localtimestamp() = localtimestamp()",
    "- {i}", "- {m}", "~ {l}", "NOT {b}", "{b} AND {b}", "{b} OR {b}", "{s} || {d}", "{ym} + {ym}", "{ds} - {ds}",
    "{n} IN (1, 2, NULL)", "{d} IN (0, 2.5)", "{n} NOT IN ({n}, {l})", "{n} BETWEEN {n} AND {d}", "{k} IN (12, 100)",
    "{b} IS NOT TRUE", "{d} IS DISTINCT FROM {d}", "CASE {n} WHEN {n} THEN {m} WHEN 2 THEN {i} END",
    "{ai}[{n}]", "{map}[{n}]", "{a} < {when}", "{t} = {a}", "{s} LIKE {like} ESCAPE 'X'",
    "conv({k}, 10, 16)", "conv({k}, 16, -10)", "next_day({a}, 'tue')", "next_day({a}, {p})", "printf('%s!', {m})",
    "make_timestamp(2020, {n}, {n}, {n}, {n}, {m})", "date_part('minute', {ds})", "datepart('month', {ym})",
    "months_between({t}, {t}, false)", "flatten(array({ai}, {ai}))", "sequence(DATE'2020-01-31', DATE'2020-04-30', {ym})",
    "to_date(date_format({a}, 'dd/MM/yyyy'), 'dd/MM/yyyy')", "to_timestamp({when}, 'yyyy-M-d H:m:s')",
    "from_unixtime({i}, 'yyyy MMM d')", "unix_timestamp({when}, 'yyyy-MM-dd')", r"regexp_replace({s}, {r}, '<$0\\$>')",
    "trim(LEADING {p} FROM {s})", "substring({s} FROM {n} FOR {n})", "position({p} IN {s})", "format_number({d}, '#,##0.0')",
    "CAST({ai} AS ARRAY<STRING>)", "CAST({as} AS ARRAY<INT>)", "CAST({ds} AS INTERVAL DAY)", "CAST({ym} AS INT)",
    "aggregate({ai}, 0, (s, x) -> s + x)", "reduce({as}, '', (s, x) -> x || s, s -> length(s))",
    "zip_with({ai}, {ai}, (x, y) -> x - y)", "array_sort({ai}, (x, y) -> y - x)", "map_filter({map}, (k, v) -> v > '')",
    "transform_keys({map}, (k, v) -> k * {n})", "transform_values({map}, (k, v) -> v || k)",
    "map_zip_with({map}, map(2, 0, 3, 1), (k, x, y) -> concat_ws('', k, x, y))", "map_from_entries(arrays_zip({ai}, {as}))",
    *(f"decode(encode({{s}}, '{charset}'), '{charset}')" for charset in ("US-ASCII", "UTF-16", "UTF-32")),
    *(f"{name}(CAST({{ai}} AS ARRAY<FLOAT>))" for name in ("vector_norm", "vector_normalize")),
    *(f"vector_{name}(CAST({{ai}} AS ARRAY<FLOAT>), array(1F, 0F, 2F, 5F))" for name in "inner_product l2_distance cosine_similarity".split()),
    "decode({n}, 1, 'one', NULL, 'none')", "aes_encrypt({x}, repeat('k', 16), 'ECB')", "try_aes_decrypt({x}, repeat('k', 16), 'ECB')",
    "aes_decrypt(aes_encrypt({x}, repeat('k', 32)), repeat('k', 32))", "assert_true({b})", "if({b}, 1, raise_error('no'))",
    "uniform(0, 100, 7)", "randstr(6, 7)", "sort_array(shuffle({ai}))", "session_user() = user()",
    "monotonically_increasing_id() >= spark_partition_id()", "sign({ds})", "width_bucket({ym}, {ym}, INTERVAL '2' YEAR, 4)",
    "e()", "pi()", "current_catalog()", "current_database()", "current_schema()", "current_timezone()",
    "year(now()) = year(current_timestamp())", "curdate() = current_date()", "length(uuid())", "user() = current_user()",
    "rand() < 1", "random() >= 0", "rand(7)", "randn(7)", "length(version()) > 0",
    "length(input_file_name()) >= 0", "input_file_block_start() >= -1", "input_file_block_length() >= -1",
]  # fmt: skip

# An aggregate is run over each pool that is listed for it, as a column.
AGGREGATES: dict[str, list[str]] = {
    "count min max first last any_value first_value last_value collect_list array_agg approx_count_distinct": [
        "n",
        "d",
        "s",
    ],
    "sum try_sum avg mean try_avg": [*NUMBERS, "n", "ym", "ds"],
    "stddev stddev_samp stddev_pop std variance var_samp var_pop median": ["n", "m", "d"],
    "skewness kurtosis": ["n", "m"],
    "listagg string_agg": ["s", "x"],
    "bool_and bool_or every any some count_if": ["b"],
    "bit_and bit_or bit_xor": ["n", "l"],
}
OTHER_AGGREGATES = [
    "schema_of_variant_agg({v})",
    "sort_array(collect_set({d}))", "count(DISTINCT {d})", "sum(DISTINCT {n} DIV 2)", "mode({n} DIV 3)", "max({ai})",
    "percentile({n}, 0.3)", "percentile({m}, array(0, 0.5, 1))", "percentile_approx({n}, 0.5)",
    "approx_percentile({m}, array(0.25, 0.9))", "first({s}, true)", "last({s}) IGNORE NULLS",
    *(f"{name}({{n}}, {{i}} DIV 100)" for name in "corr covar_pop covar_samp".split()),
    *(f"{name}({{s}}, {{n}})" for name in "min_by max_by".split()),
    *(f"regr_{name}({{n}}, {{i}} DIV 100)" for name in "count avgx avgy sxx syy sxy slope intercept r2".split()),
    *(f"percentile_{kind}(0.3) WITHIN GROUP (ORDER BY {{m}} DESC)" for kind in ("cont", "disc")),
    "median({ym})", "median({ds})", "percentile({n}, 0.3, 2)", "mode({n}, true)", "max_by({n}, {n}, 2)",
    "histogram_numeric({n}, 10)", "approx_top_k({n} * 0, 1)", "sort_array(collect_union({ai}))",
    "vector_sum(array(float({n})))", "vector_avg(array(float({n})))", "md5(bitmap_construct_agg(abs({n})))",
    "md5(bitmap_or_agg({x}))", "md5(bitmap_and_agg({x}))",
]  # fmt: skip


def expand(signatures: dict[str, list[str]]) -> list[str]:
    """Turns `{"f g": ["i d"]}` into the calls `f({i}, {d})` and `g({i}, {d})`."""
    calls = []
    for names, listed in signatures.items():
        for name in names.split():
            for signature in listed:
                arguments = ", ".join("{" + pool + "}" for pool in signature.split())
                calls.append(f"{name}({arguments})")
    return calls


CALLS = expand(SIGNATURES) + OTHER_CALLS
AGGREGATE_CALLS = expand(AGGREGATES) + OTHER_AGGREGATES
