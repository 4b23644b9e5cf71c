-- A generator makes several rows of one. It stands in a select list, in LATERAL VIEW, or in FROM.
CREATE TEMPORARY VIEW orders AS SELECT * FROM VALUES
  (1, array(named_struct('item', 'tea', 'n', 2), named_struct('item', 'jam', 'n', 1)), '{"city": "Oslo", "tags": [1, 2]}'),
  (2, array(), '{"city": null, "city": "Rome", "a.b": 1.50}'),
  (3, NULL, 'not JSON') AS t(id, lines, details);

-- `inline` gives a column for each field of the structs. Its outer form keeps the orders without lines.
SELECT id, inline(lines) FROM orders ORDER BY id, item;
--> 1 | jam | 1
--> 1 | tea | 2
SELECT id, what FROM orders LATERAL VIEW OUTER inline(lines) l AS what, n ORDER BY id, what;
--> 1 | jam
--> 1 | tea
--> 2 | NULL
--> 3 | NULL
SELECT * FROM inline(input => array(struct(1, 'a'), NULL));
--> 1 | a
--> NULL | NULL

-- `json_tuple` always gives one row. Its names are not paths.
SELECT id, j.* FROM orders LATERAL VIEW json_tuple(details, 'city', 'tags', 'a.b') j ORDER BY id;
--> 1 | Oslo | [1,2] | NULL
--> 2 | Rome | NULL | 1.5
--> 3 | NULL | NULL | NULL

-- `stack` lays its values out row by row, and converts none but NULL.
SELECT stack(3, 'a', 1, 'b', NULL, 'c') AS (name, value);
--> a | 1
--> b | NULL
--> c | NULL
SELECT stack(2, 1, 'a');
--> [DATATYPE_MISMATCH.STACK_COLUMN_DIFF_TYPES] A column of `stack` cannot hold both INT and STRING. Cast its values to one type.

-- The estimator knows how many rows it makes.
SET cbo = on;
EXPLAIN SELECT stack(3, rand(), 1D, 2D) FROM range(100);
--> == Physical Plan ==
--> Project [field(col, col0) AS col0]  [estimated 300 (exact)]
--> +- Generate explode(array(struct(rand()), {1.0}, {2.0}))  [estimated 300 (exact)]
-->    +- Range (start=0, step=1, rows=100)  [estimated 100 (exact)]

-- Several generators give every combination.
SELECT explode(array(1, 2)) AS a, explode(array('x', 'y')) AS b ORDER BY a, b;
--> 1 | x
--> 1 | y
--> 2 | x
--> 2 | y

-- A generator may read aggregates.
SELECT stack(2, 'least', min(id), 'most', max(id)) AS (what, id) FROM orders;
--> least | 1
--> most | 3

-- A LEFT JOIN pads an order none of whose lines meets the condition.
SELECT id, item FROM orders JOIN LATERAL inline(lines) ON n > id;
--> 1 | tea
SELECT id, item FROM orders LEFT JOIN LATERAL inline(lines) ON n > 2 ORDER BY id;
--> 1 | NULL
--> 2 | NULL
--> 3 | NULL
-- Without a condition, Spark drops the orders that have no lines, and costql pads them too.
SELECT id, item FROM orders LEFT JOIN LATERAL inline(lines) ORDER BY id, item;
--> 1 | jam
--> 1 | tea
--> 2 | NULL
--> 3 | NULL

-- Named arguments come last, and name each parameter once.
SELECT explode(array(1), collection => array(2));
--> [DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT.BOTH_POSITIONAL_AND_NAMED] `explode` is given `collection` twice.
SELECT explode(input => array(1));
--> [UNRECOGNIZED_PARAMETER_NAME] `explode` has no parameter `input`. It has `collection`.
SELECT abs(x => 1);
--> [NAMED_PARAMETERS_NOT_SUPPORTED] `abs` takes no named arguments. (line 1, pos 7)
-->   SELECT abs(x => 1)
-->          ^
