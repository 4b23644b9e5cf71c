CREATE TABLE sale (dt DATE, id INT, dn STRING) PARTITIONED BY (dt, dn);
-- Partition columns go last. Their values come from the clause, from the query, or from both.
INSERT INTO sale PARTITION (dt = '2020-01-01', dn = 'a') VALUES (1);
INSERT INTO sale PARTITION (dt = '2020-01-01', dn) VALUES (2, 'b/c'), (3, NULL);
INSERT INTO sale VALUES (4, DATE'2020-01-02', 'a');
SHOW PARTITIONS sale;

-- A scan reads only the partitions that pass.
EXPLAIN SELECT id FROM sale WHERE day(dt) = 1 AND dn IS NOT NULL AND id > 0;

-- OVERWRITE replaces what its clause matches or, in dynamic mode, only what it writes.
SET spark.sql.sources.partitionOverwriteMode = dynamic;
INSERT OVERWRITE sale PARTITION (dt = '2020-01-01', dn) VALUES (10, 'a');
SELECT * FROM sale ORDER BY id;
RESET spark.sql.sources.partitionOverwriteMode;
INSERT OVERWRITE sale PARTITION (dt = '2020-01-01', dn) VALUES (20, 'z');
SELECT * FROM sale ORDER BY id;

ALTER TABLE sale ADD PARTITION (dt = '2021-1-1', dn = 'new');
ALTER TABLE sale ADD PARTITION (dt = '2021-01-01', dn = 'new');
ALTER TABLE sale DROP PARTITION (dn = 'z');
ALTER TABLE sale DROP PARTITION (dn = 'z');
TRUNCATE TABLE sale PARTITION (dn = 'a');
SHOW PARTITIONS sale;
SELECT count(*) FROM sale;

-- Each partition can have statistics of its own.
INSERT INTO sale PARTITION (dt = '2020-01-02', dn = 'a') VALUES (1), (2);
ANALYZE TABLE sale PARTITION (dt = '2020-01-02') COMPUTE STATISTICS;
DESC FORMATTED sale PARTITION (dt = '2020-01-02', dn = 'a');
ANALYZE TABLE sale PARTITION (dn = 'a') COMPUTE STATISTICS;

-- An external table holds the folders at its location. Dropping a partition leaves its files.
CREATE TABLE copy LOCATION 'copy' PARTITIONED BY (p) AS SELECT id, id % 2 AS p FROM range(4);
ALTER TABLE copy DROP PARTITION (p = 0);
SELECT count(*), (SELECT count(*) FROM parquet.`copy`) FROM copy;
MSCK REPAIR TABLE copy;
ALTER TABLE copy ADD PARTITION (p = 7) LOCATION 'copy/p=1';
SELECT p, count(*) FROM copy GROUP BY p ORDER BY p;
TRUNCATE TABLE copy;
