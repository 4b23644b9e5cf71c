-- Plans that explain themselves.
CREATE TABLE sale AS SELECT id, if(id % 2 = 0, 7, id % 1000) AS item, nullif(id % 3, 0) * 5 AS shop, id % 10 AS tenth, id % 5 AS fifth FROM range(30000);
CREATE TABLE item AS SELECT id, concat('item ', id) AS name FROM range(1000);
CREATE TABLE shop AS SELECT id, id % 50 AS town FROM range(100);
SET spark.sql.autoBroadcastJoinThreshold = 1400;

-- The advice names what is off or missing, with the statement that mends it.
ANALYZE TABLE item COMPUTE STATISTICS FOR COLUMNS id;
--> Notice: The cost-based optimizer is off, as in Spark. To plan with these statistics, run SET cbo = on.
EXPLAIN FORMAT MERMAID SELECT 1 FROM item WHERE name = '"]; <b>';
--> flowchart BT
-->   classDef differs stroke:#d9730d,stroke-width:3px
-->   subgraph plan0 ["CBO off"]
-->     direction BT
-->     n3["FileScan<br>item"]
-->     n4["Filter<br>(name = #34;]#59; #60;b#62;)"]
-->     n3 --> n4
-->     n6["Project"]
-->     n4 --> n6
-->   end
SET spark.sql.cbo.enabled = true;
EXPLAIN SELECT 1 FROM sale s, item i, shop WHERE s.item = i.id AND s.shop = shop.id AND name > 'item 5';
--> == Physical Plan ==
--> Project [1]  [estimated 6,667 (guess, 310 to 60,000)]
--> +- ShuffledHashJoin [shop], [id], Inner, BuildRight, SharedTable  [estimated 6,667 (guess, 310 to 60,000)]
-->    :- ShuffledHashJoin [item], [id], Inner, BuildRight, SharedTable  [estimated 10,000 (guess, 580 to 48,000)]
-->    :  :- FileScan parquet default.sale[item, shop] Files: 1 of 1, RuntimeFilters: [item]  [estimated 30,000 (footer)]
-->    :  +- Filter (name > item 5)  [estimated 333 (guess, 24 to 1,000)]
-->    :     +- FileScan parquet default.item[id, name] PushedFilters: [(name > item 5)], Files: 1 of 1, DecodeFilters: [name]  [estimated 1,000 (exact)]
-->    +- FileScan parquet default.shop[id] Files: 1 of 1  [estimated 100 (footer)]
-->
--> == Why ==
--> - Order: as written, since joinReorder.enabled is false.
--> - Join of s [30,000 rows, 703.1 KiB] with i [333 rows, 5.2 KiB]
-->     BroadcastHashJoin: the right side, 5.2 KiB, is over the threshold of 1400.0 B; cost 0.2 ms
-->     ShuffledHashJoin: chosen: the smaller side fits in the <n> that one hash table may take; cost 0.2 ms
-->     SortMergeJoin: cost 2.1 ms
--> - Join of (s + i) [10,000 rows, 156.2 KiB] with shop [100 rows, 1600.0 B]
-->     BroadcastHashJoin: the right side, 1600.0 B, is over the threshold of 1400.0 B; cost 0.057 ms
-->     ShuffledHashJoin: chosen: the smaller side fits in the <n> that one hash table may take; cost 0.057 ms
-->     SortMergeJoin: cost 0.6 ms
-->
--> == Advice ==
--> - Join reordering is off.
-->     SET spark.sql.cbo.joinReorder.enabled = true;
--> - default.sale has not been analyzed.
-->     ANALYZE TABLE default.sale COMPUTE STATISTICS FOR ALL COLUMNS;
--> - default.item has no statistics for name, which this query filters, joins or groups on.
-->     ANALYZE TABLE default.item COMPUTE STATISTICS FOR COLUMNS name;
--> - default.shop has not been analyzed.
-->     ANALYZE TABLE default.shop COMPUTE STATISTICS FOR ALL COLUMNS;
--> - For these joins in Spark, write this, and keep the other clauses.
-->     SELECT /*+ SHUFFLE_HASH(i), SHUFFLE_HASH(shop) */ ...
-->     FROM sale s
-->     JOIN item i ON s.item = i.id
-->     JOIN shop ON s.shop = shop.id
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
--> Notice: Analyzed 3 tables in default.
RESET cbo;

-- COMPARE leaves the settings as they were. The FROM clause keeps every condition of ON.
EXPLAIN COMPARE ANALYZE
SELECT count(*) FROM sale s JOIN item i ON s.item = i.id AND (tenth < 9 OR name = 'it''s') JOIN shop ON s.shop = shop.id WHERE town = 5;
--> == Plans ==
--> CBO off                                    actual | costql's CBO                      estimated  actual
-->   HashAggregate                                 1 |   HashAggregate                           1       1
--> * +- Exchange SinglePartition                   2 | * +- ShuffledHashJoin [item]          9,000   9,000
-->      +- HashAggregate partial                   2 | *    :- BroadcastHashJoin [shop]     10,000  10,000
--> *       +- BroadcastHashJoin [shop]         9,000 |      :  :- FileScan sale s           30,000  10,000  <<cut>>
--> *          :- SortMergeJoin [item]         18,000 |      :  +- BroadcastExchange              2       2
--> *          :  :- Sort [item]               20,000 |      :     +- Filter (town = 5)           2       2
--> *          :  :  +- Exchange [item]        20,000 |      :        +- FileScan shop          100     100
-->            :  :     +- Filter isnotnull    20,000 |      +- FileScan item i               1,000   1,000
-->            :  :        +- FileScan sale s  30,000 |
--> *          :  +- Sort [id]                  1,000 |
--> *          :     +- Exchange [id]           1,000 |
-->            :        +- Filter isnotnull     1,000 |
-->            :           +- FileScan item i   1,000 |
-->            +- BroadcastExchange                 2 |
-->               +- Filter (town = 5)              2 |
-->                  +- FileScan shop             100 |
--> * is not in the other plan.
-->
--> == Differences ==
--> - The order changed from ((s i) shop) to ((s shop) i).
-->     Gone: SortMergeJoin of s with i (rows: actual 18,000)
-->     Gone: BroadcastHashJoin of (s + i) with shop (rows: actual 9,000)
-->     New: BroadcastHashJoin of s with shop (rows: estimated 10,000, actual 10,000)
-->     New: ShuffledHashJoin of (s + shop) with i (rows: estimated 9,000, actual 9,000)
-->     Order: DPhyp over 3 tables. The chosen order costs 0.4 ms, and the written one 0.5 ms.
--> - Time: <t> ms, then <t> ms.
--> - Rows through joins: 27,000, then 19,000.
--> - The answers agree: 1 row.
-->
--> == Advice ==
--> - The CBO is off, so queries are planned by file sizes alone.
-->     SET cbo = on;
--> - Skew: the shuffle key item is 7 in 50% of its rows, which all go to one task. Broadcast the other side if it fits or, in Spark, let it split the task:
-->     SET spark.sql.adaptive.skewJoin.enabled = true;
--> - For these joins in Spark, write this, and keep the other clauses.
-->     SELECT /*+ BROADCAST(shop), SHUFFLE_HASH(i) */ ...
-->     FROM sale s
-->     JOIN shop ON s.shop = shop.id
-->     JOIN item i ON s.item = i.id AND (tenth < 9 OR name = 'it''s')
SET cbo;
--> cbo | off

-- Spark's CBO takes two columns to be independent, and the worst estimate is pointed at.
SET cbo = on;
SET costql.optimizer = spark;
EXPLAIN ANALYZE SELECT count(*) FROM sale WHERE tenth = 3 AND fifth = 3;
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(1)])  [estimated 1, actual 1, 1.0x, <t> ms]
--> +- Exchange SinglePartition  [estimated 1, actual 1, 1.0x, <t> ms]
-->    +- HashAggregate(keys=[], functions=[partial_count(1)])  [estimated 1, actual 1, 1.0x, <t> ms]
-->       +- Filter (isnotnull(tenth) AND isnotnull(fifth) AND (tenth = 3) AND (fifth = 3))  [estimated 600, actual 3,000, 5.0x under, <t> ms] <<worst estimate>>
-->          +- FileScan parquet default.sale[tenth, fifth] PushedFilters: [isnotnull(tenth), isnotnull(fifth), (tenth = 3), (fifth = 3)], Files: 1 of 1  [estimated 30,000, actual 30,000, 1.0x, <t> ms, row groups skipped 0 of 1]
-->
--> == Time ==
--> Planning: <t> ms
--> Execution: <t> ms
EXPLAIN COMPARE spark WITH costql SELECT 1 FROM sale JOIN item USING (id) WHERE sale.id % 10000 = 1;
--> == Plans ==
--> Spark's CBO                              estimated | costql's CBO                          estimated
-->   Project                                    1,000 |   Project                                     1
--> * +- SortMergeJoin [id]                      1,000  <<AQE>> | * +- BroadcastHashJoin [id]                   1
--> *    :- Sort [id]                           30,000 |      :- FileScan item                     1,000
--> *    :  +- Exchange [id]                    30,000 | *    +- BroadcastExchange                     3
-->      :     +- Filter ((id % 10000) = 1)     30,000 |         +- Filter ((id % 10000) = 1)          3
-->      :        +- FileScan sale              30,000 |            +- FileScan sale              30,000
--> *    +- Sort [id]                            1,000 |
--> *       +- Exchange [id]                     1,000 |
-->            +- Filter isnotnull               1,000 |
-->               +- FileScan item               1,000 |
--> * is not in the other plan.
-->
--> == Differences ==
--> - The join of sale with item changed from SortMergeJoin to BroadcastHashJoin (building sale).
-->     Spark's CBO puts sale at 30,000 rows, 468.8 KiB and item at 1,000 rows, 15.6 KiB.
-->     costql's CBO puts item at 1,000 rows, 15.6 KiB and sale at 3 rows, 48.0 B.
-->     The broadcast threshold is 1400.0 B.
--> - Spark's adaptive execution would probably turn the SortMergeJoin of sale with item into a broadcast as it ran: sale is likely to be about 48.0 B.
-->
--> == Advice ==
--> - For these joins in Spark, write this, and keep the other clauses. The columns of USING then need a table's name.
-->     SELECT /*+ BROADCAST(sale) */ ...
-->     FROM item
-->     JOIN sale ON sale.id = item.id
RESET costql.optimizer;

-- Rows that a LIMIT left unread are no fault of the estimate.
SET costql.threads = 1;
EXPLAIN ANALYZE SELECT id FROM range(1000000) WHERE id >= 0 LIMIT 3;
--> == Physical Plan ==
--> GlobalLimit 3  [estimated 3 (sample), actual 3, 1.0x, <t> ms]
--> +- Filter (id >= 0)  [estimated 1,000,000 (sample), actual 8,192, cut short by LIMIT, <t> ms]
-->    +- Range (start=0, step=1, rows=1000000)  [estimated 1,000,000 (exact), actual 8,192, cut short by LIMIT, <t> ms]
-->
--> == Time ==
--> Planning: <t> ms
--> Execution: <t> ms

-- A NULL can be the hot key too, and stale statistics are named.
INSERT INTO shop VALUES (100, 0);
--> Notice: The statistics of default.shop are now stale, and hidden as in Spark. Run ANALYZE TABLE default.shop COMPUTE STATISTICS FOR ALL COLUMNS.
EXPLAIN SELECT /*+ MERGE(shop) */ town FROM sale LEFT JOIN shop ON shop = shop.id WHERE shop IS NULL OR tenth = 1;
--> == Physical Plan ==
--> SortMergeJoin [shop], [id], LeftOuter  [estimated 12,020 (footer)]
--> :- Sort [shop ASC NULLS FIRST]  [estimated 12,000 (exact)]
--> :  +- Exchange hashpartitioning(shop, 1)  [estimated 12,000 (exact)]
--> :     +- Filter (isnull(shop) OR (tenth = 1))  [estimated 12,000 (exact)]
--> :        +- FileScan parquet default.sale[shop, tenth] Files: 1 of 1, DecodeFilters: [shop, tenth]  [estimated 30,000 (exact)]
--> +- Sort [id ASC NULLS FIRST]  [estimated 101 (footer)]
-->    +- Exchange hashpartitioning(id, 1)  [estimated 101 (footer)]
-->       +- FileScan parquet default.shop[id, town] Files: 2 of 2, Statistics: stale (1 file added, <n>% in bytes)  [estimated 101 (footer)]
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of sale [12,000 rows, 187.5 KiB] with shop [101 rows, 2.4 KiB]
-->     SortMergeJoin: chosen: a hint asks for it
-->
--> == Advice ==
--> - The statistics of default.shop are stale: 1 file added, <n>% in bytes.
-->     ANALYZE TABLE default.shop COMPUTE STATISTICS FOR ALL COLUMNS;
--> - Skew: the shuffle key shop is NULL in 83% of its rows, which all go to one task. A NULL key matches nothing, so those rows can bypass the join, in a UNION ALL.

-- A table at a glance.
PROFILE sale;
--> Notice: default.sale has 30,000 rows.
--> id | bigint | 0% | 30,000 | ██████████ | 0 to 29999 |
--> item | bigint | 0% | 500 | █▁▁▁▁▁▁▁▁▁ | 1 to 999 | 7 (50%), 1 (0.1%), 3 (0.1%)
--> shop | bigint | 33% | 2 | █····█ | 5 to 10 | 5 (33%), 10 (33%)
--> tenth | bigint | 0% | 10 | ██████████ | 0 to 9 | 0 (10%), 1 (10%), 2 (10%)
--> fifth | bigint | 0% | 5 | █████ | 0 to 4 | 0 (20%), 1 (20%), 2 (20%)
PROFILE shop;
--> Notice: The statistics of default.shop are stale: 1 file added, <n>% in bytes. Run ANALYZE TABLE default.shop COMPUTE STATISTICS FOR ALL COLUMNS.
--> id | bigint | 0% | 100 | ██████████ | 0 to 99 |
--> town | bigint | 0% | 50 | ██████████ | 0 to 49 | 0 (2.0%), 1 (2.0%), 2 (2.0%)
