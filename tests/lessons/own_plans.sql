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
--> HashAggregate(keys=[], functions=[count(1)])  (estimated rows: 1, source: exact)
--> +- Exchange SinglePartition  (estimated rows: 2, source: exact)
-->    +- HashAggregate(keys=[], functions=[partial_count(1)])  (estimated rows: 2, source: exact)
-->       +- Filter (recheck((abs(stars) = 7)) AND recheck((item < (5 + stars))))  (estimated rows: 33,333, source: guess)
-->          +- ShuffledHashJoin [item], [item], Inner, BuildRight  (estimated rows: 33,333, source: guess)
-->             :- Exchange hashpartitioning(item, 2)  (estimated rows: 50,000, source: footer)
-->             :  +- FileScan parquet default.sale[item] Files: 1 of 1  (estimated rows: 50,000, source: footer)
-->             +- Exchange hashpartitioning(item, 2)  (estimated rows: 667, source: guess)
-->                +- Filter ((abs(stars) = 7) AND (item < (5 + stars)))  (estimated rows: 667, source: guess)
-->                   +- FileScan parquet default.review[item, stars] Files: 1 of 1  (estimated rows: 10,000, source: footer)

-- An inner join moves ahead of an outer one that would multiply the rows.
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
--> Notice: Analyzed 4 tables in default.
EXPLAIN ANALYZE SELECT count(stars) FROM sale LEFT JOIN review USING (item) JOIN shop ON shop = shop.id WHERE town = 7;
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(stars)])  (estimated rows: 1, source: exact, actual rows: 1, time: <t> ms)
--> +- Exchange SinglePartition  (estimated rows: 2, source: exact, actual rows: 2, time: <t> ms)
-->    +- HashAggregate(keys=[], functions=[partial_count(stars)])  (estimated rows: 2, source: exact, actual rows: 2, time: <t> ms)
-->       +- ShuffledHashJoin [item], [item], LeftOuter, BuildLeft  (estimated rows: 10,000, source: exact, actual rows: 10,000, time: <t> ms)
-->          :- Exchange hashpartitioning(item, 2)  (estimated rows: 1,000, source: exact, actual rows: 1,000, time: <t> ms)
-->          :  +- BroadcastHashJoin [shop], [id], Inner, BuildRight  (estimated rows: 1,000, source: exact, actual rows: 1,000, time: <t> ms)
-->          :     :- FileScan parquet default.sale[item, shop] Files: 1 of 1  (estimated rows: 50,000, source: exact, actual rows: 50,000, time: <t> ms, row groups skipped: 0 of 1)
-->          :     +- BroadcastExchange  (estimated rows: 2, source: exact, actual rows: 2, time: <t> ms)
-->          :        +- Filter (town = 7)  (estimated rows: 2, source: exact, actual rows: 2, time: <t> ms)
-->          :           +- FileScan parquet default.shop[id, town] PushedFilters: [(town = 7)], Files: 1 of 1  (estimated rows: 100, source: exact, actual rows: 100, time: <t> ms, row groups skipped: 0 of 1)
-->          +- Exchange hashpartitioning(item, 2)  (estimated rows: 10,000, source: exact, actual rows: 10,000, time: <t> ms)
-->             +- FileScan parquet default.review[item, stars] Files: 1 of 1  (estimated rows: 10,000, source: exact, actual rows: 10,000, time: <t> ms, row groups skipped: 0 of 1)
-->
--> == Join Order ==
--> DPhyp over 3 tables
-->
--> == Time ==
--> Planning: <t> ms
--> Execution: <t> ms

-- So does a semi join. `recalled` meets `review` through an equality that is only implied.
EXPLAIN SELECT count(*) FROM sale JOIN review USING (item) WHERE sale.id IN (SELECT item FROM recalled);
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(1)])  (estimated rows: 1, source: exact)
--> +- BroadcastHashJoin [item], [item], Inner, BuildRight  (estimated rows: 30, source: exact)
-->    :- FileScan parquet default.review[item] Files: 1 of 1  (estimated rows: 10,000, source: exact)
-->    +- BroadcastExchange  (estimated rows: 3, source: exact)
-->       +- BroadcastHashJoin [id], [item], LeftSemi, BuildRight  (estimated rows: 3, source: exact)
-->          :- FileScan parquet default.sale[id, item] Files: 1 of 1  (estimated rows: 50,000, source: exact)
-->          +- BroadcastExchange  (estimated rows: 3, source: exact)
-->             +- FileScan parquet default.recalled[item] Files: 1 of 1  (estimated rows: 3, source: exact)
-->
--> == Join Order ==
--> DPhyp over 3 tables
EXPLAIN SELECT count(*) FROM review JOIN sale ON review.item = sale.item JOIN recalled ON sale.item = recalled.item;
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(1)])  (estimated rows: 1, source: exact)
--> +- BroadcastHashJoin [item], [item], Inner, BuildRight  (estimated rows: 1,500, source: exact)
-->    :- FileScan parquet default.sale[item] Files: 1 of 1  (estimated rows: 50,000, source: exact)
-->    +- BroadcastExchange  (estimated rows: 30, source: exact)
-->       +- BroadcastHashJoin [item], [item], Inner, BuildRight  (estimated rows: 30, source: exact)
-->          :- FileScan parquet default.review[item] Files: 1 of 1  (estimated rows: 10,000, source: exact)
-->          +- BroadcastExchange  (estimated rows: 3, source: exact)
-->             +- FileScan parquet default.recalled[item] Files: 1 of 1  (estimated rows: 3, source: exact)
-->
--> == Join Order ==
--> DPhyp over 3 tables

-- Past the threshold the search is greedy, and a hint is obeyed.
SET spark.sql.cbo.joinReorder.dp.threshold = 2;
EXPLAIN SELECT /*+ MERGE(r) */ count(*) FROM recalled r JOIN review USING (item) JOIN sale USING (item) JOIN shop ON shop = shop.id;
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(1)])  (estimated rows: 1, source: exact)
--> +- Exchange SinglePartition  (estimated rows: 2, source: exact)
-->    +- HashAggregate(keys=[], functions=[partial_count(1)])  (estimated rows: 2, source: exact)
-->       +- ShuffledHashJoin [shop], [id], Inner, BuildRight  (estimated rows: 1,500, source: exact)
-->          :- Exchange hashpartitioning(shop, 2)  (estimated rows: 1,500, source: exact)
-->          :  +- BroadcastHashJoin [item], [item], Inner, BuildRight  (estimated rows: 1,500, source: exact)
-->          :     :- FileScan parquet default.sale[item, shop] Files: 1 of 1  (estimated rows: 50,000, source: exact)
-->          :     +- BroadcastExchange  (estimated rows: 30, source: exact)
-->          :        +- SortMergeJoin [item], [item], Inner  (estimated rows: 30, source: exact)
-->          :           :- Sort [item ASC NULLS FIRST]  (estimated rows: 3, source: exact)
-->          :           :  +- Exchange hashpartitioning(item, 2)  (estimated rows: 3, source: exact)
-->          :           :     +- FileScan parquet default.recalled[item] Files: 1 of 1  (estimated rows: 3, source: exact)
-->          :           +- Sort [item ASC NULLS FIRST]  (estimated rows: 10,000, source: exact)
-->          :              +- Exchange hashpartitioning(item, 2)  (estimated rows: 10,000, source: exact)
-->          :                 +- FileScan parquet default.review[item] Files: 1 of 1  (estimated rows: 10,000, source: exact)
-->          +- Exchange hashpartitioning(id, 2)  (estimated rows: 100, source: exact)
-->             +- FileScan parquet default.shop[id] Files: 1 of 1  (estimated rows: 100, source: exact)
-->
--> == Join Order ==
--> greedy operator ordering over 3 tables: more than dp.threshold, 2
