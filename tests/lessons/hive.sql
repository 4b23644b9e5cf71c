-- ROW FORMAT DELIMITED makes a Hive table of text. Its clauses may come in any order.
CREATE TABLE visits (id INT, tags ARRAY<STRING>, scores MAP<STRING, INT>, note STRING)
STORED AS TEXTFILE LOCATION 'visits'
ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' COLLECTION ITEMS TERMINATED BY ',' MAP KEYS TERMINATED BY ':';
--> Notice: There was nothing at ./visits, so the table starts as an empty folder.
INSERT INTO visits VALUES (1, array('a', NULL), map('x', 1, 'y', 2), 'one, two'), (2, array(), NULL, NULL);
SELECT * FROM visits ORDER BY id;
--> 1 | [a, null] | {x -> 1, y -> 2} | one, two
--> 2 | [] | NULL | NULL

-- The format `text` shows the lines as they are.
SELECT value FROM text.`visits` ORDER BY 1;
--> 1|a,\N|x:1,y:2|one, two
--> 2||\N|\N

-- With an escape, a string may hold delimiters and line breaks.
ALTER TABLE visits SET SERDEPROPERTIES ('escape.delim' = '\\');
INSERT INTO visits VALUES (3, NULL, NULL, 'a|b\nc');
SELECT note = 'a|b\nc' FROM visits WHERE id = 3;
--> true

-- Both forms of SHOW CREATE TABLE give a statement that makes the same table.
CREATE TABLE logs (line STRING) PARTITIONED BY (day DATE) ROW FORMAT DELIMITED FIELDS TERMINATED BY '\001' NULL DEFINED AS '';
SHOW CREATE TABLE logs;
--> CREATE TABLE default.logs (
-->   line STRING,
-->   day DATE)
--> ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe'
--> WITH SERDEPROPERTIES (
-->   'field.delim' = '\u0001',
-->   'serialization.format' = '\u0001',
-->   'serialization.null.format' = '')
--> STORED AS textfile
--> PARTITIONED BY (day)
SHOW CREATE TABLE logs AS SERDE;
--> CREATE TABLE default.logs (
-->   line STRING)
--> PARTITIONED BY (day DATE)
--> ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe'
--> WITH SERDEPROPERTIES (
-->   'field.delim' = '\u0001',
-->   'serialization.format' = '\u0001',
-->   'serialization.null.format' = '')
--> STORED AS
-->   INPUTFORMAT 'org.apache.hadoop.mapred.TextInputFormat'
-->   OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat'
CREATE TABLE copy LIKE logs;
DESC FORMATTED copy;
--> line | string | NULL
--> day | date | NULL
--> # Partition Information |  |
--> # col_name | data_type | comment
--> day | date | NULL
-->  |  |
--> # Detailed Table Information |  |
--> Catalog | spark_catalog |
--> Database | default |
--> Table | copy |
--> Owner | ada |
--> Created Time | <time> |
--> Last Access | UNKNOWN |
--> Created By | costql <version> |
--> Type | MANAGED |
--> Provider | hive |
--> Location | file:./costql-warehouse/copy |
--> Serde Library | org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe |
--> InputFormat | org.apache.hadoop.mapred.TextInputFormat |
--> OutputFormat | org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat |
--> Storage Properties | [field.delim=\u0001, serialization.format=\u0001, serialization.null.format=] |
--> Partition Provider | Catalog |

-- A directory without a format gets Hive's text, with the delimiters \001, \002 and so on.
INSERT OVERWRITE LOCAL DIRECTORY 'out' SELECT 1, array(2, 3), NULL;
SELECT translate(value, '\001\002', '|,') FROM text.`out`;
--> 1|2,3|\N

-- What is missing or is not of its type is NULL. The header and the footer are no rows.
INSERT OVERWRITE DIRECTORY 'sheet' USING text SELECT 'id,day\n1,2024-02-29\n2\nx,soon,more\ntotal';
CREATE TABLE sheet (id INT, day DATE) ROW FORMAT DELIMITED FIELDS TERMINATED BY ','
TBLPROPERTIES ('skip.header.line.count' = '1', 'skip.footer.line.count' = '1');
LOAD DATA LOCAL INPATH 'sheet' INTO TABLE sheet;
SELECT * FROM sheet;
--> 1 | 2024-02-29
--> 2 | NULL
--> NULL | NULL

-- The files that INSERT writes have neither, and lose no row.
INSERT OVERWRITE sheet VALUES (7, NULL);
SELECT * FROM sheet;
--> 7 | NULL

-- To OpenCSVSerde every column is a string.
INSERT OVERWRITE DIRECTORY 'quoted' USING text SELECT '1,"a, ""b"""';
CREATE EXTERNAL TABLE quoted (id INT, s STRING) ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde' LOCATION 'quoted';
SELECT id, typeof(id), s FROM quoted;
--> 1 | string | a, "b"

-- SET SERDE reads the same files in another way. RegexSerDe has a group for each column.
ALTER TABLE quoted SET SERDE 'org.apache.hadoop.hive.serde2.RegexSerDe' WITH SERDEPROPERTIES ('input.regex' = '(\\d+),"(\\w).*');
SELECT * FROM quoted;
--> 1 | a
INSERT INTO quoted VALUES (1, 'a');
--> [UNSUPPORTED_FEATURE] costql does not support writing through RegexSerDe, which only reads. Use LOAD DATA.

CREATE TABLE wide (a STRING, b INT) ROW FORMAT SERDE 'org.apache.hadoop.hive.contrib.serde2.MultiDelimitSerDe'
WITH SERDEPROPERTIES ('field.delim' = '::') LOCATION 'wide';
--> Notice: There was nothing at ./wide, so the table starts as an empty folder.
INSERT INTO wide VALUES ('a:b', 1);
SELECT * FROM wide, text.`wide`;
--> a:b | 1 | a:b::1

-- The JsonSerDes match keys in any case, and OpenX's properties can name them.
INSERT OVERWRITE DIRECTORY 'events' USING text
SELECT '{"ID": 1, "at": "2024-01-02 03:04:05", "user": {"e-mail": "a@b"}}\nbroken';
CREATE TABLE events (id INT, seen TIMESTAMP, user STRUCT<mail: STRING>) ROW FORMAT SERDE 'org.openx.data.jsonserde.JsonSerDe'
WITH SERDEPROPERTIES ('mapping.seen' = 'at', 'mapping.mail' = 'e-mail', 'ignore.malformed.json' = 'true') LOCATION 'events';
SELECT * FROM events;
--> 1 | 2024-01-02 03:04:05 | {a@b}
--> NULL | NULL | NULL
INSERT OVERWRITE events SELECT * FROM events WHERE id = 1;
SELECT * FROM text.`events`;
--> {"id":1,"at":"2024-01-02 03:04:05.000000","user":{"e-mail":"a@b"}}

-- Other formats are refused by name, and so is what Spark refuses.
CREATE TABLE other (a INT) STORED AS SEQUENCEFILE;
--> [UNSUPPORTED_FEATURE] costql does not support tables that are STORED AS SEQUENCEFILE. It has TEXTFILE, PARQUET, ORC and AVRO.
CREATE TABLE other (a INT) STORED BY 'org.apache.hadoop.hive.hbase.HBaseStorageHandler';
--> [UNSUPPORTED_FEATURE] costql does not support tables that are STORED BY org.apache.hadoop.hive.hbase.HBaseStorageHandler.
CREATE TABLE other (a INT) ROW FORMAT SERDE 'com.example.SerDe';
--> [UNSUPPORTED_FEATURE] costql does not support the serde com.example.SerDe in a table that is STORED AS TEXTFILE.
CREATE TABLE other (a INT) SKEWED BY (a) ON (1);
--> [INVALID_STATEMENT_OR_CLAUSE] As in Spark, a table cannot be SKEWED BY. Leave the clause out.
CREATE TABLE other (a INT) USING csv STORED AS TEXTFILE;
--> [INVALID_STATEMENT_OR_CLAUSE] USING cannot be combined with ROW FORMAT or STORED AS.

-- Under the legacy policy, the patterns of CSV and JSON are lenient, and what does not fit is cast.
INSERT OVERWRITE DIRECTORY 'days' USING text SELECT '30/2/2020\n2020-01-02';
CREATE TABLE days (day DATE) USING csv OPTIONS (dateFormat 'dd/MM/yyyy', mode 'PERMISSIVE') LOCATION 'days';
SELECT * FROM days;
--> NULL
--> NULL
SET spark.sql.legacy.timeParserPolicy = LEGACY;
SELECT * FROM days;
--> 2020-03-01
--> 2020-01-02
SELECT from_json('{"t": "2020-02-30 25:00 and more"}', 't TIMESTAMP', map('timestampFormat', 'yyyy-MM-dd HH:mm')).t;
--> 2020-03-02 01:00:00
