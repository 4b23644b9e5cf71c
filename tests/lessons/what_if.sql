-- A 1% copy of production: the small table is broadcast.
CREATE TABLE orders AS SELECT id, id % 5000 AS customer, id % 4 AS status FROM range(20000);
CREATE TABLE customers AS SELECT id, string(id) AS name FROM range(5000);
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
--> Notice: Analyzed 2 tables in default.
--> Notice: The cost-based optimizer is off, as in Spark. To plan with these statistics, run SET cbo = on.
SET cbo = on;
EXPLAIN SELECT name FROM orders JOIN customers c ON customer = c.id WHERE status = 1;
--> == Physical Plan ==
--> BroadcastHashJoin [id], [customer], Inner, BuildRight  [estimated 5,000 (exact)]
--> :- FileScan parquet default.customers[id, name] Files: 1 of 1  [estimated 5,000 (exact)]
--> +- BroadcastExchange  [estimated 5,000 (exact)]
-->    +- Filter (status = 1)  [estimated 5,000 (exact)]
-->       +- FileScan parquet default.orders[customer, status] PushedFilters: [(status = 1)], Files: 1 of 1, DecodeFilters: [status]  [estimated 20,000 (exact)]
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of c [5,000 rows, 156.2 KiB] with orders [5,000 rows, 78.1 KiB]
-->     BroadcastHashJoin: chosen: the right side, 78.1 KiB, is within the threshold of 10.0 MiB; cost 0.2 ms
-->     ShuffledHashJoin: cost 0.2 ms
-->     SortMergeJoin: cost 0.7 ms
-->
--> == Advice ==
--> - For these joins in Spark, write this, and keep the other clauses.
-->     SELECT /*+ BROADCAST(orders) */ ...
-->     FROM customers c
-->     JOIN orders ON customer = c.id

-- Scaled up, keys gain values and the status keeps its four. The answer is the same.
ALTER TABLE orders SCALE STATISTICS BY 1000;
ALTER TABLE customers SCALE STATISTICS BY 1000;
SELECT col_name, distinct_count FROM sys.column_stats WHERE tbl_name = 'orders';
--> id | 20000000
--> customer | 5000000
--> status | 4
EXPLAIN SELECT name FROM orders JOIN customers c ON customer = c.id WHERE status = 1;
--> == Physical Plan ==
--> ShuffledHashJoin [id], [customer], Inner, BuildRight, SharedTable  [estimated 5,000,000 (summary, 1,500,000 to 16,000,000)]
--> :- FileScan parquet default.customers[id, name] Files: 1 of 1  [estimated 5,000,000 (summary)]
--> +- Filter (status = 1)  [estimated 5,000,000 (summary)]
-->    +- FileScan parquet default.orders[customer, status] PushedFilters: [(status = 1)], Files: 1 of 1, DecodeFilters: [status]  [estimated 20,000,000 (summary)]
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of c [5,000,000 rows, 152.6 MiB] with orders [5,000,000 rows, 76.3 MiB]
-->     BroadcastHashJoin: the right side, 76.3 MiB, is over the threshold of 10.0 MiB; cost 237.6 ms
-->     ShuffledHashJoin: chosen: the smaller side fits in the <n> that one hash table may take; cost 237.6 ms
-->     SortMergeJoin: cost 709.6 ms
-->
--> == Advice ==
--> - For these joins in Spark, write this, and keep the other clauses.
-->     SELECT /*+ SHUFFLE_HASH(orders) */ ...
-->     FROM customers c
-->     JOIN orders ON customer = c.id
SELECT count(*) FROM orders JOIN customers c ON customer = c.id WHERE status = 1;
--> 5000

-- Figures by hand are checked.
ALTER TABLE orders SET STATISTICS (num_rows = 800);
ALTER TABLE orders ALTER COLUMN status SET STATISTICS (distinct_count = 8, max = 7);
EXPLAIN SELECT * FROM orders WHERE status = 1;
--> == Physical Plan ==
--> Filter (status = 1)  [estimated 100 (summary, 35 to 300)]
--> +- FileScan parquet default.orders[id, customer, status] PushedFilters: [(status = 1)], Files: 1 of 1, DecodeFilters: [status]  [estimated 800 (summary)]
ALTER TABLE orders ALTER COLUMN status SET STATISTICS (min = 9);
--> [INVALID_STATISTICS] The min of `status` is above its max.
ALTER TABLE orders SET STATISTICS (num_rows = -1);
--> [INVALID_STATISTICS] num_rows must be a whole number that is not negative, but it is '-1'.
ALTER TABLE orders SET STATISTICS (rowz = 1);
--> [INVALID_STATISTICS] There is no figure `rowz`. There are num_rows, size_in_bytes.

-- An export says what real data it holds. Its tables can be explained, and not read.
EXPORT STATISTICS TO 'shop.json';
--> Notice: Exported 2 tables to ./shop.json. It holds no sampled rows or common values. Minima, maxima, the bounds of histograms and the text of views remain.
IMPORT STATISTICS FROM 'shop.json' INTO copy;
--> Notice: Imported copy.customers (5,000,000 rows, figures for 2 columns), copy.orders (800 rows, figures for 3 columns).
EXPLAIN SELECT * FROM copy.orders WHERE status = 1;
--> == Physical Plan ==
--> Filter (status = 1)  [estimated 100 (summary, 35 to 300)]
--> +- FileScan parquet copy.orders[id, customer, status] PushedFilters: [(status = 1)], Files: 0 of 0, DecodeFilters: [status]  [estimated 800 (summary)]
SELECT * FROM copy.orders;
--> [TABLE_HAS_NO_DATA] copy.orders was imported as statistics alone. EXPLAIN can plan with it, but it has no rows to read or change.
EXPORT STATISTICS TO 'script.sql';
--> [PATH_ALREADY_EXISTS] ./script.sql exists, and is not an earlier export.
IMPORT STATISTICS FROM 'none.json';
--> [FAILED_READ_FILE] Cannot read ./none.json: No such file or directory (os error 2)

ALTER TABLE orders DROP STATISTICS;
SHOW STATISTICS orders AS JSON;
--> {"table_name":"orders","catalog_name":"spark_catalog","namespace":["default"],"schema_name":"default","statistics":{"num_rows":null,"collection_source":null,"created_at":null}}
