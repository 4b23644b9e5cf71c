-- COLLATE says how strings are compared, sorted and grouped.

CREATE TEMPORARY VIEW words AS
SELECT * FROM VALUES (1, 'b'), (2, 'A'), (3, 'a'), (4, 'B '), (5, NULL) AS t(id, word);

SELECT 'a' COLLATE UTF8_LCASE = 'A', 'a' < collate('B', 'utf8_lcase'), 'a ' COLLATE UTF8_BINARY_RTRIM = 'a',
  'B' IN ('a' COLLATE UTF8_LCASE, 'b'), 'B' COLLATE UTF8_LCASE BETWEEN 'a' AND 'c';
--> true | true | true | true | true
SELECT id FROM words WHERE word COLLATE UTF8_LCASE_RTRIM IN ('b', 'c') ORDER BY id;
--> 1
--> 4
SELECT word FROM words ORDER BY word COLLATE UTF8_LCASE DESC, id;
--> B
--> b
--> A
--> a
--> NULL
SELECT min(id), count(*) FROM words GROUP BY word COLLATE UTF8_LCASE ORDER BY 1;
--> 1 | 1
--> 2 | 2
--> 4 | 1
--> 5 | 1
SELECT count(DISTINCT word COLLATE UTF8_LCASE_RTRIM), count(word COLLATE UTF8_LCASE) FROM words;
--> 2 | 4
SELECT id, count(*) OVER (PARTITION BY word COLLATE UTF8_LCASE) FROM words WHERE id < 4 ORDER BY id;
--> 1 | 1
--> 2 | 2
--> 3 | 2

-- One side's COLLATE holds for both, also in a join or a correlated subquery.
SELECT a.id, b.id FROM words a JOIN words b ON a.word = b.word COLLATE UTF8_LCASE AND a.id < b.id;
--> 2 | 3
SELECT id, (SELECT count(*) FROM words b WHERE b.word = a.word COLLATE UTF8_LCASE) FROM words a ORDER BY id;
--> 1 | 1
--> 2 | 2
--> 3 | 2
--> 4 | 1
--> 5 | 0
SELECT 'a' COLLATE UTF8_LCASE = 'A' COLLATE UTF8_BINARY;
--> [COLLATION_MISMATCH.EXPLICIT] A comparison cannot have the collations UTF8_LCASE and UTF8_BINARY. Keep one COLLATE. (line 1, pos 7)
-->   SELECT 'a' COLLATE UTF8_LCASE = 'A' COLLATE UTF8_BINARY
-->          ^

-- A column keeps its collation, until another COLLATE or a cast replaces it.
CREATE TABLE caseless USING parquet AS SELECT id, word COLLATE UTF8_LCASE AS word FROM words;
SELECT word = 'A', word COLLATE UTF8_BINARY = 'A', string(word) = 'A', upper(word COLLATE UTF8_BINARY),
  collation(word), typeof(word), collation(string(word))
FROM caseless WHERE id = 3;
--> true | false | false | A | SYSTEM.BUILTIN.UTF8_LCASE | string collate UTF8_LCASE | SYSTEM.BUILTIN.UTF8_BINARY
SELECT count(*) FROM (SELECT DISTINCT word COLLATE system.builtin.utf8_lcase FROM words);
--> 4
SELECT collation('a'), collation(NULL), string('a' COLLATE UTF8_LCASE) = 'A';
--> SYSTEM.BUILTIN.UTF8_BINARY | SYSTEM.BUILTIN.UTF8_BINARY | false

-- What would not follow the collation is refused.
SELECT contains('a' COLLATE UTF8_LCASE, 'A');
--> [UNSUPPORTED_FEATURE.COLLATION] `collate(a)` has the collation UTF8_LCASE, so costql can only select, count, sort and group by it, and compare it with constants and with its like. A cast to STRING drops the collation.
SELECT filter(array('a'), x -> x COLLATE UTF8_LCASE = 'A');
--> [UNSUPPORTED_FEATURE.COLLATION] costql cannot follow COLLATE in VALUES, in a lambda or in a constant. Apply it to a column.
SELECT * FROM VALUES ('a' COLLATE UTF8_LCASE);
--> [UNSUPPORTED_FEATURE.COLLATION] costql cannot follow COLLATE in VALUES, in a lambda or in a constant. Apply it to a column.
SELECT 'a' COLLATE UNICODE_CI;
--> [UNSUPPORTED_FEATURE.COLLATION] costql has no collation UNICODE_CI. It has UTF8_BINARY and UTF8_LCASE, each also with _RTRIM. (line 1, pos 7)
-->   SELECT 'a' COLLATE UNICODE_CI
-->          ^

-- A type that RETURNS declares has no collation. One that it leaves to the body keeps the body's.
CREATE TEMPORARY FUNCTION declared(x STRING) RETURNS STRING RETURN x COLLATE UTF8_LCASE;
CREATE TEMPORARY FUNCTION inferred(x STRING) RETURN x COLLATE UTF8_LCASE;
SELECT declared(s) = 'A', inferred(s) = 'A' FROM VALUES ('a') AS t(s);
--> false | true
CREATE TEMPORARY FUNCTION declared_rows() RETURNS TABLE (s STRING) RETURN SELECT 'a' COLLATE UTF8_LCASE;
CREATE TEMPORARY FUNCTION inferred_rows() RETURNS TABLE RETURN SELECT 'a' COLLATE UTF8_LCASE AS t;
SELECT s = 'A', t = 'A' FROM declared_rows(), inferred_rows();
--> false | true
