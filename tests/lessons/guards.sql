-- An expression that can fail sees only the rows that passed the conditions written before it.
CREATE TABLE t PARTITIONED BY (p) AS SELECT * FROM VALUES (1, 0, 'x', 0), (2, 2, '7', 2), (3, 6, '8', 6) AS v(id, b, s, p);
CREATE TABLE u AS SELECT * FROM VALUES (1, false, 3), (2, true, 3), (3, true, 3) AS v(id, ok, q);
CREATE VIEW guarded (kind, id) AS
SELECT 'filter', id FROM t WHERE b <> 0 AND 6 / b > 1
UNION ALL SELECT 'partition', id FROM t WHERE id > 1 AND 6 / p > 1
UNION ALL SELECT 'subquery', id FROM (SELECT id, 6 / b AS r FROM t WHERE b <> 0) WHERE r > 1
UNION ALL SELECT 'across a join', id FROM t JOIN u USING (id) WHERE ok AND 6 / b > 1
UNION ALL SELECT 'in ON', t.id FROM t JOIN u ON t.id = u.id AND ok AND q = 6 DIV b
UNION ALL SELECT 'outer', t.id FROM u LEFT JOIN t ON t.id = u.id AND ok AND int(s) = 7 WHERE b > 0
UNION ALL SELECT 'after IN', id FROM t WHERE id IN (SELECT id FROM u WHERE ok) AND int(s) = 7
UNION ALL SELECT 'after HAVING', max(id) FROM t GROUP BY b HAVING max(id) > 1 AND 6 / b > 1;
SELECT * FROM guarded ORDER BY 1;
--> across a join | 2
--> after HAVING | 2
--> after IN | 2
--> filter | 2
--> in ON | 2
--> outer | 2
--> partition | 2
--> subquery | 2

-- The same holds once the planner runs the conditions on its samples, and moves the joins.
SET cbo = on;
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
--> Notice: Analyzed 2 tables in default.
SELECT * FROM guarded ORDER BY 1;
--> across a join | 2
--> after HAVING | 2
--> after IN | 2
--> filter | 2
--> in ON | 2
--> outer | 2
--> partition | 2
--> subquery | 2

-- A row that does reach the expression makes it fail.
SELECT id FROM t JOIN u USING (id) WHERE NOT ok AND 6 / b > 1;
--> [DIVIDE_BY_ZERO] Division by zero. Use `try_divide` to get NULL instead.
SELECT id FROM t WHERE 6 / p > 1;
--> [DIVIDE_BY_ZERO] Division by zero. Use `try_divide` to get NULL instead.

-- A join's other key keeps `date_add` from the row on which it would overflow.
SELECT count(*)
FROM (SELECT id, DATE'2020-01-01' AS d, if(id = 0, 0, 2147483647) AS n FROM range(2)) AS a
JOIN (SELECT id, date_add(DATE'2020-01-01', int(id)) AS d FROM range(1)) AS b
ON a.id = b.id AND date_add(a.d, a.n) = b.d;
--> 1

-- A NULL pattern matches nothing, and the word after it is an alias.
SELECT x RLIKE NULL x, x NOT REGEXP NULL, x RLIKE 'a' AND x NOT RLIKE 'b' FROM VALUES ('a') t(x);
--> NULL | NULL | true
