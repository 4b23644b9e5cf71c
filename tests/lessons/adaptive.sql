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

-- The small table's filter runs first. Its days are half of those that have sales.
EXPLAIN ANALYZE SELECT count(*) FROM sales JOIN days USING (day) WHERE term = 1;

-- The bounds of `kind` suggest that one item has 0, and nearly all do. The finished build side is
-- kept, and the run-time filter, which would drop nothing, is given up.
EXPLAIN ANALYZE SELECT count(*) FROM sales JOIN (SELECT * FROM items WHERE kind = 0 AND rand() < 2) USING (item);

-- The same goes for `tax`. This build side is large, so it is not finished: the sides change places.
EXPLAIN ANALYZE SELECT count(*) FROM sales JOIN items USING (item) WHERE tax = 0;

-- Statistics that the files contradict are left aside.
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
ALTER TABLE items SCALE STATISTICS BY 1000;
EXPLAIN ANALYZE SELECT count(*) FROM sales JOIN items USING (item);

-- To see how the plan for the scaled table runs, turn adaptation off.
SET spark.sql.adaptive.enabled = false;
EXPLAIN ANALYZE SELECT count(*) FROM sales JOIN items USING (item);
