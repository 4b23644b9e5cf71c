-- What scripts for Hive and Databricks have beside Spark's own statements.
-- A temporary table is written as any other is. It hides a permanent table of its name.
CREATE TABLE totals AS SELECT 'permanent' AS kind;
CREATE TEMPORARY TABLE totals AS SELECT 'temporary' AS kind;
INSERT INTO totals VALUES ('added');
SELECT * FROM default.totals ORDER BY kind;
--> added
--> temporary
SHOW TABLES;
--> default | totals | false
--> default | totals | true
CREATE VIEW lasting AS SELECT * FROM totals;
--> [INVALID_TEMP_OBJ_REFERENCE] The view default.lasting would outlast the temporary view temporary.default.totals that it reads.
DROP TABLE totals;
SELECT * FROM totals;
--> permanent

-- Temporary and permanent tables respect each other's files, as permanent ones do.
CREATE DATABASE shop LOCATION 'shop';
CREATE TABLE shop.orders AS SELECT 1 AS id;
CREATE TEMPORARY TABLE intruder (id INT) LOCATION 'shop/orders';
INSERT OVERWRITE intruder VALUES (2);
--> [UNSUPPORTED_FEATURE.OVERLAPPING_LOCATIONS] ./shop/orders belongs to the table spark_catalog.shop.orders, so it cannot be changed through temporary.default.intruder. Give each a folder of its own.
DROP TABLE shop.orders;
SELECT * FROM intruder;
--> 1
CREATE TEMPORARY TABLE scratch LOCATION 'scratch' AS SELECT 1 AS id;
INSERT OVERWRITE DIRECTORY 'scratch' SELECT 2;
--> [UNSUPPORTED_FEATURE.OVERLAPPING_LOCATIONS] ./scratch overlaps the location of temporary.default.scratch, so it cannot be overwritten as a directory.
-- A temporary table is dropped with its database.
CREATE TEMPORARY TABLE shop.cart AS SELECT 1 AS id;
DROP DATABASE shop;
--> [SCHEMA_NOT_EMPTY] `shop` still holds cart. Add CASCADE to drop its tables too.
DROP DATABASE shop CASCADE;
SELECT * FROM shop.cart;
--> [TABLE_OR_VIEW_NOT_FOUND] There is no table or view `shop`.`cart` in the warehouse ./costql-warehouse. (line 1, pos 14)
-->   SELECT * FROM shop.cart
-->                 ^

-- A widget is a parameter with a default. `:name` is a string, whatever it holds.
CREATE WIDGET TEXT source DEFAULT 'totals';
CREATE WIDGET DROPDOWN owner DEFAULT "O'Hara" CHOICES SELECT 'Lee';
SELECT :owner, getArgument('owner'), ':owner', '$source', kind FROM IDENTIFIER(:source);
--> O'Hara | O'Hara | :owner | totals | permanent
-- A variable of its name overrides the default, as a job's parameter does.
SET owner = Lee;
SELECT :owner, '${owner}', named_struct('owner', 1)::STRUCT<owner:STRING>;
--> Lee | Lee | {1}
REMOVE WIDGET source;
SELECT :source;
--> [UNBOUND_SQL_PARAMETER] The parameter :source has no value. EXECUTE IMMEDIATE gives it one with USING. (line 1, pos 7)
-->   SELECT :source
-->          ^

-- Commands that change no answer pass, and those that would run other programs do not.
ADD JAR /opt/hive/lib/serdes.jar;
--> Notice: ADD has no effect here, since costql runs no classes and no scripts.
ALTER TABLE totals CONCATENATE;
--> Notice: CONCATENATE has no effect here. INSERT OVERWRITE rewrites small files.
ALTER TABLE totals ADD COLUMNS (amount INT) CASCADE;
SET CATALOG spark_catalog;
dfs -ls /data;
--> [UNSUPPORTED_FEATURE] costql does not support `dfs` and `!`, which run other programs. Run the command outside the script.

-- In Hive and Spark 3, a table without a format is text, and an overwrite keeps other partitions.
SET spark.sql.legacy.createHiveTableByDefault = true;
CREATE TABLE days (amount INT) PARTITIONED BY (day STRING);
INSERT INTO days VALUES (1, 'mon'), (2, 'tue');
INSERT OVERWRITE days VALUES (9, 'mon');
SELECT * FROM days ORDER BY day;
--> 9 | mon
--> 2 | tue

-- Databricks has its own names for some functions, and for ANSI mode.
SELECT iff(1 < 2, 'yes', 'no'), charindex('a', 'banana', 3), getdate() = now();
--> yes | 4 | true
SET ansi_mode = false;
SELECT 1 / 0;
--> NULL

-- A data source may be named by its package or its class.
CREATE TABLE packaged USING org.apache.spark.sql.parquet AS SELECT * FROM VALUES (array(1, 2)), (array(1, 2)), (array(2)) t(items);

-- A generator runs after the grouping, so its position groups by the whole collection.
SELECT explode(items) AS item, count(*) FROM packaged GROUP BY 1 ORDER BY 1, 2;
--> 1 | 2
--> 2 | 1
--> 2 | 2
SELECT explode(items) AS item, count(*) FROM packaged GROUP BY ALL ORDER BY 1, 2;
--> 1 | 2
--> 2 | 1
--> 2 | 2
SELECT explode(items) AS item, count(*) FROM packaged GROUP BY item;
--> [MISSING_AGGREGATION] `items` is neither in GROUP BY nor inside an aggregate. Group by it, or use `any_value(items)`.

-- Tags are kept as properties. A mask would hide values, so it is refused.
ALTER TABLE packaged SET TAGS ('owner' = 'sales', 'checked', 'old' = 'yes');
ALTER TABLE packaged UNSET TAGS ('old');
SHOW TBLPROPERTIES packaged;
--> tag.checked |
--> tag.owner | sales
ALTER TABLE packaged ALTER COLUMN items SET MASK hide;
--> [UNSUPPORTED_FEATURE] costql does not support ALTER ... SET MASK.

-- A view's column can get a comment.
CREATE VIEW sizes AS SELECT size(items) AS n FROM packaged;
COMMENT ON COLUMN sizes.n IS 'How many items';
DESCRIBE sizes;
--> n | int | How many items
