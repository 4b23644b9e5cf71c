-- Beside a NULL, nothing is known not to be IN a subquery, however far the NOT stands from the IN.
CREATE TABLE o AS SELECT * FROM VALUES (1, 1), (2, 2), (3, NULL) AS v(id, a);
CREATE TABLE with_null AS SELECT * FROM VALUES (1), (NULL) AS v(a);
CREATE TABLE without_null AS SELECT * FROM VALUES (1), (5) AS v(a);
SELECT count(*) FROM (SELECT a IN (SELECT a FROM with_null) AS known FROM o) WHERE NOT known;
--> 0
SELECT * FROM (SELECT id, a IN (SELECT a FROM without_null) AS known FROM o) WHERE NOT known;
--> 2 | false
SELECT * FROM (SELECT id, a NOT IN (SELECT a FROM with_null) AS unknown FROM o) WHERE NOT unknown;
--> 1 | false
SELECT id FROM o WHERE (a IN (SELECT a FROM without_null)) = false;
--> 2
SELECT id FROM o WHERE NOT (a IN (SELECT a FROM without_null) OR id = 7);
--> 2
WITH both AS (
  SELECT id, a IN (SELECT a FROM with_null) AS known FROM o
  UNION ALL SELECT id + 10, a IN (SELECT a FROM without_null i WHERE i.a <= o.id) FROM o
)
SELECT id FROM both JOIN range(20) USING (id) WHERE known <> true;
--> 12
-- That holds where the IN is part of a result that is computed once for several readers.
WITH c AS (SELECT id, a IN (SELECT a FROM without_null) AS known FROM o LIMIT 9)
SELECT id FROM c WHERE NOT known UNION ALL SELECT id FROM c WHERE known = false;
--> 2
--> 2
SELECT id FROM o WHERE a NOT IN (SELECT a FROM without_null)
  OR (SELECT count(*) FROM o p WHERE p.id < o.id) > 9 OR (SELECT count(*) FROM o p WHERE p.id > o.id) > 9;
--> 2
-- As a value it is false there, as in Spark, where standard SQL has NULL. Only a NULL constant gives NULL.
SELECT id, a IN (SELECT a FROM with_null), a NOT IN (SELECT a FROM with_null), NULL IN (SELECT a FROM with_null)
FROM o ORDER BY id;
--> 1 | true | false | NULL
--> 2 | false | false | NULL
--> 3 | false | false | NULL
-- A window counts the rows that a generator beside it makes.
SELECT explode(array(id, id + 10)) AS x, count(*) OVER () FROM o ORDER BY x;
--> 1 | 6
--> 2 | 6
--> 3 | 6
--> 11 | 6
--> 12 | 6
--> 13 | 6
SELECT explode(array(id, id + 10)) AS x FROM o QUALIFY row_number() OVER (ORDER BY x DESC) <= 2;
--> 13
--> 12
SELECT count(DISTINCT r) FROM (SELECT explode(array(id, id + 10)), rand() AS r FROM o);
--> 6
-- Beside an aggregate, Spark makes those rows last.
SELECT explode(array(id, id + 10)) AS x, count(*) OVER () FROM o GROUP BY id ORDER BY x;
--> 1 | 3
--> 2 | 3
--> 3 | 3
--> 11 | 3
--> 12 | 3
--> 13 | 3
SELECT explode(array(id, id + 10)) AS x FROM o GROUP BY id HAVING x > 11 ORDER BY x;
--> 12
--> 13
-- The grand total of no rows is a row. In Spark, it is none beside other grouping sets.
SELECT count(*), sum(id), grouping_id() FROM o WHERE id < 0 GROUP BY GROUPING SETS (());
--> 0 | NULL | 0
SELECT a, count(*) FROM o WHERE id < 0 GROUP BY ROLLUP (a);
-- A column named ALL comes before the keyword.
SELECT count(*) FROM VALUES (1), (2) AS v(all) GROUP BY all;
--> 1
--> 1
SELECT -id AS id, id AS all FROM VALUES (1), (2) AS v(id) ORDER BY all;
--> -1 | 1
--> -2 | 2
-- This would count only the rows without a NULL.
SELECT count(o.*) FROM o;
--> [INVALID_USAGE_OF_STAR_WITH_TABLE_IDENTIFIER_IN_COUNT] count(o.*) would skip each row that has a NULL. Write count(*), or list the columns. (line 1, pos 7)
-->   SELECT count(o.*) FROM o
-->          ^
