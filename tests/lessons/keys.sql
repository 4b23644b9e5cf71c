-- Keys that follow from a plan's form let costql's planner drop work.
CREATE TABLE sale AS SELECT id, id % 100 AS item, double(id % 2) AS weight FROM range(1000);
CREATE TABLE review AS SELECT id % 50 AS item, id % 5 AS stars FROM range(200);
CREATE VIEW rated AS SELECT * FROM sale LEFT JOIN (SELECT item, max(stars) AS best FROM review GROUP BY item) USING (item);
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
--> Notice: Analyzed 2 tables in default.
--> Notice: The cost-based optimizer is off, as in Spark. To plan with these statistics, run SET cbo = on.
SET cbo = on;
SET costql.statistics.history.enabled = false;

-- Each sale finds at most one rating. If nobody reads it, there is no join.
EXPLAIN SELECT id FROM rated;
--> == Physical Plan ==
--> FileScan parquet default.sale[id] Files: 1 of 1  [estimated 1,000 (exact)]

-- A sale may find several reviews, so this join stays.
EXPLAIN SELECT id FROM sale LEFT JOIN review USING (item);
--> == Physical Plan ==
--> BroadcastHashJoin [item], [item], LeftOuter, BuildRight  [estimated 2,500 (exact)]
--> :- FileScan parquet default.sale[id, item] Files: 1 of 1  [estimated 1,000 (exact)]
--> +- BroadcastExchange  [estimated 200 (exact)]
-->    +- FileScan parquet default.review[item] Files: 1 of 1  [estimated 200 (exact)]
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of sale [1,000 rows, 23.4 KiB] with review [200 rows, 3.1 KiB]
-->     BroadcastHashJoin: chosen: the right side, 3.1 KiB, is within the threshold of 10.0 MiB; cost 0.014 ms
-->     ShuffledHashJoin: cost 0.014 ms
-->     SortMergeJoin: cost 0.082 ms

-- The groups are distinct already.
EXPLAIN SELECT DISTINCT item, n FROM (SELECT item, count(*) AS n FROM review GROUP BY item);
--> == Physical Plan ==
--> HashAggregate(keys=[item], functions=[count(1)])  [estimated 50 (exact)]
--> +- FileScan parquet default.review[item] Files: 1 of 1  [estimated 200 (exact)]

-- Through the join, the item determines its rating. A function of a key is computed for each group.
EXPLAIN SELECT item, string(item) AS label, count(*) FROM rated GROUP BY item, best, string(item);
--> == Physical Plan ==
--> Project [item, cast(item as string), count(1)]  [estimated 100 (exact)]
--> +- HashAggregate(keys=[item], functions=[count(1)])  [estimated 100 (exact)]
-->    +- FileScan parquet default.sale[item] Files: 1 of 1  [estimated 1,000 (exact)]

-- The statistics show that id is unique, but they may be stale, so the DISTINCT stays.
EXPLAIN SELECT DISTINCT id FROM sale;
--> == Physical Plan ==
--> HashAggregate(keys=[id], functions=[])  [estimated 1,000 (exact)]
--> +- FileScan parquet default.sale[id] Files: 1 of 1  [estimated 1,000 (exact)]

-- An outer join's NULLs agree with a NULL key, so that key no longer determines its count.
SELECT count(*) FROM range(2) LEFT JOIN (SELECT k, count(*) AS n FROM VALUES (int(NULL)) t(k) GROUP BY k) ON id = 0 GROUP BY k, n;
--> 1
--> 1
