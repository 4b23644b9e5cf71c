-- One query on each line, over the views of setup.sql.
-- Names
SELECT NAME, `ID`, e.Dept, "text", 'a' 'b', 'it\'s\u0041\t', r'a\b' FROM emp e
SELECT id + 1, -id, id * 2.0, id / 2, id % 2, id DIV 2, upper(name), name || 'x', CAST(id AS STRING), id::bigint FROM emp
SELECT id = 1, id <> 1, id != 1, id <=> 1, NOT id > 1, id IN (1, 2), id BETWEEN 1 AND 2, name LIKE 'A%', dept IS NULL FROM emp
SELECT CASE WHEN id = 1 THEN 'a' ELSE 'b' END, CASE id WHEN 1 THEN 2 END, if(id > 1, 1, 2), coalesce(dept, 0), tags[0] FROM emp WHERE id < 3
SELECT count(*), count(1), count(DISTINCT dept), sum(pay), avg(id), max(name), first(id), count(*) FILTER (WHERE id > 2) FROM emp
SELECT round(pay), round(pay, 1), substr(name, 2), substring(name, 1, 2), trim(name), lpad(name, 4), year(hired), extract(YEAR FROM hired) FROM emp
SELECT 1, 1.50, 1e3, 10L, 1.5D, 2BD, NULL, true, DATE'2020-01-02', TIMESTAMP'2020-01-02 03:04:05', INTERVAL 1 DAY, X'41', array(1), map(1, 2)
SELECT id, id, id AS id FROM emp
SELECT row_number() OVER (ORDER BY id), sum(id) OVER (PARTITION BY dept), lag(id) OVER (ORDER BY id) FROM emp
SELECT typeof(1), typeof(2147483648), typeof(9223372036854775808), typeof(0.10), typeof(1e0), typeof(-2147483648), typeof(NULL), typeof(.5), typeof(1.)
SELECT s.a, s.*, named_struct('k', 1).k FROM (SELECT named_struct('a', id, 'b', name) s FROM emp)
SELECT * EXCEPT (tags, hired) FROM emp
SELECT e.* EXCEPT (tags), d.title FROM emp e JOIN dept d ON e.dept = d.dept
SELECT id + 1 AS next, next * 2 AS twice FROM emp
SELECT dept, sum(id) AS total, total + 1 AS more FROM emp GROUP BY dept
SELECT dept FROM emp, dept
SELECT nme FROM emp
SELECT emp.id FROM emp e
SELECT uper(name) FROM emp
SELECT * FROM nope
SELECT upper() FROM emp
SELECT id FROM emp WHERE
SELECT id, count(*) FROM emp
SELECT name FROM emp GROUP BY dept
SELECT id FROM emp WHERE count(*) > 1
SELECT id FROM emp WHERE id
SELECT sum(sum(id)) FROM emp
SELECT id FROM emp ORDER BY 3
SELECT rank() FROM emp
SELECT id FROM emp LIMIT -1
-- Joins
SELECT * FROM dept JOIN (SELECT id, dept FROM emp) USING (dept)
SELECT * FROM dept FULL JOIN (SELECT id, dept FROM emp) USING (dept)
SELECT dept, d.dept, e.dept FROM dept d RIGHT JOIN emp e USING (dept)
SELECT * FROM dept NATURAL LEFT JOIN (SELECT id, dept FROM emp)
SELECT id FROM emp e LEFT SEMI JOIN dept d ON e.dept = d.dept
SELECT id FROM emp e ANTI JOIN dept d ON e.dept <=> d.dept
SELECT id, title FROM emp e LEFT JOIN dept d ON e.dept = d.dept AND e.id > 1 AND d.title <> 'ops'
SELECT id, title FROM emp e FULL JOIN dept d ON e.dept > d.dept AND e.id > 4
SELECT id, title FROM emp e LEFT JOIN dept d ON false
SELECT id, title FROM emp e FULL JOIN dept d ON true WHERE id = 1
SELECT count(*) FROM emp CROSS JOIN dept, nums
SELECT x.d, y.d FROM nums x JOIN nums y ON x.d = y.d
SELECT /*+ MERGE(x) */ x.d, y.d FROM nums x JOIN nums y ON x.d = y.d AND x.a <=> y.a
SELECT /*+ MERGE(x) */ x.id, y.id FROM emp x JOIN emp y ON x.tags = y.tags
SELECT /*+ MERGE(x) */ x.id, y.id FROM emp x FULL JOIN emp y ON struct(x.dept, x.pay > 0) = struct(y.dept, y.pay > 0)
SELECT /*+ MERGE(x) */ x.id, y.id FROM emp x JOIN emp y ON CAST(x.hired AS TIMESTAMP) = CAST(y.hired AS TIMESTAMP) AND binary(x.name) = binary(y.name) AND x.hired - DATE'2020-01-01' = y.hired - DATE'2020-01-01'
SELECT /*+ MERGE(x) */ count(*) FROM (SELECT NULL AS n FROM emp) x JOIN (SELECT NULL AS n FROM dept) y ON x.n <=> y.n
SELECT e.id, l.* FROM emp e, LATERAL (SELECT title FROM dept d WHERE d.dept = e.dept) l
SELECT e.id, l.n FROM emp e LEFT JOIN LATERAL (SELECT count(*) n FROM emp o WHERE o.id < e.id) l
SELECT a, b FROM nums WHERE b <> 0 AND 6 / b > 1
SELECT a, CASE WHEN b = 0 THEN 0 ELSE 6 / b END AS q, if(b = 0, NULL, 6 DIV b) AS r, b = 0 OR 6 / b > 1 AS s FROM nums
SELECT sum(6 / b) FILTER (WHERE b <> 0) AS s FROM nums
-- Subqueries
SELECT id FROM emp WHERE dept NOT IN (SELECT dept FROM dept)
SELECT id FROM emp WHERE dept NOT IN (SELECT dept FROM dept WHERE dept > 10)
SELECT id FROM emp WHERE dept NOT IN (SELECT dept FROM dept WHERE false)
SELECT id FROM emp WHERE (id, dept) NOT IN (SELECT a, b * 5 FROM nums)
SELECT id, dept IN (SELECT dept FROM dept) AS i, dept NOT IN (SELECT dept FROM dept WHERE dept < 30) AS n FROM emp
SELECT id FROM emp e WHERE id = 6 OR EXISTS (SELECT 1 FROM dept d WHERE d.dept = e.dept AND title = 'ops')
SELECT id FROM emp e WHERE NOT EXISTS (SELECT 1 FROM emp o WHERE o.dept = e.dept AND o.id < e.id)
SELECT id FROM emp e WHERE dept NOT IN (SELECT o.dept FROM emp o WHERE o.id < e.id)
SELECT title, (SELECT count(*) FROM emp e WHERE e.dept = d.dept) AS n, (SELECT coalesce(max(id), -1) FROM emp e WHERE e.dept = d.dept) AS m FROM dept d
SELECT title FROM dept d WHERE (SELECT count(*) FROM emp e WHERE e.dept = d.dept) = 0
SELECT title, (SELECT count(*) FROM emp e WHERE e.dept = d.dept HAVING count(*) > 1) AS n FROM dept d
SELECT id, (SELECT sum(o.id) FROM emp o WHERE o.id < e.id) AS before FROM emp e
SELECT id, (SELECT title FROM dept d WHERE d.dept = e.dept) AS title FROM emp e
SELECT title, (SELECT name FROM emp e WHERE e.dept = d.dept) AS name FROM dept d
SELECT title, (SELECT name FROM emp e WHERE e.dept = d.dept ORDER BY id DESC LIMIT 1) AS name FROM dept d
SELECT (SELECT id FROM emp) AS v
SELECT (SELECT id FROM emp WHERE id > 9) AS v, (SELECT max(id) FROM emp) + (SELECT count(*) FROM dept) AS w
SELECT (SELECT id, name FROM emp) AS v
SELECT dept, sum(id) AS s FROM emp GROUP BY dept HAVING sum(id) > (SELECT avg(id) FROM emp)
SELECT id FROM emp e WHERE EXISTS (SELECT 1 FROM dept d WHERE d.dept = e.dept UNION SELECT 1 FROM nums WHERE b = e.id)
SELECT id FROM emp e JOIN dept d ON e.dept = d.dept AND e.id IN (SELECT a FROM nums)
SELECT id FROM emp WHERE CASE WHEN id > 2 THEN dept IN (SELECT dept FROM dept) ELSE false END
WITH a AS (SELECT id FROM emp), b(n) AS (SELECT id + 1 FROM a) SELECT * FROM a JOIN b ON id = n
WITH emp AS (SELECT 1 AS id) SELECT * FROM (WITH emp AS (SELECT id + 1 AS id FROM emp) SELECT * FROM emp)
WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT * FROM r
WITH r AS (SELECT id, rand() AS x FROM range(5)) SELECT count(*) FROM r a JOIN r b ON a.x = b.x
-- Sets and values
SELECT a FROM nums EXCEPT ALL SELECT id FROM emp
SELECT a FROM nums INTERSECT ALL SELECT b FROM nums
SELECT d FROM nums UNION SELECT d FROM nums
SELECT a, b FROM nums MINUS SELECT 1, 2
SELECT 1 AS v UNION ALL SELECT '02' UNION ALL SELECT 2.5
SELECT 1 AS v UNION SELECT 2 INTERSECT SELECT 3
SELECT NULL AS v UNION ALL SELECT DATE'2020-01-01' UNION ALL SELECT TIMESTAMP'2020-01-01 01:00:00' ORDER BY v DESC
SELECT 1 UNION SELECT 1, 2
SELECT 1 UNION SELECT true
(SELECT id FROM emp ORDER BY id LIMIT 1) UNION ALL (SELECT id FROM emp ORDER BY id DESC LIMIT 1)
VALUES (1, 'a'), (2.5, NULL)
SELECT * FROM VALUES 1, 2 AS t(v)
SELECT * FROM (VALUES (1), ('a'))
SELECT * FROM range(10, 0, -3)
SELECT r.id FROM range(2) r, range(0)
TABLE dept
FROM dept SELECT title
-- Grouping and order
SELECT dept, id % 2 AS odd, sum(id) AS s, grouping(dept) AS g, grouping_id() AS i FROM emp GROUP BY ROLLUP (dept, id % 2)
SELECT a, b, count(DISTINCT d) AS n FROM nums GROUP BY CUBE (a, b)
SELECT a, b, sum(a) AS s FROM nums GROUP BY GROUPING SETS ((a), (a), (b), ())
SELECT a, count(*) AS n FROM nums GROUP BY a WITH ROLLUP HAVING grouping(a) = 1
SELECT a, count(*) AS n FROM nums WHERE false GROUP BY ROLLUP (a)
SELECT a, b + 1 AS c, count(*) AS n FROM nums GROUP BY ALL ORDER BY ALL
SELECT a * 2 AS twice, count(*) AS n FROM nums GROUP BY twice HAVING n > 1 ORDER BY 2 DESC, 1
SELECT d, count(*) AS n FROM nums GROUP BY 1 ORDER BY d
SELECT count(DISTINCT a) AS x, count(DISTINCT b) AS y, count(DISTINCT a, b) AS z, sum(b) AS s, count(*) AS n, avg(DISTINCT b) AS m FROM nums
SELECT count(DISTINCT a) AS x, count(*) AS n, max(b) AS m FROM nums WHERE false
SELECT a, count(DISTINCT b) FILTER (WHERE b > 0) AS x, sum(DISTINCT b) AS y FROM nums GROUP BY a
SELECT 1 AS one FROM nums HAVING count(*) > 1
SELECT tags, count(*) AS n FROM emp GROUP BY tags ORDER BY tags
SELECT DISTINCT a, NULL AS n, 'k' AS k FROM nums
SELECT name FROM emp ORDER BY pay DESC, hired NULLS LAST
SELECT dept FROM emp GROUP BY dept ORDER BY max(id) - 2 * min(id) DESC, dept
SELECT -id AS id FROM emp ORDER BY id LIMIT 2 OFFSET 1
SELECT id FROM emp ORDER BY id OFFSET 4
SELECT id FROM emp ORDER BY id LIMIT ALL
SELECT id FROM emp ORDER BY 'a', id LIMIT 0
SELECT DISTINCT dept FROM emp ORDER BY id
SELECT id FROM emp DISTRIBUTE BY dept SORT BY id
SELECT id FROM emp CLUSTER BY id
SELECT count(*) AS n FROM emp TABLESAMPLE (3 ROWS)
SELECT count(*) AS n FROM emp TABLESAMPLE (100 PERCENT)
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY id) AS p FROM emp
-- Windows
SELECT id, rank() OVER w AS r, dense_rank() OVER w AS d, percent_rank() OVER w AS p, cume_dist() OVER w AS c FROM emp WINDOW w AS (ORDER BY pay)
SELECT id, ntile(4) OVER (ORDER BY id) AS n, lead(name, 2, 'none') OVER (ORDER BY id) AS l, lag(pay, 1, pay) OVER (PARTITION BY dept ORDER BY id) AS p FROM emp
SELECT id, lag(pay) IGNORE NULLS OVER (ORDER BY id) AS l, last(pay, true) OVER (ORDER BY id) AS v, nth_value(name, 2) OVER (ORDER BY id) AS n, lag(id, -1) OVER (ORDER BY id) AS m FROM emp
SELECT id, sum(pay) OVER (ORDER BY pay) AS s, avg(pay) OVER () AS a, count(*) OVER (PARTITION BY dept) AS n FROM emp
SELECT id, sum(id) OVER w AS s, min(pay) OVER w AS m, collect_list(name) OVER w AS l, stddev(id) OVER w AS d FROM emp WINDOW w AS (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)
SELECT id, sum(id) OVER w AS s, count(id) OVER w AS n, first(id) OVER w AS f, max(name) OVER w AS m FROM emp WINDOW w AS (ORDER BY id ROWS BETWEEN 2 FOLLOWING AND 3 FOLLOWING)
SELECT id, sum(id) OVER (ORDER BY id ROWS BETWEEN 3 PRECEDING AND 2 PRECEDING) AS s, sum(id) OVER (ORDER BY id DESC RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) AS r FROM emp
SELECT id, count(*) OVER (ORDER BY dept RANGE BETWEEN 10 PRECEDING AND 10 FOLLOWING) AS n, sum(id) OVER (ORDER BY pay DESC RANGE 1000 PRECEDING) AS s FROM emp
SELECT id, count(*) OVER (ORDER BY hired RANGE BETWEEN INTERVAL 200 DAYS PRECEDING AND CURRENT ROW) AS n FROM emp
SELECT d, count(*) OVER (PARTITION BY d) AS n, rank() OVER (ORDER BY d) AS r FROM nums
SELECT id, row_number() OVER (PARTITION BY 1, dept ORDER BY dept, id) AS n, size(collect_set(dept) OVER ()) AS s FROM emp WHERE dept = 10
SELECT dept, sum(sum(id)) OVER (ORDER BY dept) AS s FROM emp GROUP BY dept
SELECT id FROM emp QUALIFY row_number() OVER (PARTITION BY dept ORDER BY id DESC) = 1
SELECT * FROM (SELECT id, rank() OVER (ORDER BY id DESC) AS r FROM emp) WHERE id < 3
SELECT count(DISTINCT id) OVER () FROM emp
SELECT id FROM emp WHERE rank() OVER (ORDER BY id) = 1
-- Generators and pivots
SELECT id, explode(tags) FROM emp
SELECT id, posexplode_outer(tags) FROM emp
SELECT id, explode_outer(tags) AS tag FROM emp
SELECT explode(map('a', 1, 'b', 2))
SELECT id, p, tag FROM emp LATERAL VIEW posexplode(tags) t AS p, tag WHERE p = 0
SELECT id, x, y FROM emp LATERAL VIEW OUTER explode(tags) a AS x LATERAL VIEW explode(array(1, 2)) b AS y
SELECT * FROM explode(array(1, 2))
SELECT id, col FROM emp, LATERAL explode(tags)
SELECT * FROM (SELECT a, b FROM nums) PIVOT (sum(b) FOR a IN (1, 2 AS two, 3))
SELECT * FROM (SELECT dept, id % 2 AS odd, pay FROM emp) PIVOT (count(*) AS n, max(pay) FOR odd IN (0, 1))
SELECT * FROM (SELECT a, b, d FROM nums) PIVOT (count(d) FOR a IN (1, 3))
SELECT * FROM (SELECT id, dept, id * 2 AS twice FROM emp) UNPIVOT (v FOR k IN (dept, twice))
-- Expressions
SELECT 7 DIV 2 + 1 AS a, -2 * 3 % 4 AS b, 1 + 2 || '3' AS c, NOT 1 = 2 AS d, 1 < 2 = true AS e, 6 & 3 | 8 ^ 1 AS f, 1 << 2 AS g, - - 1 AS h
SELECT 0.1 + 0.2 AS a, 1.0 / 3 AS b, 71.96 = 71.96D AS c, 0.1F = 0.1 AS d, 16777217 = 16777216F AS e
SELECT INTERVAL '1' YEAR AS a, INTERVAL 2 MONTHS AS b, INTERVAL '36' HOUR AS c, INTERVAL 1 DAY 2 HOURS AS d, INTERVAL '3 days' AS e, INTERVAL 2 WEEKS AS f, -INTERVAL 90 MINUTES AS g
SELECT DATE'2020-01-31' + INTERVAL 1 MONTH AS a, DATE'2020-01-31' + INTERVAL 1 DAY AS b, DATE'2020-01-31' + INTERVAL 1 HOUR AS c, '2020-01-31' - INTERVAL 1 DAY AS d
SELECT DATE'2020-01-31' + INTERVAL '1 month 2 days' AS a
SELECT name LIKE ANY ('A%', '%o') AS a, name NOT LIKE ALL ('A%', 'B%') AS b, name ILIKE 'a%' AS c, name RLIKE '^.d' AS d, name NOT REGEXP 'o' AS e FROM emp
SELECT (1, 2) = (1, 2) AS a, (1, NULL) = (1, NULL) AS b, (1, 2) < (1, 3) AS c, (1, 'a') IN ((1, 'a'), (2, 'b')) AS d
SELECT CAST('abc' AS VARCHAR(2)) AS a, CAST('a' AS CHAR(3)) AS b, CAST(1 AS LONG) AS c, CAST(1.5 AS DEC) AS d, CAST(1 AS REAL) AS e
SELECT CAST(named_struct('a', 1, 'b', array(NULL, 2)) AS STRING) AS a, CAST(struct(1, 2) AS STRUCT<x: STRING, y: DOUBLE>) AS b
SELECT transform(tags, x -> upper(x)) AS a FROM emp
SELECT '${nothing}' AS a
SELECT date_add(DAY, 1, DATE'2020-01-01') AS a, datediff(MONTH, DATE'2020-01-31', DATE'2020-03-30') AS b, current_date = current_date() AS c
