-- Aggregates with an order of their own, statistics, and the keys by which rows can be grouped.
CREATE TEMPORARY VIEW pay AS SELECT * FROM VALUES
  ('a', 'Ann', 10, 1), ('a', 'Bob', 20, 3), ('a', 'Cy', 20, NULL), ('a', NULL, 50, 4),
  ('b', 'Di', 30, 2), ('b', 'Ed', NULL, 2) AS t(team, name, salary, years);

-- `listagg` skips NULL values. A NULL key is the smallest, unless the query says otherwise.
SELECT team, listagg(name, ', ') WITHIN GROUP (ORDER BY salary DESC, name DESC) AS richest,
       string_agg(name) WITHIN GROUP (ORDER BY years NULLS LAST, name) AS newest,
       listagg(DISTINCT salary, '/') WITHIN GROUP (ORDER BY salary DESC) AS salaries
FROM pay GROUP BY team ORDER BY team;
--> a | Cy, Bob, Ann | AnnBobCy | 50/20/10
--> b | Di, Ed | DiEd | 30
SELECT hex(listagg(CAST(name AS BINARY), X'00') WITHIN GROUP (ORDER BY name)) AS bytes FROM pay WHERE team = 'b';
--> 4469004564
SELECT listagg(DISTINCT name) WITHIN GROUP (ORDER BY salary) FROM pay;
--> [INVALID_WITHIN_GROUP_EXPRESSION.MISMATCH_WITH_DISTINCT_INPUT] With DISTINCT, `listagg` can be ordered only by its argument, not by "col3". (line 1, pos 7)
-->   SELECT listagg(DISTINCT name) WITHIN GROUP (ORDER BY salary) FROM pay
-->          ^

-- `percentile_cont` interpolates, and `percentile_disc` picks a value. A frequency repeats its row.
SELECT percentile_cont(0.3) WITHIN GROUP (ORDER BY salary DESC) AS cont,
       percentile_disc(0.3) WITHIN GROUP (ORDER BY salary DESC) AS disc,
       percentile(salary, array(0.25, 0.5), years) AS weighted,
       median(make_ym_interval(years)) FILTER (WHERE years <> 2 AND years < 4) AS tenure
FROM pay;
--> 28.0 | 30.0 | [20.0, 30.0] | INTERVAL '2-0' YEAR TO MONTH

-- Of equally frequent values, `mode` takes the first in the order.
SELECT mode() WITHIN GROUP (ORDER BY name) AS first, mode() WITHIN GROUP (ORDER BY name DESC) AS last,
       mode(salary, true) AS usual, max_by(name, years, 2) AS oldest, approx_top_k(team, 1) AS largest
FROM pay;
--> Ann | Ed | 20 | [null, Bob] | [{a, 4}]

-- All of them work over windows.
SELECT name, percentile_cont(0.5) WITHIN GROUP (ORDER BY salary) OVER (PARTITION BY team) AS middle,
       listagg(name) OVER (ORDER BY name ROWS 1 PRECEDING) AS pair,
       regr_count(salary, years) OVER (ORDER BY name ROWS 1 PRECEDING) AS known
FROM pay ORDER BY name;
--> NULL | 20.0 | NULL | 1
--> Ann | 20.0 | Ann | 2
--> Bob | 20.0 | AnnBob | 2
--> Cy | 20.0 | BobCy | 1
--> Di | 30.0 | CyDi | 1
--> Ed | 30.0 | DiEd | 1
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY salary) OVER (ORDER BY name) FROM pay;
--> [INVALID_WINDOW_SPEC_FOR_AGGREGATION_FUNC] With WITHIN GROUP, the window of `percentile_cont` can have no ORDER BY and no frame. (line 1, pos 7)
-->   SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY salary) OVER (ORDER BY name) FROM pay
-->          ^

-- A regression reads only the rows that have both values.
SELECT regr_count(salary, years) AS n, regr_avgx(salary, years) AS x, regr_avgy(salary, years) AS y,
       regr_sxx(salary, years) AS sxx, round(regr_syy(salary, years), 6) AS syy,
       round(regr_sxy(salary, years), 6) AS sxy,
       round(regr_slope(salary, years), 6) AS slope, round(regr_intercept(salary + 1, years), 6) AS intercept,
       round(regr_r2(salary, years), 6) AS r2
FROM pay;
--> 4 | 2.5 | 27.5 | 5.0 | 875.0 | 55.0 | 11.0 | 1.0 | 0.691429

-- Partial results merge, so the partitions do not show.
SELECT id % 2 AS odd, round(skewness(id * id), 6) AS skewness, round(kurtosis(id * id), 6) AS kurtosis,
       histogram_numeric(id % 4, 5) AS histogram, vector_avg(array(float(id), 1F)) AS mean,
       substr(hex(bitmap_construct_agg(id % 12)), 1, 6) AS bitmap, sort_array(collect_union(array(id % 4, NULL))) AS seen
FROM range(100000) GROUP BY 1 ORDER BY 1;
--> 0 | 0.638887 | -0.857131 | [{0, 25000.0}, {2, 25000.0}] | [49999.0, 1.0] | 550500 | [0, 2]
--> 1 | 0.638877 | -0.857143 | [{1, 25000.0}, {3, 25000.0}] | [50000.0, 1.0] | AA0A00 | [1, 3]

-- With too few bins, the nearest merge. A bitmap of no rows changes no other.
SELECT histogram_numeric(x, 2) AS bins FROM VALUES (1D), (2D), (4D), (10D) AS t(x);
--> [{2.333333333333333, 3.0}, {10.0, 1.0}]
SELECT substr(hex(bitmap_and_agg(b)), 1, 4) AS every, substr(hex(bitmap_or_agg(b)), 1, 4) AS any,
       substr(hex(bitmap_and_agg(b) FILTER (WHERE false)), 1, 4) AS none
FROM VALUES (X'F0FF'), (X'3C') AS t(b);
--> 3000 | FCFF | FFFF

-- Maps with the same entries are one group.
SELECT m, count(*) AS n FROM VALUES (map(2, 'b', 1, 'a')), (map(1, 'a', 2, 'b')), (map(1, 'b')) AS t(m) GROUP BY m ORDER BY n;
--> {1 -> b} | 1
--> {1 -> a, 2 -> b} | 2

-- Grouping sets nest, and `grouping__id` tells them apart.
SELECT team, grouping__id, count(*) AS n FROM pay GROUP BY GROUPING SETS (ROLLUP (team), GROUPING SETS (())) ORDER BY 2, 1;
--> a | 0 | 4
--> b | 0 | 2
--> NULL | 1 | 6
--> NULL | 1 | 6

-- Two aliases of one column are two keys, so a set can have one and lack the other.
SELECT x, y, grouping(y) AS g FROM (SELECT id AS x, id AS y FROM range(1)) GROUP BY ROLLUP (x, y) ORDER BY 1, 2;
--> NULL | NULL | 1
--> 0 | NULL | 1
--> 0 | 0 | 0

-- NaN is no distance, so a frame cannot reach that far.
SELECT count(*) OVER (ORDER BY double(id) RANGE BETWEEN CURRENT ROW AND 'NaN' FOLLOWING) FROM range(2);
--> [UNSUPPORTED_FEATURE] costql does not support NaN as the offset of a frame. (line 1, pos 7)
-->   SELECT count(*) OVER (ORDER BY double(id) RANGE BETWEEN CURRENT ROW AND 'NaN' FOLLOWING) FROM range(2)
-->          ^
