CREATE TABLE staff USING parquet AS SELECT * FROM VALUES ('Ann', 1, 30), ('Bo', 1, 50), ('Cy', 2, 70), ('Di', NULL, 10) AS t(name, team, pay);

-- Arguments and the result are cast. Arguments may be named, or left to their defaults.
CREATE FUNCTION raised(pay INT, percent INT DEFAULT 10 COMMENT 'of the pay') RETURNS INT COMMENT 'A new pay' RETURN pay * (100 + percent) / 100;
SELECT raised('50'), raised(50, 1), raised(percent => 100, pay => 4), default.raised(NULL);
--> 55 | 50 | 8 | NULL
SELECT raised();
--> [WRONG_NUM_ARGS.WITHOUT_SUGGESTION] `spark_catalog.default.raised` takes (pay, percent), but is given 0 arguments. (line 1, pos 7)
-->   SELECT raised()
-->          ^
SELECT raised(percent => 1);
--> [REQUIRED_PARAMETER_NOT_FOUND] `spark_catalog.default.raised` needs a value for `pay`. (line 1, pos 7)
-->   SELECT raised(percent => 1)
-->          ^
DESCRIBE FUNCTION EXTENDED raised;
--> Function:      spark_catalog.default.raised
--> Type:          SCALAR
--> Input:         pay     INT
-->                percent INT DEFAULT 10 'of the pay'
--> Returns:       INT
--> Comment:       A new pay
--> Deterministic: true
--> Data Access:   CONTAINS SQL
--> Configs:       spark.sql.ansi.enabled=true
-->                spark.sql.session.timeZone=UTC
--> Create Time:   <time>
--> Body:          pay * (100 + percent) / 100

-- An argument is computed once, however often the body reads it.
CREATE FUNCTION gap(x DOUBLE) RETURN x - x;
SELECT max(abs(gap(rand()))) AS most FROM range(100);
--> 0.0

-- A body may be a query. Its columns hide the parameters, which the function's name still reaches.
CREATE FUNCTION payroll(team INT) RETURN SELECT sum(pay) FROM staff WHERE team = payroll.team;
SELECT name, payroll(team), payroll(2) FROM staff ORDER BY name;
--> Ann | 80 | 70
--> Bo | 80 | 70
--> Cy | 70 | 70
--> Di | NULL | 70
-- It can be called in every clause, and on an aggregate or a window function.
SELECT payroll(team) AS total, payroll(min(team) + 1) AS next FROM staff WHERE payroll(team) > pay OR name = 'Cy' GROUP BY payroll(team) HAVING payroll(max(team)) > 0 ORDER BY total;
--> 70 | NULL
--> 80 | 70
SELECT name, payroll(row_number() OVER (ORDER BY name)) AS p FROM staff ORDER BY name;
--> Ann | 80
--> Bo | 70
--> Cy | NULL
--> Di | NULL
SELECT a.name, b.id FROM staff a LEFT JOIN range(80, 81) b ON payroll(a.team) = b.id ORDER BY 1;
--> Ann | 80
--> Bo | 80
--> Cy | NULL
--> Di | NULL
CREATE FUNCTION is_staffed(x INT) RETURN x IN (SELECT team FROM staff);
SELECT id FROM range(4) WHERE is_staffed(id) ORDER BY id;
--> 1
--> 2
-- Outside a query, a body has no rows to aggregate.
CREATE FUNCTION total(x INT) RETURN x + count(*);
--> [USER_DEFINED_FUNCTIONS.CANNOT_CONTAIN_COMPLEX_FUNCTIONS] A scalar function can have aggregates and window functions only in a query.

-- A table function stands in FROM. With LATERAL, its arguments read the tables before it.
CREATE FUNCTION best(wanted INT) RETURNS TABLE (who STRING) RETURN SELECT name FROM staff WHERE team = wanted ORDER BY pay DESC LIMIT 1;
SELECT best.who FROM best(1);
--> Bo
SELECT id, who FROM range(1, 4) LEFT JOIN LATERAL best(id) ORDER BY id;
--> 1 | Bo
--> 2 | Cy
--> 3 | NULL
SELECT * FROM best((SELECT max(team) FROM staff));
--> Cy
CREATE TEMPORARY FUNCTION twice(x DOUBLE) RETURNS TABLE RETURN SELECT x AS y UNION ALL SELECT x;
SELECT count(DISTINCT y) AS draws FROM twice(rand());
--> 1
SELECT best(1);
--> [NOT_A_SCALAR_FUNCTION] `spark_catalog.default.best` returns a table, so it belongs in FROM. (line 1, pos 7)
-->   SELECT best(1)
-->          ^
SELECT * FROM raised(1);
--> [NOT_A_TABLE_FUNCTION] `spark_catalog.default.raised` returns a value, so it cannot stand in FROM.

-- A function keeps the settings and the database that it was made under, and sees no later
-- temporary object.
SET spark.sql.ansi.enabled = false;
CREATE FUNCTION ratio(a INT, b INT) RETURN a / b;
SET spark.sql.ansi.enabled = true;
CREATE TEMPORARY VIEW staff AS SELECT 1 AS team, 0 AS pay;
CREATE DATABASE other;
USE other;
SELECT default.ratio(1, 0), default.payroll(1);
--> NULL | 80

-- Nothing permanent may read what is temporary.
CREATE FUNCTION headcount() RETURN SELECT count(*) FROM staff;
--> [INVALID_TEMP_OBJ_REFERENCE] The function other.headcount would outlast the temporary view staff that it reads.
CREATE VIEW doubled AS SELECT * FROM twice(1);
--> [INVALID_TEMP_OBJ_REFERENCE] The view other.doubled would outlast the temporary function twice that it reads.

-- A function follows the functions that it calls, but cannot come to call itself.
CREATE FUNCTION inner_one() RETURN 1;
CREATE FUNCTION outer_one() RETURN inner_one() + 1;
CREATE OR REPLACE FUNCTION inner_one() RETURN 10;
SELECT outer_one();
--> 11
CREATE OR REPLACE FUNCTION inner_one() RETURN outer_one();
--> [CYCLIC_FUNCTION_REFERENCE] A function cannot call itself: other.inner_one -> other.outer_one -> other.inner_one. This is in the function other.outer_one. (line 1, pos 0)
-->   inner_one() + 1
-->   ^

-- A built-in function comes first, then a temporary one, and then one of the current database.
CREATE TEMPORARY FUNCTION abs(x INT) RETURN 42;
--> Notice: `abs` calls the built-in function of that name. Call this one as session.abs.
CREATE TEMPORARY FUNCTION inner_one() RETURN 20;
SELECT abs(-1), builtin.abs(-1), session.abs(-1), inner_one(), other.inner_one(), outer_one();
--> 1 | 1 | 42 | 20 | 10 | 11
SHOW USER FUNCTIONS;
--> abs
--> inner_one
--> spark_catalog.other.inner_one
--> spark_catalog.other.outer_one
--> twice
DROP FUNCTION inner_one;
--> [EXPECT_PERSISTENT_FUNCTION_NOT_TEMP] `inner_one` is a temporary function, and DROP FUNCTION takes a permanent one.
DROP TEMPORARY FUNCTION inner_one;

-- Functions go with their database.
USE default;
DROP DATABASE other;
--> [SCHEMA_NOT_EMPTY] `other` still holds the function inner_one. Add CASCADE to drop it too.
DROP DATABASE other CASCADE;
CREATE DATABASE other;
SHOW USER FUNCTIONS IN other LIKE '*one';

CREATE FUNCTION shout AS 'org.example.Shout';
--> [UNSUPPORTED_FEATURE] costql does not support a function that is a Java class, since it has no JVM. Define it in SQL, with parameters and RETURN.
CREATE FUNCTION shout(text STRING) RETURNS STRING LANGUAGE PYTHON AS $$ return text.upper() $$;
--> [UNSUPPORTED_FEATURE] costql does not support functions in the language PYTHON, since it runs only SQL.
