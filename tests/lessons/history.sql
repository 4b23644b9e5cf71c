-- The history: a subplan that has run leaves its row count to the next plan that contains it.
CREATE TABLE orders AS SELECT id, id % 100 AS shop, id % 1000 AS item FROM range(5000);
CREATE TABLE shops AS SELECT id, id % 10 AS city FROM range(100);
CREATE TABLE items AS SELECT id, id % 10 AS kind FROM range(1000);
SET cbo = on;
CREATE TEMPORARY VIEW local_orders AS
SELECT o.id FROM orders o JOIN shops s ON o.shop = s.id JOIN items i ON o.item = i.id
WHERE s.city % 5 = 0 AND i.kind % 5 = 0;

-- Nothing has been analyzed, so the filters are guessed, and the joins with them.
EXPLAIN SELECT * FROM local_orders;
--> == Physical Plan ==
--> BroadcastHashJoin [shop], [id], Inner, BuildRight  [estimated 50 (guess, 1 to 6,500)]
--> :- BroadcastHashJoin [item], [id], Inner, BuildRight  [estimated 500 (guess, 23 to 6,500)]
--> :  :- FileScan parquet default.orders[id, shop, item] Files: 1 of 1  [estimated 5,000 (footer)]
--> :  +- BroadcastExchange  [estimated 100 (guess, 6 to 1,000)]
--> :     +- Filter ((kind % 5) = 0)  [estimated 100 (guess, 6 to 1,000)]
--> :        +- FileScan parquet default.items[id, kind] Files: 1 of 1, DecodeFilters: [kind]  [estimated 1,000 (footer)]
--> +- BroadcastExchange  [estimated 10 (guess, 1 to 100)]
-->    +- Filter ((city % 5) = 0)  [estimated 10 (guess, 1 to 100)]
-->       +- FileScan parquet default.shops[id, city] Files: 1 of 1, DecodeFilters: [city]  [estimated 100 (footer)]
-->
--> == Why ==
--> - Order: DPhyp over 3 tables. The written order is as cheap as any, at 0.043 ms.
--> - Join of o [5,000 rows, 156.2 KiB] with i [100 rows, 1600.0 B]
-->     BroadcastHashJoin: chosen: the right side, 1600.0 B, is within the threshold of 10.0 MiB; cost 0.037 ms
-->     ShuffledHashJoin: cost 0.037 ms
-->     SortMergeJoin: cost 0.4 ms
--> - Join of (o + i) [500 rows, 11.7 KiB] with s [10 rows, 160.0 B]
-->     BroadcastHashJoin: chosen: the right side, 160.0 B, is within the threshold of 10.0 MiB; cost 0.003 ms
-->     ShuffledHashJoin: cost 0.003 ms
-->     SortMergeJoin: cost 0.036 ms
-->
--> == Advice ==
--> - default.orders has not been analyzed.
-->     ANALYZE TABLE default.orders COMPUTE STATISTICS FOR ALL COLUMNS;
--> - default.items has not been analyzed.
-->     ANALYZE TABLE default.items COMPUTE STATISTICS FOR ALL COLUMNS;
--> - default.shops has not been analyzed.
-->     ANALYZE TABLE default.shops COMPUTE STATISTICS FOR ALL COLUMNS;
--> - For these joins in Spark, write this in the view local_orders, and keep the other clauses.
-->     SELECT /*+ BROADCAST(i), BROADCAST(s) */ ...
-->     FROM orders o
-->     JOIN items i ON o.item = i.id
-->     JOIN shops s ON o.shop = s.id

-- One run replaces the guesses.
SELECT count(*) FROM local_orders;
--> 1000
EXPLAIN SELECT * FROM local_orders;
--> == Physical Plan ==
--> BroadcastHashJoin [shop], [id], Inner, BuildRight  [estimated 1,000 (history)]
--> :- BroadcastHashJoin [item], [id], Inner, BuildRight  [estimated 1,000 (history)]
--> :  :- FileScan parquet default.orders[id, shop, item] Files: 1 of 1  [estimated 5,000 (footer)]
--> :  +- BroadcastExchange  [estimated 200 (history)]
--> :     +- Filter ((kind % 5) = 0)  [estimated 200 (history)]
--> :        +- FileScan parquet default.items[id, kind] Files: 1 of 1, DecodeFilters: [kind]  [estimated 1,000 (footer)]
--> +- BroadcastExchange  [estimated 20 (history)]
-->    +- Filter ((city % 5) = 0)  [estimated 20 (history)]
-->       +- FileScan parquet default.shops[id, city] Files: 1 of 1, DecodeFilters: [city]  [estimated 100 (footer)]
-->
--> == Why ==
--> - Order: DPhyp over 3 tables. The written order is as cheap as any, at 0.056 ms.
--> - Join of o [5,000 rows, 156.2 KiB] with i [200 rows, 3.1 KiB]
-->     BroadcastHashJoin: chosen: the right side, 3.1 KiB, is within the threshold of 10.0 MiB; cost 0.041 ms
-->     ShuffledHashJoin: cost 0.041 ms
-->     SortMergeJoin: cost 0.4 ms
--> - Join of (o + i) [1,000 rows, 23.4 KiB] with s [20 rows, 320.0 B]
-->     BroadcastHashJoin: chosen: the right side, 320.0 B, is within the threshold of 10.0 MiB; cost 0.007 ms
-->     ShuffledHashJoin: cost 0.007 ms
-->     SortMergeJoin: cost 0.072 ms
-->
--> == Advice ==
--> - default.orders has not been analyzed.
-->     ANALYZE TABLE default.orders COMPUTE STATISTICS FOR ALL COLUMNS;
--> - default.items has not been analyzed.
-->     ANALYZE TABLE default.items COMPUTE STATISTICS FOR ALL COLUMNS;
--> - default.shops has not been analyzed.
-->     ANALYZE TABLE default.shops COMPUTE STATISTICS FOR ALL COLUMNS;
--> - For these joins in Spark, write this in the view local_orders, and keep the other clauses.
-->     SELECT /*+ BROADCAST(i), BROADCAST(s) */ ...
-->     FROM orders o
-->     JOIN items i ON o.item = i.id
-->     JOIN shops s ON o.shop = s.id

-- The same rows are recognized under other aliases, columns and orders.
EXPLAIN SELECT item, city FROM items, shops, orders
WHERE 0 = kind % 5 AND items.id = item AND city % 5 = 0 AND shops.id = shop;
--> == Physical Plan ==
--> BroadcastHashJoin [shop], [id], Inner, BuildRight  [estimated 1,000 (history)]
--> :- BroadcastHashJoin [item], [id], Inner, BuildRight  [estimated 1,000 (history)]
--> :  :- FileScan parquet default.orders[shop, item] Files: 1 of 1  [estimated 5,000 (footer)]
--> :  +- BroadcastExchange  [estimated 200 (history)]
--> :     +- Filter ((kind % 5) = 0)  [estimated 200 (history)]
--> :        +- FileScan parquet default.items[id, kind] Files: 1 of 1, DecodeFilters: [kind]  [estimated 1,000 (footer)]
--> +- BroadcastExchange  [estimated 20 (history)]
-->    +- Filter ((city % 5) = 0)  [estimated 20 (history)]
-->       +- FileScan parquet default.shops[id, city] Files: 1 of 1, DecodeFilters: [city]  [estimated 100 (footer)]
-->
--> == Why ==
--> - Order: DPhyp over 3 tables. The written order is as cheap as any, at 0.054 ms.
--> - Join of orders [5,000 rows, 117.2 KiB] with items [200 rows, 3.1 KiB]
-->     BroadcastHashJoin: chosen: the right side, 3.1 KiB, is within the threshold of 10.0 MiB; cost 0.038 ms
-->     ShuffledHashJoin: cost 0.038 ms
-->     SortMergeJoin: cost 0.4 ms
--> - Join of (orders + items) [1,000 rows, 23.4 KiB] with shops [20 rows, 480.0 B]
-->     BroadcastHashJoin: chosen: the right side, 480.0 B, is within the threshold of 10.0 MiB; cost 0.007 ms
-->     ShuffledHashJoin: cost 0.007 ms
-->     SortMergeJoin: cost 0.072 ms
-->
--> == Advice ==
--> - default.orders has not been analyzed.
-->     ANALYZE TABLE default.orders COMPUTE STATISTICS FOR ALL COLUMNS;
--> - default.items has not been analyzed.
-->     ANALYZE TABLE default.items COMPUTE STATISTICS FOR ALL COLUMNS;
--> - default.shops has not been analyzed.
-->     ANALYZE TABLE default.shops COMPUTE STATISTICS FOR ALL COLUMNS;
--> - For these joins in Spark, write this, and keep the other clauses.
-->     SELECT /*+ BROADCAST(items), BROADCAST(shops) */ ...
-->     FROM orders
-->     JOIN items ON orders.item = items.id
-->     JOIN shops ON orders.shop = shops.id

-- Another literal asks for other rows.
EXPLAIN SELECT * FROM items WHERE kind % 5 = 1;
--> == Physical Plan ==
--> Filter ((kind % 5) = 1)  [estimated 100 (guess, 6 to 1,000)]
--> +- FileScan parquet default.items[id, kind] Files: 1 of 1, DecodeFilters: [kind]  [estimated 1,000 (footer)]
-->
--> == Advice ==
--> - default.items has not been analyzed.
-->     ANALYZE TABLE default.items COMPUTE STATISTICS FOR ALL COLUMNS;

-- A LIMIT stops this filter after its first rows, so only the limit's own count is kept.
SELECT id FROM range(100000000) WHERE hash(id) % 2 = 0 AND id % 3 = 0 LIMIT 1;
--> 12
EXPLAIN SELECT id FROM range(100000000) WHERE hash(id) % 2 = 0 AND id % 3 = 0;
--> == Physical Plan ==
--> Filter (((hash(id) % 2) = 0) AND ((id % 3) = 0))  [estimated 17,042,409 (sample)]
--> +- Range (start=0, step=1, rows=100000000)  [estimated 100,000,000 (exact)]

-- A count holds until the files change.
EXPLAIN SELECT * FROM items WHERE kind % 5 = 0;
--> == Physical Plan ==
--> Filter ((kind % 5) = 0)  [estimated 200 (history)]
--> +- FileScan parquet default.items[id, kind] Files: 1 of 1, DecodeFilters: [kind]  [estimated 1,000 (footer)]
-->
--> == Advice ==
--> - default.items has not been analyzed.
-->     ANALYZE TABLE default.items COMPUTE STATISTICS FOR ALL COLUMNS;
INSERT INTO items VALUES (1000, 0);
EXPLAIN SELECT * FROM items WHERE kind % 5 = 0;
--> == Physical Plan ==
--> Filter ((kind % 5) = 0)  [estimated 100 (guess, 6 to 1,100)]
--> +- FileScan parquet default.items[id, kind] Files: 2 of 2, DecodeFilters: [kind]  [estimated 1,001 (footer)]
-->
--> == Advice ==
--> - default.items has not been analyzed.
-->     ANALYZE TABLE default.items COMPUTE STATISTICS FOR ALL COLUMNS;

-- It can be switched off, and it goes with the table's statistics.
SET costql.statistics.history.enabled = false;
EXPLAIN SELECT * FROM shops WHERE city % 5 = 0;
--> == Physical Plan ==
--> Filter ((city % 5) = 0)  [estimated 10 (guess, 1 to 100)]
--> +- FileScan parquet default.shops[id, city] Files: 1 of 1, DecodeFilters: [city]  [estimated 100 (footer)]
-->
--> == Advice ==
--> - default.shops has not been analyzed.
-->     ANALYZE TABLE default.shops COMPUTE STATISTICS FOR ALL COLUMNS;
RESET costql.statistics.history.enabled;
EXPLAIN SELECT * FROM shops WHERE city % 5 = 0;
--> == Physical Plan ==
--> Filter ((city % 5) = 0)  [estimated 20 (history)]
--> +- FileScan parquet default.shops[id, city] Files: 1 of 1, DecodeFilters: [city]  [estimated 100 (footer)]
-->
--> == Advice ==
--> - default.shops has not been analyzed.
-->     ANALYZE TABLE default.shops COMPUTE STATISTICS FOR ALL COLUMNS;
ALTER TABLE shops DROP STATISTICS;
EXPLAIN SELECT * FROM shops WHERE city % 5 = 0;
--> == Physical Plan ==
--> Filter ((city % 5) = 0)  [estimated 10 (guess, 1 to 100)]
--> +- FileScan parquet default.shops[id, city] Files: 1 of 1, DecodeFilters: [city]  [estimated 100 (footer)]
-->
--> == Advice ==
--> - default.shops has not been analyzed.
-->     ANALYZE TABLE default.shops COMPUTE STATISTICS FOR ALL COLUMNS;
