-- Each bucket is a file, whose name ends in the bucket's number. That is pmod(hash(key), count).
CREATE TABLE orders (id INT, note STRING) USING parquet CLUSTERED BY (id) SORTED BY (note) INTO 4 BUCKETS;
INSERT INTO orders SELECT id, concat('n', 9 - id) FROM range(10);
SELECT regexp_extract(input_file_name(), '_(\\d+)\\.', 1) AS bucket, collect_set(pmod(hash(id), 4)), collect_list(note)
FROM orders GROUP BY 1 ORDER BY 1;
--> 00001 | [1] | [n0, n3]
--> 00002 | [2] | [n4, n5, n7]
--> 00003 | [3] | [n1, n2, n6, n8, n9]
SHOW CREATE TABLE orders;
--> CREATE TABLE default.orders (
-->   id INT,
-->   note STRING)
--> USING parquet
--> CLUSTERED BY (id)
--> SORTED BY (note)
--> INTO 4 BUCKETS

-- A Hive table has Hive's hash, which for an INT is the number itself, and the bucket comes first.
CREATE TABLE visits (id INT) PARTITIONED BY (day STRING) CLUSTERED BY (id) INTO 3 BUCKETS STORED AS TEXTFILE;
INSERT INTO visits SELECT id, 'mon' FROM range(7);
ALTER TABLE visits PARTITION (day = 'mon') RENAME TO PARTITION (day = 'tue');
SELECT left(_metadata.file_name, 7), day, array_sort(collect_list(id)) FROM visits GROUP BY 1, 2 ORDER BY 1;
--> 00000_0 | tue | [0, 3, 6]
--> 00001_0 | tue | [1, 4]
--> 00002_0 | tue | [2, 5]

-- Nothing may put a row in the wrong bucket.
LOAD DATA LOCAL INPATH 'anything' INTO TABLE orders;
--> [UNSUPPORTED_FEATURE.TABLE_OPERATION] default.orders has buckets, which loaded files would not follow. Load them into a table without buckets, and INSERT from that.
ALTER TABLE visits SET SERDEPROPERTIES ('field.delim' = ',');
--> [UNSUPPORTED_FEATURE.TABLE_OPERATION] The rows of default.visits would be read in another way, and might no longer fit its buckets, constraints or generated columns.
ALTER TABLE orders CLUSTERED BY (id) INTO 8 BUCKETS;
--> [UNSUPPORTED_FEATURE] costql does not support ALTER ... CLUSTERED BY.
CREATE TABLE other (a INT, p INT) PARTITIONED BY (p) CLUSTERED BY (p) INTO 2 BUCKETS;
--> [INVALID_BUCKET_COLUMN] `p` is a partition column, so buckets can be neither made nor sorted by it.
CREATE TABLE other (a INT) CLUSTERED BY (a) SORTED BY (a DESC) INTO 2 BUCKETS;
--> [INVALID_STATEMENT_OR_CLAUSE] As in Spark, buckets are sorted only in rising order, so `a` cannot be DESC.

-- CLUSTER BY is only recorded.
CREATE TABLE liquid (a INT, s STRUCT<b: INT>) CLUSTER BY (A, s.b);
DESC liquid;
--> a | int | NULL
--> s | struct<b:int> | NULL
--> # Clustering Information |  |
--> # col_name | data_type | comment
--> a | int | NULL
--> s.b | int | NULL
ALTER TABLE liquid CLUSTER BY NONE;
SHOW TBLPROPERTIES liquid;
--> clusteringColumns | []

-- `_metadata` tells of a row's file, and is no part of `*`.
INSERT OVERWRITE DIRECTORY 'a b' USING csv SELECT 7;
SELECT *, _metadata.file_size, _metadata.file_path LIKE 'file:/%/a\%20b/part-%', input_file_block_start(), input_file_block_length()
FROM csv.`a b`;
--> 7 | 2 | true | 0 | 2
SELECT typeof(_metadata), _metadata.file_modification_time <= now() FROM csv.`a b`;
--> struct<file_path:string,file_name:string,file_size:bigint,file_block_start:bigint,file_block_length:bigint,file_modification_time:timestamp> | true

-- It reaches through a subquery, and in a join it needs the name of its table.
SELECT count(DISTINCT input_file_name()) FROM (SELECT id + 1 FROM orders WHERE id < 100);
--> 3
SELECT count(DISTINCT v._metadata.file_name) FROM orders o JOIN visits v USING (id) WHERE o._metadata.file_size > 0;
--> 3
SELECT _metadata FROM orders JOIN visits USING (id);
--> [AMBIGUOUS_REFERENCE] Several tables have a `_metadata`. Put the name of one before it.
SELECT input_file_name() FROM orders JOIN visits USING (id);
--> [MULTI_SOURCES_UNSUPPORTED_FOR_EXPRESSION] A row of a join comes from several files. Ask for one table's in a subquery.
SELECT input_file_name() = '', input_file_block_length() FROM range(1);
--> true | -1

-- Rows are sorted before their generated columns are computed.
CREATE TABLE mirrored (n INT, negated INT GENERATED ALWAYS AS (-n))
CLUSTERED BY (n) SORTED BY (negated) INTO 2 BUCKETS;
--> [INVALID_BUCKET_COLUMN] `negated` is generated, so buckets cannot be sorted by it.
