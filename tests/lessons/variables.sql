-- A variable has a type, from its declaration or its default. Several names share one value.
DECLARE lowest INT DEFAULT 2;
DECLARE VARIABLE a, b = rand();
DECLARE place = named_struct('city', 'Oslo');
SELECT lowest, session.lowest, system.session.LOWEST, a = b, place.city, session.place.city;
--> 2 | 2 | 2 | true | Oslo | Oslo
DECLARE lowest INT;
--> [VARIABLE_ALREADY_EXISTS] The variable `lowest` already exists. Use SET VAR, or DECLARE OR REPLACE.
DECLARE nothing;
--> [INVALID_SQL_SYNTAX.VARIABLE_TYPE_OR_DEFAULT_REQUIRED] A variable needs a type or a DEFAULT.

-- It is the last meaning of a name: after columns, aliases and the columns of outer queries.
SELECT lowest, session.lowest FROM VALUES (7) AS t(lowest);
--> 7 | 2
SELECT 7 AS lowest, lowest, lowest + 1;
--> 7 | 7 | 8
SELECT (SELECT lowest) FROM VALUES (7) AS t(lowest);
--> 7
-- Only an alias hides it, and not an item that merely gets its name.
SELECT CAST(lowest AS DOUBLE), lowest;
--> 2.0 | 2
-- It is a constant, but never a position.
SELECT count(*) AS n FROM range(3) GROUP BY lowest;
--> 3
SELECT id FROM range(5) ORDER BY id LIMIT lowest;
--> 0
--> 1

-- An assignment reads what those before it have computed, unless that was just a name. So two
-- variables can swap. Values are cast by ANSI's rules, and one failure changes nothing.
DECLARE x = 1;
DECLARE y = 'two';
SET VAR x = length(y), y = x;
SELECT x, y;
--> 3 | 3
SET VAR x = 5, y = '6';
SET VAR x = y, y = x;
SELECT x, y;
--> 6 | 5
SET VAR y = 'new', x = 'many';
--> [CAST_INVALID_INPUT] The value 'many' cannot be cast to INT because it is malformed. Use `try_cast` to get NULL instead.
SELECT x, y;
--> 6 | 5

-- A query gives one row, or NULLs if it has none. DEFAULT is computed again.
SET VAR (x, y) = (SELECT max(id), count(*) FROM range(10));
SELECT x, y;
--> 9 | 10
SET VAR (x, y) = (SELECT 1, 2 WHERE false);
SELECT x, y;
--> NULL | NULL
SET VAR (x) = (SELECT id FROM range(2));
--> [ROW_SUBQUERY_TOO_MANY_ROWS] A query whose values are assigned gave more than one row.
SET VAR x = DEFAULT, y = DEFAULT;
SELECT x, y;
--> 1 | two
SET x = 5;
--> [UNSUPPORTED_FEATURE.SET_VARIABLE_USING_SET] `x` is a variable. Use SET VAR x = ...

-- The optimizer sees the value, and so reads one partition.
CREATE TABLE visits USING parquet PARTITIONED BY (day) AS SELECT id, id % 4 AS day FROM range(100);
EXPLAIN SELECT id FROM visits WHERE day = lowest;
--> == Physical Plan ==
--> FileScan parquet default.visits[id] PartitionFilters: [isnotnull(day), (day = 2)], Files: 1 of 4

-- A temporary view reads the current value. A permanent one would outlast the variable.
CREATE TEMPORARY VIEW late AS SELECT count(*) AS n FROM visits WHERE day >= lowest;
SET VAR lowest = 3;
SELECT * FROM late;
--> 25
CREATE VIEW later AS SELECT lowest AS n;
--> [INVALID_TEMP_OBJ_REFERENCE] The view default.later would outlast the variable lowest that it reads.
DECLARE source = 'visits';
CREATE VIEW named AS SELECT * FROM IDENTIFIER(source);
--> [INVALID_TEMP_OBJ_REFERENCE] The view default.named would outlast the variable source that it reads.
DROP TEMPORARY VARIABLE place;
DROP TEMPORARY VARIABLE place;
--> [VARIABLE_NOT_FOUND] There is no variable `place`.

-- EXECUTE IMMEDIATE gives markers their values by position or by name. A variable has its own name.
EXECUTE IMMEDIATE 'SELECT ? + ?, \'?\'' USING 1, -2.5;
--> -1.5 | ?
EXECUTE IMMEDIATE 'SELECT count(*) FROM IDENTIFIER(:source) WHERE day IN (:d, :lowest)' INTO x USING source, lowest, 0 AS d;
SELECT x;
--> 50
EXECUTE IMMEDIATE 'SELECT :s.a, CAST(NULL AS STRUCT<s:INT>), typeof(:n)' USING (named_struct('a', 1) AS s, 1Y AS n);
--> 1 | NULL | tinyint
-- A value is never read as SQL, not even from the text that a view keeps.
EXECUTE IMMEDIATE 'CREATE VIEW quoted AS SELECT ? AS text, ? AS amount' USING 'a\' OR \'b', -1.50;
SELECT * FROM quoted;
--> a' OR 'b | -1.50
-- A marker may stand wherever a literal may.
EXECUTE IMMEDIATE 'INSERT INTO visits PARTITION (day = ?) VALUES (?)' USING 9, 100;
SELECT * FROM visits WHERE day = 9;
--> 100 | 9
EXECUTE IMMEDIATE 'SELECT ?, ?' USING 1;
--> [UNBOUND_SQL_PARAMETER] The parameter ? has no value. EXECUTE IMMEDIATE gives it one with USING. (line 1, pos 10)
-->   SELECT ?, ?
-->             ^
EXECUTE IMMEDIATE 'SELECT ?, :a' USING 1, 2 AS a;
--> [INVALID_QUERY_MIXED_QUERY_PARAMETERS] A statement takes its parameters by `?` or by `:name`, but not in both ways.
EXECUTE IMMEDIATE 'SELECT :a' USING 1;
--> [ALL_PARAMETERS_MUST_BE_NAMED] The statement has the marker :a, so each item of USING needs a name, as in USING 1 AS a. (line 1, pos 7)
-->   SELECT :a
-->          ^
EXECUTE IMMEDIATE 'SHOW TABLES' INTO x;
--> [INVALID_STATEMENT_FOR_EXECUTE_INTO] INTO takes the row of a query, and this statement is none.
DECLARE again = 'EXECUTE IMMEDIATE again';
EXECUTE IMMEDIATE again;
--> [QUERY_TOO_COMPLEX] EXECUTE IMMEDIATE may nest at most 32 deep.

-- Right after a string, a colon starts a path unless it names an argument.
EXECUTE IMMEDIATE "SELECT '{\"a\": 1}':a, 'x':b" USING 'y' AS b;
--> 1 | xy
