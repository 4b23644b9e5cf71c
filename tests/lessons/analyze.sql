CREATE TABLE t AS SELECT * FROM VALUES
  (1, 'é', double('NaN'), CAST(NULL AS INT), array(1), TIMESTAMP'2020-01-02 03:04:05.12'),
  (1, 'abc', double('-Inf'), NULL, NULL, NULL),
  (9, NULL, -0D, NULL, NULL, NULL) AS v(n, s, d, nothing, list, at);
SHOW STATISTICS t AS JSON;
--> {"table_name":"t","catalog_name":"spark_catalog","namespace":["default"],"schema_name":"default","statistics":{"num_rows":null,"collection_source":null,"created_at":null}}

-- NOSCAN learns the size. An unknown row count is shown as unknown.
ANALYZE TABLE t COMPUTE STATISTICS NOSCAN;
--> Notice: The cost-based optimizer is off, as in Spark. To plan with these statistics, run SET cbo = on.
SHOW STATISTICS t FOR COLUMNS n AS JSON;
--> {"table_name":"t","catalog_name":"spark_catalog","namespace":["default"],"schema_name":"default","statistics":{"size_in_bytes":<n>,"num_rows":null,"collection_source":"Manual Analyze","created_at":"<time>","column_statistics":{"n":{"min":null,"max":null,"distinct_count":null,"num_nulls":null,"avg_len":null,"max_len":null,"has_histogram":null,"has_mcv":null}}}}

-- NaN is the largest double, lengths count bytes, and nested columns are skipped.
ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS;
--> Notice: Skipped list of default.t: only atomic columns have statistics.
SELECT col_name, min, max, num_nulls, distinct_count, avg_len, max_len, has_mcv, stale FROM sys.column_stats;
--> n | 1 | 9 | 0 | 2 | 4 | 4 | true | false
--> s | abc | é | 1 | 2 | 3 | 3 | false | false
--> d | -Infinity | NaN | 0 | 3 | 8 | 8 | false | false
--> nothing | NULL | NULL | 3 | 0 | 4 | 4 | false | false
--> at | 2020-01-02 03:04:05.12 | 2020-01-02 03:04:05.12 | 2 | 1 | 8 | 8 | false | false
ANALYZE TABLE t COMPUTE STATISTICS FOR COLUMNS list;
--> [UNSUPPORTED_FEATURE.ANALYZE_UNSUPPORTED_COLUMN_TYPE] `list` is ARRAY<INT>, and only atomic columns have statistics.

-- Timestamps are shown in the session's zone.
SET spark.sql.session.timeZone = Asia/Tokyo;
DESC FORMATTED t at;
--> col_name | at
--> data_type | timestamp
--> comment | NULL
--> min | 2020-01-02 12:04:05.120000 +0900
--> max | 2020-01-02 12:04:05.120000 +0900
--> num_nulls | 2
--> distinct_count | 1
--> avg_col_len | 8
--> max_col_len | 8
--> histogram | NULL
RESET spark.sql.session.timeZone;

-- Histograms and KLL sketches are kept on request.
CREATE TABLE h AS SELECT * FROM VALUES 1, 1, 1, 1, 1, 6, 7, 8, 9 AS v(x);
SET spark.sql.statistics.histogram.enabled = true;
SET spark.sql.statistics.histogram.numBins = 3;
SET costql.statistics.kll.enabled = true;
ANALYZE TABLE h COMPUTE STATISTICS FOR COLUMNS x;
DESC FORMATTED h x;
--> col_name | x
--> data_type | int
--> comment | NULL
--> min | 1
--> max | 9
--> num_nulls | 0
--> distinct_count | 5
--> avg_col_len | 4
--> max_col_len | 4
--> histogram | height: 3.0, num_of_bins: 3
--> bin_0 | lower_bound: 1.0, upper_bound: 1.0, distinct_count: 1
--> bin_1 | lower_bound: 1.0, upper_bound: 6.0, distinct_count: 1
--> bin_2 | lower_bound: 6.0, upper_bound: 9.0, distinct_count: 3
SHOW STATISTICS h FOR ALL COLUMNS AS JSON;
--> {"table_name":"h","catalog_name":"spark_catalog","namespace":["default"],"schema_name":"default","statistics":{"size_in_bytes":<n>,"num_rows":9,"collection_source":"Manual Analyze","created_at":"<time>","column_statistics":{"x":{"min":"1","max":"9","distinct_count":5,"num_nulls":0,"avg_len":4,"max_len":4,"has_histogram":true,"has_mcv":true,"has_kll_sketch":true}}}}
SELECT param_key, param_value FROM sys.table_params JOIN sys.tbls USING (tbl_id) WHERE tbl_name = 'h' AND param_key NOT LIKE '%Size' ORDER BY 1;
--> spark.sql.statistics.colStats.x.avgLen | 4
--> spark.sql.statistics.colStats.x.distinctCount | 5
--> spark.sql.statistics.colStats.x.histogram | TFo0QmxvY2smKAAAAFgAAABL0+4DNEAIAAEAMgM/8AsABAgAL0AYEAADIkAiGAADAgAaAQgAYAAD/////0xaNEJsb2NrFgAAAAAAAAAAAAAAAA==
--> spark.sql.statistics.colStats.x.max | 9
--> spark.sql.statistics.colStats.x.maxLen | 4
--> spark.sql.statistics.colStats.x.min | 1
--> spark.sql.statistics.colStats.x.nullCount | 0
--> spark.sql.statistics.colStats.x.version | 2
--> spark.sql.statistics.numRows | 9

-- A write hides the statistics, as in Spark. With autoUpdate it records the new size.
INSERT INTO h VALUES (100);
--> Notice: The statistics of default.h are now stale, and hidden as in Spark. Run ANALYZE TABLE default.h COMPUTE STATISTICS FOR ALL COLUMNS.
SHOW STATISTICS h AS JSON;
--> {"table_name":"h","catalog_name":"spark_catalog","namespace":["default"],"schema_name":"default","statistics":{"num_rows":null,"collection_source":null,"created_at":null}}
SELECT max, stale FROM sys.column_stats WHERE tbl_name = 'h';
--> 9 | true
SET spark.sql.statistics.size.autoUpdate.enabled = true;
TRUNCATE TABLE h;
SHOW STATISTICS h AS JSON;
--> {"table_name":"h","catalog_name":"spark_catalog","namespace":["default"],"schema_name":"default","statistics":{"size_in_bytes":0,"num_rows":null,"collection_source":"Auto Stats","created_at":"<time>"}}

-- An empty table has statistics too. A view has none.
CREATE VIEW v AS SELECT 1 AS one;
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
--> Notice: Skipped list of default.t: only atomic columns have statistics.
--> Notice: Analyzed 2 tables in default.
SHOW STATISTICS h FOR ALL COLUMNS AS JSON;
--> {"table_name":"h","catalog_name":"spark_catalog","namespace":["default"],"schema_name":"default","statistics":{"size_in_bytes":0,"num_rows":0,"collection_source":"Manual Analyze","created_at":"<time>","column_statistics":{"x":{"min":null,"max":null,"distinct_count":0,"num_nulls":0,"avg_len":4,"max_len":4,"has_histogram":false,"has_mcv":false,"has_kll_sketch":false}}}}
SHOW STATISTICS v AS JSON;
--> [EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE] SHOW STATISTICS needs a table, and default.v is a view. DESCRIBE EXTENDED shows what is known of it.
ANALYZE TABLE v COMPUTE STATISTICS;
--> [UNSUPPORTED_FEATURE.ANALYZE_VIEW] default.v is a view, and only a table keeps statistics.
SHOW STATISTICS h FOR COLUMNS y AS JSON;
--> [COLUMN_NOT_FOUND] default.h has no column `y`.
