-- The history: a subplan that has run leaves its row count to the next plan that contains it.
CREATE TABLE orders AS SELECT id, id % 100 AS shop, id % 1000 AS item FROM range(5000);
CREATE TABLE shops AS SELECT id, id % 10 AS city FROM range(100);
CREATE TABLE items AS SELECT id, id % 10 AS kind FROM range(1000);
SET cbo = on;
CREATE TEMPORARY VIEW local_orders AS
SELECT o.id FROM orders o JOIN shops s ON o.shop = s.id JOIN items i ON o.item = i.id
WHERE s.city % 5 = 0 AND i.kind % 10 = 0;

-- Nothing has been analyzed, so the filters are guessed, and the joins with them.
EXPLAIN SELECT * FROM local_orders;

-- One run replaces the guesses.
SELECT count(*) FROM local_orders;
EXPLAIN SELECT * FROM local_orders;

-- The same rows are recognized under other aliases, columns and orders.
EXPLAIN SELECT item, city FROM items, shops, orders
WHERE 0 = kind % 10 AND items.id = item AND city % 5 = 0 AND shops.id = shop;

-- Another literal asks for other rows.
EXPLAIN SELECT * FROM items WHERE kind % 10 = 1;

-- A LIMIT stops this filter after its first rows, so only the limit's own count is kept.
SELECT id FROM range(1000000) WHERE hash(id) % 2 = 0 AND id % 3 = 0 LIMIT 1;
EXPLAIN SELECT id FROM range(1000000) WHERE hash(id) % 2 = 0 AND id % 3 = 0;

-- A count holds until the files change.
EXPLAIN SELECT * FROM items WHERE kind % 10 = 0;
INSERT INTO items VALUES (1000, 0);
EXPLAIN SELECT * FROM items WHERE kind % 10 = 0;

-- It can be switched off, and it goes with the table's statistics.
SET costql.statistics.history.enabled = false;
EXPLAIN SELECT * FROM shops WHERE city % 5 = 0;
RESET costql.statistics.history.enabled;
EXPLAIN SELECT * FROM shops WHERE city % 5 = 0;
ALTER TABLE shops DROP STATISTICS;
EXPLAIN SELECT * FROM shops WHERE city % 5 = 0;
