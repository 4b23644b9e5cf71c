-- Spark has second spellings for some things, most of them from Hive.
CREATE TEMPORARY VIEW t AS VALUES (1, 'a'), (2, 'a'), (3, 'b') AS v(n, k);

-- In a window, DISTRIBUTE BY is PARTITION BY, and SORT BY is ORDER BY.
SELECT n, sum(n) OVER (DISTRIBUTE BY k SORT BY n DESC), sum(n) OVER (PARTITION BY k SORT BY n ROWS 1 PRECEDING) FROM t ORDER BY n;
--> 1 | 3 | 1
--> 2 | 2 | 3
--> 3 | 3 | 3
-- CLUSTER BY only partitions there.
SELECT n, sum(n) OVER w FROM t WINDOW w AS (CLUSTER BY k) ORDER BY n;
--> 1 | 3
--> 2 | 3
--> 3 | 3

-- An operator can be called as a function.
SELECT `-`(3, 1), `<=>`(1, NULL), or(true, NULL), `!`(true), `~`(1), `in`(1, 2, 1), `%`(5, 2), `==`(1, 1), `&`(3, 1), `^`(3, 1);
--> 2 | false | true | false | -2 | true | 1 | true | 1 | 2

-- A bare NULL is an interval when it is added to a date, and a DOUBLE when it is divided.
SELECT typeof(DATE '2020-01-01' + NULL), typeof(NULL / 1.5);
--> timestamp | double

-- A column without an alias is named after what Spark makes of its expression.
DESCRIBE SELECT current_date, session_user, dateadd(DAY, 1, DATE '2020-01-01'), CAST(array(1) AS ARRAY<BIGINT>), first(1, true);
--> current_date() | date | NULL
--> current_user() | string | NULL
--> timestampadd(DAY, 1, DATE '2020-01-01') | timestamp | NULL
--> array(1) | array<bigint> | NULL
--> first(1) | int | NULL
-- A column of that name comes before the function.
DESCRIBE SELECT current_date FROM (SELECT 1 AS current_date);
--> current_date | int | NULL

-- DESCRIBE lists the defaults, even without EXTENDED.
CREATE TABLE d (n INT DEFAULT 5) USING parquet;
DESCRIBE d;
--> n | int | NULL
-->  |  |
--> # Column Default Values |  |
--> n | int | 5
