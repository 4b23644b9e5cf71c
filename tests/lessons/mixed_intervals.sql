-- The type INTERVAL keeps months, days and microseconds apart, since none converts to another.
SELECT make_interval(1, 14, 1, 2, 25, 0, 1.5) AS made, CAST('1 month -2 days' AS INTERVAL) AS parsed, CAST('soon' AS INTERVAL) AS malformed, try_make_interval(2000000000) AS huge, typeof(make_interval()) AS type;
--> 2 years 2 months 9 days 25 hours 1.5 seconds | 1 months -2 days | NULL | NULL | interval
SELECT extract(YEAR FROM i) AS y, extract(MONTH FROM i) AS m, extract(DAY FROM i) AS d, extract(HOUR FROM i) AS h, extract(SECOND FROM i) AS s FROM VALUES (make_interval(1, 14, 0, 2, 25, 0, 61.5)) AS v(i);
--> 2 | 2 | 3 | 1 | 1.500000
-- Scaling drops a fraction of a month, and turns one of a day into hours.
SELECT i + i AS twice, -i AS negated, i * 1.5 AS more, i / 2 AS half FROM VALUES (make_interval(0, 3, 0, 3)) AS v(i);
--> 6 months 6 days | -3 months -3 days | 4 months 4 days 12 hours | 1 months 1 days 12 hours
-- The months move a time first, and then the days.
SELECT DATE '2024-01-31' + i AS d, TIMESTAMP '2024-03-31 12:00' - i AS t, '2024-01-31' + i AS s, sequence(DATE '2024-01-31', DATE '2024-04-30', i) AS steps FROM VALUES (make_interval(0, 1, 0, 1)) AS v(i);
--> 2024-03-01 | 2024-02-28 12:00:00 | 2024-03-01 00:00:00 | [2024-01-31, 2024-03-01, 2024-04-02]
SELECT DATE '2024-01-31' + make_interval(0, 0, 0, 0, 1);
--> [INVALID_INTERVAL_WITH_MICROSECONDS_ADDITION] A date cannot be moved by '1 hours'. Cast it to a timestamp first.
-- Berlin's clocks went forward in this night, so a day is not 24 hours.
SET TIME ZONE 'Europe/Berlin';
SELECT t + make_interval(0, 0, 0, 1) AS day, t + make_interval(0, 0, 0, 0, 24) AS hours FROM VALUES (TIMESTAMP '2024-03-30 12:00') AS v(t);
--> 2024-03-31 12:00:00 | 2024-03-31 13:00:00
SET TIME ZONE 'UTC';
-- Such intervals can be grouped, but neither compared nor stored.
SELECT CAST(i AS STRING) AS i, count(*) AS n, hash(i) AS hashed FROM (SELECT make_interval(0, 0, 0, id % 2) AS i FROM range(3)) GROUP BY i ORDER BY n;
--> 1 days | 1 | -1328321721
--> 0 seconds | 2 | 1954791903
SELECT make_interval(0, 1) UNION SELECT CAST('1 month' AS INTERVAL);
--> 1 months
SELECT make_interval(0, 1) = make_interval(0, 0, 0, 30);
--> [DATATYPE_MISMATCH.INVALID_ORDERING_TYPE] = cannot compare "1 months", which is INTERVAL. (line 1, pos 7)
-->   SELECT make_interval(0, 1) = make_interval(0, 0, 0, 30)
-->          ^
CREATE TABLE waits AS SELECT array(make_interval(1)) AS wait;
--> [UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE] A parquet table cannot hold `wait`, which is ARRAY<INTERVAL>. Cast it.
CREATE TABLE waits (wait INTERVAL) USING json;
--> [UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE] A json table cannot hold `wait`, which is INTERVAL. Cast it.
SELECT to_json(named_struct('i', make_interval(1))) AS json, from_json('{"i": "2 weeks"}', 'i INTERVAL').i AS i;
--> {"i":"1 years"} | 14 days
-- A RANGE frame of months follows the calendar: a month before 31 March is 29 February.
CREATE TEMP VIEW days AS SELECT timestamp(d) AS t FROM VALUES ('2024-02-28'), ('2024-02-29'), ('2024-03-31') AS v(d);
SELECT t, count(*) OVER (ORDER BY t RANGE INTERVAL 1 MONTH PRECEDING) AS n, count(*) OVER (ORDER BY date(t) DESC RANGE BETWEEN CURRENT ROW AND INTERVAL 1 MONTH FOLLOWING) AS by_date FROM days ORDER BY t;
--> 2024-02-28 00:00:00 | 1 | 1
--> 2024-02-29 00:00:00 | 2 | 2
--> 2024-03-31 00:00:00 | 2 | 2
-- A literal may mix its units only under the setting that older jobs were written for.
SELECT INTERVAL 1 MONTH 2 DAYS;
--> [PARSE_SYNTAX_ERROR] '1 MONTH 2 DAYS' mixes months with smaller units, or is too long. Add two intervals, use `make_interval`, or set spark.sql.legacy.interval.enabled. (line 1, pos 7)
-->   SELECT INTERVAL 1 MONTH 2 DAYS
-->          ^
SET spark.sql.legacy.interval.enabled = true;
SELECT INTERVAL 1 MONTH 2 DAYS AS mixed, INTERVAL 36 HOURS AS hours, INTERVAL '36:00' HOUR TO MINUTE AS fields, DATE '2024-03-01' - DATE '2023-01-15' AS dates, TIMESTAMP '2024-03-03' - TIMESTAMP '2024-03-01' AS timestamps;
--> 1 months 2 days | 36 hours | 1 days 12 hours | 1 years 1 months 15 days | 48 hours
SELECT t, count(*) OVER (ORDER BY t RANGE INTERVAL 1 MONTH 1 DAY PRECEDING) AS n FROM days ORDER BY t;
--> 2024-02-28 00:00:00 | 1
--> 2024-02-29 00:00:00 | 2
--> 2024-03-31 00:00:00 | 3
CREATE VIEW due AS SELECT DATE '2024-01-31' + INTERVAL 1 MONTH 2 DAYS AS day;
SET spark.sql.legacy.interval.enabled = false;
SELECT * FROM due;
--> 2024-03-02
-- Outside ANSI mode an overflow or a division by zero is NULL, and a date takes hours.
SET spark.sql.ansi.enabled = false;
SELECT make_interval(2000000000) AS huge, make_interval(1) / 0 AS divided, DATE '2024-01-31' + make_interval(0, 0, 0, 0, 25) AS moved;
--> NULL | NULL | 2024-02-01
