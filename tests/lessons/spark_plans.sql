-- The model of Spark's planner. Row counts and strategies are as observed in Spark 4.3, except
-- where its distinct counts are approximate.
CREATE TABLE course AS SELECT id courseid, concat('course_', id) name, id % 10 cat FROM range(2000);
CREATE TABLE cart AS SELECT id orderid, id % 2000 courseid, CAST(id % 97 AS DECIMAL(10,2)) price FROM range(20000);
CREATE VIEW one_order AS
SELECT c.name, sum(o.price) total FROM course c JOIN cart o ON c.courseid = o.courseid WHERE o.orderid = 77 GROUP BY c.name;
SET spark.sql.autoBroadcastJoinThreshold = 4k;
SET costql.optimizer = spark;
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;

-- With the CBO off, a filter does not make its table smaller.
EXPLAIN SELECT * FROM one_order;

-- With it on, the filtered large table is the one that is broadcast.
SET cbo = on;
EXPLAIN COST SELECT * FROM one_order;
SELECT * FROM one_order;

-- Spark's formulas: one value in 2,000; a quarter of the range; both; nothing; no formula.
EXPLAIN SELECT 1 FROM cart WHERE courseid IN (1, 2, 3)
UNION ALL SELECT 1 FROM cart WHERE orderid < 5000
UNION ALL SELECT 1 FROM cart WHERE orderid < 5000 AND courseid = 5
UNION ALL SELECT 1 FROM cart WHERE orderid > 99999
UNION ALL SELECT 1 FROM cart WHERE orderid = courseid
UNION ALL SELECT 1 FROM cart WHERE orderid + 1 = 5;

-- Hints beat the threshold, and BROADCAST beats MERGE.
SET cbo = off;
EXPLAIN FORMATTED SELECT /*+ BROADCAST(a), MERGE(b) */ 1 FROM range(9000) a JOIN range(9000) b USING (id);
EXPLAIN SELECT /*+ SHUFFLE_HASH(b) */ a.id FROM range(9000) a FULL JOIN range(9000) b ON a.id = b.id;
EXPLAIN SELECT /*+ SHUFFLE_REPLICATE_NL(b) */ a.id FROM range(9000) a JOIN range(9000) b ON a.id = b.id;

-- A hint that cannot be obeyed gets a notice.
EXPLAIN SELECT /*+ BROADCAST(a), BRODCAST(b) */ a.id FROM range(9) a LEFT JOIN range(9) b ON a.id = b.id;

-- With broadcasts off, a join without an equality still needs one side whole, and so does NOT IN.
SET spark.sql.autoBroadcastJoinThreshold = -1;
EXPLAIN SELECT a.id FROM range(9) a JOIN range(9) b ON a.id < b.id;
EXPLAIN SELECT a.id FROM range(9) a LEFT JOIN range(9) b ON a.id < b.id;
EXPLAIN EXTENDED SELECT id FROM range(9) WHERE id NOT IN (SELECT id FROM range(3));
EXPLAIN SELECT nothing FROM cart;
