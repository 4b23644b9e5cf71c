-- How costql's planner nests outer joins, and how its shortcuts change an order.
CREATE TABLE visit AS SELECT id, id % 200 AS page FROM range(20000);
CREATE TABLE page AS SELECT id, id % 20 AS site FROM range(150);
CREATE TABLE site AS SELECT id, id % 3 AS owner FROM range(5, 25);
CREATE TABLE flagged AS SELECT id * 100 AS visit FROM range(3);
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
--> Notice: Analyzed 4 tables in default.
--> Notice: The cost-based optimizer is off, as in Spark. To plan with these statistics, run SET cbo = on.
SET cbo = on;

-- Two small tables are joined first, so that the large one passes through one left join and not two.
EXPLAIN SELECT v.id, owner FROM visit v LEFT JOIN page p ON v.page = p.id LEFT JOIN site s ON p.site = s.id;
--> == Physical Plan ==
--> BroadcastHashJoin [page], [id], LeftOuter, BuildRight  [estimated 20,000 (exact)]
--> :- FileScan parquet default.visit[id, page] Files: 1 of 1  [estimated 20,000 (exact)]
--> +- BroadcastExchange  [estimated 150 (exact)]
-->    +- BroadcastHashJoin [site], [id], LeftOuter, BuildRight  [estimated 150 (exact)]
-->       :- FileScan parquet default.page[id, site] Files: 1 of 1  [estimated 150 (exact)]
-->       +- BroadcastExchange  [estimated 20 (exact)]
-->          +- FileScan parquet default.site[id, owner] Files: 1 of 1  [estimated 20 (exact)]
-->
--> == Why ==
--> - Order: 2 ways to nest the outer joins of 3 tables were compared. The chosen order costs 0.1 ms, and the written one 0.4 ms.
--> - Join of p [150 rows, 3.5 KiB] with s [20 rows, 480.0 B]
-->     BroadcastHashJoin: chosen: the right side, 480.0 B, is within the threshold of 10.0 MiB; cost 0.002 ms
-->     ShuffledHashJoin: cost 0.002 ms
-->     SortMergeJoin: cost 0.012 ms
--> - Join of v [20,000 rows, 468.8 KiB] with (p + s) [150 rows, 3.5 KiB]
-->     BroadcastHashJoin: chosen: the right side, 3.5 KiB, is within the threshold of 10.0 MiB; cost 0.1 ms
-->     ShuffledHashJoin: cost 0.1 ms
-->     SortMergeJoin: cost 1.4 ms
SELECT count(*), count(p.id), count(DISTINCT owner) FROM visit v LEFT JOIN page p ON v.page = p.id LEFT JOIN site s ON p.site = s.id;
--> 20000 | 15000 | 3

-- Not so if a visit without a page can find a site.
EXPLAIN SELECT v.id, owner FROM visit v LEFT JOIN page p ON v.page = p.id LEFT JOIN site s ON coalesce(p.site, 5) = s.id;
--> == Physical Plan ==
--> BroadcastHashJoin [CASE WHEN isnotnull(site) THEN site ELSE 5 END], [id], LeftOuter, BuildRight  [estimated 20,000 (exact)]
--> :- BroadcastHashJoin [page], [id], LeftOuter, BuildRight  [estimated 20,000 (exact)]
--> :  :- FileScan parquet default.visit[id, page] Files: 1 of 1  [estimated 20,000 (exact)]
--> :  +- BroadcastExchange  [estimated 150 (exact)]
--> :     +- FileScan parquet default.page[id, site] Files: 1 of 1  [estimated 150 (exact)]
--> +- BroadcastExchange  [estimated 20 (exact)]
-->    +- FileScan parquet default.site[id, owner] Files: 1 of 1  [estimated 20 (exact)]
-->
--> == Why ==
--> - Order: DPhyp over 3 tables. The written order is as cheap as any, at 0.4 ms.
--> - Join of v [20,000 rows, 468.8 KiB] with p [150 rows, 3.5 KiB]
-->     BroadcastHashJoin: chosen: the right side, 3.5 KiB, is within the threshold of 10.0 MiB; cost 0.1 ms
-->     ShuffledHashJoin: cost 0.1 ms
-->     SortMergeJoin: cost 1.4 ms
--> - Join of (v + p) [20,000 rows, 468.8 KiB] with s [20 rows, 480.0 B]
-->     BroadcastHashJoin: chosen: the right side, 480.0 B, is within the threshold of 10.0 MiB; cost 0.1 ms
-->     ShuffledHashJoin: cost 0.1 ms
-->     SortMergeJoin: cost 1.4 ms

-- The other way round: three rows need not wait for the join of all visits.
EXPLAIN SELECT * FROM flagged f LEFT JOIN (visit v LEFT JOIN page p ON v.page = p.id) ON f.visit = v.id;
--> == Physical Plan ==
--> BroadcastHashJoin [page], [id], LeftOuter, BuildLeft  [estimated 3 (exact)]
--> :- BroadcastExchange  [estimated 3 (exact)]
--> :  +- BroadcastHashJoin [visit], [id], LeftOuter, BuildLeft  [estimated 3 (exact)]
--> :     :- BroadcastExchange  [estimated 3 (exact)]
--> :     :  +- FileScan parquet default.flagged[visit] Files: 1 of 1  [estimated 3 (exact)]
--> :     +- FileScan parquet default.visit[id, page] Files: 1 of 1, RuntimeFilters: [id]  [estimated 20,000 (exact)]
--> +- FileScan parquet default.page[id, site] Files: 1 of 1  [estimated 150 (exact)]
-->
--> == Why ==
--> - Order: DPhyp over 3 tables. The written order is as cheap as any, at 0.1 ms.
--> - Order: 2 ways to nest the outer joins of 3 tables were compared. The chosen order costs 0.1 ms, and the written one 0.4 ms.
--> - Join of f [3 rows, 48.0 B] with v [20,000 rows, 468.8 KiB]
-->     BroadcastHashJoin: chosen: the left side, 48.0 B, is within the threshold of 10.0 MiB; cost 0.1 ms
-->     ShuffledHashJoin: cost 0.1 ms
-->     SortMergeJoin: cost 1.4 ms
--> - Join of (f + v) [3 rows, 96.0 B] with p [150 rows, 3.5 KiB]
-->     BroadcastHashJoin: chosen: the left side, 96.0 B, is within the threshold of 10.0 MiB; cost 0.001 ms
-->     ShuffledHashJoin: cost 0.001 ms
-->     SortMergeJoin: cost 0.011 ms

-- In a chain of full joins, the large table comes last. USING's merged key is no obstacle.
EXPLAIN SELECT * FROM visit FULL JOIN page USING (id) FULL JOIN site USING (id);
--> == Physical Plan ==
--> Project [CASE WHEN isnotnull(CASE WHEN isnotnull(id) THEN id ELSE id END) THEN CASE WHEN isnotnull(id) THEN id ELSE id END ELSE id END AS id, page, site, owner]  [estimated 20,000 (exact)]
--> +- BroadcastHashJoin [id], [CASE WHEN isnotnull(id) THEN id ELSE id END], FullOuter, BuildRight  [estimated 20,000 (exact)]
-->    :- FileScan parquet default.visit[id, page] Files: 1 of 1  [estimated 20,000 (exact)]
-->    +- BroadcastExchange  [estimated 150 (exact)]
-->       +- BroadcastHashJoin [id], [id], FullOuter, BuildRight  [estimated 150 (exact)]
-->          :- FileScan parquet default.page[id, site] Files: 1 of 1  [estimated 150 (exact)]
-->          +- BroadcastExchange  [estimated 20 (exact)]
-->             +- FileScan parquet default.site[id, owner] Files: 1 of 1  [estimated 20 (exact)]
-->
--> == Why ==
--> - Order: 3 ways to nest the outer joins of 3 tables were compared. The chosen order costs 0.1 ms, and the written one 0.4 ms.
--> - Join of page [150 rows, 3.5 KiB] with site [20 rows, 480.0 B]
-->     BroadcastHashJoin: chosen: the right side, 480.0 B, is within the threshold of 10.0 MiB; cost 0.002 ms
-->     ShuffledHashJoin: cost 0.002 ms
-->     SortMergeJoin: cost 0.012 ms
--> - Join of visit [20,000 rows, 468.8 KiB] with (page + site) [150 rows, 5.9 KiB]
-->     BroadcastHashJoin: chosen: the right side, 5.9 KiB, is within the threshold of 10.0 MiB; cost 0.1 ms
-->     ShuffledHashJoin: cost 0.1 ms
-->     SortMergeJoin: cost 1.4 ms

-- A join with a hint stays where it is.
EXPLAIN SELECT /*+ BROADCAST(s) */ v.id, owner FROM visit v FULL JOIN page p ON v.page = p.id LEFT JOIN site s ON p.site = s.id;
--> == Physical Plan ==
--> BroadcastHashJoin [site], [id], LeftOuter, BuildRight  [estimated 20,000 (exact)]
--> :- BroadcastHashJoin [page], [id], FullOuter, BuildRight  [estimated 20,000 (exact)]
--> :  :- FileScan parquet default.visit[id, page] Files: 1 of 1  [estimated 20,000 (exact)]
--> :  +- BroadcastExchange  [estimated 150 (exact)]
--> :     +- FileScan parquet default.page[id, site] Files: 1 of 1  [estimated 150 (exact)]
--> +- BroadcastExchange  [estimated 20 (exact)]
-->    +- FileScan parquet default.site[id, owner] Files: 1 of 1  [estimated 20 (exact)]
-->
--> == Why ==
--> - Order: as written, since a join with a hint stays where it is.
--> - Join of v [20,000 rows, 468.8 KiB] with p [150 rows, 3.5 KiB]
-->     BroadcastHashJoin: chosen: the right side, 3.5 KiB, is within the threshold of 10.0 MiB; cost 0.1 ms
-->     ShuffledHashJoin: cost 0.1 ms
-->     SortMergeJoin: cost 1.4 ms
--> - Join of (v + p) [20,000 rows, 468.8 KiB] with s [20 rows, 480.0 B]
-->     BroadcastHashJoin: chosen: a hint asks for it

CREATE TABLE sale AS SELECT id % 1000 AS item, CAST(id % 701 AS DECIMAL(9)) AS buyer, CAST(id % 701 AS DOUBLE) AS card, id % 13 AS amount, repeat('x', 100) AS note FROM range(600000);
CREATE TABLE item AS SELECT id, id % 4 AS kind, id % 100 AS shelf FROM range(1000);
CREATE TABLE buyer AS SELECT CAST(id AS DECIMAL(9)) AS id, CAST(id AS DOUBLE) AS card, id % 100 AS town FROM range(701);
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
--> Notice: Analyzed 7 tables in default.
SET costql.statistics.history.enabled = false;

-- The items drop more rows than the buyers, and would come first. But their run-time filter thins the scan
-- wherever they are, while a DOUBLE key has none. With the buyers first, no join gives the 180,000 sales of these items.
EXPLAIN ANALYZE SELECT note, amount FROM sale s JOIN item i ON s.item = i.id JOIN buyer b ON s.card = b.card WHERE shelf < 30 AND town < 33;
--> == Physical Plan ==
--> BroadcastHashJoin [item], [id], Inner, BuildRight  [estimated 59,345 (sample), actual 58,965, 1.0x, <t> ms]
--> :- BroadcastHashJoin [card], [card], Inner, BuildRight  [estimated 198,591 (sample), actual 58,965, cut short by a run-time filter, <t> ms]
--> :  :- FileScan parquet default.sale[item, card, amount, note] Files: 1 of 1, RuntimeFilters: [item]  [estimated 600,000 (exact), actual 180,000, cut short by a run-time filter, <t> ms, row groups skipped 0 of 5]
--> :  +- BroadcastExchange  [estimated 232 (exact), actual 232, 1.0x, <t> ms]
--> :     +- Filter (town < 33)  [estimated 232 (exact), actual 232, 1.0x, <t> ms]
--> :        +- FileScan parquet default.buyer[card, town] PushedFilters: [(town < 33)], Files: 1 of 1, DecodeFilters: [town]  [estimated 701 (exact), actual 701, 1.0x, <t> ms, row groups skipped 0 of 1]
--> +- BroadcastExchange  [estimated 300 (exact), actual 300, 1.0x, <t> ms]
-->    +- Filter (shelf < 30)  [estimated 300 (exact), actual 300, 1.0x, <t> ms]
-->       +- FileScan parquet default.item[id, shelf] PushedFilters: [(shelf < 30)], Files: 1 of 1, DecodeFilters: [shelf]  [estimated 1,000 (exact), actual 1,000, 1.0x, <t> ms, row groups skipped 0 of 1]
-->
--> == Time ==
--> Planning: <t> ms
--> Execution: <t> ms
-->
--> == Why ==
--> - Order: DPhyp over 3 tables, then changed to gain by run-time filters. The chosen order costs 12.0 ms, and the written one 17.1 ms.
--> - Join of s [600,000 rows, 82.4 MiB] with b [232 rows, 3.6 KiB]
-->     BroadcastHashJoin: chosen: the right side, 3.6 KiB, is within the threshold of 10.0 MiB; cost 9.3 ms
-->     ShuffledHashJoin: cost 9.3 ms
-->     SortMergeJoin: cost 171.5 ms
--> - Join of (s + b) [198,591 rows, 25.8 MiB] with i [300 rows, 4.7 KiB]
-->     BroadcastHashJoin: chosen: the right side, 4.7 KiB, is within the threshold of 10.0 MiB; cost 3.0 ms
-->     ShuffledHashJoin: cost 3.0 ms
-->     SortMergeJoin: cost 53.9 ms
-->
--> == Advice ==
--> - For these joins in Spark, write this, and keep the other clauses.
-->     SELECT /*+ BROADCAST(b), BROADCAST(i) */ ...
-->     FROM sale s
-->     JOIN buyer b ON s.card = b.card
-->     JOIN item i ON s.item = i.id

-- The buyers drop some rows, and would come first. With the items first, the sales can be grouped by kind and
-- buyer, so that the second join gets 2,804 rows in place of half a million.
EXPLAIN ANALYZE SELECT kind, b.id, town, sum(amount), max(amount), min(amount) FROM sale s JOIN buyer b ON s.buyer = b.id JOIN item i ON s.item = i.id WHERE town < 85 GROUP BY kind, b.id, town;
--> == Physical Plan ==
--> HashAggregate(keys=[kind, id, town], functions=[sum(sum(amount)), max(max(amount)), min(min(amount))])  [estimated 2,384 (sample), actual 2,384, 1.0x, <t> ms]
--> +- BroadcastHashJoin [buyer], [id], Inner, BuildRight  [estimated 2,384 (sample), actual 2,384, 1.0x, <t> ms]
-->    :- HashAggregate(keys=[buyer, kind], functions=[sum(amount), max(amount), min(amount)])  [estimated 2,804 (sample), actual 2,804, 1.0x, <t> ms]
-->    :  +- Exchange SinglePartition  [estimated 5,608 (sample), actual 5,608, 1.0x, <t> ms]
-->    :     +- HashAggregate(keys=[buyer, kind], functions=[partial_sum(amount), partial_max(amount), partial_min(amount)])  [estimated 5,608 (sample), actual 5,608, 1.0x, <t> ms]
-->    :        +- BroadcastHashJoin [item], [id], Inner, BuildRight  [estimated 600,000 (sample), actual 600,000, 1.0x, <t> ms]
-->    :           :- FileScan parquet default.sale[item, buyer, amount] Files: 1 of 1  [estimated 600,000 (exact), actual 600,000, 1.0x, <t> ms, row groups skipped 0 of 5]
-->    :           +- BroadcastExchange  [estimated 1,000 (exact), actual 1,000, 1.0x, <t> ms]
-->    :              +- FileScan parquet default.item[id, kind] Files: 1 of 1  [estimated 1,000 (exact), actual 1,000, 1.0x, <t> ms, row groups skipped 0 of 1]
-->    +- BroadcastExchange  [estimated 596 (exact), actual 596, 1.0x, <t> ms]
-->       +- Filter (town < 85)  [estimated 596 (exact), actual 596, 1.0x, <t> ms]
-->          +- FileScan parquet default.buyer[id, town] PushedFilters: [(town < 85)], Files: 1 of 1, DecodeFilters: [town]  [estimated 701 (exact), actual 701, 1.0x, <t> ms, row groups skipped 0 of 1]
-->
--> == Time ==
--> Planning: <t> ms
--> Execution: <t> ms
-->
--> == Why ==
--> - Order: DPhyp over 3 tables, then changed to gain by aggregating before a join. The chosen order costs 22.9 ms, and the written one 29.0 ms.
--> - Join of s [600,000 rows, 18.3 MiB] with i [1,000 rows, 23.4 KiB]
-->     BroadcastHashJoin: chosen: the right side, 23.4 KiB, is within the threshold of 10.0 MiB; cost 4.0 ms
-->     ShuffledHashJoin: cost 4.0 ms
-->     SortMergeJoin: cost 51.2 ms
--> - Join of (s + i) [2,804 rows, 153.3 KiB] with b [596 rows, 14.0 KiB]
-->     BroadcastHashJoin: chosen: the right side, 14.0 KiB, is within the threshold of 10.0 MiB; cost 0.048 ms
-->     ShuffledHashJoin: cost 0.048 ms
-->     SortMergeJoin: cost 0.4 ms
-->
--> == Advice ==
--> - For these joins in Spark, write this, and keep the other clauses.
-->     SELECT /*+ BROADCAST(i), BROADCAST(b) */ ...
-->     FROM sale s
-->     JOIN item i ON s.item = i.id
-->     JOIN buyer b ON s.buyer = b.id
