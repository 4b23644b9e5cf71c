-- A table's life.
CREATE DATABASE shop COMMENT 'for sale';
USE shop;
CREATE TABLE Items (id INT NOT NULL COMMENT 'key', name VARCHAR(5), code CHAR(3)) COMMENT 'stock' TBLPROPERTIES ('tier' = 'gold');
INSERT INTO items VALUES (1, 'pen', 'p'), (2, 'ink', 'ii');
INSERT INTO items (name, id) VALUES ('pad', 3);
INSERT INTO items BY NAME SELECT 4 AS ID;
ALTER TABLE items ADD COLUMNS (price DECIMAL(5, 2));
ALTER TABLE items RENAME TO stock;
SELECT *, length(code) FROM stock ORDER BY id;
-- A CHAR column is padded, and so is what it is compared with.
SELECT id FROM stock WHERE code = 'p' OR code IN ('ii', 'long') ORDER BY id;
DESC FORMATTED stock;
DESC EXTENDED stock AS JSON;
SHOW CREATE TABLE stock;
ALTER TABLE stock SET TBLPROPERTIES (area = 'north');
ALTER TABLE stock UNSET TBLPROPERTIES ('tier');
SHOW TBLPROPERTIES stock;
SHOW COLUMNS IN stock;

-- A row that does not fit is refused.
INSERT INTO stock VALUES (NULL, 'a', 'b', 1);
INSERT INTO stock VALUES (5, 'pencil', 'b', 1);
INSERT INTO stock VALUES ('5', 'a', 'b', 1);
INSERT INTO stock VALUES (5, 'a', 'b', 1000);
INSERT INTO stock VALUES (5);

-- A table may be overwritten from itself.
INSERT OVERWRITE stock SELECT id * 10, name, code, 1.5 FROM stock WHERE id < 3;
SELECT id, price FROM stock ORDER BY id;

-- A view is bound where it was written. A temporary one hides a table of its name.
CREATE VIEW cheap (n) AS SELECT count(*) FROM stock;
CREATE TEMPORARY VIEW stock AS SELECT 'temporary';
SELECT * FROM stock, cheap;
CREATE VIEW lasting AS SELECT * FROM stock;
CREATE OR REPLACE VIEW cheap AS SELECT * FROM cheap;
SHOW TABLES;
DROP TABLE cheap;
INSERT INTO cheap VALUES (1);
USE default;
SELECT * FROM cheap;
SELECT * FROM spark_catalog.shop.cheap;
SELECT db_name, tbl_name, tbl_type FROM sys.tbls;
TRUNCATE TABLE shop.stock;
SELECT * FROM shop.cheap;
DROP DATABASE shop;
DROP DATABASE shop CASCADE;
SHOW DATABASES;

-- What costql does not have is refused by name.
GRANT SELECT ON t TO someone;
SELECT * FROM main.shop.stock;
CREATE TABLE t (a INT) USING delta;
CREATE TABLE `../t` (a INT);
DROP TABLE sys.tbls;
