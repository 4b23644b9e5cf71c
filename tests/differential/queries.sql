-- One query on each line, over the views of setup.sql.
-- Names
SELECT NAME, `ID`, e.Dept, "text", 'a' 'b', 'it\'s\u0041\t', r'a\b' FROM emp e
SELECT id + 1, -id, id * 2.0, id / 2, id % 2, id DIV 2, upper(name), name || 'x', CAST(id AS STRING), id::bigint FROM emp
SELECT id = 1, id <> 1, id != 1, id <=> 1, NOT id > 1, id IN (1, 2), id BETWEEN 1 AND 2, name LIKE 'A%', dept IS NULL FROM emp
SELECT CASE WHEN id = 1 THEN 'a' ELSE 'b' END, CASE id WHEN 1 THEN 2 END, if(id > 1, 1, 2), coalesce(dept, 0), tags[0] FROM emp WHERE id < 3
SELECT count(*), count(1), count(DISTINCT dept), sum(pay), avg(id), max(name), first(1), count(*) FILTER (WHERE id > 2) FROM emp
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
SELECT id FROM emp WHERE id >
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
SELECT * FROM sql_keywords()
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
SELECT id, inline(array(struct(id, name), NULL)), stack(2, id, dept, 7) FROM emp
SELECT id, n FROM emp LEFT JOIN LATERAL inline_outer(array(struct(id), struct(dept))) t(n) ON n > 2
SELECT id, a, b FROM emp LATERAL VIEW json_tuple(to_json(struct(name, tags)), 'tags', 'name') j AS a, b
SELECT listagg(name, ', ') WITHIN GROUP (ORDER BY dept DESC, id), mode() WITHIN GROUP (ORDER BY id DESC) FROM emp
SELECT window, window_time(window) AS last, count(*) FROM emp GROUP BY window(hired, '300 days', '200 days')
SELECT dept, session_window, count(*) FROM emp GROUP BY dept, session_window(hired, '400 days')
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
SELECT 5 % -3 AS a, -5.5 % 2 AS b, 5 DIV -2 AS c, 5.9 DIV 2 AS d, '5' DIV 2 AS e, '1' + '2' AS f
SELECT 1 + NULL AS a, typeof(NULL + NULL) AS b, typeof(1Y + 1S) AS c, typeof(1 / 2.0) AS d, typeof(1F * 2) AS e, typeof(-'1') AS f, typeof(1.0 * 100) AS g
SELECT 1 = true AS a
SELECT '1' = true AS a, 'a' < 'B' AS b, '10' > 9 AS c, '10' > '9' AS d, DATE'2020-01-01' = '2020-1-1' AS e
SELECT '1.5' = 1 AS a
SELECT 1e0 / 0 AS a
SELECT NULL / 0 AS a, CAST(NULL AS INT) % 0 AS b
SELECT if(true, 1, 1 / 0) AS a, coalesce(1, 1 DIV 0) AS b, false AND 1 / 0 > 1 AS c, CASE WHEN id < 0 THEN 1 / 0 END AS d FROM emp
SELECT 1 / 0 AS a FROM emp WHERE false
SELECT 1234567.0D AS a, 12345678.0D AS b, 0.001D AS c, 0.0001D AS d, 1e23 AS e, 2e-3F AS f, CAST(0.1F AS DOUBLE) AS g, 4.9E-324 AS h, 0.00000001 AS i, 0E-10BD AS j
SELECT CAST('1e2' AS DECIMAL(5,1)) AS a, CAST(' 1.25 ' AS DECIMAL(3,1)) AS b, CAST('+3' AS INT) AS c, CAST('infinity' AS DOUBLE) AS d, CAST('-inf' AS FLOAT) AS e, CAST('1d' AS DOUBLE) AS f
SELECT CAST('2020-01-02 03:04:05 America/New_York' AS TIMESTAMP) AS a, CAST('2020-01-02T03:04:05Z' AS TIMESTAMP_NTZ) AS b, CAST('2020-01-02 junk' AS DATE) AS c, CAST('2020-01-02 03' AS TIMESTAMP) AS d, CAST('2020-01-02 03:04:05.1234567' AS TIMESTAMP) AS e
SELECT TIMESTAMP'2021-11-07 01:30:00' + INTERVAL 1 HOUR AS a, TIMESTAMP'2021-03-13 12:00:00' + INTERVAL 1 DAY AS b, TIMESTAMP'2021-03-13 12:00:00' + INTERVAL 24 HOURS AS c, TIMESTAMP'2021-03-15 00:00:00' - TIMESTAMP'2021-03-14 00:00:00' AS d, unix_timestamp(TIMESTAMP'2021-11-07 01:30:00') AS e
SELECT DATE'1582-10-10' AS a, DATE'9999-12-31' + 1 AS b, DATE'0001-01-01' - 400 AS c, TIMESTAMP'1500-01-01 00:00:00' AS d
SELECT to_timestamp('2020-01-02 3:04 PM', 'yyyy-MM-dd h:mm a') AS a, to_date('02-jan-20', 'dd-MMM-yy') AS b, to_date('20200102', 'yyyyMMdd') AS c, to_timestamp('2020-01-02T03:04:05.1+01:00', "yyyy-MM-dd'T'HH:mm:ss.SSSXXX") AS d, to_date('2020-060', 'yyyy-DDD') AS e
SELECT to_date('2020-1-2', 'yyyy-MM-dd') AS a
SELECT to_date('2021-02-29', 'yyyy-MM-dd') AS a
SELECT try_to_timestamp('x', 'yyyy') AS a, date_format('2020-01-02', 'MMMM dd, yyyy') AS b, date_format(DATE'2020-01-02', 'E') AS c, date_format(TIMESTAMP'2020-01-02 00:04:05', 'hh:mm a') AS d
SELECT regexp_replace('a.b', '\\.', '\\\\') AS a, regexp_replace('ab', '(?<x>a)', '$1$1') AS b, regexp_extract('é1', '\\w+', 0) AS c, 'a\n' RLIKE 'a$' AS d, regexp_replace('aB', '(?i)b', '-') AS e, regexp_extract('ab12', '\\p{Alpha}+(?=\\d)', 0) AS f, split('a|b', '|') AS g, regexp_replace('a+b', '\\Q+\\E', '') AS h, '٣' RLIKE '\\d' AS i
SELECT 'a\nb' LIKE 'a_b' AS a, 'a%' LIKE 'a\\%' AS b, 'É' ILIKE 'é' AS c, 'a.c' LIKE 'a.c' AS d, NULL LIKE 'a' AS e, 12 LIKE '1%' AS f
SELECT upper('ß') AS a, lower('İ') AS b, trim('\ta ') AS c, initcap('o\'neil mcDONALD') AS d, length('😀') AS e, ascii('é') AS f
SELECT max(x) AS a, min(x) AS b, count(DISTINCT x) AS c, sum(x) AS d FROM VALUES (double('NaN')), (1D), (-0D), (0D) AS t(x)
SELECT sum(x) AS a FROM VALUES (9223372036854775807L), (1L) AS t(x)
SELECT sum(x) AS a, avg(x) AS b FROM VALUES ('1'), ('2.5') AS t(x)
SELECT array(1, 2.5) AS a, array(1, '2') AS b, map('a', 1, 'b', 2.5) AS c, array(NULL) AS d, array() AS e, array(array(1), array()) AS f, size(NULL) AS g
SELECT array(1, 2) < array(1, 3) AS a, array(1, NULL) = array(1, NULL) AS b, map('a', 1)['b'] AS c, array(named_struct('a', 1)).a AS d, split('a,b', ',')[1] AS e
SELECT greatest(1, '2') AS a
SELECT CASE WHEN true THEN 1 ELSE 'a' END AS a, coalesce(NULL, 1, 2.5) AS b, nvl('1', 2) AS c, 1 IN ('1', 2.0) AS d
SELECT 1 AS `a b`, 2 `c``d`, 3 AS select, 4 AS year, 5 AS 1a, 6 date, 7 AS `é`
SELECT -1, +1, - (1), NOT true, 1 IS NOT NULL, 'a' || 'b' || 'c', 1 - -1, ~1, 1 & 2, true AND false, true OR false, NULL IS DISTINCT FROM 1
SELECT try_cast('1' AS INT), CAST(id AS DECIMAL(5,2)), int('1'), pay::int, id NOT IN (1), name NOT LIKE 'a', name RLIKE 'a', name ILIKE 'a', id NOT BETWEEN 1 AND 2, id IS TRUE FROM emp WHERE false
SELECT ceil(pay), floor(pay), log(id), ln(id), power(id, 2), pow(id, 2), log10(id), sqrt(id), abs(id), exp(id), mod(id, 2), pmod(id, 2), sign(id), bround(pay), log(2, id) FROM emp WHERE false
SELECT split(name, ','), regexp_replace(name, 'a', 'b'), regexp_extract(name, '(a)'), locate('a', name), replace(name, 'a'), ucase(name), left(name, 1), ltrim('a', name), rpad(name, 1, 'x'), concat_ws('-', name), nvl(name, 'x'), len(name) FROM emp WHERE false
SELECT to_date(name), to_timestamp(name, 'y'), date_format(hired, 'y'), datediff(hired, hired), months_between(hired, hired), unix_timestamp(hired), from_unixtime(id), date_trunc('day', hired), hired + 1, hired - 1, hired + INTERVAL 1 DAY, current_date, current_timestamp(), now(), day(hired), date_part('year', hired) FROM emp WHERE false
SELECT sort_array(tags), size(tags), element_at(tags, 1), array_contains(tags, 'a'), struct(id, 1), named_struct('a', id), map('a', id)['a'], array_join(tags, ','), hash(id), xxhash64(id), to_json(tags), sequence(1, id) FROM emp WHERE false
SELECT mean(id), stddev(id), variance(id), collect_list(id), collect_set(id), array_agg(id), approx_count_distinct(id), percentile(id, 0.5), percentile_approx(id, 0.5), median(id), last(id), any_value(id), count_if(id > 1), max_by(id, id), sum(DISTINCT id), bool_and(true), mode(id) FROM emp WHERE false GROUP BY dept
SELECT rank() OVER (ORDER BY id DESC), ntile(2) OVER (ORDER BY id), lead(id, 2) OVER (ORDER BY id), first_value(id) OVER (ORDER BY id), avg(id) OVER (ORDER BY id ROWS 1 PRECEDING), count(*) OVER (), nth_value(id, 1) OVER (ORDER BY id), cume_dist() OVER (ORDER BY id) FROM emp WHERE false
SELECT (SELECT max(id) FROM emp), (id), e.id, ((id + 1)), 'x', -1.5, 1e0, EXISTS (SELECT 1), id IN (SELECT 1) FROM emp e WHERE false
SELECT count(ALL id) AS a, count(e.*) AS b FROM emp e
SELECT ALL id FROM emp WHERE id == 1 AND ! (id != 1)
SELECT id FROM emp WHERE id > ALL (SELECT 1)
SELECT id FROM (SELECT * FROM emp) AS t (id, b, c, d, e, f) WHERE b = 'Bo'
SELECT * FROM (SELECT 1 AS a, 2 AS a) WHERE true
SELECT a FROM (SELECT 1 AS a, 2 AS a)
SELECT dept + 1 AS d, count(*) AS n FROM emp GROUP BY 1 + dept
SELECT upper(name) AS name FROM emp GROUP BY name HAVING name = 'Bo'
SELECT dept, count(*) AS n FROM emp GROUP BY 2
SELECT dept, count(*) AS n FROM emp GROUP BY 3
SELECT id AS x FROM emp WHERE x = 1
SELECT dept FROM emp GROUP BY dept HAVING id > 1
SELECT max(id) AS id FROM emp HAVING max(id) > 1 ORDER BY max(id)
SELECT count(*) AS n FROM emp GROUP BY ALL
SELECT id + count(*) AS n FROM emp GROUP BY ALL
SELECT dept, id FROM emp ORDER BY ALL DESC NULLS FIRST
SELECT DISTINCT upper(name) FROM emp ORDER BY upper(name) DESC
SELECT dept, coalesce(dept, -1) AS c, sum(dept) AS s FROM emp GROUP BY dept WITH CUBE ORDER BY grouping(dept), dept
SELECT dept, id, count(*) AS n FROM emp GROUP BY dept, ROLLUP (id)
SELECT a, b, grouping_id(a, b) AS g FROM nums GROUP BY a, b GROUPING SETS ((a, b), a)
SELECT id AS a, a + 1 AS b, sum(b) OVER (ORDER BY a) AS c FROM emp
SELECT id + 1 AS id, id AS same FROM emp
SELECT * EXCEPT (s.a) FROM (SELECT named_struct('a', 1, 'b', 2) AS s)
SELECT * EXCEPT (nope) FROM emp
SELECT dept, sum(id) AS s FROM emp GROUP BY dept QUALIFY rank() OVER (ORDER BY sum(id) DESC) = 1
SELECT id, rank() OVER (ORDER BY pay) AS r FROM emp QUALIFY r < 3 ORDER BY id
SELECT id FROM emp ORDER BY row_number() OVER (ORDER BY id DESC)
SELECT id, last(id) OVER (ORDER BY dept) AS l, last_value(name) OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS m FROM emp WHERE id IN (1, 3, 6)
SELECT row_number() OVER () FROM emp
SELECT id, sum(id) OVER (ORDER BY id, dept RANGE 1 PRECEDING) AS s FROM emp
SELECT id, explode(tags) AS a, explode(array(1, 2)) AS b FROM emp
SELECT id, posexplode(tags) AS (p, v) FROM emp ORDER BY id, p
SELECT upper(explode(tags)) FROM emp
SELECT explode(collect_set(dept)) AS d FROM emp
SELECT t.* FROM emp LATERAL VIEW explode(map(id, name)) t
SELECT id, x FROM emp LATERAL VIEW explode(tags) AS x
SELECT * FROM (SELECT dept, id % 2 AS odd, id > 2 AS late, id FROM emp) PIVOT (sum(id) FOR (odd, late) IN ((0, true) AS a, (1, false)))
SELECT * FROM (SELECT name, pay FROM emp) PIVOT (avg(pay) FOR name IN ('Ada', 'Bo' b, NULL))
SELECT count(*) AS n FROM emp TABLESAMPLE (BUCKET 1 OUT OF 1) e
SELECT id FROM range(20) TABLESAMPLE (50 PERCENT) REPEATABLE (3)
SELECT id FROM emp e WHERE pay = (SELECT max(pay) FROM emp WHERE dept = e.dept)
SELECT id FROM emp e WHERE EXISTS (SELECT count(*) FROM dept d WHERE d.dept = e.dept)
SELECT id FROM emp e WHERE 0 IN (SELECT count(*) FROM dept d WHERE d.dept = e.dept)
SELECT id FROM emp WHERE id IN (SELECT '1') OR id IN (VALUES (2), (3))
SELECT dept, (SELECT max(title) FROM dept d WHERE d.dept = e.dept) AS t FROM emp e GROUP BY dept
SELECT e.id, d.title FROM emp e LEFT JOIN dept d ON e.dept = d.dept WHERE d.title IS NULL OR d.title = 'eng'
SELECT * FROM dept a JOIN dept b USING (dept, title) LEFT SEMI JOIN emp USING (dept)
SELECT count(*) AS n FROM emp JOIN dept
SELECT count(*) AS n FROM emp a JOIN (dept b LEFT JOIN nums c ON b.dept = c.b * 5) ON a.dept = b.dept
SELECT count(*) AS n FROM emp a LEFT JOIN dept b JOIN nums c ON b.dept = c.b * 5 ON a.dept = b.dept
SELECT * FROM dept JOIN nums USING (nope)
SELECT id FROM emp UNION SELECT dept FROM dept ORDER BY id DESC LIMIT 2
SELECT id FROM emp EXCEPT DISTINCT SELECT 1.0 EXCEPT SELECT '2'
SELECT * FROM range(3) AS t(n) LIMIT 1 + 1
SELECT /*+ REPARTITION(3), COALESCE(1) */ id FROM emp
SELECT IDENTIFIER('id') FROM emp
FROM emp |> WHERE id = 1 |> SELECT name
SELECT 'a' COLLATE UTF8_LCASE = 'A' AS a
SELECT collate('a ', 'UTF8_BINARY_RTRIM') = 'a' AS a, collation('a' COLLATE UTF8_LCASE) AS b, current_path() LIKE 'system.builtin,%' AS c
SELECT sum(id) FILTER (WHERE id > 1) OVER () AS s FROM emp
SELECT '\101\x\%\_\0' AS a, 'it''s' AS b, "a""b" AS c, '\U0001F600' AS d
SELECT INTERVAL '1 2' DAY TO HOUR AS a, INTERVAL '1.5' SECOND AS b, INTERVAL 1 YEAR 2 MONTHS AS c, INTERVAL -1 DAY AS d, INTERVAL 1 DAY * 2 AS e, INTERVAL 1 DAY > INTERVAL 23 HOURS AS f, INTERVAL 1 DAY / INTERVAL 1 HOUR AS g
SELECT TIME'12:00:00' AS a
SELECT transform(tags, (x, i) -> concat(x, i, name)) AS a, filter(tags, x -> x > 'x') AS b, exists(tags, x -> x = 'y') AS c, forall(tags, id -> id > 'x') AS d FROM emp
SELECT transform(array(array(1, 2), NULL), a -> filter(a, (x, i) -> x + size(a) > i + id)) AS a FROM emp
SELECT transform(tags, x -> 1) AS a, transform(tags, x -> 2) AS b, count(*) AS n FROM emp GROUP BY transform(tags, x -> 1), 2
SELECT transform(array(1, 0), x -> 1 / x) AS a
SELECT filter(array(1), (a, b, c) -> true) AS a
SELECT * FROM VALUES 1, -2, 3 + 4 AS t(v), (VALUES 'a', upper('b')) u
SELECT values, values + 1 AS v FROM (SELECT 1 AS values) WHERE values IN (1)
VALUES array(1), array(2, 3)
FROM dept
SELECT id, NOT (id > 5 OR dept IN (SELECT dept FROM dept WHERE dept > 10)) AS a, NOT dept NOT IN (SELECT dept FROM dept) AS b FROM emp
SELECT id, rand(7) AS a, randn(1) AS b FROM range(0, 3, 1, 1)
SELECT format_number(x, '#,###.##') AS a, format_number(x, '#.00') AS b, format_number(x, '0') AS c, format_number(x, '##0.0#') AS d FROM VALUES (0.005D), (0D), (-0.5D), (12345.678D), (100D) AS t(x)
SELECT 8 >> 1 AS a, NULL IS UNKNOWN AS c
-- Comparing and ordering: NULLs inside arrays and structs, zeros, intervals
SELECT min(a) AS min_a, max(a) AS max_a, min(s) AS min_s, max(s) AS max_s, min(sa) AS min_sa, max(sa) AS max_sa, min(xs) AS min_xs, max(xs) AS max_xs, min(sd) AS min_sd, max(sd) AS max_sd FROM nests
SELECT g, min(a) AS min_a, max(a) AS max_a, min(s) AS min_s, max(s) AS max_s, min(sa) AS min_sa, max(sa) AS max_sa, min(xs) AS min_xs, max(xs) AS max_xs, min(sd) AS min_sd, max(sd) AS max_sd FROM nests GROUP BY ROLLUP (g)
SELECT min(a) AS min_a, max(a) AS max_a, min(s) AS min_s, max(s) AS max_s, min(sa) AS min_sa, max(sa) AS max_sa, min(xs) AS min_xs, max(xs) AS max_xs, min(sd) AS min_sd, max(sd) AS max_sd FROM nests WHERE id > 8
SELECT g, min_by(a, a) AS min_a, max_by(a, a) AS max_a, min_by(s, s) AS min_s, max_by(s, s) AS max_s, min_by(sa, sa) AS min_sa, max_by(sa, sa) AS max_sa, min_by(xs, xs) AS min_xs, max_by(xs, xs) AS max_xs, min_by(sd, sd) AS min_sd, max_by(sd, sd) AS max_sd FROM nests GROUP BY ROLLUP (g)
SELECT g, min_by(m, id) AS a, max_by(m, id) AS b, max_by(array(m), id) AS c, max_by(NULL, id) AS d, max_by(id, NULL) AS e, max_by(-0D, id) AS f, max(array(-0D)) AS h FROM nests GROUP BY ROLLUP (g)
SELECT max(DISTINCT s) AS a, min(a) FILTER (WHERE id < 4) AS b, max_by(m, id) FILTER (WHERE id < 4) AS c, max_by(m, id) FILTER (WHERE id < 0) AS d FROM nests
SELECT max_by(id, m) FROM nests
SELECT max(m) FROM nests
SELECT id, min(a) OVER w AS min_a, max(a) OVER w AS max_a, min(s) OVER w AS min_s, max(s) OVER w AS max_s, min(sa) OVER w AS min_sa, max(sa) OVER w AS max_sa, min(xs) OVER w AS min_xs, max(xs) OVER w AS max_xs, min(sd) OVER w AS min_sd, max(sd) OVER w AS max_sd, max_by(m, id) OVER w AS m FROM nests WINDOW w AS (PARTITION BY g)
SELECT id, min(a) OVER w AS min_a, max(a) OVER w AS max_a, min(s) OVER w AS min_s, max(s) OVER w AS max_s, min(sa) OVER w AS min_sa, max(sa) OVER w AS max_sa, min(xs) OVER w AS min_xs, max(xs) OVER w AS max_xs, min(sd) OVER w AS min_sd, max(sd) OVER w AS max_sd, max_by(m, id) OVER w AS m FROM nests WINDOW w AS (ORDER BY id)
SELECT id, min(a) OVER w AS min_a, max(a) OVER w AS max_a, min(s) OVER w AS min_s, max(s) OVER w AS max_s, min(sa) OVER w AS min_sa, max(sa) OVER w AS max_sa, min(xs) OVER w AS min_xs, max(xs) OVER w AS max_xs, min(sd) OVER w AS min_sd, max(sd) OVER w AS max_sd, max_by(m, id) OVER w AS m FROM nests WINDOW w AS (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)
SELECT id, count(*) OVER (ORDER BY a) AS by_a, count(*) OVER (ORDER BY s) AS by_s, count(*) OVER (ORDER BY sa) AS by_sa, count(*) OVER (ORDER BY xs) AS by_xs, count(*) OVER (ORDER BY sd) AS by_sd FROM nests
SELECT id, avg(id) OVER (ORDER BY a DESC) AS by_a, avg(id) OVER (ORDER BY s DESC) AS by_s, avg(id) OVER (ORDER BY sa DESC) AS by_sa, avg(id) OVER (ORDER BY xs DESC) AS by_xs, avg(id) OVER (ORDER BY sd DESC) AS by_sd FROM nests
SELECT id, sum(id) OVER (ORDER BY a NULLS LAST RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) AS by_a, sum(id) OVER (ORDER BY s NULLS LAST RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) AS by_s, sum(id) OVER (ORDER BY sa NULLS LAST RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) AS by_sa, sum(id) OVER (ORDER BY xs NULLS LAST RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) AS by_xs, sum(id) OVER (ORDER BY sd NULLS LAST RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) AS by_sd FROM nests
SELECT id, rank() OVER (ORDER BY a) AS by_a, rank() OVER (ORDER BY s) AS by_s, rank() OVER (ORDER BY sa) AS by_sa, rank() OVER (ORDER BY xs) AS by_xs, rank() OVER (ORDER BY sd) AS by_sd FROM nests
SELECT id, cume_dist() OVER (ORDER BY a) AS by_a, cume_dist() OVER (ORDER BY s) AS by_s, cume_dist() OVER (ORDER BY sa) AS by_sa, cume_dist() OVER (ORDER BY xs) AS by_xs, cume_dist() OVER (ORDER BY sd) AS by_sd FROM nests
SELECT id, avg(id) OVER (PARTITION BY a) AS by_a, avg(id) OVER (PARTITION BY s) AS by_s, avg(id) OVER (PARTITION BY sa) AS by_sa, avg(id) OVER (PARTITION BY xs) AS by_xs, avg(id) OVER (PARTITION BY sd) AS by_sd FROM nests
SELECT id, lag(id) OVER (PARTITION BY a ORDER BY id) AS by_a, lag(id) OVER (PARTITION BY s ORDER BY id) AS by_s, lag(id) OVER (PARTITION BY sa ORDER BY id) AS by_sa, lag(id) OVER (PARTITION BY xs ORDER BY id) AS by_xs, lag(id) OVER (PARTITION BY sd ORDER BY id) AS by_sd FROM nests
SELECT count(DISTINCT a) AS a, sort_array(collect_set(a)) AS all_a, count(DISTINCT s) AS s, sort_array(collect_set(s)) AS all_s, count(DISTINCT sa) AS sa, sort_array(collect_set(sa)) AS all_sa, count(DISTINCT xs) AS xs, sort_array(collect_set(xs)) AS all_xs, count(DISTINCT sd) AS sd, sort_array(collect_set(sd)) AS all_sd FROM nests
SELECT mode(a) AS a, mode(s) AS s, mode(sa) AS sa FROM nests WHERE id < 6
SELECT l.id, r.id, l.a < r.a AS lt_a, l.a = r.a AS eq_a, l.a <=> r.a AS same_a, greatest(l.a, r.a) AS a, l.s < r.s AS lt_s, l.s = r.s AS eq_s, l.s <=> r.s AS same_s, greatest(l.s, r.s) AS s, l.sa < r.sa AS lt_sa, l.sa = r.sa AS eq_sa, l.sa <=> r.sa AS same_sa, greatest(l.sa, r.sa) AS sa, l.xs < r.xs AS lt_xs, l.xs = r.xs AS eq_xs, l.xs <=> r.xs AS same_xs, greatest(l.xs, r.xs) AS xs, l.sd < r.sd AS lt_sd, l.sd = r.sd AS eq_sd, l.sd <=> r.sd AS same_sd, greatest(l.sd, r.sd) AS sd FROM nests l JOIN nests r ON r.id IN (l.id + 1, l.id + 3)
SELECT id FROM nests ORDER BY a DESC, id LIMIT 6
SELECT a, count(*) AS n FROM nests GROUP BY a ORDER BY a
SELECT /*+ MERGE(r) */ l.id, r.id FROM nests l LEFT JOIN nests r ON l.a = r.a
SELECT /*+ BROADCAST(r) */ l.id, r.id FROM nests l LEFT JOIN nests r ON l.a = r.a
SELECT a FROM nests WHERE g = 0 INTERSECT SELECT a FROM nests WHERE g = 1
SELECT id FROM nests WHERE a IN (SELECT a FROM nests WHERE g = 1)
SELECT id FROM nests ORDER BY s DESC, id LIMIT 6
SELECT s, count(*) AS n FROM nests GROUP BY s ORDER BY s
SELECT /*+ MERGE(r) */ l.id, r.id FROM nests l LEFT JOIN nests r ON l.s = r.s
SELECT /*+ BROADCAST(r) */ l.id, r.id FROM nests l LEFT JOIN nests r ON l.s = r.s
SELECT s FROM nests WHERE g = 0 INTERSECT SELECT s FROM nests WHERE g = 1
SELECT id FROM nests WHERE s IN (SELECT s FROM nests WHERE g = 1)
SELECT id FROM nests ORDER BY sa DESC, id LIMIT 6
SELECT sa, count(*) AS n FROM nests GROUP BY sa ORDER BY sa
SELECT /*+ MERGE(r) */ l.id, r.id FROM nests l LEFT JOIN nests r ON l.sa = r.sa
SELECT /*+ BROADCAST(r) */ l.id, r.id FROM nests l LEFT JOIN nests r ON l.sa = r.sa
SELECT sa FROM nests WHERE g = 0 INTERSECT SELECT sa FROM nests WHERE g = 1
SELECT id FROM nests WHERE sa IN (SELECT sa FROM nests WHERE g = 1)
SELECT id FROM nests ORDER BY sd DESC, id LIMIT 6
SELECT sd, count(*) AS n FROM nests GROUP BY sd ORDER BY sd
SELECT /*+ MERGE(r) */ l.id, r.id FROM nests l LEFT JOIN nests r ON l.sd = r.sd
SELECT /*+ BROADCAST(r) */ l.id, r.id FROM nests l LEFT JOIN nests r ON l.sd = r.sd
SELECT sd FROM nests WHERE g = 0 INTERSECT SELECT sd FROM nests WHERE g = 1
SELECT id FROM nests WHERE sd IN (SELECT sd FROM nests WHERE g = 1)
SELECT id FROM nests ORDER BY a NULLS LAST, id
SELECT id FROM nests ORDER BY sd DESC NULLS FIRST, id
SELECT id FROM nests ORDER BY xs DESC NULLS FIRST, id LIMIT 5
SELECT id, row_number() OVER (ORDER BY s NULLS LAST, id) AS s, dense_rank() OVER (ORDER BY a DESC NULLS FIRST) AS a FROM nests
SELECT min(array()) AS a, max_by(map(), id) AS b, max_by(Name, hired) AS c, min_by(hired, pay) AS d FROM emp
SELECT l.id, least(l.a, r.a) AS a, least(l.s, r.s) AS s, least(l.sa, r.sa) AS sa, least(l.xs, r.xs) AS xs, least(l.sd, r.sd) AS sd FROM nests l JOIN nests r ON r.id IN (l.id + 1, l.id + 3)
SELECT id, size(collect_set(d) OVER w) AS a, size(collect_set(array(d)) OVER w) AS b, approx_count_distinct(d) OVER w AS n, sort_array(collect_set(d) OVER (ORDER BY id ROWS 1 PRECEDING)) AS c FROM VALUES (1, -0D), (2, 0D), (3, double('NaN')), (4, -double('NaN')) AS t(id, d) WINDOW w AS (ORDER BY id)
SELECT id, sum(id) OVER (ORDER BY INTERVAL 1 MONTH * id RANGE INTERVAL 2 MONTH PRECEDING) AS a, sum(id) OVER (ORDER BY hired - DATE'2020-01-01' DESC RANGE BETWEEN CURRENT ROW AND INTERVAL 200 DAY FOLLOWING) AS b FROM emp
SELECT iff(id > 1, 'a', 'b') AS a, charindex('n', Name) AS b, getdate() = now() AS c FROM emp
SELECT time(timestamp_seconds(id * 9001)) AS t, make_time(id, id, 1.5) AS m, time_from_seconds(id * 1.5) AS s, time_from_millis(id) AS ms, time_from_micros(id) AS us FROM range(4)
SELECT time_to_seconds(t) AS s, time_to_millis(t) AS ms, time_to_micros(t) AS us, time_trunc('second', t) AS cut, time_diff('minute', t, TIME'12:00') AS apart, hash(t) AS h, CAST(t AS TIME(1)) AS c, CAST(t AS DECIMAL(7,1)) AS d FROM VALUES (TIME'00:00'), (TIME'13:04:05.12'), (TIME'23:59:59.999999'), (NULL) AS v(t)
SELECT to_time('1:02 PM') AS a, try_to_time('25', 'HH') AS b, date_format(TIME'13:04', 'h:mm a') AS c, make_timestamp_ntz(DATE'2020-02-29', TIME'13:04') AS d, current_time() = localtime() AS e
SELECT string(make_interval(1, id, 0, 3, 4) * 1.5) AS a, string(try_make_interval(id * 1000000000)) AS b, DATE'2020-01-31' + make_interval(0, id, 0, 1) AS c FROM range(3)
SELECT id, counter_diff(id * id % 7) OVER (ORDER BY id) AS gained FROM range(9) ORDER BY id
