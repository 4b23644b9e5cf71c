-- A STORED AS table overwrites only the partitions that it writes, as in Hive.
CREATE TABLE h (id INT) PARTITIONED BY (a INT, b INT) STORED AS PARQUET;
INSERT INTO h VALUES (1, 1, 1), (2, 1, 2), (3, 2, 1);
INSERT OVERWRITE h PARTITION (a = 1, b) VALUES (4, 1);
INSERT OVERWRITE h VALUES (5, 3, 3);
INSERT OVERWRITE h SELECT * FROM h WHERE false;
SELECT * FROM h ORDER BY id;
--> 2 | 1 | 2
--> 3 | 2 | 1
--> 4 | 1 | 1
--> 5 | 3 | 3

-- A partition that is named in full is replaced even by no rows.
INSERT OVERWRITE h PARTITION (a = 3, b = 3) SELECT 1 WHERE false;
SELECT id FROM h ORDER BY id;
--> 2
--> 3
--> 4
SHOW CREATE TABLE h;
--> CREATE TABLE default.h (
-->   id INT,
-->   a INT,
-->   b INT)
--> STORED AS parquet
--> PARTITIONED BY (a, b)

-- BY NAME matches the fields of structs by name too, at any depth.
CREATE TABLE s (p STRUCT<a: INT, b: BIGINT>, l ARRAY<STRUCT<a: INT, b: STRING>>, m MAP<STRUCT<a: INT, b: INT>, STRUCT<a: INT, b: INT>>);
INSERT OVERWRITE s BY NAME SELECT array(named_struct('b', 'two', 'a', 1), NULL) AS l, named_struct('B', 2, 'a', 1) AS p,
  map(named_struct('b', 2, 'a', 1), named_struct('b', 4, 'a', 3)) AS m;
SELECT * FROM s;
--> {1, 2} | [{1, two}, null] | {{1, 2} -> {3, 4}}
INSERT INTO s BY NAME SELECT named_struct('b', 2) AS p;
--> [INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_FIND_DATA] The query gives no field `p`.`a`.
INSERT INTO s BY NAME SELECT named_struct('b', 2, 'a', 1, 'c', 3) AS p;
--> [INCOMPATIBLE_DATA_FOR_TABLE.EXTRA_STRUCT_FIELDS] `p` has no one field `c`.
INSERT INTO s BY NAME SELECT named_struct('a', 1, 'A', 2) AS p;
--> [INCOMPATIBLE_DATA_FOR_TABLE.AMBIGUOUS_COLUMN_NAME] The query gives `p`.`a` twice.

-- A list of columns takes fields by position.
INSERT OVERWRITE s (p) SELECT named_struct('b', 2, 'a', 1);
SELECT p FROM s;
--> {2, 1}

-- A TIMESTAMP partition is named by the clock of the session's zone.
SET spark.sql.session.timeZone = America/Los_Angeles;
CREATE TABLE hours (id INT, at TIMESTAMP) PARTITIONED BY (at);
INSERT INTO hours VALUES (1, TIMESTAMP'2024-01-01 10:00:00'), (2, TIMESTAMP'2024-01-01 02:00:00');
INSERT OVERWRITE hours PARTITION (at = '2024-01-01 10:00:00') VALUES (3);
INSERT INTO hours PARTITION (at = TIMESTAMP'2024-01-01 11:00:00Z') VALUES (4);
ALTER TABLE hours ADD PARTITION (at = '2024-01-02');
ALTER TABLE hours DROP PARTITION (at = '2024-01-01 02:00:00');
SHOW PARTITIONS hours;
--> at=2024-01-01 03%3A00%3A00
--> at=2024-01-01 10%3A00%3A00
--> at=2024-01-02 00%3A00%3A00
ANALYZE TABLE hours COMPUTE STATISTICS FOR ALL COLUMNS;
--> Notice: The cost-based optimizer is off, as in Spark. To plan with these statistics, run SET cbo = on.
SELECT * FROM hours ORDER BY id;
--> 3 | 2024-01-01 10:00:00
--> 4 | 2024-01-01 03:00:00
SELECT min, max FROM sys.column_stats WHERE col_name = 'at';
--> 2024-01-01 11:00:00 | 2024-01-01 18:00:00

-- As in Spark, a session in another zone reads the same clock times, unless the table has a zone of its own.
CREATE TABLE fixed OPTIONS (timeZone 'UTC') PARTITIONED BY (at) AS SELECT * FROM hours;
ALTER TABLE fixed DROP PARTITION (at = '2024-01-01 03:00:00');
SET spark.sql.session.timeZone = UTC;
SELECT hours.at, fixed.at FROM hours JOIN fixed USING (id);
--> 2024-01-01 10:00:00 | 2024-01-01 18:00:00

-- A literal in a PARTITION clause is a value, which is then cast to the column's type.
SET spark.sql.session.timeZone = Asia/Tokyo;
CREATE TABLE days (id INT, day DATE, label STRING) PARTITIONED BY (day, label);
INSERT INTO days PARTITION (day = TIMESTAMP'2024-01-02 20:00:00Z', label = DATE'2024-1-2') VALUES (1);
INSERT INTO days PARTITION (day = '2024-1-2', label = 01) VALUES (2);
INSERT INTO days PARTITION (day = '2024-1-2', label = NULL) VALUES (3);

-- A value that is missing or empty deletes nothing.
ALTER TABLE days DROP PARTITION (day);
--> [INVALID_SQL_SYNTAX.EMPTY_PARTITION_VALUE] The partition column `day` needs a value here.
TRUNCATE TABLE days PARTITION (day = '2024-01-02', label);
--> [INVALID_SQL_SYNTAX.EMPTY_PARTITION_VALUE] The partition column `label` needs a value here.
ALTER TABLE days DROP PARTITION (label = '');
--> [INVALID_PARTITION_SPEC] The value of `label` is empty. Write NULL for the partition without one.
SELECT * FROM days ORDER BY id;
--> 1 | 2024-01-03 | 2024-01-02
--> 2 | 2024-01-02 | 1
--> 3 | 2024-01-02 | NULL
