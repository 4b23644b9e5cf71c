-- What a table fills in and checks by itself. Spark has only the defaults for tables of plain files.
-- A column that an INSERT leaves out gets its DEFAULT, and so does one that is given that word.
CREATE TABLE stock (
  item STRING NOT NULL, amount INT DEFAULT 1 + 2 NOT NULL, unit CHAR(3) DEFAULT 'kg' COMMENT 'of amount');
INSERT INTO stock (item) VALUES ('rice');
INSERT INTO stock VALUES ('salt', DEFAULT, 'g'), ('oil', 2, DEFAULT);
INSERT INTO stock SELECT 'tea', DEFAULT, NULL;
-- A new default counts only for new rows.
ALTER TABLE stock ALTER COLUMN amount SET DEFAULT '7';
ALTER TABLE stock ALTER COLUMN unit DROP DEFAULT;
INSERT INTO stock BY NAME SELECT 'jam' AS item;
SELECT item, amount, unit || '.' FROM stock ORDER BY item;
--> jam | 7 | NULL
--> oil | 2 | kg .
--> rice | 3 | kg .
--> salt | 3 | g  .
--> tea | 3 | NULL
CREATE TABLE wrong (a INT DEFAULT 'x');
--> [INVALID_DEFAULT_VALUE.DATA_TYPE] `a` is INT, and cannot have the DEFAULT 'x'.
CREATE TABLE wrong (a DOUBLE DEFAULT rand());
--> [INVALID_NON_DETERMINISTIC_EXPRESSIONS] A table cannot keep an expression with a subquery or a random value. This is in rand().
ALTER TABLE stock ADD COLUMNS (price INT DEFAULT 0);
--> [UNSUPPORTED_FEATURE] costql does not support DEFAULT, GENERATED or a constraint here. Use the list of columns of CREATE TABLE, ALTER COLUMN ... SET DEFAULT, or ADD CONSTRAINT.

-- A CHECK is tested on the rows that the table has, and then by each write. NULL passes it.
ALTER TABLE stock ADD CONSTRAINT plenty CHECK (amount > 2);
--> [NEW_CHECK_CONSTRAINT_VIOLATION] default.stock has a row for which amount > 2 is false.
ALTER TABLE stock ADD CONSTRAINT known CHECK (unit IN ('g', 'kg'));
INSERT INTO stock VALUES ('milk', 1, 'kg'), ('wine', 1, 'l');
--> [CHECK_CONSTRAINT_VIOLATION] A row breaks CONSTRAINT known CHECK (unit IN ('g', 'kg')).
SELECT count(*) FROM stock;
--> 5
ALTER TABLE stock DROP CONSTRAINT known;
INSERT INTO stock VALUES ('wine', 1, 'l');
ALTER TABLE stock ALTER COLUMN unit SET NOT NULL;
--> [NEW_CHECK_CONSTRAINT_VIOLATION] default.stock has a row for which unit IS NOT NULL is false.

-- An identity column numbers the rows, and a generated column is computed from the others.
CREATE TABLE sales (
  id BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 100 INCREMENT BY 10) PRIMARY KEY,
  item STRING REFERENCES stock (item),
  sold TIMESTAMP,
  day DATE GENERATED ALWAYS AS (CAST(sold AS DATE)),
  CONSTRAINT recent CHECK (day >= DATE'2024-01-01'))
PARTITIONED BY (day);
INSERT INTO sales (item, sold) VALUES ('tea', TIMESTAMP'2024-05-01 09:00:00');
INSERT INTO sales VALUES (DEFAULT, 'jam', TIMESTAMP'2024-05-02 10:00:00', DEFAULT);
SELECT id, item, day FROM sales ORDER BY id;
--> 100 | tea | 2024-05-01
--> 110 | jam | 2024-05-02
SHOW PARTITIONS sales;
--> day=2024-05-01
--> day=2024-05-02
INSERT INTO sales (item, sold) VALUES ('tea', TIMESTAMP'2023-05-01 09:00:00');
--> [CHECK_CONSTRAINT_VIOLATION] A row breaks CONSTRAINT recent CHECK (day >= DATE'2024-01-01').
INSERT INTO sales (id, item) VALUES (1, 'tea');
--> [IDENTITY_COLUMNS_EXPLICIT_INSERT_NOT_SUPPORTED] `id` is GENERATED ALWAYS AS IDENTITY, and takes no value. List the other columns after the table's name.
INSERT INTO sales (sold, day) VALUES (TIMESTAMP'2024-05-01 09:00:00', DATE'2024-06-01');
--> [CHECK_CONSTRAINT_VIOLATION] A row breaks day GENERATED ALWAYS AS (CAST(sold AS DATE)).
-- No number is used twice, even when its row is gone.
INSERT OVERWRITE sales (item, sold) VALUES ('oil', TIMESTAMP'2024-05-03 11:00:00');
SELECT id, item FROM sales;
--> 120 | oil
FROM range(2) INSERT INTO sales (item) SELECT 'tea' INSERT INTO sales (item) SELECT 'jam';
SELECT item, min(id), max(id) FROM sales GROUP BY item ORDER BY 2;
--> oil | 120 | 120
--> tea | 130 | 140
--> jam | 150 | 160
SHOW CREATE TABLE sales;
--> CREATE TABLE default.sales (
-->   id BIGINT NOT NULL GENERATED ALWAYS AS IDENTITY (START WITH 100 INCREMENT BY 10),
-->   item STRING,
-->   sold TIMESTAMP,
-->   day DATE GENERATED ALWAYS AS (CAST(sold AS DATE)),
-->   CONSTRAINT sales_pk PRIMARY KEY (id),
-->   CONSTRAINT sales_fk FOREIGN KEY (item) REFERENCES stock (item),
-->   CONSTRAINT recent CHECK (day >= DATE'2024-01-01'))
--> USING parquet
--> PARTITIONED BY (day)
LOAD DATA INPATH 'elsewhere' INTO TABLE sales PARTITION (day = '2024-05-01');
--> [UNSUPPORTED_FEATURE] costql does not support existing files in a table with a DEFAULT, a generated column or a CHECK. Add their rows with INSERT.

-- Keys are only recorded, as in Spark. So a key may repeat.
CREATE TABLE tags (id INT, tag STRING, PRIMARY KEY (id) RELY);
INSERT INTO tags VALUES (1, 'a'), (1, 'b');
ALTER TABLE tags ADD PRIMARY KEY (tag);
--> [MULTIPLE_PRIMARY_KEYS] A table can have only one primary key.
ALTER TABLE tags ADD UNIQUE (tag) ENFORCED;
--> [UNSUPPORTED_CONSTRAINT_CHARACTERISTIC] A key is only recorded, and cannot be enforced.

-- No ALTER gets around a table's rules. Files that exist are refused, since no write checked them.
INSERT OVERWRITE DIRECTORY 'debts' USING parquet SELECT -5 AS amount;
CREATE TABLE credits (amount INT CHECK (amount > 0)) PARTITIONED BY (day INT);
ALTER TABLE credits ADD PARTITION (day = 1) LOCATION 'debts';
--> [UNSUPPORTED_FEATURE] costql does not support existing files in a table with a DEFAULT, a generated column or a CHECK. Add their rows with INSERT.
CREATE TABLE gifts (amount INT CHECK (amount > 0)) LOCATION 'gifts';
--> Notice: There was nothing at ./gifts, so the table starts as an empty folder.
ALTER TABLE gifts SET LOCATION 'debts';
--> [UNSUPPORTED_FEATURE] costql does not support existing files in a table with a DEFAULT, a generated column or a CHECK. Add their rows with INSERT.
-- This serde would make a STRING of the identity.
CREATE TABLE notes (id BIGINT GENERATED ALWAYS AS IDENTITY, note STRING PRIMARY KEY) STORED AS TEXTFILE;
ALTER TABLE notes SET SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde';
--> [UNSUPPORTED_FEATURE.TABLE_OPERATION] The rows of default.notes would be read in another way, and might no longer fit its buckets, constraints or generated columns.
ALTER TABLE notes ALTER COLUMN note DROP NOT NULL;
--> [UNSUPPORTED_FEATURE.TABLE_OPERATION] `note` is in the primary key, and so is NOT NULL. Drop the key first.
