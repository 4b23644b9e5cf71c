-- How sure an estimate is, and the plans that allow for that.
CREATE TABLE sale AS SELECT id, id % 1000 AS item, id % 100 AS shop FROM range(50000);
CREATE TABLE shop AS SELECT id, id % 25 AS town FROM range(100);
CREATE TABLE review AS SELECT id % 1000 AS item, 'en' AS language, 'web' AS channel FROM range(10000);
ANALYZE TABLE sale COMPUTE STATISTICS FOR ALL COLUMNS;
ANALYZE TABLE shop COMPUTE STATISTICS FOR ALL COLUMNS;
ANALYZE TABLE review COMPUTE STATISTICS FOR COLUMNS item;
SET cbo = on;
SET costql.statistics.history.enabled = false;

-- Two columns of the reviews were not analyzed. A hundredth of them is guessed to pass, but all may.
EXPLAIN SELECT item FROM review WHERE language = 'en' AND channel = 'web';

-- By the estimates the reviews would come first. But they may multiply the sales by ten, as they
-- do, while the shops are sure to leave an eighth.
EXPLAIN SELECT sale.id
FROM sale JOIN review USING (item) JOIN shop ON shop = shop.id
WHERE language = 'en' AND channel = 'web' AND town < 3;

-- Twice as many shops as there are likely to be reviews are still the safer side to build.
EXPLAIN SELECT item FROM review JOIN (FROM range(200)) r ON item = r.id WHERE language = 'en' AND channel = 'web';

-- A nested loop holds the side whose size is sure.
EXPLAIN SELECT item FROM review JOIN (FROM range(200)) r ON item < r.id WHERE language = 'en' AND channel = 'web';

-- A side that may be over the threshold is not broadcast.
SET spark.sql.autoBroadcastJoinThreshold = 10k;
EXPLAIN SELECT sale.id FROM sale JOIN review USING (item) WHERE language = 'en' AND channel = 'web';
