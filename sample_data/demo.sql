-- A lesson on the flights that left New York in 2013. From the project's root:
--   cargo run -- -f sample_data/demo.sql
SET costql.shell.echo = true;

-- 1. Tables over Parquet files. They are external: dropping one never touches its file.
CREATE DATABASE IF NOT EXISTS nyc;
USE nyc;
CREATE OR REPLACE TABLE flights USING parquet LOCATION 'sample_data/flights.parquet';
CREATE OR REPLACE TABLE planes USING parquet LOCATION 'sample_data/planes.parquet';
CREATE OR REPLACE TABLE airlines USING parquet LOCATION 'sample_data/airlines.parquet';
CREATE OR REPLACE TABLE airports USING parquet LOCATION 'sample_data/airports.parquet';
CREATE OR REPLACE TABLE weather USING parquet LOCATION 'sample_data/weather.parquet';
SET cbo = off;

-- 2. Before ANALYZE, nothing is known of a column.
DESC FORMATTED flights tailnum;

-- One pass over each table collects counts, bounds, common values and a sample of rows.
ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS;
DESC FORMATTED flights tailnum;
SHOW STATISTICS flights FOR COLUMNS dep_delay AS JSON;
PROFILE planes;

-- 3. A sort-merge join becomes a broadcast join.
-- These tables are small, so we lower the size that may be broadcast from 10 MB to 4 KB.
SET spark.sql.autoBroadcastJoinThreshold = 4k;
CREATE OR REPLACE TEMPORARY VIEW very_late AS
SELECT p.manufacturer, count(*) AS flights
FROM flights f JOIN planes p ON f.tailnum = p.tailnum
WHERE f.dep_delay > 600
GROUP BY p.manufacturer;

-- With the CBO off, a table is judged by its files' size, whatever its filter keeps. Both sides look too
-- large to broadcast, so both are shuffled and sorted. With it on, a few dozen flights are expected to be
-- ten hours late, and it is the large table that is broadcast.
EXPLAIN COMPARE SELECT * FROM very_late;
SELECT * FROM very_late ORDER BY flights DESC, manufacturer LIMIT 3;
SET cbo = on;
SELECT * FROM very_late ORDER BY flights DESC, manufacturer LIMIT 3;

-- 4. A bad join order becomes a good one.
-- This query joins the large tables first, and names the one airport that it is about last.
RESET spark.sql.autoBroadcastJoinThreshold;
CREATE OR REPLACE TEMPORARY VIEW to_hawaii AS
SELECT a.name AS airline, count(*) AS flights, round(avg(w.temp)) AS degrees_at_departure
FROM flights f
JOIN weather w ON f.origin = w.origin AND f.month = w.month AND f.day = w.day AND f.hour = w.hour
JOIN airlines a ON f.carrier = a.carrier
JOIN airports d ON f.dest = d.faa
WHERE d.tzone = 'Pacific/Honolulu'
GROUP BY a.name;

-- With the CBO off, the joins run as written: a third of a million rows pass through two of them.
-- With it on, the airports come first, and no join gives a thousand rows. ANALYZE runs both plans.
EXPLAIN COMPARE ANALYZE SELECT * FROM to_hawaii;
SELECT * FROM to_hawaii ORDER BY airline;

-- 5. costql learns from what has run. The Honolulu flights have been counted by now, so those
-- estimates have the source `history`, and are right.
EXPLAIN SELECT * FROM to_hawaii;

-- The tables and their statistics stay in the warehouse. To go on: costql --cbo, then USE nyc;
SET costql.shell.echo = false;
