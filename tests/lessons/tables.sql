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
--> 1 | pen | p   | NULL | 3
--> 2 | ink | ii  | NULL | 3
--> 3 | pad | NULL | NULL | NULL
--> 4 | NULL | NULL | NULL | NULL
-- A CHAR column is padded, and so is what it is compared with.
SELECT id FROM stock WHERE code = 'p' OR code IN ('ii', 'long') ORDER BY id;
--> 1
--> 2
DESC FORMATTED stock;
--> id | int | key
--> name | varchar(5) | NULL
--> code | char(3) | NULL
--> price | decimal(5,2) | NULL
-->  |  |
--> # Detailed Table Information |  |
--> Catalog | spark_catalog |
--> Database | shop |
--> Table | stock |
--> Owner | ada |
--> Created Time | <time> |
--> Last Access | UNKNOWN |
--> Created By | costql <version> |
--> Type | MANAGED |
--> Provider | parquet |
--> Comment | stock |
--> Table Properties | [tier=gold] |
--> Location | file:./costql-warehouse/shop.db/items |
DESC EXTENDED stock AS JSON;
--> {"table_name":"stock","catalog_name":"spark_catalog","namespace":["shop"],"schema_name":"shop","columns":[{"name":"id","type":{"name":"int"},"nullable":false,"comment":"key"},{"name":"name","type":{"name":"varchar","length":5},"nullable":true},{"name":"code","type":{"name":"char","length":3},"nullable":true},{"name":"price","type":{"name":"decimal","precision":5,"scale":2},"nullable":true}],"location":"file:./costql-warehouse/shop.db/items","owner":"ada","created_time":"<time>","last_access":"UNKNOWN","created_by":"costql <version>","type":"MANAGED","provider":"parquet","comment":"stock","table_properties":{"tier":"gold"},"collation":"UTF8_BINARY"}
SHOW CREATE TABLE stock;
--> CREATE TABLE shop.stock (
-->   id INT NOT NULL COMMENT 'key',
-->   name VARCHAR(5),
-->   code CHAR(3),
-->   price DECIMAL(5,2))
--> USING parquet
--> COMMENT 'stock'
--> TBLPROPERTIES (
-->   'tier' = 'gold')
ALTER TABLE stock SET TBLPROPERTIES (area = 'north');
ALTER TABLE stock UNSET TBLPROPERTIES ('tier');
SHOW TBLPROPERTIES stock;
--> area | north
SHOW COLUMNS IN stock;
--> id
--> name
--> code
--> price

-- A row that does not fit is refused.
INSERT INTO stock VALUES (NULL, 'a', 'b', 1);
--> [NOT_NULL_ASSERT_VIOLATION] `id` is NOT NULL, and a row has NULL for it.
INSERT INTO stock VALUES (5, 'pencil', 'b', 1);
--> [EXCEED_LIMIT_LENGTH] A value is too long for `name`, which is varchar(5).
INSERT INTO stock VALUES ('5', 'a', 'b', 1);
--> [INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST] `id` is INT, and the query gives STRING. Cast it.
INSERT INTO stock VALUES (5, 'a', 'b', 1000);
--> [CAST_OVERFLOW_IN_TABLE_INSERT] The INT value 1000 does not fit in DECIMAL(5,2). Use `try_cast` to get NULL instead.
INSERT INTO stock VALUES (5);
--> [INSERT_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS] shop.stock takes the columns id, name, code, price, and the query gives 1.

-- A table may be overwritten from itself.
INSERT OVERWRITE stock SELECT id * 10, name, code, 1.5 FROM stock WHERE id < 3;
SELECT id, price FROM stock ORDER BY id;
--> 10 | 1.50
--> 20 | 1.50

-- A view is bound where it was written. A temporary one hides a table of its name.
CREATE VIEW cheap (n) AS SELECT count(*) FROM stock;
CREATE TEMPORARY VIEW stock AS SELECT 'temporary';
SELECT * FROM stock, cheap;
--> temporary | 2
CREATE VIEW lasting AS SELECT * FROM stock;
--> [INVALID_TEMP_OBJ_REFERENCE] The view shop.lasting would outlast the temporary view stock that it reads.
CREATE OR REPLACE VIEW cheap AS SELECT * FROM cheap;
--> [RECURSIVE_VIEW] The view shop.cheap would read itself. (line 1, pos 46)
-->   CREATE OR REPLACE VIEW cheap AS SELECT * FROM cheap
-->                                                 ^
SHOW TABLES;
--> shop | cheap | false
--> shop | stock | false
-->  | stock | true
INSERT INTO cheap VALUES (1);
--> [EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE] INSERT needs a table, and shop.cheap is a view. DESCRIBE EXTENDED shows what is known of it.
USE default;
SELECT * FROM cheap;
--> [TABLE_OR_VIEW_NOT_FOUND] There is no table or view `default`.`cheap` in the warehouse ./costql-warehouse. Did you mean `shop.cheap`? (line 1, pos 14)
-->   SELECT * FROM cheap
-->                 ^
SELECT * FROM spark_catalog.shop.cheap;
--> 2
SELECT db_name, tbl_name, tbl_type FROM sys.tbls;
--> shop | cheap | VIRTUAL_VIEW
--> shop | stock | MANAGED_TABLE
TRUNCATE TABLE shop.stock;
SELECT * FROM shop.cheap;
--> 0
DROP DATABASE shop;
--> [SCHEMA_NOT_EMPTY] `shop` still holds cheap. Add CASCADE to drop its tables too.
DROP DATABASE shop CASCADE;
SHOW DATABASES;
--> default

-- What costql does not have is refused by name.
GRANT SELECT ON t TO someone;
--> [UNSUPPORTED_FEATURE.GRANTS] There are no privileges in the warehouse ./costql-warehouse. SHOW GRANTS, GRANT and REVOKE work in a Unity Catalog.
SELECT * FROM main.shop.stock;
--> [REQUIRES_SINGLE_PART_NAMESPACE] `main`.`shop`.`stock` has too many parts. There is no catalog `main`. The session has spark_catalog. (line 1, pos 14)
-->   SELECT * FROM main.shop.stock
-->                 ^
CREATE TABLE t (a INT) USING delta;
--> [UNSUPPORTED_FEATURE.DELTA_WRITE] costql only reads Delta tables. Give the LOCATION of one that exists, without AS SELECT.
CREATE TABLE `../t` (a INT);
--> [INVALID_SCHEMA_OR_RELATION_NAME] `../t` cannot name a table or a database. Use letters, digits and _, in at most <n> bytes.
DROP TABLE sys.tbls;
--> [UNSUPPORTED_FEATURE.SYSTEM_DATABASE] The database `sys` shows the metastore, and can only be queried.
-- TABLE is short for SELECT * FROM. Its errors and those of TABLESAMPLE point at what was typed.
CREATE TEMPORARY VIEW `one row` AS SELECT 1 AS a;
TABLE `one row`;
--> 1
TABLE nowhere.nothing;
--> [TABLE_OR_VIEW_NOT_FOUND] There is no table or view `nowhere`.`nothing` in the warehouse ./costql-warehouse. (line 1, pos 6)
-->   TABLE nowhere.nothing
-->         ^
SELECT * FROM `one row` TABLESAMPLE (half PERCENT);
--> [UNRESOLVED_COLUMN.WITHOUT_SUGGESTION] There is no column `half`. (line 1, pos 37)
-->   SELECT * FROM `one row` TABLESAMPLE (half PERCENT)
-->                                        ^

-- A generated name keeps the struct or the map that a value comes from, but not the table.
CREATE TABLE named AS SELECT max(t.a.v), max(b.v), max(m.k), string(x)
FROM (SELECT named_struct('v', 1) a, named_struct('v', 2) b, map('k', 3) m, 4 x) t GROUP BY x;
SHOW COLUMNS IN named;
--> max(a.v)
--> max(b.v)
--> max(m[k])
--> x
