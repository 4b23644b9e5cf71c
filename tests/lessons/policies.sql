-- The settings other than ANSI mode that change answers.

-- Without precision loss, a decimal keeps its digits after the point for as long as it can.
CREATE TEMPORARY VIEW amounts AS SELECT CAST(1.5 AS DECIMAL(38, 18)) AS a;
SELECT typeof(a * a), typeof(a / a) FROM amounts;
--> decimal(38,6) | decimal(38,6)
SET spark.sql.decimalOperations.allowPrecisionLoss = false;
SELECT typeof(a * a), typeof(a / a) FROM amounts;
--> decimal(38,36) | decimal(38,18)

-- A repeated key keeps its first place and its last value.
SET spark.sql.mapKeyDedupPolicy = LAST_WIN;
SELECT map(1, 'a', 2, 'b', 1, 'c');
--> {1 -> c, 2 -> b}

-- INSERT casts anything under the legacy policy, and only widens under the strict one.
CREATE TABLE small (a TINYINT, b DECIMAL(5, 1));
SET spark.sql.storeAssignmentPolicy = LEGACY;
INSERT INTO small VALUES (300, 'x');
SET spark.sql.storeAssignmentPolicy = STRICT;
INSERT INTO small VALUES (1, 1.5);
--> [INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST] `a` is TINYINT, and the query gives INT. Cast it.
INSERT INTO small VALUES (1Y, 1.5);
SELECT * FROM small ORDER BY a;
--> 1 | 1.5
--> 44 | NULL

-- The legacy parser takes any number of digits, and ignores the rest of the text. Its `S` counts
-- milliseconds, and it writes weeks.
SET spark.sql.legacy.timeParserPolicy = LEGACY;
SELECT to_date('2020-1-5 12:00', 'yyyy-MM-dd'), to_timestamp('1:2:3.4', 'HH:mm:ss.SSS'),
       date_format(DATE '2019-12-29', 'YYYY-ww u');
--> 2020-01-05 | 1970-01-01 01:02:03.004 | 2020-01 7
SELECT to_date('2020-01-05', 'YYYY-MM-dd');
--> [UNSUPPORTED_FEATURE] costql does not support reading a time by the 'Y' of a legacy pattern. (line 1, pos 7)
-->   SELECT to_date('2020-01-05', 'YYYY-MM-dd')
-->          ^

-- Under EXCEPTION, a text is an error if only that parser reads it, even for a `try_` function.
SET spark.sql.legacy.timeParserPolicy = EXCEPTION;
SELECT try_to_timestamp('x', 'yyyy-MM-dd');
--> NULL
SELECT try_to_timestamp('2020-1-5', 'yyyy-MM-dd');
--> [INCONSISTENT_BEHAVIOR_CROSS_VERSION.PARSE_DATETIME_BY_NEW_PARSER] Only the legacy parser reads '2020-1-5' by the pattern 'yyyy-MM-dd'. Set spark.sql.legacy.timeParserPolicy to LEGACY or to CORRECTED.

-- Without ordinals, a number in GROUP BY or ORDER BY is a constant.
SET spark.sql.groupByOrdinal = false;
SET spark.sql.orderByOrdinal = false;
SELECT count(*) FROM range(3) GROUP BY 5 ORDER BY 7;
--> 3
SET spark.sql.groupByAliases = false;
SELECT id + 1 AS k FROM range(3) GROUP BY k;
--> [UNRESOLVED_COLUMN.WITH_SUGGESTION] There is no column `k`. The columns are `id`. (line 1, pos 42)
-->   SELECT id + 1 AS k FROM range(3) GROUP BY k
-->                                             ^

-- Any other setting that would change an answer keeps its default.
SET spark.sql.legacy.castComplexTypesToString.enabled = false;
SET spark.sql.legacy.castComplexTypesToString.enabled = true;
--> [UNSUPPORTED_FEATURE.SET_CONFIG] costql only implements spark.sql.legacy.castComplexTypesToString.enabled=false.

-- What only tunes another engine passes quietly, unless it is nearly a setting of ours.
SET hive.exec.dynamic.partition.mode = nonstrict;
SET mapreduce.job.reduces = 8;
SET spark.sql.files.maxPartitionBytes = 256m;
SET spark.databricks.delta.optimizeWrite.enabled = true;
SET spark.sql.ansi.enable = false;
--> Notice: spark.sql.ansi.enable is not a setting that costql knows, so it has no effect here. Did you mean `spark.sql.ansi.enabled`?
