-- costql's own planner.
CREATE TABLE sale AS SELECT id, id % 1000 AS item, id % 100 AS shop FROM range(50000);
CREATE TABLE review AS SELECT id % 1000 AS item, id % 5 AS stars FROM range(10000);
CREATE TABLE shop AS SELECT id, id % 50 AS town FROM range(100);
CREATE TABLE recalled AS SELECT id AS item FROM range(3);
SET cbo = on;
SET spark.sql.autoBroadcastJoinThreshold = 1k;

-- Before ANALYZE it has the footers. What they cannot tell is a guess, and a guess is never broadcast.
EXPLAIN SELECT count(*) FROM sale JOIN review USING (item) WHERE abs(stars) = 7 AND review.item < 5 + stars;

-- An inner join moves ahead of an outer one that would multiply the rows.
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
EXPLAIN ANALYZE SELECT count(stars) FROM sale LEFT JOIN review USING (item) JOIN shop ON shop = shop.id WHERE town = 7;

-- So does a semi join. `recalled` meets `review` through an equality that is only implied.
EXPLAIN SELECT count(*) FROM sale JOIN review USING (item) WHERE sale.id IN (SELECT item FROM recalled);
EXPLAIN SELECT count(*) FROM review JOIN sale ON review.item = sale.item JOIN recalled ON sale.item = recalled.item;

-- Past the threshold the search is greedy, and a hint is obeyed.
SET spark.sql.cbo.joinReorder.dp.threshold = 2;
EXPLAIN SELECT /*+ MERGE(r) */ count(*) FROM recalled r JOIN review USING (item) JOIN sale USING (item) JOIN shop ON shop = shop.id;
