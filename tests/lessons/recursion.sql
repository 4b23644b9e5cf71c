CREATE TABLE staff AS VALUES (1, NULL, 'Ada'), (2, 1, 'Bo'), (3, 1, 'Cy'), (4, 2, 'Di'), (5, 4, 'Ed') AS v(id, boss, name);

-- The anchor gives the first round. The step makes each later one from the round before it.
WITH RECURSIVE chain AS (SELECT id, name AS path, 0 AS depth FROM staff WHERE boss IS NULL UNION ALL SELECT s.id, path || '/' || s.name, depth + 1 FROM staff s JOIN chain c ON s.boss = c.id) SELECT depth, path FROM chain ORDER BY path;
--> 0 | Ada
--> 1 | Ada/Bo
--> 2 | Ada/Bo/Di
--> 3 | Ada/Bo/Di/Ed
--> 1 | Ada/Cy

-- A condition on the result is not pushed into the loop, and a column that only the step reads is kept.
WITH RECURSIVE t(n, square) AS (SELECT 1, 1 UNION ALL SELECT n + 1, (n + 1) * (n + 1) FROM t WHERE n < 5) SELECT square FROM t WHERE square = 16;
--> 16

-- A LIMIT ends an endless recursion, unless an operator between them needs more rows.
WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t) SELECT n * 2 FROM t LIMIT 2 OFFSET 3;
--> 8
--> 10
WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t) SELECT n FROM t ORDER BY n LIMIT 2;
--> [RECURSION_LEVEL_LIMIT_EXCEEDED] `t` still gives rows after 100 levels. If it does end, allow more with MAX RECURSION LEVEL or spark.sql.cteRecursionLevelLimit.

-- The anchor is the first level.
WITH RECURSIVE t(n) MAX RECURSION LEVEL 3 AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 3) SELECT sum(n) FROM t;
--> 6
WITH RECURSIVE t(n) MAX RECURSION LEVEL 2 AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 3) SELECT sum(n) FROM t;
--> [RECURSION_LEVEL_LIMIT_EXCEEDED] `t` still gives rows after 2 levels. If it does end, allow more with MAX RECURSION LEVEL or spark.sql.cteRecursionLevelLimit.
SET spark.sql.cteRecursionLevelLimit = -1;
CREATE VIEW numbers AS WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 200) SELECT n FROM t;
SELECT count(*) FROM numbers;
--> 200

-- Any LIMIT, even LIMIT ALL, takes the place of the setting that limits the rows.
SET spark.sql.cteRecursionRowLimit = 10;
SELECT count(*) FROM numbers;
--> [RECURSION_ROW_LIMIT_EXCEEDED] `t` gives more than 10 rows. If it does end, allow more with LIMIT ALL or spark.sql.cteRecursionRowLimit.
SELECT count(*) FROM (SELECT * FROM numbers LIMIT 20);
--> 20
SELECT count(*) FROM numbers LIMIT ALL;
--> 200
RESET spark.sql.cteRecursionRowLimit;
RESET spark.sql.cteRecursionLevelLimit;

-- The anchor decides the types. The step's values are widened to them, and never narrowed.
WITH RECURSIVE t(n, m) AS (SELECT 1L, 1 UNION ALL SELECT int(n + 1), NULL FROM t WHERE n < 2) SELECT n, typeof(n), m FROM t;
--> 1 | bigint | 1
--> 2 | bigint | NULL
WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1L FROM t WHERE n < 3) SELECT * FROM t;
--> [CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE] Column 1 of `t` is INT in the anchor, and the step needs BIGINT. Cast one to the type of the other. (line 1, pos 91)
-->   1 UNION ALL SELECT n + 1L FROM t WHERE n < 3) SELECT * FROM t
-->                                                               ^

-- Without ALL, a row is output only once, so a walk around a cycle ends. Spark refuses this.
WITH RECURSIVE t(n) AS (SELECT 0 UNION SELECT (n + 3) % 4 FROM t) SELECT * FROM t;
--> 0
--> 3
--> 2
--> 1

-- The step may read the previous round several times, and in subqueries, which then run in each round.
WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT a.n + b.n FROM t a JOIN t b USING (n) WHERE a.n < 5) SELECT * FROM t;
--> 1
--> 2
--> 4
--> 8
WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT (SELECT n + 1 FROM t)) SELECT * FROM t LIMIT 3;
--> 1
--> 2
--> 3
WITH RECURSIVE t(id) AS (SELECT 2 UNION ALL SELECT id FROM staff WHERE boss IN (SELECT id FROM t)) SELECT * FROM t;
--> 2
--> 4
--> 5
WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL (WITH one AS (SELECT n FROM t LIMIT 1) SELECT a.n + b.n FROM one a, one b WHERE a.n < 5)) SELECT * FROM t;
--> 1
--> 2
--> 4
--> 8
WITH RECURSIVE t(id, reports) AS (SELECT 1, 0L UNION ALL SELECT id + 1, (SELECT count(*) FROM staff WHERE boss <= t.id) FROM t WHERE id < 4) SELECT * FROM t;
--> 1 | 0
--> 2 | 2
--> 3 | 3
--> 4 | 3

-- A loop in a step starts anew in each round of the outer one.
WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL (WITH RECURSIVE u(m) AS (SELECT n FROM t UNION ALL SELECT m + 1 FROM u WHERE m < 2) SELECT m + 1 FROM u WHERE m < 3)) SELECT * FROM t ORDER BY n;
--> 1
--> 2
--> 3
--> 3

-- Each round draws new random values, and all uses of the CTE see the same ones.
WITH RECURSIVE t(n, r) AS (SELECT 1, rand() UNION ALL SELECT n + 1, rand() FROM t WHERE n < 9) SELECT count(DISTINCT a.r) FROM t a JOIN t b ON a.r = b.r;
--> 9
WITH RECURSIVE t(r) AS (SELECT int(rand(1) * 100) UNION ALL SELECT int(rand(7) * 100) FROM t) SELECT * FROM t LIMIT 4;
--> 63
--> 28
--> 48
--> 71

-- A CTE of WITH RECURSIVE need not read itself, and the result can be stored.
CREATE TABLE days AS WITH RECURSIVE bounds AS (SELECT DATE '2024-02-28' AS first UNION ALL SELECT DATE '2024-03-01'), d(day) AS (SELECT min(first) FROM bounds UNION ALL SELECT day + 1 FROM d WHERE day < (SELECT max(first) FROM bounds)) SELECT * FROM d;
WITH RECURSIVE d(day) AS (SELECT DATE '2025-01-01' UNION ALL SELECT day + 1 FROM d) INSERT INTO days SELECT * FROM d LIMIT 2;
SELECT * FROM days ORDER BY day;
--> 2024-02-28
--> 2024-02-29
--> 2024-03-01
--> 2025-01-01
--> 2025-01-02

-- Only the step may read the CTE, and not where an operator would need the rows of all rounds.
WITH RECURSIVE t(n) AS (SELECT n + 1 FROM t UNION ALL SELECT 1) SELECT * FROM t;
--> [INVALID_RECURSIVE_CTE] `t` reads itself, so its query must be `anchor UNION ALL step` with no ORDER BY or LIMIT, and only the step may read it. (line 1, pos 42)
-->   WITH RECURSIVE t(n) AS (SELECT n + 1 FROM t UNION ALL SELECT 1) SELECT * FROM t
-->                                             ^
WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT max(n) + 1 FROM t) SELECT * FROM t;
--> [INVALID_RECURSIVE_REFERENCE.PLACE] A recursive CTE cannot read itself below an aggregate or a window function. (line 1, pos 83)
-->   (SELECT 1 UNION ALL SELECT max(n) + 1 FROM t) SELECT * FROM t
-->                                                               ^
WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT id FROM staff LEFT JOIN t ON boss = n) SELECT * FROM t;
--> [INVALID_RECURSIVE_REFERENCE.PLACE] A recursive CTE cannot read itself on the side that an outer join pads. (line 1, pos 103)
-->   SELECT id FROM staff LEFT JOIN t ON boss = n) SELECT * FROM t
-->                                                               ^
SELECT id, (WITH RECURSIVE t(n) AS (SELECT id UNION ALL SELECT n + 1 FROM t WHERE n < 3) SELECT count(*) FROM t) FROM staff;
--> [UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.ACCESSING_OUTER_QUERY_COLUMN_IS_NOT_ALLOWED] The recursive CTE `t` cannot read columns of a query around it. (line 1, pos 110)
-->   N ALL SELECT n + 1 FROM t WHERE n < 3) SELECT count(*) FROM t) FROM staff
-->                                                               ^

-- costql's planner computes once what is the same in all rounds. In the step, an estimate is for
-- one round, and the actual rows are those of all.
SET cbo = on;
ANALYZE TABLE staff COMPUTE STATISTICS FOR ALL COLUMNS;
EXPLAIN ANALYZE WITH RECURSIVE below AS (SELECT id FROM staff WHERE id = 1 UNION ALL SELECT s.id FROM staff s JOIN below b ON s.boss = b.id) SELECT * FROM below;
--> == Physical Plan ==
--> UnionLoop below [id]  [estimated 5 (sample), actual 5, 1.0x, <t> ms]
--> :- Filter (id = 1)  [estimated 1 (exact), actual 1, 1.0x, <t> ms]
--> :  +- FileScan parquet default.staff[id] PushedFilters: [(id = 1)], Files: 1 of 1, DecodeFilters: [id]  [estimated 5 (exact), actual 5, 1.0x, <t> ms, row groups skipped 0 of 1]
--> +- BroadcastHashJoin [id], [boss], Inner, BuildRight  [estimated 2 (guess, 0 to 200), actual 4, rounds 4, 2.0x over, <t> ms] <<worst estimate>>
-->    :- UnionLoopRef below [id]  [estimated 1 (guess, 0 to 100), actual 5, rounds 4, 1.2x under, <t> ms]
-->    +- BroadcastExchange  [estimated 5 (exact), actual 20, rounds 4, 1.0x, <t> ms]
-->       +- Materialize #1 [id, boss]  [estimated 5 (exact), actual 20, rounds 4, 1.0x, <t> ms]
-->          +- FileScan parquet default.staff[id, boss] Files: 1 of 1  [estimated 5 (exact), actual 5, 1.0x, <t> ms, row groups skipped 0 of 1]
-->
--> == Time ==
--> Planning: <t> ms
--> Execution: <t> ms
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of below [1 row, 12.0 B] with s [5 rows, 80.0 B]
-->     BroadcastHashJoin: chosen: the right side, 80.0 B, is within the threshold of 10.0 MiB; cost 0.000 ms
-->     ShuffledHashJoin: cost 0.000 ms
-->     SortMergeJoin: cost 0.000 ms
-->     Risk: the right side is built, since the left one looks smaller but may reach 1200.0 B

-- In a function, a recursive CTE may read the parameters, as long as the arguments are constants.
CREATE TEMPORARY FUNCTION up_to(last INT) RETURNS TABLE (n INT)
  RETURN WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < last) FROM r;
CREATE TEMPORARY FUNCTION triangle(last INT) RETURN (SELECT sum(n) FROM up_to(last));
SELECT count(*), triangle(4) FROM up_to(3);
--> 3 | 10
SELECT triangle(id) FROM range(3);
--> [UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.ACCESSING_OUTER_QUERY_COLUMN_IS_NOT_ALLOWED] The recursive CTE `r` cannot read columns of a query around it. This is in the function up_to. This is in the function triangle. (line 1, pos 84)
-->   SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < last) FROM r
-->                                                               ^
-- A UNION compares the rounds' rows as any other does.
WITH RECURSIVE r(i) AS (SELECT make_interval(1) UNION SELECT -i FROM r) SELECT count(*) FROM r;
--> 2
WITH RECURSIVE r(v) AS (SELECT parse_json('1') UNION SELECT v FROM r) FROM r;
--> [UNSUPPORTED_FEATURE.SET_OPERATION_ON_VARIANT_TYPE] UNION cannot compare VARIANTs. Cast them. (line 1, pos 75)
-->   r(v) AS (SELECT parse_json('1') UNION SELECT v FROM r) FROM r
-->                                                               ^
