CREATE TABLE sale (dt DATE, id INT, dn STRING) PARTITIONED BY (dt, dn);
-- Partition columns go last. Their values come from the clause, from the query, or from both.
INSERT INTO sale PARTITION (dt = '2020-01-01', dn = 'a') VALUES (1);
INSERT INTO sale PARTITION (dt = '2020-01-01', dn) VALUES (2, 'b/c'), (3, NULL);
INSERT INTO sale VALUES (4, DATE'2020-01-02', 'a');
SHOW PARTITIONS sale;
--> dt=2020-01-01/dn=__HIVE_DEFAULT_PARTITION__
--> dt=2020-01-01/dn=a
--> dt=2020-01-01/dn=b%2Fc
--> dt=2020-01-02/dn=a

-- A scan reads only the partitions that pass.
EXPLAIN SELECT id FROM sale WHERE day(dt) = 1 AND dn IS NOT NULL AND id > 0;
--> == Physical Plan ==
--> Filter (isnotnull(id) AND (id > 0))
--> +- FileScan parquet default.sale[id] PartitionFilters: [isnotnull(dt), (day(dt) = 1), isnotnull(dn)], PushedFilters: [isnotnull(id), (id > 0)], Files: 2 of 4

-- OVERWRITE replaces what its clause matches or, in dynamic mode, only what it writes.
SET spark.sql.sources.partitionOverwriteMode = dynamic;
INSERT OVERWRITE sale PARTITION (dt = '2020-01-01', dn) VALUES (10, 'a');
SELECT * FROM sale ORDER BY id;
--> 2 | 2020-01-01 | b/c
--> 3 | 2020-01-01 | NULL
--> 4 | 2020-01-02 | a
--> 10 | 2020-01-01 | a
RESET spark.sql.sources.partitionOverwriteMode;
INSERT OVERWRITE sale PARTITION (dt = '2020-01-01', dn) VALUES (20, 'z');
SELECT * FROM sale ORDER BY id;
--> 4 | 2020-01-02 | a
--> 20 | 2020-01-01 | z

ALTER TABLE sale ADD PARTITION (dt = '2021-1-1', dn = 'new');
ALTER TABLE sale ADD PARTITION (dt = '2021-01-01', dn = 'new');
--> [PARTITIONS_ALREADY_EXIST] default.sale already has the partition dt=2021-01-01/dn=new.
ALTER TABLE sale DROP PARTITION (dn = 'z');
ALTER TABLE sale DROP PARTITION (dn = 'z');
--> [PARTITIONS_NOT_FOUND] default.sale has no such partition. SHOW PARTITIONS lists those that it has.
TRUNCATE TABLE sale PARTITION (dn = 'a');
SHOW PARTITIONS sale;
--> dt=2020-01-02/dn=a
--> dt=2021-01-01/dn=new
SELECT count(*) FROM sale;
--> 0

-- Each partition can have statistics of its own.
INSERT INTO sale PARTITION (dt = '2020-01-02', dn = 'a') VALUES (1), (2);
ANALYZE TABLE sale PARTITION (dt = '2020-01-02') COMPUTE STATISTICS;
--> Notice: The cost-based optimizer is off, as in Spark. To plan with these statistics, run SET cbo = on.
DESC FORMATTED sale PARTITION (dt = '2020-01-02', dn = 'a');
--> id | int | NULL
--> dt | date | NULL
--> dn | string | NULL
--> # Partition Information |  |
--> # col_name | data_type | comment
--> dt | date | NULL
--> dn | string | NULL
-->  |  |
--> # Detailed Partition Information |  |
--> Database | default |
--> Table | sale |
--> Partition Values | [dt=2020-01-02, dn=a] |
--> Location | file:./costql-warehouse/sale/dt=2020-01-02/dn=a |
--> Created Time | <time> |
--> Last Access | UNKNOWN |
--> Partition Statistics | <n> bytes, 2 rows |
-->  |  |
--> # Storage Information |  |
--> Location | file:./costql-warehouse/sale |
ANALYZE TABLE sale PARTITION (dn = 'a') COMPUTE STATISTICS;
--> [INVALID_PARTITION_SPEC] A partition column can have a value only if all those before it have one.

-- An external table holds the folders at its location. Dropping a partition leaves its files.
CREATE TABLE copy LOCATION 'copy' PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(4);
ALTER TABLE copy DROP PARTITION (p = 0);
SELECT count(*), (SELECT count(*) FROM parquet.`copy`) FROM copy;
--> 2 | 4
MSCK REPAIR TABLE copy;
-- A folder can pass to another partition once its own is dropped.
ALTER TABLE copy DROP PARTITION (p = 1);
ALTER TABLE copy ADD PARTITION (p = 7) LOCATION 'copy/p=1';
SELECT p, count(*) FROM copy GROUP BY p ORDER BY p;
--> 0 | 2
--> 7 | 2
TRUNCATE TABLE copy;
--> [CANNOT_TRUNCATE_EXTERNAL_TABLE] default.copy is external, and TRUNCATE would delete files that costql does not own.

-- As in Spark, a TIMESTAMP's folder is named after the session's clocks. Those showed 01:30 twice on this day.
SET TIME ZONE 'America/Los_Angeles';
CREATE TABLE reading (id INT, at TIMESTAMP) PARTITIONED BY (at);
INSERT INTO reading VALUES (1, TIMESTAMP'2024-11-03 08:30:00Z'), (2, TIMESTAMP'2024-11-03 09:30:00Z');
SHOW PARTITIONS reading;
--> at=2024-11-03 01%3A30%3A00
--> at=2024-11-03 01%3A30%3A00-08%3A00
ALTER TABLE reading DROP PARTITION (at = '2024-11-03 01:30:00');
SELECT id, at = TIMESTAMP'2024-11-03 09:30:00Z' FROM reading;
--> 2 | true

-- So the same folder is another instant in another zone, unless the table has a zone of its own.
CREATE TABLE pinned (id INT, at TIMESTAMP) USING parquet OPTIONS (timeZone 'UTC') PARTITIONED BY (at);
INSERT INTO pinned PARTITION (at = '2024-01-01 10:00:00') VALUES (1);
SHOW PARTITIONS pinned;
--> at=2024-01-01 18%3A00%3A00
SET TIME ZONE 'Asia/Tokyo';
SELECT at FROM pinned;
--> 2024-01-02 03:00:00
