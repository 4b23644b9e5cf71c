-- Predictive Analyze collects what a query's plan depends on. A plain EXPLAIN changes nothing.
CREATE TABLE t AS SELECT id, id % 10 AS k, id % 3 AS unused FROM range(1000);
SET cbo = auto;
EXPLAIN SELECT count(*) FROM t WHERE k = 1;
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(1)])  [estimated 1 (exact)]
--> +- Filter (k = 1)  [estimated 100 (footer, 6 to 1,000)]
-->    +- FileScan parquet default.t[k] PushedFilters: [(k = 1)], Files: 1 of 1, DecodeFilters: [k]  [estimated 1,000 (footer)]
-->
--> == Advice ==
--> - default.t has not been analyzed.
-->     ANALYZE TABLE default.t COMPUTE STATISTICS FOR ALL COLUMNS;
SELECT count(*) FROM sys.column_stats;
--> 0
SELECT count(*) FROM t WHERE k = 1;
--> Notice: Predictive Analyze collected statistics for k of default.t.
--> 100
SELECT col_name, distinct_count, stale FROM sys.column_stats;
--> k | 10 | false
SHOW STATISTICS t AS JSON;
--> {"table_name":"t","catalog_name":"spark_catalog","namespace":["default"],"schema_name":"default","statistics":{"size_in_bytes":<n>,"num_rows":1000,"collection_source":"Predictive Analyze","created_at":"<time>"}}
SELECT count(*) FROM t WHERE k = 2;
--> 100

-- It stays within its budget.
SET costql.statistics.predictive.maxBytes = 100;
SELECT count(*) FROM t WHERE id < 5;
--> Notice: Predictive Analyze skipped id of default.t: that would read more than costql.statistics.predictive.maxBytes, 100.0 B. Run ANALYZE TABLE.
--> 5

-- Auto Stats collects as rows are written, and merges after an append.
CREATE TABLE u PARTITIONED BY (k) AS SELECT id, k FROM t;
INSERT INTO u VALUES (5000, 11);
SHOW STATISTICS u FOR COLUMNS id AS JSON;
--> {"table_name":"u","catalog_name":"spark_catalog","namespace":["default"],"schema_name":"default","statistics":{"size_in_bytes":<n>,"num_rows":1001,"collection_source":"Auto Stats","created_at":"<time>","column_statistics":{"id":{"min":"0","max":"5000","distinct_count":1001,"num_nulls":0,"avg_len":8,"max_len":8,"has_histogram":false,"has_mcv":false}}}}
INSERT OVERWRITE u VALUES (1, 1);
SELECT col_name, max, stale FROM sys.column_stats WHERE tbl_name = 'u';
--> id | 1 | false
--> k | 1 | false

-- Without it, a write leaves the figures stale.
SET costql.statistics.auto.enabled = false;
INSERT INTO u VALUES (2, 2);
--> Notice: The statistics of default.u are now stale, and hidden as in Spark. Run ANALYZE TABLE default.u COMPUTE STATISTICS FOR ALL COLUMNS.
SELECT col_name, max, stale, change FROM sys.column_stats WHERE tbl_name = 'u';
--> id | 1 | true | 1 file added, <n>% in bytes
--> k | 1 | true | 1 file added, <n>% in bytes
