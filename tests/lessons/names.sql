CREATE TEMPORARY VIEW t AS VALUES (1, 30), (2, 20), (2, 10) AS v(a, b);

-- ORDER BY prefers an alias. Where that is ambiguous, or lacks the member, it takes the column.
SELECT -b AS a FROM t ORDER BY a;
--> -30
--> -20
--> -10
SELECT b, -b AS b FROM t ORDER BY b;
--> 10 | -10
--> 20 | -20
--> 30 | -30
SELECT 'text' AS s, s.n FROM VALUES (named_struct('n', 2)), (named_struct('n', 1)) v(s) ORDER BY s.n;
--> text | 1
--> text | 2
SELECT a AS c, b AS c FROM t ORDER BY c;
--> [AMBIGUOUS_REFERENCE] More than one result column is named `c`. (line 1, pos 38)
-->   SELECT a AS c, b AS c FROM t ORDER BY c
-->                                         ^

-- HAVING prefers a grouping key, and falls back on the alias in the same way.
SELECT named_struct('n', a) AS a FROM t GROUP BY a HAVING a.n > 1;
--> {2}

-- A number is a condition in HAVING.
SELECT a FROM t GROUP BY a HAVING count(*) - 1;
--> 2

-- In a subquery of HAVING, an aggregate of outer columns belongs to the outer query.
SELECT a FROM t GROUP BY a HAVING EXISTS (SELECT 1 FROM range(25) WHERE id = min(t.b));
--> 2
SELECT a FROM t GROUP BY a HAVING (SELECT count(*) FROM range(100) WHERE id < avg(b)) = 15;
--> 2

-- A subquery can be a grouping key.
SELECT a IN (SELECT 2), count(*) FROM t GROUP BY a IN (SELECT 2) ORDER BY 2;
--> false | 1
--> true | 2

-- A star reaches the tables of an outer query.
SELECT u.* FROM t, LATERAL (SELECT t.*, a + b) u WHERE t.a = 1;
--> 1 | 30 | 31

-- A subquery of FROM hides its tables' names, so this `t` is the outer one.
SELECT count(*) FROM t WHERE EXISTS (SELECT 1 FROM (TABLE t) WHERE t.a = 1);
--> 1

-- A name that is repeated in the first input of a set operation means the first of its columns.
SELECT n FROM (SELECT n, n FROM VALUES (1) v(n) UNION ALL SELECT 2, 3) ORDER BY n;
--> 1
--> 2

-- A column without an alias is named as Spark prints its expression.
DESCRIBE QUERY SELECT transform(array(a), x -> x + b), (a, b + 1), trim(LEADING 'x' FROM 'xy'), overlay('abc' PLACING 'x' FROM 2), int(a + 1), a > 1 IS NOT TRUE FROM t;
--> transform(array(a), lambdafunction((namedlambdavariable() + b), namedlambdavariable())) | array<int> | NULL
--> named_struct(a, a, col2, (b + 1)) | struct<a:int,col2:int> | NULL
--> TRIM(LEADING x FROM xy) | string | NULL
--> overlay(abc, x, 2, -1) | string | NULL
--> (a + 1) | int | NULL
--> (NOT ((a > 1) <=> true)) | boolean | NULL
DESCRIBE QUERY SELECT mode(a, true), mode(a, false) FROM t;
--> mode() WITHIN GROUP (ORDER BY a DESC) | int | NULL
--> mode(a) | int | NULL

-- An alias that GROUP BY may not name is not suggested either.
SET spark.sql.groupByAliases = false;
SELECT a + 1 AS next FROM t GROUP BY next;
--> [UNRESOLVED_COLUMN.WITH_SUGGESTION] There is no column `next`. The columns are `a`, `b`. (line 1, pos 37)
-->   SELECT a + 1 AS next FROM t GROUP BY next
-->                                        ^

-- A subquery can read a grouping key, also one that is a map or belongs to a ROLLUP.
SELECT m FROM VALUES (map('a', 1)), (map('a', 2)) v(m) GROUP BY m HAVING (SELECT m['a'] = 1);
--> {a -> 1}
SELECT a, count(*) FROM t GROUP BY ROLLUP (a) HAVING (SELECT a IS NULL);
--> NULL | 3
