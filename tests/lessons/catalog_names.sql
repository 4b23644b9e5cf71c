-- A session starts in spark_catalog, and any name may say so.
SHOW CATALOGS LIKE 'spark*';
--> spark_catalog
CREATE DATABASE spark_catalog.shop;
CREATE TABLE spark_catalog.shop.orders AS SELECT id FROM range(3);
USE spark_catalog.shop;
SELECT current_catalog(), current_schema(), sum(spark_catalog.shop.orders.id) FROM orders;
--> spark_catalog | shop | 3
SHOW SCHEMAS IN spark_catalog;
--> default
--> shop
SHOW TABLES IN spark_catalog.shop;
--> shop | orders | false
SHOW COLUMNS IN spark_catalog.shop.orders IN shop;
--> id
ALTER TABLE spark_catalog.shop.orders RENAME TO spark_catalog.shop.sales;

-- Naming the current catalog changes nothing.
USE CATALOG spark_catalog;
USE spark_catalog;
DECLARE wanted = 'spark_catalog';
SET CATALOG wanted;
SHOW CURRENT NAMESPACE;
--> spark_catalog | shop

-- As in Spark, a catalog goes before a database.
SELECT * FROM spark_catalog.sales;
--> [REQUIRES_SINGLE_PART_NAMESPACE] `spark_catalog`.`sales` has no database, since `spark_catalog` is a catalog. Write all three parts, as in spark_catalog.default.sales or spark_catalog.spark_catalog.sales. (line 1, pos 14)
-->   SELECT * FROM spark_catalog.sales
-->                 ^
SHOW TABLES IN spark_catalog;
--> [MISSING_DATABASE_FOR_V1_SESSION_CATALOG] `spark_catalog` is a catalog. Name one of the databases that SHOW SCHEMAS IN spark_catalog lists.
USE SCHEMA spark_catalog;
--> [SCHEMA_NOT_FOUND] There is no database `spark_catalog`.

-- A catalog that does not exist has the class that Spark gives it in that place.
SELECT * FROM spark_catalgo.shop.sales;
--> [REQUIRES_SINGLE_PART_NAMESPACE] `spark_catalgo`.`shop`.`sales` has too many parts. There is no catalog `spark_catalgo`. Did you mean `spark_catalog`? (line 1, pos 14)
-->   SELECT * FROM spark_catalgo.shop.sales
-->                 ^
USE CATALOG main;
--> [CATALOG_NOT_FOUND] There is no catalog `main`. The session has spark_catalog.
USE main.shop;
--> [SCHEMA_NOT_FOUND] There is no catalog `main`. The session has spark_catalog.
SHOW SCHEMAS IN main;
--> [SCHEMA_NOT_FOUND] There is no catalog `main`. The session has spark_catalog.
SHOW TABLES IN main.shop;
--> [NESTED_DATABASE_UNSUPPORTED_BY_V1_SESSION_CATALOG] `main`.`shop` has too many parts. There is no catalog `main`. The session has spark_catalog.
SELECT * FROM spark_catalog.a.b.c;
--> [REQUIRES_SINGLE_PART_NAMESPACE] `spark_catalog`.`a`.`b`.`c` has too many parts. A full name is catalog.database.table. (line 1, pos 14)
-->   SELECT * FROM spark_catalog.a.b.c
-->                 ^

-- The default catalog is looked for only when a name needs it.
SET spark.sql.defaultCatalog = main;
--> Notice: The catalog of shop has changed, so the current database is now main.default.
SELECT count(*) FROM spark_catalog.shop.sales;
--> 3
SHOW TABLES;
--> [CATALOG_NOT_FOUND] There is no catalog `main`. The session has spark_catalog.
RESET spark.sql.defaultCatalog;
SHOW CURRENT NAMESPACE;
--> spark_catalog | default

-- A folder of Spark's puts its tables beside the warehouse's own. They are only read.
INSERT OVERWRITE DIRECTORY 'lake/shop.db/visits' USING csv VALUES (1, 'home'), (2, 'cart');
SET costql.sparkWarehouse = lake;
SHOW TABLES IN shop;
--> shop | sales | false
--> shop | visits | false
SELECT id, _c1 FROM shop.sales JOIN shop.visits ON id = _c0 ORDER BY id;
--> Notice: shop.visits is read without a metastore. CSV does not record its columns. They are named _c0, _c1 and so on, and their types are inferred. The delimiter seems to be ','.
--> 1 | home
--> 2 | cart
DROP TABLE shop.visits;
--> [UNSUPPORTED_FEATURE.CATALOG] costql only reads the Spark warehouse ./lake, since Spark's metastore would not learn of a change. Change a copy that CREATE TABLE ... AS SELECT makes under another name, or connect to the metastore.
DESCRIBE CATALOG spark_catalog;
--> Catalog Name | spark_catalog
--> Source | the Spark warehouse ./lake
