-- A view keeps the meaning that it had when it was made. That goes for its time zone.
SET TIME ZONE 'Asia/Tokyo';
CREATE TABLE events AS SELECT timestamp_seconds(0) AS at;
CREATE VIEW hours AS SELECT at, hour(at) AS h FROM events;
SET TIME ZONE 'UTC';
SELECT h, hour(at) FROM hours WHERE h = 9 AND hour(at) = 0;
--> 9 | 0
SELECT count(*) FROM hours WHERE h = 9 AND hour(at) = 9;
--> 0
-- A temporary view that comes later does not take the place of a table.
CREATE TABLE t AS SELECT id FROM range(3);
CREATE TEMPORARY VIEW before AS SELECT * FROM t;
CREATE TEMPORARY VIEW t AS SELECT 99L AS id;
CREATE TEMPORARY VIEW after AS SELECT * FROM t;
SELECT (SELECT sum(id) FROM before), (SELECT sum(id) FROM after);
--> 3 | 99
-- Nor does a table of another database. As in Spark, the current database is the reader's.
CREATE VIEW place AS SELECT current_database() AS name;
CREATE DATABASE other;
USE other;
CREATE TABLE t AS SELECT 7L AS id;
SELECT sum(id), any_value(name) FROM before, default.place;
--> 3 | other
-- Its columns keep their types when its table is made anew.
CREATE TABLE u AS SELECT 1 AS a;
CREATE VIEW v AS SELECT a FROM u;
CREATE OR REPLACE TABLE u AS SELECT 2.5 AS a;
SELECT a, typeof(a) FROM v;
--> 2 | int
-- Each use of a view draws its own random values, unlike those of a CTE.
CREATE VIEW drawn AS SELECT rand() AS r FROM range(10);
SELECT count(*) FROM drawn a JOIN drawn b USING (r);
--> 0
