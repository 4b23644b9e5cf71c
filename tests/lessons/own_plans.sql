-- costql's own planner.
CREATE TABLE sale AS SELECT id, id % 1000 AS item, id % 100 AS shop FROM range(50000);
CREATE TABLE review AS SELECT id % 1000 AS item, id % 5 AS stars FROM range(10000);
CREATE TABLE shop AS SELECT id, id % 50 AS town FROM range(100);
CREATE TABLE recalled AS SELECT id AS item FROM range(3);
SET cbo = on;
SET spark.sql.autoBroadcastJoinThreshold = 1k;

-- Before ANALYZE it has the footers. What they cannot tell is a guess, and a guess is never broadcast.
EXPLAIN SELECT count(*) FROM sale JOIN review USING (item) WHERE abs(stars) = 7 AND review.item < 5 + stars;
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(1)])  [estimated 1 (exact)]
--> +- Filter (recheck((abs(stars) = 7)) AND recheck((item < (5 + stars))))  [estimated 33,333 (guess, 620 to 15,000,000)]
-->    +- ShuffledHashJoin [item], [item], Inner, BuildRight, SharedTable  [estimated 33,333 (guess, 620 to 15,000,000)]
-->       :- FileScan parquet default.sale[item] Files: 1 of 1  [estimated 50,000 (footer)]
-->       +- Filter ((abs(stars) = 7) AND (item < (5 + stars)))  [estimated 667 (guess, 15 to 10,000)]
-->          +- FileScan parquet default.review[item, stars] Files: 1 of 1  [estimated 10,000 (footer)]
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of sale [50,000 rows, 781.2 KiB] with review [667 rows, 15.6 KiB]
-->     BroadcastHashJoin: the right side, 15.6 KiB, is over the threshold of 1024.0 B; cost 0.3 ms
-->     ShuffledHashJoin: chosen: the smaller side fits in the <n> that one hash table may take; cost 0.3 ms
-->     SortMergeJoin: cost 2.9 ms
-->
--> == Advice ==
--> - default.sale has not been analyzed.
-->     ANALYZE TABLE default.sale COMPUTE STATISTICS FOR ALL COLUMNS;
--> - default.review has not been analyzed.
-->     ANALYZE TABLE default.review COMPUTE STATISTICS FOR ALL COLUMNS;
--> - For these joins in Spark, write this, and keep the other clauses. The columns of USING then need a table's name.
-->     SELECT /*+ SHUFFLE_HASH(review) */ ...
-->     FROM sale
-->     JOIN review ON sale.item = review.item

-- An inner join moves ahead of an outer one that would multiply the rows.
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
--> Notice: Analyzed 4 tables in default.
EXPLAIN ANALYZE SELECT count(stars) FROM sale LEFT JOIN review USING (item) JOIN shop ON shop = shop.id WHERE town = 7;
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(stars)])  [estimated 1 (exact), actual 1, 1.0x, <t> ms]
--> +- ShuffledHashJoin [item], [item], LeftOuter, BuildLeft, SharedTable  [estimated 10,000 (exact), actual 10,000, 1.0x, <t> ms]
-->    :- BroadcastHashJoin [shop], [id], Inner, BuildRight  [estimated 1,000 (exact), actual 1,000, 1.0x, <t> ms]
-->    :  :- FileScan parquet default.sale[item, shop] Files: 1 of 1, RuntimeFilters: [shop]  [estimated 50,000 (exact), actual 1,000, cut short by a run-time filter, <t> ms, row groups skipped 0 of 1]
-->    :  +- BroadcastExchange  [estimated 2 (exact), actual 2, 1.0x, <t> ms]
-->    :     +- Filter (town = 7)  [estimated 2 (exact), actual 2, 1.0x, <t> ms]
-->    :        +- FileScan parquet default.shop[id, town] PushedFilters: [(town = 7)], Files: 1 of 1, DecodeFilters: [town]  [estimated 100 (exact), actual 100, 1.0x, <t> ms, row groups skipped 0 of 1]
-->    +- FileScan parquet default.review[item, stars] Files: 1 of 1  [estimated 10,000 (exact), actual 10,000, 1.0x, <t> ms, row groups skipped 0 of 1]
-->
--> == Time ==
--> Planning: <t> ms
--> Execution: <t> ms
-->
--> == Why ==
--> - Order: DPhyp over 3 tables. The chosen order costs 0.4 ms, and the written one 6.1 ms.
--> - Join of sale [50,000 rows, 1171.9 KiB] with shop [2 rows, 32.0 B]
-->     BroadcastHashJoin: chosen: the right side, 32.0 B, is within the threshold of 1024.0 B; cost 0.3 ms
-->     ShuffledHashJoin: cost 0.3 ms
-->     SortMergeJoin: cost 3.5 ms
--> - Join of (sale + shop) [1,000 rows, 15.6 KiB] with review [10,000 rows, 234.4 KiB]
-->     BroadcastHashJoin: the left side, 15.6 KiB, is over the threshold of 1024.0 B; cost 0.1 ms
-->     ShuffledHashJoin: chosen: the smaller side fits in the <n> that one hash table may take; cost 0.1 ms
-->     SortMergeJoin: cost 0.8 ms

-- So does a semi join. `recalled` meets `review` through an equality that is only implied.
EXPLAIN SELECT count(*) FROM sale JOIN review USING (item) WHERE sale.id IN (SELECT item FROM recalled);
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(1)])  [estimated 1 (exact)]
--> +- BroadcastHashJoin [item], [item], Inner, BuildRight  [estimated 30 (exact)]
-->    :- FileScan parquet default.review[item] Files: 1 of 1, RuntimeFilters: [item]  [estimated 10,000 (exact)]
-->    +- BroadcastExchange  [estimated 3 (exact)]
-->       +- BroadcastHashJoin [id], [item], LeftSemi, BuildRight  [estimated 3 (exact)]
-->          :- FileScan parquet default.sale[id, item] Files: 1 of 1, RuntimeFilters: [id]  [estimated 50,000 (exact)]
-->          +- BroadcastExchange  [estimated 3 (exact)]
-->             +- FileScan parquet default.recalled[item] Files: 1 of 1  [estimated 3 (exact)]
-->
--> == Why ==
--> - Order: DPhyp over 3 tables. The chosen order costs 0.3 ms, and the written one 4.9 ms.
--> - Join of sale [50,000 rows, 1171.9 KiB] with recalled [3 rows, 48.0 B]
-->     BroadcastHashJoin: chosen: the right side, 48.0 B, is within the threshold of 1024.0 B; cost 0.3 ms
-->     ShuffledHashJoin: cost 0.3 ms
-->     SortMergeJoin: cost 3.5 ms
--> - Join of review [10,000 rows, 156.2 KiB] with (sale + recalled) [3 rows, 48.0 B]
-->     BroadcastHashJoin: chosen: the right side, 48.0 B, is within the threshold of 1024.0 B; cost 0.053 ms
-->     ShuffledHashJoin: cost 0.053 ms
-->     SortMergeJoin: cost 0.6 ms
-->
--> == Advice ==
--> - For these joins in Spark, write this, and keep the other clauses. The columns of USING then need a table's name. A side that may be too large for Spark to hold in memory gets no hint.
-->     FROM review
-->     JOIN sale ON sale.item = review.item
EXPLAIN SELECT count(*) FROM review JOIN sale ON review.item = sale.item JOIN recalled ON sale.item = recalled.item;
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(1)])  [estimated 1 (exact)]
--> +- BroadcastHashJoin [item], [item], Inner, BuildRight  [estimated 1,500 (exact)]
-->    :- FileScan parquet default.sale[item] Files: 1 of 1, RuntimeFilters: [item]  [estimated 50,000 (exact)]
-->    +- BroadcastExchange  [estimated 30 (exact)]
-->       +- BroadcastHashJoin [item], [item], Inner, BuildRight  [estimated 30 (exact)]
-->          :- FileScan parquet default.review[item] Files: 1 of 1, RuntimeFilters: [item]  [estimated 10,000 (exact)]
-->          +- BroadcastExchange  [estimated 3 (exact)]
-->             +- FileScan parquet default.recalled[item] Files: 1 of 1  [estimated 3 (exact)]
-->
--> == Why ==
--> - Order: DPhyp over 3 tables. The chosen order costs 0.3 ms, and the written one 6.0 ms.
--> - Join of review [10,000 rows, 156.2 KiB] with recalled [3 rows, 48.0 B]
-->     BroadcastHashJoin: chosen: the right side, 48.0 B, is within the threshold of 1024.0 B; cost 0.053 ms
-->     ShuffledHashJoin: cost 0.053 ms
-->     SortMergeJoin: cost 0.6 ms
--> - Join of sale [50,000 rows, 781.2 KiB] with (review + recalled) [30 rows, 480.0 B]
-->     BroadcastHashJoin: chosen: the right side, 480.0 B, is within the threshold of 1024.0 B; cost 0.3 ms
-->     ShuffledHashJoin: cost 0.3 ms
-->     SortMergeJoin: cost 2.8 ms
-->
--> == Advice ==
--> - For these joins in Spark, write this, and keep the other clauses. No hint can name a side that is itself a join, so Spark chooses the strategy there.
-->     SELECT /*+ BROADCAST(recalled) */ ...
-->     FROM review
-->     JOIN recalled ON review.item = recalled.item
-->     JOIN sale ON review.item = sale.item AND sale.item = recalled.item

-- Past the threshold the search is greedy, and a hint is obeyed.
SET spark.sql.cbo.joinReorder.dp.threshold = 2;
EXPLAIN SELECT /*+ MERGE(r) */ count(*) FROM recalled r JOIN review USING (item) JOIN sale USING (item) JOIN shop ON shop = shop.id;
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(1)])  [estimated 1 (exact)]
--> +- ShuffledHashJoin [shop], [id], Inner, BuildRight, SharedTable  [estimated 1,500 (exact)]
-->    :- BroadcastHashJoin [item], [item], Inner, BuildRight  [estimated 1,500 (exact)]
-->    :  :- FileScan parquet default.sale[item, shop] Files: 1 of 1, RuntimeFilters: [item]  [estimated 50,000 (exact)]
-->    :  +- BroadcastExchange  [estimated 30 (exact)]
-->    :     +- SortMergeJoin [item], [item], Inner  [estimated 30 (exact)]
-->    :        :- Sort [item ASC NULLS FIRST]  [estimated 3 (exact)]
-->    :        :  +- Exchange hashpartitioning(item, 2)  [estimated 3 (exact)]
-->    :        :     +- FileScan parquet default.recalled[item] Files: 1 of 1  [estimated 3 (exact)]
-->    :        +- Sort [item ASC NULLS FIRST]  [estimated 10,000 (exact)]
-->    :           +- Exchange hashpartitioning(item, 2)  [estimated 10,000 (exact)]
-->    :              +- FileScan parquet default.review[item] Files: 1 of 1  [estimated 10,000 (exact)]
-->    +- FileScan parquet default.shop[id] Files: 1 of 1  [estimated 100 (exact)]
-->
--> == Why ==
--> - Order: greedy operator ordering over 3 tables (more than dp.threshold, 2). The written order is as cheap as any, at 0.3 ms.
--> - Join of r [3 rows, 48.0 B] with review [10,000 rows, 156.2 KiB]
-->     SortMergeJoin: chosen: a hint asks for it
--> - Join of sale [50,000 rows, 1171.9 KiB] with (r + review) [30 rows, 480.0 B]
-->     BroadcastHashJoin: chosen: the right side, 480.0 B, is within the threshold of 1024.0 B; cost 0.3 ms
-->     ShuffledHashJoin: cost 0.3 ms
-->     SortMergeJoin: cost 3.5 ms
--> - Join of (sale + r + review) [1,500 rows, 23.4 KiB] with shop [100 rows, 1600.0 B]
-->     BroadcastHashJoin: the right side, 1600.0 B, is over the threshold of 1024.0 B; cost 0.012 ms
-->     ShuffledHashJoin: chosen: the smaller side fits in the <n> that one hash table may take; cost 0.012 ms
-->     SortMergeJoin: cost 0.091 ms
-->
--> == Advice ==
--> - There are more tables than the exhaustive search may take.
-->     SET spark.sql.cbo.joinReorder.dp.threshold = 4;
--> - Skew: the shuffle key shop is 2 in 33% of its rows, which all go to one task. Broadcast the other side if it fits or, in Spark, let it split the task:
-->     SET spark.sql.adaptive.skewJoin.enabled = true;
--> - For these joins in Spark, write this, and keep the other clauses. The columns of USING then need a table's name. No hint can name a side that is itself a join, so Spark chooses the strategy there.
-->     SELECT /*+ MERGE(review), SHUFFLE_HASH(shop) */ ...
-->     FROM recalled r
-->     JOIN review ON r.item = review.item
-->     JOIN sale ON r.item = sale.item
-->     JOIN shop ON shop = shop.id
