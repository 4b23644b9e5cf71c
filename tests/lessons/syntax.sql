CREATE TEMPORARY VIEW t AS VALUES (1, 'a'), (2, 'b') AS v(x, y);

-- A row of VALUES is any expression. A tuple or a struct is spread over the columns.
WITH c AS (VALUES 1, -2, 1 + 2 v(n)) SELECT sum(n) FROM c;
--> 2
SELECT * FROM VALUES (1 AS a, 2 AS b), struct(3, 4) ORDER BY col1;
--> 1 | 2
--> 3 | 4

-- Members of a tuple or a struct take names, with or without AS.
SELECT (x AS n, y), struct(x + 1 next, y) FROM t WHERE (x n, y) IN (SELECT 1, 'a');
--> {1, a} | {2, a}

-- TABLE and FROM start a query wherever SELECT does.
SELECT count(*), (VALUES 7) FROM (TABLE t UNION ALL FROM t SELECT x + 1, y WHERE x > 1) WHERE (x, y) IN (TABLE t);
--> 2 | 7

-- Parentheses around a query are told from those around a value or a join.
SELECT ((SELECT 1) + 2), ((SELECT 1) INTERSECT (SELECT 1)) FROM ((SELECT 1 k) a JOIN (SELECT 1 k) b USING (k));
--> 3 | 1

-- Hardly any keyword is reserved, and a name may start with a digit.
SELECT all, top + 1 limit, order.interval - 1 end, 1st, order.2024_sales FROM VALUES (1, 2, 3, 4, 5) order(all, top, interval, 1st, 2024_sales);
--> 1 | 3 | 2 | 4 | 5
SELECT values, any, some * all FROM VALUES (1, 2, 3, 4) sample(values, any, some, all) GROUP BY values, any, some, all;
--> 1 | 2 | 12
SELECT 1.5x;
--> [PARSE_SYNTAX_ERROR] 1.5x is neither a number nor a name. (line 1, pos 7)
-->   SELECT 1.5x
-->          ^

-- `>>>` shifts zeros in, and binds more loosely than `+`.
SELECT -8 >>> 28, 1 + 8 >>> 1, CAST(NULL AS ARRAY<ARRAY<ARRAY<INT>>>);
--> 15 | 4 | NULL

-- SORT BY and its kin come after HAVING, and after a set operation they arrange its whole result.
SELECT x FROM t GROUP BY x HAVING x > 1 DISTRIBUTE BY x SORT BY x;
--> 2
SELECT x AS n FROM t WHERE x = 1 INTERSECT SELECT x FROM t CLUSTER BY n;
--> 1

-- EXCEPT takes qualified names and members of structs. A star may stand in a call and in IN.
SELECT * EXCEPT (t.y, s.inner.b) FROM t, (SELECT named_struct('a', 1, 'inner', named_struct('b', 2, 'c', 3)) s) WHERE x = 1;
--> 1 | {1, {3}}
SELECT array(* EXCEPT (a)), struct(v.* EXCEPT (b, c)), 3 IN (*) FROM VALUES (1, 2, 3) v(a, b, c);
--> [2, 3] | {1} | true
SELECT * EXCEPT (s, s.a) FROM (SELECT named_struct('a', 1) s);
--> [EXCEPT_OVERLAPPING_COLUMNS] EXCEPT names `s`, and then it or a part of it again.
SELECT * EXCEPT (x) FROM t a, t b;
--> [AMBIGUOUS_REFERENCE] More than one column is named `x`. Write its table's name before it. (line 1, pos 17)
-->   SELECT * EXCEPT (x) FROM t a, t b
-->                    ^

-- PIVOT applies to all the tables before it, and a measure is any expression over aggregates.
SELECT * FROM t JOIN VALUES (1, 10), (2, 20) u(x, z) USING (x) PIVOT (sum(z) + 1 FOR y IN ('a', 'b')) ORDER BY x;
--> 1 | 11 | NULL
--> 2 | NULL | 21

-- IDENTIFIER turns a constant string into a name, in commands too.
CREATE TABLE IDENTIFIER('sales_' || 2024) (IDENTIFIER('`unit price`') INT) USING parquet;
INSERT INTO IDENTIFIER(concat('sales_', '2024')) VALUES 5;
CREATE VIEW priciest AS SELECT IDENTIFIER('max')(IDENTIFIER('s.`unit price`')) AS IDENTIFIER('top') FROM IDENTIFIER('sales' || '_2024') s;
SELECT top FROM priciest;
--> 5

-- The string is only ever a name.
SELECT * FROM IDENTIFIER('t WHERE x = 1');
--> [PARSE_SYNTAX_ERROR] IDENTIFIER needs a name, and 't WHERE x = 1' is none. A part with other characters than letters, digits and `_` needs backticks. (line 1, pos 14)
-->   SELECT * FROM IDENTIFIER('t WHERE x = 1')
-->                 ^
SELECT IDENTIFIER((SELECT 'x')) FROM t;
--> [NOT_A_CONSTANT_STRING.NOT_CONSTANT] IDENTIFIER needs a constant STRING that is not NULL, and ((SELECT 'x')) is none. (line 1, pos 7)
-->   SELECT IDENTIFIER((SELECT 'x')) FROM t
-->          ^
SELECT IDENTIFIER(1);
--> [NOT_A_CONSTANT_STRING.WRONG_TYPE] IDENTIFIER needs a constant STRING that is not NULL, and 1 is none. (line 1, pos 7)
-->   SELECT IDENTIFIER(1)
-->          ^

-- Several SELECTs after one FROM are a UNION ALL, and each has its own clauses.
SELECT * FROM (FROM VALUES (1), (2) v(n) SELECT n ORDER BY n DESC LIMIT 1 SELECT v.n + 10 WHERE n < 2) ORDER BY n;
--> 2
--> 11
SELECT count(*), count_if(reserved), min(keyword) FROM sql_keywords();
--> 444 | 0 | ADD

-- A map's subscript is converted to the type of its keys.
SELECT map('0', 'a')[0], map(1, 'b')['1'], map(1, 'c')[1.5], map('a', 'd')[0];
--> a | b | c | NULL

-- These have no clear meaning.
SELECT sort_array(array(2, 1), '1');
--> [DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE] Argument 2 of `sort_array` must be BOOLEAN, but "1" is STRING. (line 1, pos 7)
-->   SELECT sort_array(array(2, 1), '1')
-->          ^
SELECT get(NULL, 0);
--> [DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE] Argument 1 of `get` must be an ARRAY, but "null" is VOID. (line 1, pos 7)
-->   SELECT get(NULL, 0)
-->          ^
SELECT ceil(2.5, NULL);
--> [DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE] Argument 2 of `ceil` must be an INT that is not NULL, but "null" is VOID. (line 1, pos 7)
-->   SELECT ceil(2.5, NULL)
-->          ^
SELECT count(*) OVER (ORDER BY d RANGE INTERVAL 1 HOUR PRECEDING) FROM VALUES (DATE '2024-01-01') v(d);
--> [DATATYPE_MISMATCH.RANGE_FRAME_INVALID_TYPE] A RANGE frame over DATE cannot have an offset of INTERVAL HOUR. (line 1, pos 7)
-->   SELECT count(*) OVER (ORDER BY d RANGE INTERVAL 1 HOUR PRECEDING) FROM VALUES (DATE '2024-01-01') v(d)
-->          ^
