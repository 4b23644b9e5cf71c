-- What is written once is evaluated once. A random operand shows it: nullif never gives the value that it excludes.
SELECT count_if(x = 0) FROM (SELECT nullif(CAST(rand() * 2 AS INT), 0) AS x FROM range(1000));
--> 0
-- The same goes for every form that reads an operand twice. Each of these counts rows that cannot be.
SELECT
  count_if(CASE CAST(rand() * 2 AS INT) WHEN 0 THEN false WHEN 1 THEN false ELSE true END),
  count_if(rand() BETWEEN 0.7 AND 0.3),
  count_if(coalesce(if(rand() < 0.5, 1, NULL), CAST(string(id) AS INT)) IS NULL),
  count_if(isnan(nanvl(if(rand() < 0.5, double('NaN'), 1), 1))),
  count_if(NOT string(CAST(rand() * 2 AS INT)) LIKE ANY ('0', '1')),
  count_if(CAST(rand() * 2 AS INT) NOT IN (id * 0, id * 0 + 1))
FROM range(1000);
--> 0 | 0 | 0 | 0 | 0 | 0
SELECT count(*) FROM range(1000) WHERE CAST(rand() * 2 AS INT) IN (SELECT id FROM range(2));
--> 1000
-- An average is a sum over a count, which must see the same values.
SELECT avg(if(rand() < 0.5, 1, NULL)), avg(1) FILTER (WHERE rand() < 0.5) FROM range(1000);
--> 1.0 | 1.0
-- An alias stands for its item's value, also above an aggregate.
SELECT count_if(r <> s) FROM (SELECT count(*) + rand() AS r, r AS s FROM range(100) GROUP BY id);
--> 0
-- A large operand is still lazy: coalesce stops at the first value.
SELECT coalesce(id + id + id + id + id + id + id + id + id + id, 1 DIV id) FROM range(2);
--> 0
--> 10
-- GROUP BY finds such an expression by its text.
SELECT nullif(id % 2 + id % 2 + id % 2 + id % 2, 0) AS k, count(*) FROM range(5)
GROUP BY nullif(id % 2 + id % 2 + id % 2 + id % 2, 0) ORDER BY k;
--> NULL | 3
--> 4 | 2
-- It finds one by its alias too, which later items may read on either side of the grouping.
SELECT id + id + id + id + id + id + id + id + id + id AS a, a + 1 AS b, a + count(*) FROM range(2) GROUP BY ALL ORDER BY a;
--> 0 | 1 | 1
--> 10 | 11 | 11
SELECT id + id + id + id + id + id + id + id + id + id AS a, grouping(a), a + 1 FROM range(1) GROUP BY ROLLUP (a) ORDER BY a;
--> NULL | 1 | NULL
--> 0 | 0 | 1
-- An operand cannot fail in a row where an earlier one is NULL.
SELECT n + CAST(s AS INT), n < CAST(s AS INT) FROM VALUES (1, '2'), (NULL, 'x') AS v(n, s);
--> 3 | true
--> NULL | NULL
-- All uses of a CTE see the same rows.
WITH c AS (SELECT id, rand() AS r FROM range(10)) SELECT count(*) FROM c a JOIN c b USING (r);
--> 10
WITH c AS (SELECT id, (SELECT rand()) AS r FROM range(10)) SELECT count(*) FROM c a JOIN c b USING (id, r);
--> 10
-- Only what could differ is computed once: here the sum of DOUBLEs, for the keys that either reader wants.
CREATE TABLE t AS SELECT id % 5 AS k, id / 7D AS d FROM range(100);
EXPLAIN WITH totals AS (SELECT k, sum(d) AS total, max(d) AS unread FROM t GROUP BY k)
SELECT a.total - b.total FROM totals a, totals b WHERE a.k = 1 AND b.k = 2;
--> == Physical Plan ==
--> Project [(sum(d) - sum(d)) AS (total - total)]
--> +- BroadcastNestedLoopJoin Inner, BuildRight
-->    :- Filter (k = 1)
-->    :  +- Materialize #1 [k, sum(d)]
-->    :     +- HashAggregate(keys=[k], functions=[sum(d)])
-->    :        +- Exchange hashpartitioning(k, 2)
-->    :           +- HashAggregate(keys=[k], functions=[partial_sum(d)])
-->    :              +- Filter k IN (1,2)
-->    :                 +- FileScan parquet default.t[k, d] PushedFilters: [k IN (1,2)], Files: 1 of 1
-->    +- BroadcastExchange
-->       +- Project [sum(d)]
-->          +- Filter (k = 2)
-->             +- ReusedResult #1 [k, sum(d)]
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of t [877.0 B] with result #1 [877.0 B]
-->     BroadcastNestedLoopJoin: chosen: there is no equality to hash or sort on
-->
--> == Advice ==
--> - The CBO is off, so queries are planned by file sizes alone.
-->     SET cbo = on;
--> - default.t has not been analyzed.
-->     ANALYZE TABLE default.t COMPUTE STATISTICS FOR ALL COLUMNS;
-- What lies above it is computed by each reader, so this division meets no zero.
WITH c AS (SELECT k, 12 DIV k AS share FROM (SELECT k, sum(d) FROM t GROUP BY k))
SELECT (SELECT count(*) FROM c), sum(share) FROM c WHERE k > 0;
--> 5 | 25
-- So is a result computed only for the groups of the readers that want it.
WITH c AS (SELECT k, sum(d) AS s, round(sum(q)) AS r FROM (SELECT *, d / k AS q FROM t) GROUP BY k)
SELECT (SELECT count(s) FROM c), r FROM c WHERE k + 1 = 2;
--> 5 | 139.0
WITH c AS (SELECT k, round(sum(d / k)) AS r FROM t GROUP BY k)
SELECT r FROM c WHERE k + 1 = 2 UNION ALL SELECT r FROM c WHERE k = (SELECT 1);
--> 139.0
--> 139.0
-- A subquery with an inequality needs the outer rows twice. They may be random.
SELECT count(*), count(tier)
FROM (SELECT (SELECT max(id) FROM range(5) WHERE id < r) AS tier FROM (SELECT 1 + rand() AS r FROM range(50)));
--> 50 | 50
-- They may also depend on a query further out.
SELECT id, below FROM range(3) r, LATERAL (
  SELECT (SELECT count(*) FROM range(200) u WHERE u.id < s) AS below FROM (SELECT sum(d) AS s FROM t WHERE k = r.id)
) ORDER BY id;
--> 0 | 136
--> 1 | 139
--> 2 | 142
SELECT id, (
  SELECT max((SELECT max((SELECT count(*) FROM range(9) u WHERE u.id < a)) FROM (SELECT avg(k + q.id + r.id) AS a FROM t)))
  FROM range(2) q
) FROM range(2) r ORDER BY id;
--> 0 | 3
--> 1 | 4
-- Each outer row would need random values of its own.
SELECT * FROM t, LATERAL (SELECT rand());
--> [UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.NON_DETERMINISTIC_LATERAL_SUBQUERIES] A LATERAL subquery cannot draw random values, since outer rows would share them.
