-- A script is one statement, from BEGIN to END. Its result is that of its last query.
BEGIN DECLARE n INT DEFAULT 1; SELECT 'first'; SET n = n + 1; SELECT n; SET n = 0; END;
--> 2
BEGIN END;

-- Its variables end with their block, and hide those around them. A label reaches the hidden ones.
DECLARE n = 'session';
BEGIN a: BEGIN DECLARE n = 'a'; b: BEGIN DECLARE n = 'b'; SET a.n = 'A'; SELECT n, a.n, session.n; END b; END a; END;
--> b | A | session
SELECT n;
--> session

-- The text of EXECUTE IMMEDIATE sees only the session's variables. Views and functions see the script's.
CREATE TEMPORARY VIEW of_session AS SELECT n AS seen;
CREATE TEMPORARY FUNCTION session_n() RETURN n;
BEGIN DECLARE n = 'local'; DECLARE got STRING; EXECUTE IMMEDIATE 'SELECT n || ?' INTO got USING n; SELECT got, seen, session_n() FROM of_session; END;
--> sessionlocal | local | local

-- IF and CASE choose a branch. A condition may be a subquery, and NULL counts as false.
BEGIN IF 1 > 2 THEN SELECT 'if'; ELSEIF (SELECT count(*) FROM range(3)) = CASE WHEN true THEN 3 END THEN SELECT 'elseif'; ELSE SELECT 'else'; END IF; END;
--> elseif
BEGIN CASE 1 + 1 WHEN 1 THEN SELECT 'one'; WHEN 2 THEN SELECT 'two'; END CASE; END;
--> two
BEGIN CASE WHEN false THEN SELECT 'when'; ELSE SELECT 'else'; END CASE; END;
--> else
BEGIN DECLARE unknown BOOLEAN; IF unknown THEN SELECT 'if'; ELSE SELECT 'else'; END IF; END;
--> else
BEGIN IF 1 THEN SELECT 1; END IF; END;
--> [INVALID_BOOLEAN_STATEMENT] A script's condition must be a BOOLEAN.

-- LEAVE ends the statement with its label, and ITERATE starts that loop's next round.
BEGIN DECLARE i, odd INT DEFAULT 0; up: WHILE i < 6 DO SET i = i + 1; IF i % 2 = 0 THEN ITERATE up; END IF; SET odd = odd + i; END WHILE up; SELECT odd; END;
--> 9
BEGIN DECLARE i = 0; a: LOOP LOOP SET i = i + 1; IF i = 3 THEN LEAVE a; END IF; END LOOP; END LOOP; SELECT i; END;
--> 3
BEGIN DECLARE i = 0; a: REPEAT SET i = i + 1; ITERATE a; UNTIL i >= 2 END REPEAT; SELECT i; END;
--> 2

-- FOR reads its query first. Each statement sees what the earlier ones wrote.
CREATE TABLE squares (root BIGINT, square BIGINT) USING parquet;
BEGIN DECLARE target = 'squares'; FOR r AS SELECT id FROM range(1, 4) DO INSERT INTO IDENTIFIER(target) VALUES (r.id, id * id); END FOR; SELECT sum(square) FROM squares; END;
--> 14

-- An error ends the script, and undoes nothing.
BEGIN INSERT INTO squares VALUES (4, 16); SELECT 1 / 0; INSERT INTO squares VALUES (5, 25); END;
--> [DIVIDE_BY_ZERO] Division by zero. Use `try_divide` to get NULL instead.
SELECT count(*) FROM squares;
--> 4

-- A handler ends only its own block. The one that names the error most exactly is taken.
BEGIN DECLARE note = ''; BEGIN DECLARE EXIT HANDLER FOR SQLEXCEPTION SET note = 'any'; DECLARE EXIT HANDLER FOR DIVIDE_BY_ZERO SET note = 'zero'; SELECT 1 / 0; SET note = 'none'; END; SELECT note; END;
--> zero
BEGIN DECLARE EXIT HANDLER FOR UNRESOLVED_COLUMN SELECT 'caught'; SELECT missing; END;
--> caught

-- A mistake in the grammar is found before anything runs.
BEGIN DROP TABLE squares; SELECT 1 +; END;
--> [PARSE_SYNTAX_ERROR] Syntax error at the end of the statement: expected an expression.
BEGIN DROP TABLE squares; a: LOOP LEAVE b; END LOOP; END;
--> [INVALID_LABEL_USAGE.DOES_NOT_EXIST] No statement around this one has the label `b`.
BEGIN DROP TABLE squares; DECLARE late INT; END;
--> [INVALID_VARIABLE_DECLARATION.ONLY_AT_BEGINNING] In a script, DECLARE may only stand at the start of a BEGIN ... END.
BEGIN DROP TABLE squares; a: BEGIN SELECT 1; END b; END;
--> [LABELS_MISMATCH] The END of `a` has the label `b`.
BEGIN DECLARE EXIT HANDLER FOR SQLSTATE '22012' SELECT 1; DROP TABLE squares; END;
--> [UNSUPPORTED_FEATURE] costql does not support a handler for SQLSTATE. Name the error's class.
BEGIN ATOMIC DROP TABLE squares; END;
--> [UNSUPPORTED_FEATURE] costql does not support transactions.
SELECT count(*) FROM squares;
--> 4
EXECUTE IMMEDIATE 'BEGIN SELECT 1; END';
--> [SQL_SCRIPT_IN_EXECUTE_IMMEDIATE] EXECUTE IMMEDIATE cannot run a BEGIN ... END.

-- A script stays whole whatever stands around its BEGIN, and a column may have that name.
BEGIN/* tight */ SELECT 1; SELECT 2; END;
--> 2
`a label`: /* remark */ BEGIN SELECT 1; SELECT 3; END;
--> 3
BEGIN (SELECT 1); BEGIN NOT ATOMIC END; SELECT 4; END;
--> 4
BEGIN SELECT begin FROM VALUES (5) AS t (begin) WHERE t.begin IS NOT NULL; END;
--> 5
