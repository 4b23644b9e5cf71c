-- A TIME is what a clock shows, without a date or a zone. A literal has six decimals, or as many more as it writes.
SELECT TIME '8:05' AS short, TIME '8:05:01.5 PM' AS evening, typeof(TIME '8:05') AS usual, typeof(TIME '8:05:00.123456789') AS fine;
--> 08:05:00 | 20:05:01.5 | time(6) | time(9)
SELECT TIME '24:00';
--> [INVALID_TYPED_LITERAL] '24:00' is not a valid TIME(6). (line 1, pos 12)
-->   SELECT TIME '24:00'
-->               ^
-- A cast cuts the decimals, and never rounds up to the next day. As a number, a time counts seconds.
SELECT CAST('23:59:59.99' AS TIME(1)) AS cut, CAST(TIME '00:01:30.75' AS INT) AS whole, CAST(TIME '00:01:30.75' AS DECIMAL(4,1)) AS rounded, CAST(TIMESTAMP '1969-12-31 10:30:00' AS TIME) AS clock, try_cast('noon' AS TIME) AS malformed;
--> 23:59:59.9 | 90 | 90.8 | 10:30:00 | NULL
-- A time becomes a timestamp on today's date, unless it is given another.
SELECT date(CAST(TIME '8:05' AS TIMESTAMP)) = current_date AS today, make_timestamp(DATE '2024-07-01', TIME '8:05', 'Europe/Berlin') AS zoned, make_timestamp_ntz(DATE '2024-07-01', TIME '8:05') AS local;
--> true | 2024-07-01 06:05:00 | 2024-07-01 08:05:00
SELECT typeof(current_time) AS bare, typeof(localtime(0)) AS whole, current_time = CAST(current_timestamp AS TIME) AS agrees;
--> time(6) | time(0) | true
-- Arithmetic stays within the day.
SELECT TIME '8:05' + INTERVAL 90 MINUTES AS later, TIME '8:05' - TIME '9:00:00.5' AS apart, try_add(TIME '23:00', INTERVAL 2 HOURS) AS tomorrow;
--> 09:35:00 | INTERVAL '-00:55:00.5' HOUR TO SECOND | NULL
SELECT TIME '23:00' + INTERVAL 2 HOURS;
--> [DATETIME_OVERFLOW] The interval takes the time 23:00:00 past midnight.
SELECT TIME '8:05' + TIME '1:00';
--> [DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES] Cannot compute "(08:05:00 + 01:00:00)", on TIME(6) and TIME(6). (line 1, pos 12)
-->   SELECT TIME '8:05' + TIME '1:00'
-->               ^
-- The seconds of a time have the decimals of its type.
SELECT hour(t) AS h, minute(t) AS m, second(t) AS s, extract(SECOND FROM t) AS exact, time_trunc('minute', t) AS cut, time_diff('hour', t, '23:00') AS hours FROM VALUES (CAST('8:05:01.25' AS TIME(3))) AS v(t);
--> 8 | 5 | 1 | 1.250 | 08:05:00 | 14
SELECT extract(DAY FROM TIME '8:05');
--> [INVALID_EXTRACT_FIELD] TIME(6) has no field DAY. (line 1, pos 29)
-->   SELECT extract(DAY FROM TIME '8:05')
-->                                ^
SELECT make_time(8, 5, 1.25) AS made, time_from_seconds(90.5) AS s, time_from_millis(1500) AS ms, time_from_micros(7) AS us, time_to_seconds(TIME '0:01:30.5') AS to_s, time_to_millis(TIME '0:01') AS to_ms, time_to_micros(TIME '0:0:1') AS to_us;
--> 08:05:01.25 | 00:01:30.5 | 00:00:01.5 | 00:00:00.000007 | 90.500000 | 60000 | 1000000
SELECT make_time(8, 5, 60);
--> [DATETIME_FIELD_OUT_OF_BOUNDS.WITHOUT_SUGGESTION] There is no time of day 8:5:60.
-- A pattern may write only the fields that a time has.
SELECT date_format(TIME '20:05', 'h.mm a[ yyyy]') AS written, to_char(TIME '20:05', 'HHmm') AS chars, to_time('8.05 pm', 'h.mm a') AS parsed, try_to_time('8.65', 'H.mm') AS malformed;
--> 8.05 PM | 2005 | 20:05:00 | NULL
SELECT date_format(TIME '20:05', 'yyyy HH');
--> [INVALID_PARAMETER_VALUE.PATTERN] A TIME has no date and no zone for a pattern to write.
SELECT to_json(named_struct('t', TIME '8:05')) AS json, to_csv(named_struct('t', TIME '8:05'), map('timeFormat', 'HHmm')) AS csv, from_json('{"t": "0805"}', 't TIME', map('timeFormat', 'HHmm')).t AS t, from_csv('8:05', 't TIME').t AS u;
--> {"t":"08:05:00"} | 0805 | 08:05:00 | 08:05:00
-- Times of different precisions meet in the finer one, in comparisons, joins and unions.
CREATE TABLE shifts (name STRING, starts TIME(0), ends TIME(9), breaks ARRAY<TIME>) USING parquet;
INSERT INTO shifts VALUES ('early', CAST('6:00' AS TIME(0)), TIME '14:00', array(TIME '10:00')), ('late', CAST('14:00' AS TIME(0)), TIME '21:59:59.999999999', NULL), ('open', NULL, NULL, array());
SELECT * FROM shifts ORDER BY starts DESC;
--> late | 14:00:00 | 21:59:59.999999999 | NULL
--> early | 06:00:00 | 14:00:00 | [10:00:00]
--> open | NULL | NULL | []
SELECT a.name AS first, b.name AS next FROM shifts a JOIN shifts b ON a.ends = b.starts;
--> early | late
SELECT name FROM shifts WHERE starts > TIME '6:00:00.5' AND starts IN ('14:00', '15:00');
--> late
SELECT min(starts) AS first, max(ends) AS last, count(DISTINCT starts) AS n, median(starts) AS middle, sum(hash(starts)) AS hashed FROM shifts;
--> 06:00:00 | 21:59:59.999999999 | 2 | 10:00:00 | -209422156
SELECT name, lag(ends) OVER (ORDER BY starts) AS previous, max(starts) OVER (ORDER BY name ROWS 1 PRECEDING) AS latest FROM shifts ORDER BY name;
--> early | NULL | 06:00:00
--> late | 14:00:00 | 14:00:00
--> open | NULL | 14:00:00
-- INSERT does not drop decimals unasked.
INSERT INTO shifts VALUES ('night', TIME '22:00', NULL, NULL);
--> [INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST] `starts` is TIME(0), and the query gives TIME(6). Cast it.
-- Text files and the names of folders hold a time as CAST writes it.
CREATE TABLE bells (rings TIME, slot TIME) USING csv PARTITIONED BY (slot);
INSERT INTO bells VALUES (TIME '8:05:00.25', TIME '8:00');
INSERT INTO bells PARTITION (slot = TIME '9:30') VALUES (TIME '9:45');
SHOW PARTITIONS bells;
--> slot=08%3A00%3A00
--> slot=09%3A30%3A00
CREATE TABLE bells_json USING json AS SELECT rings, map(rings, 1) AS counts FROM bells WHERE slot < '9:00';
SELECT * FROM bells_json;
--> 08:05:00.25 | {08:05:00.25 -> 1}
-- Statistics know the range of a TIME column, so a filter on it is estimated.
CREATE TABLE calls AS SELECT CAST(time_from_seconds(id * 10) AS TIME(0)) AS placed FROM range(8640);
ANALYZE TABLE calls COMPUTE STATISTICS FOR ALL COLUMNS;
--> Notice: The cost-based optimizer is off, as in Spark. To plan with these statistics, run SET cbo = on.
DESC EXTENDED calls placed;
--> col_name | placed
--> data_type | time(0)
--> comment | NULL
--> min | 00:00:00
--> max | 23:59:50
--> num_nulls | 0
--> distinct_count | 8640
--> avg_col_len | 8
--> max_col_len | 8
--> histogram | NULL
SET cbo = on;
EXPLAIN COST SELECT * FROM calls WHERE placed < TIME '6:00';
--> == Optimized Logical Plan ==
--> Filter (placed < 06:00:00), Statistics(sizeInBytes=33.8 KiB, rowCount=2.16E+3)
--> +- Relation default.calls[placed] parquet, Statistics(sizeInBytes=135.0 KiB, rowCount=8.64E+3)
-->
--> == Physical Plan ==
--> Filter (placed < 06:00:00)  [estimated 2,160 (exact)]
--> +- FileScan parquet default.calls[placed] PushedFilters: [(placed < 06:00:00)], Files: 1 of 1, DecodeFilters: [placed]  [estimated 8,640 (exact)]
