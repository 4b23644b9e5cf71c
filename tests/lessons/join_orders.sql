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
-->     ShuffledHashJoin: cost 0.2 ms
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
-->     ShuffledHashJoin: cost 0.2 ms
-->     SortMergeJoin: cost 1.4 ms
--> - Join of (v + p) [20,000 rows, 468.8 KiB] with s [20 rows, 480.0 B]
-->     BroadcastHashJoin: chosen: the right side, 480.0 B, is within the threshold of 10.0 MiB; cost 0.1 ms
-->     ShuffledHashJoin: cost 0.2 ms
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
-->     ShuffledHashJoin: cost 0.2 ms
-->     SortMergeJoin: cost 1.4 ms
--> - Join of (f + v) [3 rows, 96.0 B] with p [150 rows, 3.5 KiB]
-->     BroadcastHashJoin: chosen: the left side, 96.0 B, is within the threshold of 10.0 MiB; cost 0.001 ms
-->     ShuffledHashJoin: cost 0.002 ms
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
-->     ShuffledHashJoin: cost 0.2 ms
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
-->     ShuffledHashJoin: cost 0.2 ms
-->     SortMergeJoin: cost 1.4 ms
--> - Join of (v + p) [20,000 rows, 468.8 KiB] with s [20 rows, 480.0 B]
-->     BroadcastHashJoin: chosen: a hint asks for it
