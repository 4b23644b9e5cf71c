-- Adaptive execution: what a query learns as it runs, and how its plan changes.
SET cbo = on;
SET costql.threads = 1;
SET costql.statistics.history.enabled = false;
-- These tables are small, so less must be at stake than usual.
SET costql.adaptive.minRows = 1000;
CREATE TABLE days AS SELECT id AS day, id DIV 100 AS term FROM range(5000);
CREATE TABLE sales AS SELECT id, id % 200 AS day, id % 1000 AS item, if(id = 0, 30000, 0) AS tax
FROM range(40000);
CREATE TABLE items AS SELECT id AS item, if(id = 7, 900, 0) AS kind FROM range(1000);

-- No table is analyzed. Term 1 is a fiftieth of the calendar, and so is expected to have a fiftieth
-- of the sales. A plain EXPLAIN shows that first plan.
EXPLAIN SELECT count(*) FROM sales JOIN days USING (day) WHERE term = 1;
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(1)])  [estimated 1 (exact)]
--> +- BroadcastHashJoin [day], [day], Inner, BuildRight  [estimated 8,944 (footer, 370 to 530,000)]
-->    :- FileScan parquet default.sales[day] Files: 1 of 1, RuntimeFilters: [day]  [estimated 40,000 (footer)]
-->    +- BroadcastExchange  [estimated 100 (footer, 5 to 5,000)]
-->       +- Filter (term = 1)  [estimated 100 (footer, 5 to 5,000)]
-->          +- FileScan parquet default.days[day, term] PushedFilters: [(term = 1)], Files: 1 of 1, DecodeFilters: [term]  [estimated 5,000 (footer)]
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of sales [40,000 rows, 625.0 KiB] with days [100 rows, 1600.0 B]
-->     BroadcastHashJoin: chosen: the right side, 1600.0 B, is within the threshold of 10.0 MiB; cost 0.2 ms
-->     ShuffledHashJoin: cost 0.2 ms
-->     SortMergeJoin: cost 2.3 ms
-->
--> == Advice ==
--> - default.sales has not been analyzed.
-->     ANALYZE TABLE default.sales COMPUTE STATISTICS FOR ALL COLUMNS;
--> - default.days has not been analyzed.
-->     ANALYZE TABLE default.days COMPUTE STATISTICS FOR ALL COLUMNS;
--> - For these joins in Spark, write this, and keep the other clauses. The columns of USING then need a table's name.
-->     SELECT /*+ BROADCAST(days) */ ...
-->     FROM sales
-->     JOIN days ON sales.day = days.day

-- The small table's filter runs first. Its days are half of those that have sales.
EXPLAIN ANALYZE SELECT count(*) FROM sales JOIN days USING (day) WHERE term = 1;
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(1)])  [estimated 1 (exact), actual 1, 1.0x, <t> ms]
--> +- BroadcastHashJoin [day], [day], Inner, BuildRight  [estimated 8,944 (footer, 370 to 530,000), actual 20,000, 2.2x under, <t> ms] <<worst estimate>>
-->    :- FileScan parquet default.sales[day] Files: 1 of 1, RuntimeFilters: [day]  [estimated 40,000 (footer), actual 20,000, cut short by a run-time filter, <t> ms, row groups skipped 0 of 1]
-->    +- BroadcastExchange  [estimated 100 (exact), actual 100, 1.0x, <t> ms]
-->       +- Materialize #1 [day]  [estimated 100 (exact), actual 100, 1.0x, <t> ms]
-->          +- Filter (term = 1)  [estimated 100 (footer, 5 to 5,000), actual 100, 1.0x, <t> ms]
-->             +- FileScan parquet default.days[day, term] PushedFilters: [(term = 1)], Files: 1 of 1, DecodeFilters: [term]  [estimated 5,000 (footer), actual 5,000, 1.0x, <t> ms, row groups skipped 0 of 1]
-->
--> == Time ==
--> Planning: <t> ms
--> Execution: <t> ms
-->
--> == Adaptive Execution ==
--> - The filter of days ran before the joins were planned, since the table has no sample. It gave 100 rows for an estimate of 100.
--> - The joins, aggregates and run-time filters are those of the first plan.
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of sales [40,000 rows, 625.0 KiB] with days [100 rows, 1600.0 B]
-->     BroadcastHashJoin: chosen: the right side, 1600.0 B, is within the threshold of 10.0 MiB; cost 0.2 ms
-->     ShuffledHashJoin: cost 0.2 ms
-->     SortMergeJoin: cost 2.3 ms
-->
--> == Advice ==
--> - default.sales has not been analyzed.
-->     ANALYZE TABLE default.sales COMPUTE STATISTICS FOR ALL COLUMNS;
--> - default.days has not been analyzed.
-->     ANALYZE TABLE default.days COMPUTE STATISTICS FOR ALL COLUMNS;
--> - For these joins in Spark, write this, and keep the other clauses. The columns of USING then need a table's name.
-->     SELECT /*+ BROADCAST(days) */ ...
-->     FROM sales
-->     JOIN days ON sales.day = days.day

-- The bounds of `kind` suggest that one item has 0, and nearly all do. The finished build side is
-- kept, and the run-time filter, which would drop nothing, is given up.
EXPLAIN ANALYZE SELECT count(*) FROM sales JOIN (SELECT * FROM items WHERE kind = 0 AND rand() < 2) USING (item);
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(1)])  [estimated 1 (exact), actual 1, 1.0x, <t> ms]
--> +- BroadcastHashJoin [item], [item], Inner, BuildRight  [estimated 40 (guess, 0 to 44,000), actual 39,960, 999x under, <t> ms]
-->    :- FileScan parquet default.sales[item] Files: 1 of 1  [estimated 40,000 (footer), actual 40,000, 1.0x, <t> ms, row groups skipped 0 of 1]
-->    +- BroadcastExchange  [estimated 999 (exact), actual 999, 1.0x, <t> ms]
-->       +- Materialize #1 [item]  [estimated 999 (exact), actual 999, 1.0x, <t> ms]
-->          +- Filter ((kind = 0) AND (rand() < 2.0))  [estimated 1 (guess, 0 to 1,000), actual 999, 999x under, <t> ms] <<worst estimate>>
-->             +- FileScan parquet default.items[item, kind] PushedFilters: [(kind = 0)], Files: 1 of 1, DecodeFilters: [kind]  [estimated 1,000 (footer), actual 1,000, 1.0x, <t> ms, row groups skipped 0 of 1]
-->
--> == Time ==
--> Planning: <t> ms
--> Execution: <t> ms
-->
--> == Adaptive Execution ==
--> - A join's input from items gave 999 rows for an estimate of 1. The rest was planned again.
--> - The plan that ran differs from the first.
-->     Planned: run-time filters on [item] of sales.
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of sales [40,000 rows, 625.0 KiB] with items [999 rows, 15.6 KiB]
-->     BroadcastHashJoin: chosen: the right side, 15.6 KiB, is within the threshold of 10.0 MiB; cost 0.3 ms
-->     ShuffledHashJoin: cost 0.3 ms
-->     SortMergeJoin: cost 2.3 ms
-->
--> == Advice ==
--> - default.sales has not been analyzed.
-->     ANALYZE TABLE default.sales COMPUTE STATISTICS FOR ALL COLUMNS;
--> - default.items has not been analyzed.
-->     ANALYZE TABLE default.items COMPUTE STATISTICS FOR ALL COLUMNS;

-- A false figure says that few sales have any one tax, and nearly all have 0. This build side is
-- large, so it is not finished: the sides change places.
ALTER TABLE sales SET STATISTICS (num_rows = 40000);
ALTER TABLE sales ALTER COLUMN tax SET STATISTICS (distinct_count = 30000);
EXPLAIN ANALYZE SELECT count(*) FROM sales JOIN items USING (item) WHERE tax = 0;
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(1)])  [estimated 1 (exact), actual 1, 1.0x, <t> ms]
--> +- BroadcastHashJoin [item], [item], Inner, BuildRight  [estimated 1 (footer, 0 to 15), actual 39,999, 39,999x under, <t> ms]
-->    :- Filter (tax = 0)  [estimated 1 (summary), actual 39,999, 39,999x under, <t> ms] <<worst estimate>>
-->    :  +- FileScan parquet default.sales[item, tax] PushedFilters: [(tax = 0)], Files: 1 of 1, DecodeFilters: [tax]  [estimated 40,000 (summary), actual 40,000, 1.0x, <t> ms, row groups skipped 0 of 1]
-->    +- BroadcastExchange  [estimated 1,000 (footer), actual 1,000, 1.0x, <t> ms]
-->       +- FileScan parquet default.items[item] Files: 1 of 1  [estimated 1,000 (footer), actual 1,000, 1.0x, <t> ms, row groups skipped 0 of 1]
-->
--> == Time ==
--> Planning: <t> ms
--> Execution: <t> ms
-->
--> == Adaptive Execution ==
--> - A build side from sales was halted at 16,383 rows, for an estimate of 1. The rest was planned again.
--> - The plan that ran differs from the first.
-->     Planned: BroadcastHashJoin that builds sales and probes with items.
-->     Ran: BroadcastHashJoin that builds items and probes with sales.
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of sales [65,532 rows, 1023.9 KiB] with items [1,000 rows, 15.6 KiB]
-->     BroadcastHashJoin: chosen: the right side, 15.6 KiB, is within the threshold of 10.0 MiB; cost 0.4 ms
-->     ShuffledHashJoin: cost 0.4 ms
-->     SortMergeJoin: cost 3.8 ms
-->
--> == Advice ==
--> - default.items has not been analyzed.
-->     ANALYZE TABLE default.items COMPUTE STATISTICS FOR ALL COLUMNS;
--> - default.sales has no statistics for item, which this query filters, joins or groups on.
-->     ANALYZE TABLE default.sales COMPUTE STATISTICS FOR COLUMNS item;
--> - For these joins in Spark, write this, and keep the other clauses. The columns of USING then need a table's name.
-->     SELECT /*+ BROADCAST(items) */ ...
-->     FROM sales
-->     JOIN items ON sales.item = items.item

-- Statistics that the files contradict are left aside.
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
--> Notice: Analyzed 3 tables in default.
ALTER TABLE items SCALE STATISTICS BY 1000;
EXPLAIN ANALYZE SELECT count(*) FROM sales JOIN items USING (item);
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(1)])  [estimated 1 (exact), actual 1, 1.0x, <t> ms]
--> +- BroadcastHashJoin [item], [item], Inner, BuildRight  [estimated 40,000 (summary, 13,000 to 150,000), actual 40,000, 1.0x, <t> ms]
-->    :- FileScan parquet default.sales[item] Files: 1 of 1  [estimated 40,000 (exact), actual 40,000, 1.0x, <t> ms, row groups skipped 0 of 1]
-->    +- BroadcastExchange  [estimated 1,000,000 (summary), actual 1,000, 1,000x over, <t> ms]
-->       +- FileScan parquet default.items[item] Files: 1 of 1  [estimated 1,000,000 (summary), actual 1,000, 1,000x over, <t> ms, row groups skipped 0 of 1] <<worst estimate>>
-->
--> == Time ==
--> Planning: <t> ms
--> Execution: <t> ms
-->
--> == Adaptive Execution ==
--> - The files of items hold 1,000 rows where its statistics record 1,000,000, so it was planned without them.
--> - The plan that ran differs from the first.
-->     Planned: run-time filters on [item] of items.
-->     Planned: BroadcastHashJoin that builds sales and probes with items.
-->     Ran: BroadcastHashJoin that builds items and probes with sales.
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of sales [40,000 rows, 625.0 KiB] with items [1,000 rows, 15.6 KiB]
-->     BroadcastHashJoin: chosen: the right side, 15.6 KiB, is within the threshold of 10.0 MiB; cost 0.3 ms
-->     ShuffledHashJoin: cost 0.3 ms
-->     SortMergeJoin: cost 2.3 ms
-->
--> == Advice ==
--> - For these joins in Spark, write this, and keep the other clauses. The columns of USING then need a table's name.
-->     SELECT /*+ BROADCAST(items) */ ...
-->     FROM sales
-->     JOIN items ON sales.item = items.item

-- To see how the plan for the scaled table runs, turn adaptation off.
SET spark.sql.adaptive.enabled = false;
EXPLAIN ANALYZE SELECT count(*) FROM sales JOIN items USING (item);
--> == Physical Plan ==
--> HashAggregate(keys=[], functions=[count(1)])  [estimated 1 (exact), actual 1, 1.0x, <t> ms]
--> +- BroadcastHashJoin [item], [item], Inner, BuildRight  [estimated 40,000 (summary, 13,000 to 150,000), actual 40,000, 1.0x, <t> ms]
-->    :- FileScan parquet default.items[item] Files: 1 of 1, RuntimeFilters: [item]  [estimated 1,000,000 (summary), actual 1,000, 1,000x over, <t> ms, row groups skipped 0 of 1] <<worst estimate>>
-->    +- BroadcastExchange  [estimated 40,000 (exact), actual 40,000, 1.0x, <t> ms]
-->       +- FileScan parquet default.sales[item] Files: 1 of 1  [estimated 40,000 (exact), actual 40,000, 1.0x, <t> ms, row groups skipped 0 of 1]
-->
--> == Time ==
--> Planning: <t> ms
--> Execution: <t> ms
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of items [1,000,000 rows, 15.3 MiB] with sales [40,000 rows, 625.0 KiB]
-->     BroadcastHashJoin: chosen: the right side, 625.0 KiB, is within the threshold of 10.0 MiB; cost 6.9 ms
-->     ShuffledHashJoin: cost 6.9 ms
-->     SortMergeJoin: cost 58.9 ms
-->
--> == Advice ==
--> - For these joins in Spark, write this, and keep the other clauses. The columns of USING then need a table's name.
-->     SELECT /*+ BROADCAST(sales) */ ...
-->     FROM items
-->     JOIN sales ON sales.item = items.item
