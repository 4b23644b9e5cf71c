-- Most jobs were written for Spark 3, where ANSI mode is off.
SET spark.sql.ansi.enabled = false;

-- Integers wrap around. A division by zero and a decimal that does not fit are NULL.
SELECT 2147483647 + 1, 127Y * 2Y, abs(-128Y), round(127Y, -1), 1 / 0, 1 % 0, 1 DIV 0,
       99999999999999999999999999999999999999 + 1;
--> -2147483648 | -2 | -128 | -126 | NULL | NULL | NULL | NULL

-- A cast gives NULL for a malformed string, though an integer may have a fraction.
SELECT CAST('x' AS INT), CAST('1.9' AS INT), CAST('1e2' AS INT), CAST('128' AS TINYINT),
       CAST(array('1', 'x') AS ARRAY<INT>);
--> NULL | 1 | NULL | NULL | [1, null]

-- An integer wraps, and a float stops at the end of the range. `try_cast` keeps the ANSI rules.
SELECT CAST(300 AS TINYINT), CAST(1e10 AS INT), try_cast(300 AS TINYINT), try_cast('1.9' AS INT);
--> 44 | 2147483647 | NULL | NULL

-- Some casts exist only in this mode, and that of a map's key to what may be NULL does not.
SELECT hex(CAST(258 AS BINARY)), CAST(DATE '2020-01-02' AS INT);
--> 00000102 | NULL
SELECT CAST(map('1', 2) AS MAP<INT, INT>);
--> [DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION] Cannot cast "{1 -> 2}" from MAP<STRING, INT> to MAP<INT, INT>. (line 1, pos 12)
-->   SELECT CAST(map('1', 2) AS MAP<INT, INT>)
-->               ^

-- In arithmetic a string is a DOUBLE. In a comparison it takes the other side's type, so that
-- '1.5' equals 1. In IN, CASE and UNION, the other side becomes a string.
SELECT '1' + 1, '1.5' = 1, '1.5' = 1.5, 1 IN ('1.0'), '1.0' IN (SELECT 1), coalesce(1, 'a');
--> 2.0 | true | true | false | false | 1

-- Each UNION widens in turn, so the 1 is a decimal before it is a string.
SELECT 1 AS a UNION ALL SELECT 2.5 UNION ALL SELECT 'a' ORDER BY a;
--> 1.0
--> 2.5
--> a

-- A BOOLEAN may equal a number, but a string is no condition.
SELECT true = 1, false = 0.0, true = 2;
--> true | true | false
SELECT 1 WHERE 'true';
--> [DATATYPE_MISMATCH.FILTER_NOT_BOOLEAN] WHERE needs a BOOLEAN, but "true" is STRING.

-- The optimizer may not look through a cast that wraps: 257 is 1 as a TINYINT.
SELECT id FROM range(300) WHERE CAST(id AS TINYINT) = 1 ORDER BY id;
--> 1
--> 257

-- A sum wraps too, or is NULL. A subtotal that is NULL is not skipped in the total.
SELECT sum(a) FROM VALUES (9223372036854775807), (2) t(a);
--> -9223372036854775807
SELECT k, sum(a) FROM VALUES (1, 99999999999999999999999999999999999999), (1, 1), (2, 1) t(k, a)
GROUP BY ROLLUP(k) ORDER BY k;
--> NULL | NULL
--> 1 | NULL
--> 2 | 1

-- Functions give NULL for bad values, but intervals keep their errors.
SELECT array(1)[5], element_at(array(1), 5), to_date('x', 'yyyy'), make_date(2020, 13, 1),
       next_day(DATE '2020-01-01', 'x'), size(CAST(NULL AS ARRAY<INT>));
--> NULL | NULL | NULL | NULL | NULL | -1
SELECT INTERVAL 1 DAY / 0;
--> [INTERVAL_DIVIDED_BY_ZERO] An interval cannot be divided by zero.

-- A view keeps the mode that it was made in, whoever reads it.
CREATE VIEW lenient AS SELECT 1 / id AS a FROM range(1);
SET spark.sql.ansi.enabled = true;
CREATE TEMPORARY VIEW checked AS SELECT 1 / id AS a FROM range(1);
SELECT * FROM lenient;
--> NULL
SET spark.sql.ansi.enabled = false;
SELECT * FROM checked;
--> [DIVIDE_BY_ZERO] Division by zero. Use `try_divide` to get NULL instead.

-- A small decimal is written with an exponent, also inside another value, but not by `try_cast`.
SELECT string(CAST(0 AS DECIMAL(20, 10))), string(-0.000000150), string(0.0000010), string(12.50000000), try_cast(0.0000001 AS STRING);
--> 0E-10 | -1.50E-7 | 0.0000010 | 12.50000000 | 0.0000001
SELECT string(array(named_struct('a', 0.0000001), NULL)), concat(0.00000000, ''), string(map(0.0000001, 0.0000002));
--> [{1E-7}, null] | 0E-8 | {1E-7 -> 2E-7}
