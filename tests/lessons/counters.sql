-- counter_diff gives what a counter gained. It passes over a missing reading, and gives NULL where the counter fell.
CREATE TEMP VIEW readings AS SELECT minute, total, timestamp(started) AS started FROM VALUES (1, 10, '2024-01-01'), (2, NULL, '2023-01-01'), (3, 25, '2024-01-01'), (4, 5, NULL), (5, 8, '2024-01-02'), (6, 9, '2024-01-03') AS v(minute, total, started);
-- A later start also shows a reset, even if the counter has since passed its old value.
SELECT minute, counter_diff(total) OVER w AS gained, counter_diff(total / 2, started) OVER w AS halves, counter_diff(value => total * 0.5) OVER w AS exact FROM readings WINDOW w AS (ORDER BY minute) ORDER BY minute;
--> 1 | NULL | NULL | NULL
--> 2 | NULL | NULL | NULL
--> 3 | 15 | 7.5 | 7.5
--> 4 | NULL | NULL | NULL
--> 5 | 3 | 1.5 | 1.5
--> 6 | 1 | NULL | 0.5
SELECT counter_diff(-total) OVER (ORDER BY minute) FROM readings;
--> [COUNTER_DIFF_NEGATIVE_COUNTER_VALUE] The counter of `counter_diff` must not be negative.
SELECT counter_diff(total, started) OVER (ORDER BY minute DESC) FROM readings;
--> [COUNTER_DIFF_START_TIME_DECREASED] The start time of `counter_diff` must not decrease from one row to the next.
