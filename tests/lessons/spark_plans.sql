-- The model of Spark's planner. Row counts and strategies are as observed in Spark 4.3, except
-- where its distinct counts are approximate.
CREATE TABLE course AS SELECT id courseid, concat('course_', id) name, id % 10 cat FROM range(2000);
CREATE TABLE cart AS SELECT id orderid, id % 2000 courseid, CAST(id % 97 AS DECIMAL(10,2)) price FROM range(20000);
CREATE VIEW one_order AS
SELECT c.name, sum(o.price) total FROM course c JOIN cart o ON c.courseid = o.courseid WHERE o.orderid = 77 GROUP BY c.name;
SET spark.sql.autoBroadcastJoinThreshold = 4k;
SET costql.optimizer = spark;
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
--> Notice: Analyzed 2 tables in default.
--> Notice: The cost-based optimizer is off, as in Spark. To plan with these statistics, run SET cbo = on.

-- With the CBO off, a filter does not make its table smaller.
EXPLAIN SELECT * FROM one_order;
--> == Physical Plan ==
--> HashAggregate(keys=[name], functions=[sum(price)])
--> +- Exchange hashpartitioning(name, 2)
-->    +- HashAggregate(keys=[name], functions=[partial_sum(price)])
-->       +- SortMergeJoin [courseid], [courseid], Inner
-->          :- Sort [courseid ASC NULLS FIRST]
-->          :  +- Exchange hashpartitioning(courseid, 2)
-->          :     +- Filter isnotnull(courseid)
-->          :        +- FileScan parquet default.course[courseid, name] PushedFilters: [isnotnull(courseid)], Files: 1 of 1
-->          +- Sort [courseid ASC NULLS FIRST]
-->             +- Exchange hashpartitioning(courseid, 2)
-->                +- Filter (isnotnull(orderid) AND (orderid = 77) AND isnotnull(courseid))
-->                   +- FileScan parquet default.cart[orderid, courseid, price] PushedFilters: [isnotnull(orderid), (orderid = 77), isnotnull(courseid)], Files: 1 of 1
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of c [19.8 KiB] with o [98.3 KiB]
-->     BroadcastHashJoin: the left side, 19.8 KiB, is over the threshold of 4.0 KiB
-->     ShuffledHashJoin: preferSortMergeJoin is true
-->     SortMergeJoin: chosen: it works at any size
-->
--> == Advice ==
--> - The CBO is off, so queries are planned by file sizes alone.
-->     SET cbo = on;

-- With it on, the filtered large table is the one that is broadcast.
SET cbo = on;
EXPLAIN COST SELECT * FROM one_order;
--> == Optimized Logical Plan ==
--> Aggregate [name], [sum(price)], Statistics(sizeInBytes=47.0 B, rowCount=1)
--> +- Project [name, price], Statistics(sizeInBytes=39.0 B, rowCount=1)
-->    +- Join Inner, (courseid = courseid), Statistics(sizeInBytes=55.0 B, rowCount=1)
-->       :- Project [courseid, name], Statistics(sizeInBytes=76.2 KiB, rowCount=2.00E+3)
-->       :  +- Filter isnotnull(courseid), Statistics(sizeInBytes=91.8 KiB, rowCount=2.00E+3)
-->       :     +- Relation default.course[courseid, name, cat] parquet, Statistics(sizeInBytes=91.8 KiB, rowCount=2.00E+3)
-->       +- Project [courseid, price], Statistics(sizeInBytes=24.0 B, rowCount=1)
-->          +- Filter (isnotnull(orderid) AND (orderid = 77) AND isnotnull(courseid)), Statistics(sizeInBytes=32.0 B, rowCount=1)
-->             +- Relation default.cart[orderid, courseid, price] parquet, Statistics(sizeInBytes=625.0 KiB, rowCount=2.00E+4)
-->
--> == Physical Plan ==
--> HashAggregate(keys=[name], functions=[sum(price)])  [estimated 1]
--> +- Exchange hashpartitioning(name, 2)  [estimated 1]
-->    +- HashAggregate(keys=[name], functions=[partial_sum(price)])  [estimated 1]
-->       +- BroadcastHashJoin [courseid], [courseid], Inner, BuildRight  [estimated 1]
-->          :- Filter isnotnull(courseid)  [estimated 2,000]
-->          :  +- FileScan parquet default.course[courseid, name] PushedFilters: [isnotnull(courseid)], Files: 1 of 1  [estimated 2,000]
-->          +- BroadcastExchange  [estimated 1]
-->             +- Filter (isnotnull(orderid) AND (orderid = 77) AND isnotnull(courseid))  [estimated 1]
-->                +- FileScan parquet default.cart[orderid, courseid, price] PushedFilters: [isnotnull(orderid), (orderid = 77), isnotnull(courseid)], Files: 1 of 1  [estimated 20,000]
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of c [2,000 rows, 76.2 KiB] with o [1 row, 24.0 B]
-->     BroadcastHashJoin: chosen: the right side, 24.0 B, is within the threshold of 4.0 KiB
-->     ShuffledHashJoin: a broadcast comes first
-->     SortMergeJoin: a broadcast comes first
SELECT * FROM one_order;
--> course_77 | 77.00

-- Spark's formulas: one value in 2,000; a quarter of the range; both; nothing; no formula.
EXPLAIN SELECT 1 FROM cart WHERE courseid IN (1, 2, 3)
UNION ALL SELECT 1 FROM cart WHERE orderid < 5000
UNION ALL SELECT 1 FROM cart WHERE orderid < 5000 AND courseid = 5
UNION ALL SELECT 1 FROM cart WHERE orderid > 99999
UNION ALL SELECT 1 FROM cart WHERE orderid = courseid
UNION ALL SELECT 1 FROM cart WHERE orderid + 1 = 5;
--> == Physical Plan ==
--> Union  [estimated 31,701]
--> :- Project [1]  [estimated 30]
--> :  +- Filter courseid IN (1,2,3)  [estimated 30]
--> :     +- FileScan parquet default.cart[courseid] PushedFilters: [courseid IN (1,2,3)], Files: 1 of 1  [estimated 20,000]
--> :- Project [1]  [estimated 5,001]
--> :  +- Filter (isnotnull(orderid) AND (orderid < 5000))  [estimated 5,001]
--> :     +- FileScan parquet default.cart[orderid] PushedFilters: [isnotnull(orderid), (orderid < 5000)], Files: 1 of 1  [estimated 20,000]
--> :- Project [1]  [estimated 3]
--> :  +- Filter (isnotnull(orderid) AND isnotnull(courseid) AND (orderid < 5000) AND (courseid = 5))  [estimated 3]
--> :     +- FileScan parquet default.cart[orderid, courseid] PushedFilters: [isnotnull(orderid), isnotnull(courseid), (orderid < 5000), (courseid = 5)], Files: 1 of 1  [estimated 20,000]
--> :- Project [1]  [estimated 0]
--> :  +- Filter (isnotnull(orderid) AND (orderid > 99999))  [estimated 0]
--> :     +- FileScan parquet default.cart[orderid] PushedFilters: [isnotnull(orderid), (orderid > 99999)], Files: 1 of 1  [estimated 20,000]
--> :- Project [1]  [estimated 6,667]
--> :  +- Filter (isnotnull(orderid) AND isnotnull(courseid) AND (orderid = courseid))  [estimated 6,667]
--> :     +- FileScan parquet default.cart[orderid, courseid] PushedFilters: [isnotnull(orderid), isnotnull(courseid)], Files: 1 of 1  [estimated 20,000]
--> +- Project [1]  [estimated 20,000]
-->    +- Filter (isnotnull(orderid) AND ((orderid + 1) = 5))  [estimated 20,000]
-->       +- FileScan parquet default.cart[orderid] PushedFilters: [isnotnull(orderid)], Files: 1 of 1  [estimated 20,000]

-- Hints beat the threshold, and BROADCAST beats MERGE.
SET cbo = off;
EXPLAIN FORMATTED SELECT /*+ BROADCAST(a), MERGE(b) */ 1 FROM range(9000) a JOIN range(9000) b USING (id);
--> Notice: The MERGE hint is ignored: the hint on the other side of its join comes first.
--> == Physical Plan ==
--> Project (7)
--> +- BroadcastHashJoin Inner BuildLeft (6)
-->    :- BroadcastExchange (3)
-->    :  +- Filter (2)
-->    :     +- Range (1)
-->    +- Filter (5)
-->       +- Range (4)
-->
--> (1) Range
--> Arguments: (start=0, step=1, rows=9000)
-->
--> (2) Filter
--> Condition: isnotnull(id)
-->
--> (3) BroadcastExchange
-->
--> (4) Range
--> Arguments: (start=0, step=1, rows=9000)
-->
--> (5) Filter
--> Condition: isnotnull(id)
-->
--> (6) BroadcastHashJoin
--> Left keys: [id]
--> Right keys: [id]
--> Join type: Inner
--> Build side: BuildLeft
-->
--> (7) Project
--> Arguments: [1]
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of range(9000) [70.3 KiB] with range(9000) [70.3 KiB]
-->     BroadcastHashJoin: chosen: a hint asks for it
-->
--> == Advice ==
--> - The CBO is off, so queries are planned by file sizes alone.
-->     SET cbo = on;
EXPLAIN SELECT /*+ SHUFFLE_HASH(b) */ a.id FROM range(9000) a FULL JOIN range(9000) b ON a.id = b.id;
--> == Physical Plan ==
--> ShuffledHashJoin [id], [id], FullOuter, BuildRight
--> :- Exchange hashpartitioning(id, 2)
--> :  +- Range (start=0, step=1, rows=9000)
--> +- Exchange hashpartitioning(id, 2)
-->    +- Range (start=0, step=1, rows=9000)
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of range(9000) [70.3 KiB] with range(9000) [70.3 KiB]
-->     ShuffledHashJoin: chosen: a hint asks for it
-->
--> == Advice ==
--> - The CBO is off, so queries are planned by file sizes alone.
-->     SET cbo = on;
EXPLAIN SELECT /*+ SHUFFLE_REPLICATE_NL(b) */ a.id FROM range(9000) a JOIN range(9000) b ON a.id = b.id;
--> == Physical Plan ==
--> CartesianProduct Inner, (id = id)
--> :- Filter isnotnull(id)
--> :  +- Range (start=0, step=1, rows=9000)
--> +- BroadcastExchange
-->    +- Filter isnotnull(id)
-->       +- Range (start=0, step=1, rows=9000)
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of range(9000) [70.3 KiB] with range(9000) [70.3 KiB]
-->     CartesianProduct: chosen: a hint asks for it
-->
--> == Advice ==
--> - The CBO is off, so queries are planned by file sizes alone.
-->     SET cbo = on;

-- A hint that cannot be obeyed gets a notice.
EXPLAIN SELECT /*+ BROADCAST(a), BRODCAST(b) */ a.id FROM range(9) a LEFT JOIN range(9) b ON a.id = b.id;
--> Notice: The hint BRODCAST is unknown, and was ignored. Did you mean `BROADCAST`?
--> Notice: The BROADCAST hint is ignored: a LeftOuter join cannot be run that way for that side.
--> == Physical Plan ==
--> BroadcastHashJoin [id], [id], LeftOuter, BuildRight
--> :- Range (start=0, step=1, rows=9)
--> +- BroadcastExchange
-->    +- Filter isnotnull(id)
-->       +- Range (start=0, step=1, rows=9)
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of range(9) [72.0 B] with range(9) [72.0 B]
-->     BroadcastHashJoin: chosen: the right side, 72.0 B, is within the threshold of 4.0 KiB
-->     ShuffledHashJoin: a broadcast comes first
-->     SortMergeJoin: a broadcast comes first
-->
--> == Advice ==
--> - The CBO is off, so queries are planned by file sizes alone.
-->     SET cbo = on;

-- With broadcasts off, a join without an equality still needs one side whole, and so does NOT IN.
SET spark.sql.autoBroadcastJoinThreshold = -1;
EXPLAIN SELECT a.id FROM range(9) a JOIN range(9) b ON a.id < b.id;
--> == Physical Plan ==
--> CartesianProduct Inner, (id < id)
--> :- Range (start=0, step=1, rows=9)
--> +- BroadcastExchange
-->    +- Range (start=0, step=1, rows=9)
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of range(9) [72.0 B] with range(9) [72.0 B]
-->     CartesianProduct: chosen: there is no equality to hash or sort on
-->
--> == Advice ==
--> - The CBO is off, so queries are planned by file sizes alone.
-->     SET cbo = on;
EXPLAIN SELECT a.id FROM range(9) a LEFT JOIN range(9) b ON a.id < b.id;
--> == Physical Plan ==
--> BroadcastNestedLoopJoin LeftOuter, BuildRight, (id < id)
--> :- Range (start=0, step=1, rows=9)
--> +- BroadcastExchange
-->    +- Range (start=0, step=1, rows=9)
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of range(9) [72.0 B] with range(9) [72.0 B]
-->     BroadcastNestedLoopJoin: chosen: there is no equality to hash or sort on
-->
--> == Advice ==
--> - The CBO is off, so queries are planned by file sizes alone.
-->     SET cbo = on;
EXPLAIN EXTENDED SELECT id FROM range(9) WHERE id NOT IN (SELECT id FROM range(3));
--> == Parsed Logical Plan ==
--> SELECT id FROM range(9) WHERE id NOT IN (SELECT id FROM range(3))
-->
--> == Analyzed Logical Plan ==
--> id: bigint
--> Join LeftAnti, (id = id)
--> :- Range (start=0, step=1, rows=9)
--> +- Range (start=0, step=1, rows=3)
-->
--> == Optimized Logical Plan ==
--> Join LeftAnti, (id = id)
--> :- Range (start=0, step=1, rows=9)
--> +- Range (start=0, step=1, rows=3)
-->
--> == Physical Plan ==
--> BroadcastHashJoin [id], [id], LeftAnti, BuildRight, null-aware
--> :- Range (start=0, step=1, rows=9)
--> +- BroadcastExchange
-->    +- Range (start=0, step=1, rows=3)
-->
--> == Why ==
--> - Order: as written, since one join has no other order.
--> - Join of range(9) [72.0 B] with range(3) [24.0 B]
-->     BroadcastHashJoin: chosen: NOT IN needs its whole subquery in one place, whatever its size
-->
--> == Advice ==
--> - The CBO is off, so queries are planned by file sizes alone.
-->     SET cbo = on;
EXPLAIN SELECT nothing FROM cart;
--> [UNRESOLVED_COLUMN.WITH_SUGGESTION] There is no column `nothing`. The columns are `orderid`, `courseid`, `price`. (line 1, pos 15)
-->   EXPLAIN SELECT nothing FROM cart
-->                  ^
