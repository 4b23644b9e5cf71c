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
