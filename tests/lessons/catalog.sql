-- A global temporary view is named by the database global_temp.
CREATE GLOBAL TEMPORARY VIEW v AS SELECT 'global' AS scope;
CREATE TEMPORARY VIEW v AS SELECT 'local' AS scope;
SELECT global_temp.v.scope, w.scope FROM global_temp.v, v AS w;
--> global | local
SHOW TABLES IN global_temp;
--> global_temp | v | true
-->  | v | true
SHOW TABLES;
-->  | v | true
CREATE VIEW lasting AS SELECT * FROM global_temp.v;
--> [INVALID_TEMP_OBJ_REFERENCE] The view default.lasting would outlast the temporary view global_temp.v that it reads.
ALTER VIEW global_temp.v AS SELECT 'new' AS scope;
SELECT * FROM global_temp.v;
--> new
DROP VIEW global_temp.v;
SELECT * FROM global_temp.v;
--> [TABLE_OR_VIEW_NOT_FOUND] There is no table or view `global_temp`.`v` in the warehouse ./costql-warehouse. Did you mean `v`? (line 1, pos 14)
-->   SELECT * FROM global_temp.v
-->                 ^
CREATE DATABASE global_temp;
--> [RESERVED_DATABASE_NAME] `global_temp` is where global temporary views are, and cannot name a database.

-- CACHE changes no answer. With a query, it makes a temporary view.
CREATE TABLE t (id INT COMMENT 'key', code CHAR(2), day STRING) USING csv OPTIONS (sep ';')
PARTITIONED BY (day) COMMENT 'first' TBLPROPERTIES (owner_team 'a');
CACHE TABLE t OPTIONS ('storageLevel' 'DISK_ONLY');
CACHE LAZY TABLE counted AS SELECT count(*) AS n FROM t;
INSERT INTO t VALUES (1, 'a', 'mon'), (2, 'b', 'tue');
UNCACHE TABLE counted;
SELECT * FROM counted;
--> 2
UNCACHE TABLE IF EXISTS missing;
UNCACHE TABLE missing;
--> [TABLE_OR_VIEW_NOT_FOUND] There is no table or view `default`.`missing` in the warehouse ./costql-warehouse.
CLEAR CACHE;

-- LIKE copies the columns, the partitioning and the format.
CREATE TABLE u LIKE t;
SHOW CREATE TABLE u;
--> CREATE TABLE default.u (
-->   id INT COMMENT 'key',
-->   code CHAR(2),
-->   day STRING)
--> USING csv
--> OPTIONS (
-->   'sep' = ';')
--> PARTITIONED BY (day)

-- Comments can change. What the files rely on cannot.
COMMENT ON TABLE u IS 'second';
COMMENT ON COLUMN u.id IS NULL;
ALTER TABLE u ALTER COLUMN code COMMENT 'short';
ALTER TABLE u CHANGE code code CHAR(2);
SHOW TABLE EXTENDED LIKE 'u';
--> default | u | false | Catalog: spark_catalog
--> Database: default
--> Table: u
--> Owner: ada
--> Created Time: <time>
--> Last Access: UNKNOWN
--> Created By: costql <version>
--> Type: MANAGED
--> Provider: csv
--> Comment: second
--> Location: file:./costql-warehouse/u
--> Storage Properties: [sep=;]
--> Partition Provider: Catalog
--> Partition Columns: [`day`]
--> Schema: root
-->  |-- id: integer (nullable = true)
-->  |-- code: string (nullable = true)
-->  |-- day: string (nullable = true)
-->
-->
ALTER TABLE u ALTER COLUMN id TYPE BIGINT;
--> [NOT_SUPPORTED_CHANGE_COLUMN] `id` INT cannot become `id` BIGINT. As in Spark, only its comment can be changed.
ALTER TABLE u CHANGE id number INT;
--> [NOT_SUPPORTED_CHANGE_COLUMN] `id` INT cannot become `number` INT. As in Spark, only its comment can be changed.
ALTER TABLE u ALTER COLUMN day COMMENT 'x';
--> [CANNOT_ALTER_PARTITION_COLUMN] `day` is a partition column of default.u, and cannot be changed.
ALTER TABLE u DROP COLUMN code;
--> [UNSUPPORTED_FEATURE.TABLE_OPERATION] As in Spark, a table of plain files does not support ALTER TABLE ... DROP COLUMN.

-- A view keeps its properties when it gets another query, which may not read the view.
CREATE VIEW ids TBLPROPERTIES (a 'b') AS SELECT id FROM t;
ALTER VIEW ids AS SELECT max(id) AS top FROM t;
SHOW CREATE TABLE ids;
--> CREATE VIEW default.ids (
-->   top)
--> TBLPROPERTIES (
-->   'a' = 'b')
--> AS SELECT max(id) AS top FROM t
ALTER VIEW ids AS SELECT * FROM ids;
--> [RECURSIVE_VIEW] The view default.ids would read itself. (line 1, pos 32)
-->   ALTER VIEW ids AS SELECT * FROM ids
-->                                   ^
ALTER VIEW t AS SELECT 1;
--> [EXPECT_VIEW_NOT_TABLE.NO_ALTERNATIVE] ALTER VIEW ... AS needs a view, and default.t is a table.

-- A renamed partition keeps its rows.
ALTER TABLE t PARTITION (day = 'mon') RENAME TO PARTITION (day = 'wed');
SELECT id, day FROM t ORDER BY id;
--> 1 | wed
--> 2 | tue
SHOW PARTITIONS t;
--> day=tue
--> day=wed
ALTER TABLE t PARTITION (day = 'wed') RENAME TO PARTITION (day = 'tue');
--> [PARTITIONS_ALREADY_EXIST] default.t already has the partition day=tue, or the files that it left.
ALTER TABLE t PARTITION (day = 'mon') RENAME TO PARTITION (day = 'thu');
--> [PARTITIONS_NOT_FOUND] default.t has no such partition. SHOW PARTITIONS lists those that it has.

-- SET LOCATION points an external table, or a partition without files of its own, at other files.
CREATE TABLE e LOCATION 'one' AS SELECT 1 AS id;
INSERT OVERWRITE DIRECTORY 'two' USING parquet SELECT 2 AS id;
ALTER TABLE e SET LOCATION 'two';
SELECT * FROM e UNION ALL SELECT * FROM parquet.`one` ORDER BY id;
--> 1
--> 2
CREATE TABLE parts LOCATION 'parts' PARTITIONED BY (p) AS SELECT 5 AS id, 'a' AS p;
ALTER TABLE parts PARTITION (p = 'a') RENAME TO PARTITION (p = 'b');
SELECT * FROM parts;
--> 5 | b
ALTER TABLE parts PARTITION (p = 'b') SET LOCATION 'one';
SELECT * FROM parts;
--> 1 | b
ALTER TABLE parts SET LOCATION 'two';
--> [UNSUPPORTED_FEATURE] costql does not support SET LOCATION of a table with partitions, which Spark would leave where they are. Drop the table, which keeps its files, and create it again.
ALTER TABLE t SET LOCATION 'two';
--> [UNSUPPORTED_FEATURE] costql does not support SET LOCATION of a managed table, which would take on files that are not its own. Create an external table there.
ALTER TABLE t PARTITION (day = 'tue') SET LOCATION 'two';
--> [UNSUPPORTED_FEATURE] costql does not support SET LOCATION of a managed partition that has files. Drop it, which deletes them, and add it with the LOCATION.

-- A database's managed tables lie in its LOCATION.
CREATE DATABASE shop LOCATION 'shop' COMMENT 'old';
CREATE TABLE shop.sales AS SELECT 3 AS id;
SELECT * FROM parquet.`shop/sales`;
--> 3
ALTER DATABASE shop SET DBPROPERTIES (tier = 'gold');
ALTER DATABASE shop SET LOCATION 'store';
COMMENT ON DATABASE shop IS 'new';
DESCRIBE DATABASE EXTENDED shop;
--> Catalog Name | spark_catalog
--> Namespace Name | shop
--> Comment | new
--> Location | file:./store
--> Owner | ada
--> Properties | ((tier,gold))
USE shop;
SELECT * FROM sales;
--> 3
SHOW CURRENT SCHEMA;
--> spark_catalog | shop
SHOW CATALOGS;
--> spark_catalog
