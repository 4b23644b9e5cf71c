-- Places where two features meet.

CREATE TABLE t USING parquet AS
SELECT id, int(id % 3) AS k, array(int(id), NULL) AS a FROM range(0, 10, 1, 1);

-- Rows get their ids before an outer WHERE drops any.
SELECT m FROM (SELECT monotonically_increasing_id() AS m, id FROM t) WHERE id = 7;
--> 7

-- An assertion has the type of a bare NULL, and still runs wherever its value is read.
SELECT count(assert_true(id < 5, 'too large')) FROM t;
--> [USER_RAISED_EXCEPTION] too large
SELECT max(ok) FROM (SELECT assert_true(id < 5, 'too large') AS ok FROM t);
--> [USER_RAISED_EXCEPTION] too large
SELECT coalesce(assert_true(id < 5, 'too large'), NULL) AS ok FROM t;
--> [USER_RAISED_EXCEPTION] too large
SELECT count(assert_true(id < 50)), max(assert_true(id < 50)), min(NULL) FROM t;
--> 0 | NULL | NULL

-- A comparator that gives NULL is an error, but only where it is needed.
SELECT coalesce(array(k), array_sort(a, (l, r) -> nullif(l, l))) FROM t WHERE id = 4;
--> [1]

-- A lambda may read whole arrays for each element. Their copies are made a few at a time.
SELECT sum(aggregate(transform(a, (x, i) -> a[i] + size(s.b)), 0L, (sum, x) -> sum + x))
FROM (SELECT sequence(id, id + 499) AS a, struct(sequence(0, id) AS b) AS s FROM range(20));
--> 2695000

-- Many groups that each keep an array need little memory, also beside a DISTINCT call.
SET costql.memory.limit = 200m;
SELECT max(kinds), sum(size(ids)) FROM (
  SELECT count(DISTINCT id % 7) AS kinds, collect_list(id) AS ids FROM range(60000) GROUP BY id % 20000);
--> 3 | 60000
SELECT count(DISTINCT id), bitmap_count(bitmap_construct_agg(id % 100)) FROM range(60000);
--> 60000 | 100
RESET costql.memory.limit;
SELECT k, first(a), last(a), first(IF(id > 3, map(k, 'a rather long string'), NULL)) IGNORE NULLS,
  last(struct(id)) FILTER (WHERE id < 2)
FROM t GROUP BY k ORDER BY k;
--> 0 | [0, null] | [9, null] | {0 -> a rather long string} | {0}
--> 1 | [1, null] | [7, null] | {1 -> a rather long string} | {1}
--> 2 | [2, null] | [8, null] | {2 -> a rather long string} | NULL

SELECT percentile(id, array()), percentile_approx(id, array()) FROM t;
--> NULL | NULL

-- The keys of a pipe's AGGREGATE do not depend on what a number in GROUP BY means.
SET spark.sql.groupByOrdinal = false;
FROM t |> AGGREGATE count(*) GROUP BY k, 1 |> ORDER BY k;
--> 0 | 1 | 4
--> 1 | 1 | 3
--> 2 | 1 | 3
RESET spark.sql.groupByOrdinal;

-- A view keeps the zone and the mode that it was made under, even through an export.
SET spark.sql.session.timeZone = Asia/Tokyo;
SET spark.sql.ansi.enabled = false;
CREATE VIEW v AS SELECT unix_seconds(make_timestamp(1970, 1, 1, 9, 0, 0)) AS seconds, int('x') AS n;
SET spark.sql.session.timeZone = UTC;
SET spark.sql.ansi.enabled = true;
SELECT * FROM v;
--> 0 | NULL
EXPORT STATISTICS TO 'export.json';
--> Notice: Exported 2 tables to ./export.json. It holds no sampled rows or common values. Minima, maxima, the bounds of histograms and the text of views remain.
--> Notice: 1 of them had not been analyzed.
IMPORT STATISTICS FROM 'export.json' INTO copy;
--> Notice: Imported copy.t (no row count, figures for 0 columns), copy.v (a view).
SELECT * FROM copy.v;
--> 0 | NULL

-- IF NOT EXISTS would have to see the partition that an earlier branch makes.
CREATE TABLE days (n INT, day INT) USING parquet PARTITIONED BY (day);
FROM t INSERT INTO days PARTITION (day = 1) SELECT 1
INSERT OVERWRITE days PARTITION (day = 1) IF NOT EXISTS SELECT 2;
--> [UNSUPPORTED_FEATURE.MULTI_INSERT] An INSERT depends on default.days, which an earlier one of the statement changes. Make them separate statements.
FROM t INSERT INTO days PARTITION (day = 1) SELECT max(k)
INSERT OVERWRITE days PARTITION (day = 2) IF NOT EXISTS SELECT min(k);
-- The last branch may write the table that all read.
FROM days INSERT INTO t SELECT 100, n, NULL INSERT INTO days SELECT n + 10, day;
SELECT * FROM days ORDER BY n;
--> 0 | 2
--> 2 | 1
--> 10 | 2
--> 12 | 1

-- As in Spark, a TINYINT of JSON may be written without its sign.
SELECT from_json('[-128, 127, 128, 255]', 'ARRAY<TINYINT>'), from_json('{"a": 256}', 'a TINYINT');
--> [-128, 127, -128, -1] | {null}

-- Java has only some conversions in upper case, and allows each only some flags.
SELECT format_string('%E %X %S %3%', 1.5D, 255, 'a');
--> 1.500000E+00 FF A   %
SELECT format_string('%F', 1.5D);
--> [UNSUPPORTED_FEATURE] costql cannot format DOUBLE with %F.
SELECT format_string('%+s', 1);
--> [UNSUPPORTED_FEATURE] costql cannot format INT with %+s.

CREATE OR REPLACE TABLE t USING parquet AS
SELECT id, int(id % 3) AS k, array(int(id), NULL) AS a FROM range(0, 10, 1, 1);

-- An assertion also runs where its column is cast, as a UNION does.
SELECT int(ok) FROM (SELECT assert_true(id < 5, 'too large') AS ok FROM t);
--> [USER_RAISED_EXCEPTION] too large
SELECT assert_true(id < 5, 'too large') FROM t UNION ALL SELECT 1;
--> [USER_RAISED_EXCEPTION] too large
SELECT string((SELECT max(raise_error('never')) FROM t));
--> [USER_RAISED_EXCEPTION] never
SELECT count(*), sum(n) FROM (SELECT assert_true(id < 50) AS n FROM t UNION ALL SELECT 1);
--> 11 | 1

-- A long array is not copied for each element that reads it, and nor is a map.
SELECT sum(aggregate(transform(a, (x, i) -> IF(i > 0, x - a[i - 1], 0)), 0L, (sum, x) -> sum + x))
FROM (SELECT sequence(0, IF(id = 4, 30000, id)) AS a FROM t);
--> 30041
SELECT sum(aggregate(sequence(0, size(a) - 1), 0L, (sum, i) -> sum + a[i] * a[i]))
FROM (SELECT sequence(1, 1 + id * 100) AS a FROM t);
--> 679284760
SELECT id, size(filter(a, x -> array_contains(b, x))), array_max(transform(a, x -> m[x] + id)),
  array_max(transform(a, x -> size(filter(b, y -> y < a[int(x)]))))
FROM (SELECT id, a, b, map_from_arrays(a, reverse(a)) AS m
  FROM (SELECT id, sequence(0, id * 100) AS a, IF(id = 2, NULL, sequence(0, 400, 2L)) AS b FROM range(4)))
ORDER BY id;
--> 0 | 1 | 0 | 0
--> 1 | 51 | 101 | 50
--> 2 | 0 | 202 | NULL
--> 3 | 151 | 303 | 150

-- A lambda may repeat an expression of GROUP BY, but not read its columns alone.
SELECT transform(array(1, 2), x -> x + (k + 1) + count(*)),
  transform(array(1, 2), x -> filter(array(2, 3, 4), y -> y > x + (k + 1)))
FROM t GROUP BY k + 1 ORDER BY 1, 2;
--> [6, 7] | [[3, 4], [4]]
--> [6, 7] | [[4], []]
--> [7, 8] | [[], []]
SELECT transform(array(1), x -> x + k) FROM t GROUP BY k + 1;
--> [MISSING_AGGREGATION] `k` is neither in GROUP BY nor inside an aggregate. Group by it, or use `any_value(k)`.

-- A cast can repeat a key of a map. The functions that keep the keys do not mind.
SELECT map_values(map_filter(m, (k, v) -> v > 1)), map_values(transform_values(m, (k, v) -> k + v))
FROM (SELECT CAST(map(1.1, 1, 1.2, 2, 1.3, id) AS MAP<INT, INT>) AS m FROM t WHERE id = 3);
--> [2, 3] | [2, 3, 4]

-- The rarer conversions and flags of Java.
SELECT format_string('%c%C%3c', 65, 233, 66S), format_string('%g %g %G %,.10g %g', 1.5D, 1e-5D, 123456789D, 1234567D, 999999.5D);
--> AÉ  B | 1.50000 1.00000e-05 1.23457E+08 1,234,567.000 1.00000e+06
SELECT format_string('%(08d %(,.2f %#06x %#o %#.0f', -5, -1234.5D, 255, 8, 1D), format_string('%a %A %h %h', 1D, -0.1D, true, 1.5D);
--> (000005) (1,234.50) 0x00ff 010 1. | 0x1.0p0 -0X1.999999999999AP-4 4cf 3ff80000

-- A window of time in WHERE becomes the first column. A row is repeated for each sliding one.
SELECT * FROM (SELECT timestamp_seconds(id * 100) AS at FROM range(3))
WHERE window(at, '5 minutes', '2 minutes').start > timestamp_seconds(0);
--> {1970-01-01 00:02:00, 1970-01-01 00:07:00} | 1970-01-01 00:03:20

-- Here, and nowhere else, 0.0 and -0.0 are two values.
SELECT approx_top_k(x) FROM VALUES 0D, -0.0D, -0.0D AS v(x);
--> [{-0.0, 2}, {0.0, 1}]

SELECT percentile_approx(id, 0.5, 0) FROM t;
--> [DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE] The accuracy of `percentile_approx` must lie between 1 and 2147483647. (line 1, pos 7)
-->   SELECT percentile_approx(id, 0.5, 0) FROM t
-->          ^

-- max_by holds only its k values, so it needs little memory.
SET costql.memory.limit = 20m;
SELECT max_by(id, repeat('k', 200) || id, 3) FROM range(200000);
--> [99999, 99998, 99997]
RESET costql.memory.limit;
SELECT k, min_by(a, -id, 2), max_by(DISTINCT k, k, 2), max_by(id, nullif(k, 1) * id + id, 1) FROM t GROUP BY k ORDER BY k;
--> 0 | [[9, null], [6, null]] | [0] | [9]
--> 1 | [[7, null], [4, null]] | [1] | NULL
--> 2 | [[8, null], [5, null]] | [2] | [8]
SELECT id, max_by(id, -id, 2) OVER (ORDER BY id ROWS 2 PRECEDING) FROM t WHERE id < 4 ORDER BY id;
--> 0 | [0]
--> 1 | [0, 1]
--> 2 | [0, 1]
--> 3 | [1, 2]

SET spark.sql.ansi.enabled = false;
SELECT timestamp_seconds(99999999999999999999.5);
--> [DATETIME_OVERFLOW] The date or time lies outside the years -262143 to 262142.
-- The legacy parser has the Julian calendar until 4 October 1582, and the 15th follows that.
SET spark.sql.legacy.timeParserPolicy = LEGACY;
SELECT to_date('1582-10-10', 'yyyy-MM-dd'), to_date('1582-280', 'yyyy-DDD'),
  to_date('1500-02-29', 'yyyy-MM-dd'), to_date('1500-01-01 Wed', 'yyyy-MM-dd EEE');
--> NULL | 1582-10-17 | 1500-03-01 | 1500-01-01
