-- INSERT converts values as Spark's ANSI rules do
CREATE TABLE t (i INT, m DECIMAL(4,1), s STRING, d DATE) USING parquet;
INSERT INTO t VALUES (1.9, 1.25, 5, TIMESTAMP'2024-02-29 23:00:00');
INSERT INTO t VALUES (3000000000, 1, 'a', NULL);
INSERT INTO t VALUES (1, 1000, 'a', NULL);
INSERT INTO t SELECT '1', 1, 'a', NULL;
INSERT INTO t VALUES (1, 1, 'a');
INSERT INTO t (s, i) VALUES ('listed', 2);
INSERT INTO t BY NAME SELECT 'named' AS S, 3 AS i;
INSERT INTO t BY NAME SELECT 3 AS nowhere;
INSERT INTO t (i, i) VALUES (1, 2);
SELECT * FROM t;

-- Structs are matched by position, or by name under BY NAME
CREATE TABLE t (id INT, s STRUCT<a: INT, b: INT>, xs ARRAY<STRUCT<a: INT, b: INT>>, m MAP<INT, STRUCT<a: INT, b: INT>>) USING parquet;
INSERT INTO t SELECT 1, named_struct('b', 1, 'a', 2), array(named_struct('b', 1, 'a', 2)), map(1, named_struct('b', 1, 'a', 2));
INSERT INTO t BY NAME SELECT 2 AS id, named_struct('b', 1, 'a', 2) AS s, array(named_struct('b', 1, 'a', 2), NULL) AS xs, map(1, named_struct('B', 1, 'A', 2)) AS m;
INSERT INTO t (id, s) SELECT 3, named_struct('b', 1, 'a', 2);
INSERT INTO t BY NAME SELECT 4 AS id, named_struct('a', 1, 'c', 2) AS s;
SELECT * FROM t;

-- A static overwrite replaces every partition that its clause matches
CREATE TABLE t (v INT, y INT, m STRING) USING parquet PARTITIONED BY (y, m);
INSERT INTO t VALUES (1, 2023, 'a'), (2, 2023, 'b'), (3, 2024, 'a'), (4, NULL, NULL), (5, 2025, '');
SHOW PARTITIONS t;
INSERT OVERWRITE t PARTITION (y = 2023, m) VALUES (6, 'c');
SELECT * FROM t;
INSERT OVERWRITE t PARTITION (y = '02024', m = 'a') VALUES (7);
SELECT v, m FROM t WHERE v <> 3;
INSERT OVERWRITE t PARTITION (y = 2023, m = 'c') SELECT 1 WHERE false;
SELECT * FROM t WHERE y = 2023;
INSERT OVERWRITE t VALUES (8, 2026, 'z');
SELECT * FROM t;
SHOW PARTITIONS t;

-- A dynamic overwrite replaces only the partitions that it writes
SET spark.sql.sources.partitionOverwriteMode=dynamic;
CREATE TABLE t (v INT, p STRING) USING parquet PARTITIONED BY (p);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, NULL);
INSERT OVERWRITE t VALUES (4, 'a'), (5, NULL), (6, 'c');
SELECT * FROM t;
INSERT OVERWRITE t SELECT 1, 'b' WHERE false;
INSERT OVERWRITE t SELECT v + 10, p FROM t WHERE p = 'c';
SELECT * FROM t;

-- A STORED AS table overwrites only the partitions that it writes
SET hive.exec.dynamic.partition.mode=nonstrict;
CREATE TABLE t (v INT) PARTITIONED BY (y INT, m STRING) STORED AS PARQUET;
INSERT INTO t VALUES (1, 2023, 'a'), (2, 2023, 'b'), (3, 2024, 'a');
INSERT OVERWRITE t PARTITION (y = 2023, m) VALUES (4, 'a');
SELECT * FROM t;
INSERT OVERWRITE t VALUES (5, 2024, 'a'), (6, 2025, 'a');
SELECT * FROM t;
INSERT OVERWRITE t PARTITION (y = 2023, m = 'b') SELECT 1 WHERE false;
SELECT * FROM t;
SHOW PARTITIONS t;

-- TIMESTAMP partitions are named in the session's zone
SET TIME ZONE 'Asia/Tokyo';
CREATE TABLE t (v INT, hr TIMESTAMP) USING parquet PARTITIONED BY (hr);
INSERT INTO t VALUES (1, TIMESTAMP'2021-03-04 05:00:00'), (2, TIMESTAMP'2021-03-04 14:00:00'), (3, TIMESTAMP'2021-03-03 20:00:00');
SHOW PARTITIONS t;
INSERT OVERWRITE t PARTITION (hr = '2021-03-04 05:00:00') VALUES (4);
ALTER TABLE t DROP PARTITION (hr = '2021-03-04 14:00:00');
SELECT * FROM t;
SELECT v FROM t WHERE hr = TIMESTAMP'2021-03-03 11:00:00Z';
TRUNCATE TABLE t PARTITION (hr = '2021-03-03 20:00:00');
SELECT * FROM t;

-- Partitions are added, dropped and truncated
CREATE TABLE t (v INT, y INT, m STRING) USING parquet PARTITIONED BY (y, m);
INSERT INTO t VALUES (1, 2023, 'a'), (2, 2023, 'b'), (3, 2024, 'a'), (4, 2024, 'A b'), (5, 2025, NULL);
ALTER TABLE t ADD PARTITION (y = 2026, m = 'x');
ALTER TABLE t ADD PARTITION (y = 2026, m = 'x');
ALTER TABLE t ADD IF NOT EXISTS PARTITION (y = 2026, m = 'x');
ALTER TABLE t DROP PARTITION (y = 2023);
ALTER TABLE t DROP PARTITION (y = 2023);
ALTER TABLE t DROP PARTITION (y = 2025, m = NULL);
TRUNCATE TABLE t PARTITION (y = 2024, m = 'a');
SHOW PARTITIONS t;
SELECT * FROM t;
TRUNCATE TABLE t;
SHOW PARTITIONS t;
SELECT count(*) AS n FROM t;

-- CTAS puts partition columns last
CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT id % 2 AS p, id AS v, 1.50 AS m FROM range(3);
INSERT INTO t VALUES (7, 2.25, 1);
SELECT *, typeof(struct(*)) AS types FROM t;
CREATE TABLE t USING parquet AS SELECT 1 AS a;
CREATE TABLE IF NOT EXISTS t USING parquet AS SELECT 1 AS a;
CREATE TABLE u USING parquet AS SELECT 1 AS a, 2 AS A;
CREATE TABLE u USING parquet AS SELECT CAST(string(id) || 'x' AS INT) AS a FROM range(2);
SELECT * FROM u;
SELECT count(*) AS n FROM t;

-- Added columns are NULL in older files
CREATE TABLE p (a INT, k INT) USING parquet PARTITIONED BY (k);
CREATE TABLE j (a INT) USING json;
CREATE TABLE c (a INT) USING csv;
INSERT INTO p VALUES (1, 1);
INSERT INTO j VALUES (1);
INSERT INTO c VALUES (1);
ALTER TABLE p ADD COLUMNS (b STRING);
ALTER TABLE j ADD COLUMNS (b STRING);
ALTER TABLE c ADD COLUMNS (b STRING);
ALTER TABLE p ADD COLUMNS (A INT);
INSERT INTO p VALUES (2, 'x', 1);
INSERT INTO j VALUES (2, 'x');
INSERT INTO c VALUES (2, 'x');
SELECT * FROM p;
SELECT * FROM j;
SELECT * FROM c;

-- A renamed table keeps its rows, and a dropped one leaves none behind
CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT 1 AS v, 'a' AS p;
CREATE TABLE other USING parquet AS SELECT 5 AS v;
ALTER TABLE t RENAME TO other;
ALTER TABLE t RENAME TO moved;
CREATE TABLE t (v INT, p STRING) USING parquet PARTITIONED BY (p);
INSERT INTO moved VALUES (2, 'a');
SELECT * FROM t;
SELECT * FROM moved;
DROP TABLE moved;
CREATE TABLE moved (v INT, p STRING) USING parquet PARTITIONED BY (p);
SELECT * FROM moved;

-- An external table's files outlive it
CREATE TABLE t (v INT, p INT) USING parquet PARTITIONED BY (p) LOCATION '${dir}/t';
INSERT INTO t VALUES (1, 1), (2, 2), (3, 3);
INSERT OVERWRITE t PARTITION (p = 1) VALUES (4);
ALTER TABLE t DROP PARTITION (p = 2);
SELECT * FROM t;
SELECT * FROM parquet.`${dir}/t`;
TRUNCATE TABLE t;
DROP TABLE t;
SELECT * FROM parquet.`${dir}/t`;

-- CHAR is padded and VARCHAR is bounded
CREATE TABLE t (c CHAR(4), v VARCHAR(3), s STRUCT<c: CHAR(3)>, a ARRAY<CHAR(2)>, m MAP<CHAR(2), VARCHAR(2)>) USING parquet;
INSERT INTO t VALUES ('ab', 'x    ', named_struct('c', 'a'), array('a', NULL), map('k', 'v'));
INSERT INTO t (c) VALUES ('abcde');
INSERT INTO t (v) VALUES ('abcd');
INSERT INTO t (s) VALUES (named_struct('c', 'abcd'));
INSERT INTO t (a) VALUES (array('abc'));
INSERT INTO t (m) VALUES (map('k', 'abc'));
SELECT *, length(c) AS n, c = 'ab' AS e, c IN ('ab ', 'x') AS i, c LIKE 'ab' AS l, v = 'x' AS w, s.c = 'a' AS f FROM t;
CREATE TABLE u USING parquet AS SELECT c, v, s, c || '' AS plain FROM t;
INSERT INTO u VALUES ('z', 'z', named_struct('c', 'z'), 'z');
INSERT INTO u (c) VALUES ('abcde');
SELECT *, c = 'z' AS e, plain = 'ab' AS p FROM u;
SELECT c, c = 'ab' AS e FROM (SELECT c FROM t UNION ALL SELECT c FROM u);
SELECT c, c = 'ab' AS e FROM (SELECT c FROM t UNION ALL SELECT 'ab');
CREATE VIEW w AS SELECT c FROM t;
SELECT c = 'ab' AS e FROM w;
SELECT count(*) AS n FROM t JOIN u ON t.c = u.c;

-- CHAR as a partition column
CREATE TABLE t (v INT, p CHAR(3)) USING parquet PARTITIONED BY (p);
INSERT INTO t VALUES (1, 'a');
INSERT INTO t PARTITION (p = 'b') VALUES (2);
INSERT INTO t PARTITION (p = 'long') VALUES (3);
INSERT OVERWRITE t PARTITION (p = 'a') VALUES (4);
SELECT v, p || '|' AS p FROM t WHERE p IN ('a', 'b');
ALTER TABLE t DROP PARTITION (p = 'b');
SELECT v FROM t;

-- A view keeps its columns, its database and its zone
CREATE DATABASE d;
CREATE TABLE t USING parquet AS SELECT 1 AS a, 2 AS b;
CREATE TABLE d.t USING parquet AS SELECT 3 AS a, 4 AS b;
SET TIME ZONE 'Asia/Tokyo';
CREATE VIEW v AS SELECT *, hour(timestamp_seconds(a)) AS h FROM t;
CREATE TEMPORARY VIEW tv AS SELECT *, hour(timestamp_seconds(a)) AS h FROM t;
SET TIME ZONE 'UTC';
ALTER TABLE t ADD COLUMNS (c INT);
USE d;
CREATE TEMPORARY VIEW t AS SELECT 5 AS a, 6 AS b;
SELECT *, hour(timestamp_seconds(a)) AS here FROM default.v;
SELECT * FROM tv;
CREATE VIEW w AS SELECT * FROM t;
DROP VIEW t;
USE default;
DROP TABLE t;
SELECT * FROM v;
CREATE TABLE t USING parquet AS SELECT 7 AS b, 8 AS a;
SELECT * FROM v;
DROP TABLE t;
CREATE TABLE t USING parquet AS SELECT 7 AS b;
SELECT * FROM v;

-- Views are replaced, and cannot be written or read themselves
CREATE VIEW v (x, y) AS SELECT 1, 2;
CREATE VIEW w AS SELECT x + y AS z FROM v;
CREATE OR REPLACE VIEW v AS SELECT 10 AS y, 20 AS x, 30 AS other;
SELECT * FROM w;
CREATE OR REPLACE VIEW v AS SELECT z AS x, z AS y FROM w;
CREATE VIEW u (x) AS SELECT 1, 2;
INSERT INTO v VALUES (1, 2, 3);
SELECT * FROM v;

-- Partition values keep their types, however they are spelled
CREATE TABLE t (v INT, d DATE, m DECIMAL(4,1), b BOOLEAN) USING parquet PARTITIONED BY (d, m, b);
INSERT INTO t VALUES (1, DATE'2024-01-02', 1.5, true), (2, DATE'2024-01-03', 2, false);
INSERT INTO t PARTITION (d = DATE'2024-01-02', m = 1.5, b = true) VALUES (3);
INSERT INTO t PARTITION (d = 'x', m = 1.5, b = true) VALUES (4);
INSERT INTO t PARTITION (m = 2.0, b, d = '2024-01-03') VALUES (5, false);
SELECT * FROM t;
INSERT OVERWRITE t PARTITION (d = '2024-01-02', m = 1.5, b = true) VALUES (6);
SELECT * FROM t;
SHOW PARTITIONS t;

-- A failed write leaves the table as it was
CREATE TABLE t (v INT, p INT) USING parquet PARTITIONED BY (p);
INSERT INTO t VALUES (1, 1);
INSERT INTO t SELECT 1 DIV (2 - id), 2 FROM range(4);
INSERT INTO t PARTITION (nowhere = 1) VALUES (1);
INSERT INTO t PARTITION (p = 1) (v, p) VALUES (1, 1);
SELECT * FROM t;
INSERT INTO t SELECT v + 1, p FROM t;
SELECT * FROM t;
