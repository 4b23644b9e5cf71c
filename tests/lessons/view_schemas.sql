-- WITH SCHEMA says what a view does when its table is made anew with other columns.
CREATE TABLE t (a INT, b STRING) USING parquet;
CREATE VIEW bound WITH SCHEMA BINDING AS SELECT * FROM t;
CREATE VIEW compensated WITH SCHEMA COMPENSATION AS SELECT * FROM t;
CREATE VIEW retyped WITH SCHEMA TYPE EVOLUTION AS SELECT * FROM t;
CREATE VIEW evolving WITH SCHEMA EVOLUTION AS SELECT * FROM t;
CREATE VIEW listed (x, y) WITH SCHEMA EVOLUTION AS SELECT * FROM t;
DROP TABLE t;
CREATE TABLE t USING parquet AS SELECT 'x' AS b, 1.5D AS a, 3 AS c;

-- By default a view keeps its columns and their types.
SELECT * FROM compensated;
--> 1 | x
SELECT * FROM retyped;
--> 1.5 | x
SELECT * FROM evolving;
--> x | 1.5 | 3
-- A list of names fixes the columns, so only their types evolve.
SELECT x, y FROM listed;
--> 1.5 | x
-- BINDING refuses a cast that could lose something, and allows any other.
SELECT * FROM bound;
--> [CANNOT_UP_CAST_DATATYPE] The query of default.bound now gives `a` as DOUBLE, which does not fit in INT. Create the view again, or alter it WITH SCHEMA COMPENSATION. (line 1, pos 14)
-->   SELECT * FROM bound
-->                 ^
DROP TABLE t;
CREATE TABLE t USING parquet AS SELECT 2Y AS a, 7 AS b;
SELECT a, typeof(a), typeof(b) FROM bound;
--> 2 | int | string

-- ALTER VIEW changes the mode, and another query leaves it as it is.
ALTER VIEW compensated WITH SCHEMA TYPE EVOLUTION;
SELECT typeof(a) FROM compensated;
--> tinyint
ALTER VIEW evolving AS SELECT * FROM t WHERE a > 0;
SHOW CREATE TABLE evolving;
--> CREATE VIEW default.evolving
--> WITH SCHEMA EVOLUTION
--> AS SELECT * FROM t WHERE a > 0
ALTER VIEW t WITH SCHEMA BINDING;
--> [EXPECT_VIEW_NOT_TABLE.NO_ALTERNATIVE] WITH SCHEMA needs a view, and default.t is a table.

-- As in Spark, DROP TABLE drops a view too. DROP VIEW never drops a table.
DROP TABLE listed;
SHOW VIEWS LIKE 'listed';
DROP VIEW t;
--> [WRONG_COMMAND_FOR_OBJECT_TYPE] default.t is a table. Use DROP TABLE.
