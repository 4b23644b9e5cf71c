-- An ORC table holds every type that Spark writes there. Those that ORC lacks are stored as
-- integers, with their names in an attribute.
CREATE TABLE trips USING orc LOCATION 'trips' AS SELECT
  1 AS id, 12.5 AS fare, DATE'1500-01-01' AS day, TIMESTAMP_NTZ'2024-05-01 08:00:00' AS start,
  INTERVAL '90' MINUTE AS length, named_struct('city', 'Oslo', 'stops', array(3, NULL)) AS route;
SELECT typeof(start), typeof(length), * FROM orc.`trips`;
--> timestamp_ntz | interval minute | 1 | 12.5 | 1500-01-01 | 2024-05-01 08:00:00 | INTERVAL '90' MINUTE | {Oslo, [3, null]}
-- A table finds its columns and members by name, in any case. It may widen them, and what a file
-- lacks is NULL.
CREATE TABLE later (ROUTE STRUCT<toll: INT, CITY: STRING>, id BIGINT, fare DECIMAL(9,2), tip INT)
USING orc LOCATION 'trips';
SELECT * FROM later;
--> {null, Oslo} | 1 | 12.50 | NULL
-- What cannot be stored is refused when the table is made, and not at its first INSERT.
CREATE TABLE documents (body VARIANT) USING orc;
--> [UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE] An orc table cannot hold `body`, which is VARIANT. Cast it.
CREATE TABLE counts (by_year MAP<INT, INT>) USING avro;
--> [UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE] An avro table cannot hold the MAP<INT, INT> in `by_year`. Cast it.
CREATE TABLE spaced (`first name` STRING) USING avro;
--> [INVALID_COLUMN_NAME_AS_PATH] Avro cannot hold the name `first name`. Use letters, digits and `_`, with no digit first.

-- An Avro table without columns takes them from its schema, and its files are written under that.
CREATE TABLE cards STORED AS AVRO LOCATION 'cards' TBLPROPERTIES ('avro.schema.literal' = '
  {"type": "record", "name": "Card", "fields": [
    {"name": "suit", "type": {"type": "enum", "name": "Suit", "symbols": ["HEARTS", "SPADES"]}},
    {"name": "rank", "type": "int", "doc": "From 1 to 13"}]}');
--> Notice: There was nothing at ./cards, so the table starts as an empty folder.
DESCRIBE cards;
--> suit | string | NULL
--> rank | int | From 1 to 13
INSERT INTO cards VALUES ('HEARTS', 7);
INSERT INTO cards VALUES ('CUPS', 7);
--> [AVRO_INCOMPATIBLE_WRITE_TYPE] Cannot write `suit` under its Avro schema: 'CUPS' is not a symbol of its enum.
INSERT INTO cards VALUES ('SPADES', NULL);
--> [AVRO_CANNOT_WRITE_NULL_FIELD] `rank` is NULL, which its Avro schema does not allow.
-- A later schema reads the older file: a field may be renamed, widened, or added with a default.
CREATE TABLE newer USING avro LOCATION 'cards' OPTIONS (avroSchema '
  {"type": "record", "name": "Card", "fields": [
    {"name": "points", "type": "long", "aliases": ["rank"]},
    {"name": "decks", "type": {"type": "array", "items": "string"}, "default": ["first"]},
    {"name": "owner", "type": ["null", "string"], "default": null}]}');
SELECT * FROM newer;
--> 7 | [first] | NULL

-- A managed table takes its columns from a schema too.
CREATE TABLE dice USING avro OPTIONS (avroSchema '
  {"type": "record", "name": "Die", "fields": [{"name": "sides", "type": "int"}]}');
INSERT INTO dice VALUES (6);
SELECT sides FROM dice;
--> 6
-- In a Hive table the schema overrules a list of columns, and a new schema gives new columns.
CREATE TABLE coins (ignored STRING) PARTITIONED BY (year INT) STORED AS AVRO
TBLPROPERTIES ('avro.schema.literal' = '
  {"type": "record", "name": "Coin", "fields": [{"name": "cents", "type": "int"}]}');
INSERT INTO coins VALUES (5, 2024);
ALTER TABLE coins SET TBLPROPERTIES ('avro.schema.literal' = '
  {"type": "record", "name": "Coin", "fields": [
    {"name": "cents", "type": "int"}, {"name": "metal", "type": "string", "default": "copper"}]}');
SELECT * FROM coins;
--> 5 | copper | 2024

-- A union with null is the other type. Any wider union is a struct with one member set.
SELECT schema_of_avro('{"type": "record", "name": "r", "fields": [
  {"name": "a", "type": ["null", "int"]}, {"name": "b", "type": ["int", "string"]}]}', map()) AS type;
--> STRUCT<a: INT, b: STRUCT<member0: INT, member1: STRING> NOT NULL>
SELECT hex(bytes), from_avro(bytes, '["int", "string"]', map()) AS value
FROM (SELECT to_avro(named_struct('member0', int(NULL), 'member1', 'hi'), '["int", "string"]') AS bytes);
--> 02046869 | {null, hi}
-- Malformed bytes are an error, or in the mode PERMISSIVE a struct of NULLs.
SELECT from_avro(X'08', '"string"') AS value;
--> [MALFORMED_AVRO_MESSAGE] The Avro data is malformed: it ends too early. To get NULL instead, add map('mode', 'PERMISSIVE').
SELECT from_avro(bytes, '{"type": "record", "name": "r", "fields": [
  {"name": "n", "type": "int"}, {"name": "s", "type": "string"}]}', map('mode', 'PERMISSIVE')) AS value
FROM VALUES (X'0208'), (X'040261'), (NULL) AS t(bytes);
--> {null, null}
--> {2, a}
--> NULL
-- A record that contains itself has no type.
SELECT schema_of_avro('{"type": "record", "name": "list", "fields": [{"name": "next", "type": ["null", "list"]}]}');
--> [UNSUPPORTED_FEATURE] costql does not support recursive Avro schemas, and the record list contains itself. (line 1, pos 7)
-->   SELECT schema_of_avro('{"type": "record", "name": "list", "fields": [{"name": "next", "type": ["null", "list"]}]}')
-->          ^
