-- How sure an estimate is, and the plans that allow for that.
CREATE TABLE sale AS SELECT id, id % 1000 AS item, id % 100 AS shop FROM range(50000);
CREATE TABLE shop AS SELECT id, id % 25 AS town FROM range(100);
CREATE TABLE review AS SELECT id % 1000 AS item, 'en' AS language, 'web' AS channel FROM range(10000);
ANALYZE TABLE sale COMPUTE STATISTICS FOR ALL COLUMNS;
--> Notice: The cost-based optimizer is off, as in Spark. To plan with these statistics, run SET cbo = on.
ANALYZE TABLE shop COMPUTE STATISTICS FOR ALL COLUMNS;
ANALYZE TABLE review COMPUTE STATISTICS FOR COLUMNS item;
SET cbo = on;
SET costql.statistics.history.enabled = false;

-- Two columns of the reviews were not analyzed. A hundredth of them is guessed to pass, but all may.
EXPLAIN SELECT item FROM review WHERE language = 'en' AND channel = 'web';
--> == Physical Plan ==
--> Filter ((language = en) AND (channel = web))  [estimated 100 (guess, 2 to 10,000)]
--> +- FileScan parquet default.review[item, language, channel] PushedFilters: [(language = en), (channel = web)], Files: 1 of 1, DecodeFilters: [language, channel]  [estimated 10,000 (exact)]
-->
--> == Advice ==
--> - default.review has no statistics for language, channel, which this query filters, joins or groups on.
-->     ANALYZE TABLE default.review COMPUTE STATISTICS FOR COLUMNS language, channel;

-- By the estimates the reviews would come first. But they may multiply the sales by ten, as they
-- do, while the shops are sure to leave an eighth.
EXPLAIN SELECT sale.id
FROM sale JOIN review USING (item) JOIN shop ON shop = shop.id
WHERE language = 'en' AND channel = 'web' AND town < 3;
--> == Physical Plan ==
--> BroadcastHashJoin [item], [item], Inner, BuildRight  [estimated 600 (guess, 10 to 60,000)]
--> :- BroadcastHashJoin [shop], [id], Inner, BuildRight  [estimated 6,000 (exact)]
--> :  :- FileScan parquet default.sale[id, item, shop] Files: 1 of 1, RuntimeFilters: [item, shop]  [estimated 50,000 (exact)]
--> :  +- BroadcastExchange  [estimated 12 (exact)]
--> :     +- Filter (town < 3)  [estimated 12 (exact)]
--> :        +- FileScan parquet default.shop[id, town] PushedFilters: [(town < 3)], Files: 1 of 1, DecodeFilters: [town]  [estimated 100 (exact)]
--> +- BroadcastExchange  [estimated 100 (guess, 2 to 10,000)]
-->    +- Filter ((language = en) AND (channel = web))  [estimated 100 (guess, 2 to 10,000)]
-->       +- FileScan parquet default.review[item, language, channel] PushedFilters: [(language = en), (channel = web)], Files: 1 of 1, DecodeFilters: [language, channel]  [estimated 10,000 (exact)]
-->
--> == Why ==
--> - Order: DPhyp over 3 tables. The chosen order costs 0.4 ms, and the written one 0.4 ms.
--> - Risk: another order would cost 0.4 ms if its estimates held, but 6.3 ms at the high ends of their ranges. The chosen one would then cost 0.9 ms.
--> - Join of sale [50,000 rows, 1562.5 KiB] with shop [12 rows, 192.0 B]
-->     BroadcastHashJoin: chosen: the right side, 192.0 B, is within the threshold of 10.0 MiB; cost 0.3 ms
-->     ShuffledHashJoin: cost 0.3 ms
-->     SortMergeJoin: cost 4.3 ms
--> - Join of (sale + shop) [6,000 rows, 140.6 KiB] with review [100 rows, 1600.0 B]
-->     BroadcastHashJoin: chosen: the right side, 1600.0 B, is within the threshold of 10.0 MiB; cost 0.040 ms
-->     ShuffledHashJoin: cost 0.040 ms
-->     SortMergeJoin: cost 0.4 ms
-->
--> == Advice ==
--> - default.review has no statistics for language, channel, which this query filters, joins or groups on.
-->     ANALYZE TABLE default.review COMPUTE STATISTICS FOR COLUMNS language, channel;
--> - For these joins in Spark, write this, and keep the other clauses. The columns of USING then need a table's name.
-->     SELECT /*+ BROADCAST(shop), BROADCAST(review) */ ...
-->     FROM sale
-->     JOIN shop ON shop = shop.id
-->     JOIN review ON sale.item = review.item

-- The range has twice as many rows as the reviews are likely to have, and is still safer to build.
EXPLAIN SELECT item FROM review JOIN (FROM range(200)) r ON item = r.id WHERE language = 'en' AND channel = 'web';
--> == Physical Plan ==
--> BroadcastHashJoin [item], [id], Inner, BuildRight  [estimated 20 (guess, 0 to 2,000)]
--> :- Filter ((language = en) AND (channel = web))  [estimated 100 (guess, 2 to 10,000)]
--> :  +- FileScan parquet default.review[item, language, channel] PushedFilters: [(language = en), (channel = web)], Files: 1 of 1, DecodeFilters: [language, channel], RuntimeFilters: [item]  [estimated 10,000 (exact)]
--> +- BroadcastExchange  [estimated 200 (exact)]
-->    +- Range (start=0, step=1, rows=200)  [estimated 200 (exact)]
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of review [100 rows, 1600.0 B] with range(200) [200 rows, 3.1 KiB]
-->     BroadcastHashJoin: chosen: the right side, 3.1 KiB, is within the threshold of 10.0 MiB; cost 0.009 ms
-->     ShuffledHashJoin: cost 0.009 ms
-->     SortMergeJoin: cost 0.017 ms
-->     Risk: the right side is built, since the left one looks smaller but may reach 156.2 KiB
-->
--> == Advice ==
--> - default.review has no statistics for language, channel, which this query filters, joins or groups on.
-->     ANALYZE TABLE default.review COMPUTE STATISTICS FOR COLUMNS language, channel;

-- A nested loop holds the side whose size is sure.
EXPLAIN SELECT item FROM review JOIN (FROM range(200)) r ON item < r.id WHERE language = 'en' AND channel = 'web';
--> == Physical Plan ==
--> BroadcastRangeJoin Inner, BuildRight, (item < id)  [estimated 1,974 (guess, 33 to 200,000)]
--> :- Filter ((language = en) AND (channel = web))  [estimated 100 (guess, 2 to 10,000)]
--> :  +- FileScan parquet default.review[item, language, channel] PushedFilters: [(language = en), (channel = web)], Files: 1 of 1, DecodeFilters: [language, channel]  [estimated 10,000 (exact)]
--> +- BroadcastExchange  [estimated 200 (exact)]
-->    +- Range (start=0, step=1, rows=200)  [estimated 200 (exact)]
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of review [100 rows, 1600.0 B] with range(200) [200 rows, 3.1 KiB]
-->     BroadcastRangeJoin: chosen: an index finds the matching rows, where another join would try many pairs
-->     Risk: the right side is built, since the left one looks smaller but may reach 156.2 KiB
-->
--> == Advice ==
--> - default.review has no statistics for language, channel, which this query filters, joins or groups on.
-->     ANALYZE TABLE default.review COMPUTE STATISTICS FOR COLUMNS language, channel;

-- A side that may be over the threshold is not broadcast.
SET spark.sql.autoBroadcastJoinThreshold = 10k;
EXPLAIN SELECT sale.id FROM sale JOIN review USING (item) WHERE language = 'en' AND channel = 'web';
--> == Physical Plan ==
--> ShuffledHashJoin [item], [item], Inner, BuildRight, SharedTable  [estimated 5,000 (guess, 83 to 500,000)]
--> :- FileScan parquet default.sale[id, item] Files: 1 of 1, RuntimeFilters: [item]  [estimated 50,000 (exact)]
--> +- Filter ((language = en) AND (channel = web))  [estimated 100 (guess, 2 to 10,000)]
-->    +- FileScan parquet default.review[item, language, channel] PushedFilters: [(language = en), (channel = web)], Files: 1 of 1, DecodeFilters: [language, channel]  [estimated 10,000 (exact)]
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of sale [50,000 rows, 1171.9 KiB] with review [100 rows, 1600.0 B]
-->     BroadcastHashJoin: the right side may reach 156.2 KiB, over the threshold of 10.0 KiB; cost 0.3 ms
-->     ShuffledHashJoin: chosen: the smaller side fits in the <n> that one hash table may take; cost 0.3 ms
-->     SortMergeJoin: cost 3.6 ms
-->
--> == Advice ==
--> - default.review has no statistics for language, channel, which this query filters, joins or groups on.
-->     ANALYZE TABLE default.review COMPUTE STATISTICS FOR COLUMNS language, channel;
--> - For these joins in Spark, write this, and keep the other clauses. The columns of USING then need a table's name.
-->     SELECT /*+ SHUFFLE_HASH(review) */ ...
-->     FROM sale
-->     JOIN review ON sale.item = review.item
