CREATE TABLE t AS SELECT * FROM VALUES
  (1, 'é', double('NaN'), CAST(NULL AS INT), array(1), TIMESTAMP'2020-01-02 03:04:05.12'),
  (1, 'abc', double('-Inf'), NULL, NULL, NULL),
  (9, NULL, -0D, NULL, NULL, NULL) AS v(n, s, d, nothing, list, at);
SHOW STATISTICS t AS JSON;

-- NOSCAN learns the size. An unknown row count is shown as unknown.
ANALYZE TABLE t COMPUTE STATISTICS NOSCAN;
SHOW STATISTICS t FOR COLUMNS n AS JSON;

-- NaN is the largest double, lengths count bytes, and nested columns are skipped.
ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS;
SELECT col_name, min, max, num_nulls, distinct_count, avg_len, max_len, has_mcv, stale FROM sys.column_stats;
ANALYZE TABLE t COMPUTE STATISTICS FOR COLUMNS list;

-- Timestamps are shown in the session's zone.
SET spark.sql.session.timeZone = Asia/Tokyo;
DESC FORMATTED t at;
RESET spark.sql.session.timeZone;

-- Histograms and KLL sketches are kept on request.
CREATE TABLE h AS SELECT * FROM VALUES 1, 1, 1, 1, 1, 6, 7, 8, 9 AS v(x);
SET spark.sql.statistics.histogram.enabled = true;
SET spark.sql.statistics.histogram.numBins = 3;
SET costql.statistics.kll.enabled = true;
ANALYZE TABLE h COMPUTE STATISTICS FOR COLUMNS x;
DESC FORMATTED h x;
SHOW STATISTICS h FOR ALL COLUMNS AS JSON;
SELECT param_key, param_value FROM sys.table_params JOIN sys.tbls USING (tbl_id) WHERE tbl_name = 'h' AND param_key NOT LIKE '%Size' ORDER BY 1;

-- A write hides the statistics, as in Spark. With autoUpdate it records the new size.
INSERT INTO h VALUES (100);
SHOW STATISTICS h AS JSON;
SELECT max, stale FROM sys.column_stats WHERE tbl_name = 'h';
SET spark.sql.statistics.size.autoUpdate.enabled = true;
TRUNCATE TABLE h;
SHOW STATISTICS h AS JSON;

-- An empty table has statistics too. A view has none.
CREATE VIEW v AS SELECT 1 AS one;
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
SHOW STATISTICS h FOR ALL COLUMNS AS JSON;
SHOW STATISTICS v AS JSON;
ANALYZE TABLE v COMPUTE STATISTICS;
SHOW STATISTICS h FOR COLUMNS y AS JSON;
