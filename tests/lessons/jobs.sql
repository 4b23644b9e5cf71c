-- EXPLAIN takes the statement that a job is, and shows its write on top.
CREATE TABLE events AS SELECT id, id % 3 AS kind, array(id, -id) AS pair FROM range(6);
CREATE TABLE totals (n INT NOT NULL, label VARCHAR(3), kind INT) PARTITIONED BY (kind);
EXPLAIN INSERT OVERWRITE totals PARTITION (kind = 1) SELECT id, 'a' FROM events WHERE kind = 1;
--> == Physical Plan ==
--> Execute InsertIntoHadoopFsRelationCommand default.totals, parquet, Overwrite, [n, label, kind], Partitions: [kind=1]
--> +- Project [cast(id as int) AS n, a AS label, 1 AS kind]
-->    +- Filter (isnotnull(kind) AND (kind = 1))
-->       +- FileScan parquet default.events[id, kind] PushedFilters: [isnotnull(kind), (kind = 1)], Files: 1 of 1
EXPLAIN EXTENDED CREATE TABLE copy AS SELECT id FROM range(3);
--> == Parsed Logical Plan ==
--> SELECT id FROM range(3)
-->
--> == Analyzed Logical Plan ==
--> id: bigint
--> CreateDataSourceTableAsSelectCommand default.copy, parquet, Create, [id]
--> +- Project [id]
-->    +- Range (start=0, step=1, rows=3)
-->
--> == Optimized Logical Plan ==
--> CreateDataSourceTableAsSelectCommand default.copy, parquet, Create, [id]
--> +- Project [id]
-->    +- Range (start=0, step=1, rows=3)
-->
--> == Physical Plan ==
--> Execute CreateDataSourceTableAsSelectCommand default.copy, parquet, Create, [id]
--> +- Project [id]
-->    +- Range (start=0, step=1, rows=3)
EXPLAIN FORMATTED INSERT INTO totals SELECT 1, 'a', id FROM range(3);
--> == Physical Plan ==
--> Execute InsertIntoHadoopFsRelationCommand default.totals (3)
--> +- Project (2)
-->    +- Range (1)
-->
--> (1) Range
--> Arguments: (start=0, step=1, rows=3)
-->
--> (2) Project
--> Arguments: [1 AS n, a AS label, cast(id as int) AS kind]
-->
--> (3) Execute InsertIntoHadoopFsRelationCommand
--> Destination: default.totals
--> Format: parquet
--> Mode: Append
--> Columns: [n, label, kind]
--> Partitions: [kind]

-- It makes the statement's checks, and with ANALYZE those of each row. Nothing is written.
EXPLAIN INSERT INTO totals SELECT 1;
--> [INSERT_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS] default.totals takes the columns n, label, kind, and the query gives 1.
EXPLAIN CREATE TABLE events AS SELECT 1 AS id;
--> [TABLE_OR_VIEW_ALREADY_EXISTS] The table default.events already exists.
EXPLAIN ANALYZE INSERT INTO totals SELECT id, 'long', kind FROM events;
--> [EXCEED_LIMIT_LENGTH] A value is too long for `label`, which is varchar(3).
EXPLAIN ANALYZE INSERT INTO totals SELECT 1, 'a', id FROM range(3);
--> == Physical Plan ==
--> Execute InsertIntoHadoopFsRelationCommand default.totals, parquet, Append, [n, label, kind], Partitions: [kind]  [actual 3, <t> ms]
--> +- Project [1 AS n, a AS label, cast(id as int) AS kind]  [actual 3, <t> ms]
-->    +- Range (start=0, step=1, rows=3)  [actual 3, <t> ms]
-->
--> == Time ==
--> Planning: <t> ms
--> Execution: <t> ms
SELECT count(*) FROM totals;
--> 0

-- WITH may stand before INSERT. The query's own WITH hides its names.
WITH a AS (SELECT 1 AS n), b AS (SELECT 2 AS n)
INSERT INTO totals WITH a AS (SELECT n + 10 AS n FROM b) SELECT n, 'w', 0 FROM a;
SELECT * FROM totals;
--> 12 | w | 0

-- IF NOT EXISTS leaves a partition that is there.
INSERT OVERWRITE totals PARTITION (kind = 0) IF NOT EXISTS VALUES (7, 'new');
INSERT OVERWRITE totals PARTITION (kind = 5) IF NOT EXISTS VALUES (7, 'new');
SELECT * FROM totals ORDER BY kind;
--> 12 | w | 0
--> 7 | new | 5

-- The branches of a multi-insert share a FROM clause.
CREATE TABLE signs (n BIGINT);
FROM events LATERAL VIEW explode(pair) p AS member
INSERT OVERWRITE totals PARTITION (kind = 0) SELECT count(*), 'all'
INSERT OVERWRITE totals PARTITION (kind = 5) SELECT max(member), 'max' WHERE kind = 0 GROUP BY kind
INSERT INTO signs SELECT member ORDER BY member LIMIT 2;
SELECT * FROM totals ORDER BY kind;
--> 12 | all | 0
--> 3 | max | 5
SELECT * FROM signs ORDER BY n;
--> -5
--> -4

-- In Spark a branch sees what an earlier one wrote. Here they are committed together, so it must not
-- read that.
FROM signs INSERT INTO signs SELECT n * 10 INSERT INTO signs SELECT n * 100;
--> [UNSUPPORTED_FEATURE.MULTI_INSERT] An INSERT depends on default.signs, which an earlier one of the statement changes. Make them separate statements.
FROM range(-5, -3) INSERT INTO signs SELECT id * 10 INSERT INTO signs SELECT id * 100;
SELECT sum(n), count(*) FROM signs;
--> -999 | 6

-- If one fails, even at its last row, none has happened.
FROM range(400) INSERT OVERWRITE signs SELECT 0 INSERT INTO totals SELECT nullif(id, 399), 'x', 9;
--> [NOT_NULL_ASSERT_VIOLATION] `n` is NOT NULL, and a row has NULL for it.
SELECT sum(n), count(*) FROM signs;
--> -999 | 6
EXPLAIN FROM range(3) INSERT INTO signs SELECT id INSERT OVERWRITE DIRECTORY 'out' USING json SELECT id;
--> ==== Insert 1 of 2 ====
--> == Physical Plan ==
--> Execute InsertIntoHadoopFsRelationCommand default.signs, parquet, Append, [n]
--> +- Project [id AS n]
-->    +- Range (start=0, step=1, rows=3)
-->
--> ==== Insert 2 of 2 ====
--> == Physical Plan ==
--> Execute InsertIntoDataSourceDirCommand ./out, json, Overwrite, [id]
--> +- Project [id]
-->    +- Range (start=0, step=1, rows=3)

-- A directory gets a query's rows in place of its files. With no rows it still tells the columns.
INSERT OVERWRITE DIRECTORY 'out' USING csv OPTIONS (nullValue 'none') SELECT id, kind FROM events WHERE id < 2;
SELECT * FROM csv.`out` ORDER BY 1;
--> 0 | 0
--> 1 | 1
INSERT OVERWRITE LOCAL DIRECTORY 'out' STORED AS PARQUET SELECT id FROM events WHERE false;
SELECT count(id) FROM parquet.`out`;
--> 0
INSERT OVERWRITE DIRECTORY 'out' USING parquet SELECT * FROM parquet.`out`;
--> [UNSUPPORTED_OVERWRITE.PATH] The query reads files in ./out, so that cannot be overwritten.

-- LOAD DATA copies files as they are.
INSERT OVERWRITE DIRECTORY 'out' USING parquet SELECT 8 AS n, 'old' AS label;
LOAD DATA LOCAL INPATH 'out' INTO TABLE totals PARTITION (kind = 0);
LOAD DATA INPATH 'out/*.parquet' OVERWRITE INTO TABLE totals PARTITION (kind = 5);
--> Notice: The files at ./out/*.parquet were copied and are still there. Spark would move them.
SELECT * FROM totals ORDER BY kind, n;
--> 8 | old | 0
--> 12 | all | 0
--> 8 | old | 5
LOAD DATA LOCAL INPATH 'out' INTO TABLE totals;
--> [INVALID_PARTITION_SPEC] Give a value for each partition column of default.totals: kind.
LOAD DATA LOCAL INPATH 'nowhere' OVERWRITE INTO TABLE signs;
--> [PATH_NOT_FOUND] There is nothing at ./nowhere.
