-- Keys that follow from a plan's form let costql's planner drop work.
CREATE TABLE sale AS SELECT id, id % 100 AS item, double(id % 2) AS weight FROM range(1000);
CREATE TABLE review AS SELECT id % 50 AS item, id % 5 AS stars FROM range(200);
CREATE VIEW rated AS SELECT * FROM sale LEFT JOIN (SELECT item, max(stars) AS best FROM review GROUP BY item) USING (item);
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
SET cbo = on;
SET costql.statistics.history.enabled = false;

-- Each sale finds at most one rating. If nobody reads it, there is no join.
EXPLAIN SELECT id FROM rated;

-- A sale may find several reviews, so this join stays.
EXPLAIN SELECT id FROM sale LEFT JOIN review USING (item);

-- The groups are distinct already.
EXPLAIN SELECT DISTINCT item, n FROM (SELECT item, count(*) AS n FROM review GROUP BY item);

-- Through the join, the item determines its rating. A function of a key is computed for each group.
EXPLAIN SELECT item, string(item) AS label, count(*) FROM rated GROUP BY item, best, string(item);

-- The statistics show that id is unique, but they may be stale, so the DISTINCT stays.
EXPLAIN SELECT DISTINCT id FROM sale;

-- An outer join's NULLs agree with a NULL key, so that key no longer determines its count.
SELECT count(*) FROM range(2) LEFT JOIN (SELECT k, count(*) AS n FROM VALUES (int(NULL)) t(k) GROUP BY k) ON id = 0 GROUP BY k, n;
