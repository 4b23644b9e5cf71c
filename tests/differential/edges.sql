-- Operands that Spark does not evaluate
CREATE TEMPORARY VIEW t AS SELECT * FROM VALUES (1, array('5', 'x'), NULL, 'x'), (2, array('0', NULL, '0', '0', '7', 'x'), NULL, 'x'), (3, array('0', NULL), 2, '4'), (4, array(), 1, '1'), (5, NULL, NULL, NULL) AS v(id, a, n, s) DISTRIBUTE BY id;
SELECT id, exists(a, x -> CAST(x AS INT) > 1) AS e, forall(a, x -> CAST(x AS INT) < id) AS f FROM t;
SELECT id, exists(a, x -> CAST(x AS INT) > 5) AS e FROM t;
SELECT id, transform(a, x -> CAST(x AS INT)) AS e FROM t;
SELECT id, exists(array(a, array('y')), b -> exists(b, x -> CAST(x AS INT) >= 0)) AS e FROM t WHERE id < 4;
SELECT id, n + CAST(s AS INT) AS a FROM t;
SELECT id, CAST(s AS INT) / n AS a FROM t;
SELECT id, CAST(s AS INT) % n AS a FROM t;
SELECT id, CAST(s AS INT) DIV n AS a FROM t;
SELECT id, pmod(CAST(s AS INT), n) AS a FROM t;
SELECT id, CAST(s AS DECIMAL) / n AS a FROM t;
SELECT id, n < CAST(s AS INT) AS a FROM t;
SELECT id, CAST(s AS INT) + n AS a FROM t;
SELECT id, locate(s, string(CAST(s AS INT)), n) AS a FROM t;
SELECT id, n IN (CAST(s AS INT), 1) AS a FROM t;
SELECT id, id IN (id, CAST(s AS INT)) AS a FROM t;
SELECT id, element_at(IF(n > 0, map(1, 2), NULL), CAST(s AS INT)) AS a FROM t;
SELECT id, array_contains(IF(n > 0, array(1), NULL), CAST(s AS INT)) AS a FROM t;
SELECT id, concat_ws(string(n), CAST(s AS INT)) AS a FROM t;
SELECT id, format_string(string(n), CAST(s AS INT)) AS a FROM t;
SELECT id, array_repeat(CAST(s AS INT), n) AS a FROM t;
SELECT id, array_append(IF(n > 0, array(1), NULL), CAST(s AS INT)) AS a FROM t;
SELECT id, greatest(n, CAST(s AS INT)) AS a FROM t;
SELECT id, try_divide(CAST(s AS INT), n) AS a FROM t;
SELECT id, nanvl(n, CAST(s AS INT)) AS a FROM t;
SELECT count(n, CAST(s AS INT)) AS a FROM t;

-- Operands that are evaluated once
SELECT count_if(a) AS a, count_if(b = 1) AS b, count_if(c IN (0, 2)) AS c FROM (SELECT CAST(rand() * 2 AS INT) IN (id - id, id - id + 1) AS a, element_at(IF(rand() < 0.5, map(1, 1, 2, 2), map(2, 2, 1, 1)), 1) AS b, locate('b', 'ab', IF(rand() < 0.5, 1, NULL)) AS c FROM range(500));

-- Moments of NaN, infinities and numbers whose squares overflow
CREATE TEMPORARY VIEW t AS SELECT g, double(x) AS x, double(y) AS y FROM VALUES (1, 'NaN', '1'), (2, 'Inf', '1'), (3, '1E300', '1'), (4, '1', '1'), (4, 'Inf', '2'), (5, 'Inf', '1'), (5, '1', '2'), (6, '1E300', '1'), (6, '1', '2'), (7, 'NaN', '1'), (7, '2', '1'), (8, '1', '1'), (8, '2', '1'), (9, '-Inf', '1'), (9, 'Inf', '3'), (9, '0', '2'), (10, '0.1', '0.7'), (10, '0.2', NULL), (10, '0.7', '0.3'), (10, '0.7', '0.3'), (10, '1.9', '5'), (11, NULL, '1'), (12, '1E-100', '1E-100'), (12, '2E-100', '3E-100') AS v(g, x, y);
SELECT g, var_pop(x) AS a, var_samp(x) AS b, stddev_pop(x) AS c, stddev(x) AS d, covar_pop(x, y) AS e, covar_samp(y, x) AS f, avg(x) AS h FROM t GROUP BY g;
SELECT g, corr(x, y) AS a, corr(y, x) AS b FROM t WHERE g < 12 GROUP BY g;
SELECT corr(DISTINCT x, y) AS a FROM t WHERE g = 10;
SELECT g, median(x) AS a, percentile(x, array(0, 0.25, 1)) AS b FROM t GROUP BY g;
SELECT g, percentile_approx(x, array(0, 0.5, 1)) AS a FROM t WHERE g <> 7 GROUP BY g;
SELECT var_pop(x) AS a, stddev_pop(x) AS b, var_samp(x) AS c, covar_pop(x, y) AS d FROM t WHERE g = 1;
SELECT var_pop(x) AS a, stddev_pop(x) AS b, var_samp(x) AS c, covar_pop(x, y) AS d FROM t WHERE g = 2;
SELECT g, var_pop(x) OVER (PARTITION BY g ORDER BY y) AS a FROM t WHERE g < 7;
SELECT 4.9E-324D AS a, 1E-323D AS b, 1.4E-45F AS c, 2E22D AS d;

-- Integer constants beside decimals
SELECT typeof(1.5 / 2) AS a, typeof(1.5 / (2)) AS b, typeof(1.5 / -2) AS c, typeof(1.5 / -(2)) AS d, typeof(1.5 / +2) AS e, typeof(1.5 / CAST(2 AS INT)) AS f, typeof(1.5 / (1 + 1)) AS g, typeof(abs(2) * 1.5) AS h, typeof(2L + 1.5) AS i, typeof(2Y + 1.5) AS j, typeof(bigint(2) - 1.5) AS k;
SELECT 1.0 / length('abc') AS a, try_divide(1.0, int(3)) AS b, try_divide(1.0, 3) AS c, typeof(mod(int(7), 100.5)) AS d, typeof(pmod(7, 100.5)) AS e, 1.0 / coalesce(3, 1) AS f, 1.0 / IF(true, 3, 1) AS g, 1.0 / (SELECT 3) AS h;
SELECT 3 AS n, 1.0 / n AS a;
SELECT 1.0 / n AS a FROM (SELECT 3 AS n);

-- Intervals as text, and their fractions of a second
SELECT s, try_cast(s AS INTERVAL DAY) AS a, try_cast(s AS INTERVAL HOUR) AS b, try_cast(s AS INTERVAL SECOND) AS c, try_cast(s AS INTERVAL DAY TO SECOND) AS d, try_cast(s AS INTERVAL YEAR) AS e, try_cast(s AS INTERVAL YEAR TO MONTH) AS f FROM VALUES ('1'), (' +1 '), ('1.5'), ('1e1'), ('1.1234567891'), ('-1.123456789'), ('.5'), ('1.'), ('1 day'), ("INTERVAL '1' DAY"), ("interval -'1' day"), ("INTERVAL -'-1' HOUR"), ("INTERVAL '1-2' YEAR TO MONTH"), ("INTERVAL '1 2:3:4.5' DAY TO SECOND"), ('1 +2:3:4'), ('1 002:3:4'), ('1-12'), ("x'1'"), ('-106751991 04:00:54.775808') AS v(s);
SELECT INTERVAL 1.1234567 SECONDS AS a, INTERVAL '-0.9999999 seconds' AS b, INTERVAL '40:32.99899999' MINUTE TO SECOND AS c, INTERVAL '1.5' SECOND + INTERVAL 1 DAY AS d, INTERVAL '1.5' SECOND > INTERVAL '0 0:0:1.2' DAY TO SECOND AS e, CAST(INTERVAL '-1 2:3:4.5' DAY TO SECOND AS INTERVAL MINUTE) AS f, coalesce(INTERVAL '0.25' SECOND, INTERVAL 1 HOUR) AS g;

-- Dates and times as text
SELECT try_cast('epoch' AS DATE) AS a, TIMESTAMP' Epoch ' AS b, CAST('epoch UTC' AS TIMESTAMP_NTZ) AS c, datediff(DATE'tomorrow', DATE'yesterday') AS d, TIMESTAMP'now' >= TIMESTAMP'today' AS e, try_cast('now UTC' AS DATE) AS f;
SELECT s, date_format(try_cast(s AS TIMESTAMP), 'HH:mm:ss') AS a, try_cast(s AS TIMESTAMP_NTZ) AS b, try_cast(s AS DATE) AS c FROM VALUES ('12:30'), ('T12'), (' 1:2:3.4 '), ('12:30:00+02:00'), ('12'), (' T12:30'), ('24:00'), ('epoch'), ('2020-01-01 12:30Z'), ('2020-01-01T'), ('2020-01-01 1:2:3.') AS v(s);
SELECT s, f, try_to_timestamp(s, f) AS a FROM VALUES ('13 AM', 'HH a'), ('13 PM', 'HH a'), ('1 2', 'd d'), ('2 2', 'd d'), ('0005 BC', 'yyyy G'), ('0005 AD', 'yyyy G'), ('+12345', 'yyyy'), ('-2020', 'yyyy'), ('-20', 'y'), ('2020112', 'yyyyMd'), ('202012', 'yMM'), ('1020304', 'dMMHHmm'), ('24', 'HH'), ('24', 'kk'), ('05 07', 'mm ss'), ('5 5', 'H h'), ('17 5', 'H h'), ('17 6', 'H h'), ('Jan 02', 'MMM MM'), ('11-365', 'MM-DDD'), ('12-365', 'MM-DDD'), ('2020-01-365', 'yyyy-dd-DDD'), ('+19:00', 'XXX'), ('+00', 'x'), ('Z', 'x'), ('+1:00', 'Z'), ('5 PM', 'K a'), ('12 AM', 'h a'), ('PM', 'a'), ('2020-001-01', 'yyyy-M-d'), ('202001020304051', 'yyyyMMddHHmmssS'), ('1012020', 'dMMyyyy'), ('01012020', 'ddMMyyyy'), ('2020001', 'yyyyDDD'), ('202001', 'yyyyDD'), ('2020-100', 'yyyy-DD'), ('2020Jan02', 'yyyyMMMdd'), ('20200102', 'yyyyMM[dd]'), ('2020010211', 'yyyyMMddkk'), ('930', 'Hmm'), ('+2020', 'yyyy'), ('12345', 'yyyy') AS v(s, f);
SELECT date_format(t, 'y G|yy|F') AS a, date_format(t, 'y|yy|yyyy|yyyyy') AS b FROM VALUES (TIMESTAMP'2020-07-20'), (TIMESTAMP'-0005-01-01'), (TIMESTAMP'0000-01-08'), (TIMESTAMP'12345-01-01') AS v(t);
SELECT timestampdiff(MONTH, TIMESTAMP'2024-01-31 12:00', TIMESTAMP'2024-03-01 00:00') AS a, timestampdiff(MONTH, TIMESTAMP'2024-03-01 00:00', TIMESTAMP'2024-01-31 12:00') AS b, timestampdiff(YEAR, TIMESTAMP'2020-02-29 12:00', TIMESTAMP'2021-03-01 00:00') AS c;
SELECT current_date AS a, typeof(current_timestamp) AS b FROM VALUES (1, 2) AS v(current_date, current_timestamp);

-- Casts of floats, and of elements that no row holds
SELECT try_cast('1e400' AS DOUBLE) a, try_cast('infinity' AS FLOAT) c, try_cast('+nan' AS DOUBLE) d, try_cast('1.' AS INT) e, CAST('1.00000005960464478' AS FLOAT) f, CAST(1.00000005960464478 AS FLOAT) g, try_cast('-NaN' AS DOUBLE) h, try_cast('1.5' AS INT) i, try_cast('+inf' AS DOUBLE) j;
SELECT CAST(IF(id = 0, NULL, array(s)) AS ARRAY<INT>) a, CAST(nullif(named_struct('a', s), named_struct('a', 'x')) AS STRUCT<a: INT>) b, CAST(slice(array(s, '2'), 2, 1) AS ARRAY<INT>) c, CAST(array(array(s), array('3'))[1] AS ARRAY<INT>) d FROM VALUES (0, 'x'), (1, '1') v(id, s);
SELECT CAST(a AS ARRAY<INT>) a FROM (SELECT * FROM VALUES (array('1')), (array('x')) v(a) LIMIT 1);

-- Frames and neighbours over several batches of rows
CREATE TEMPORARY VIEW big AS SELECT id, id % 3 AS g, IF(id % 7 = 0, NULL, id DIV 4 * 3) AS k, IF(id % 5 < 3 OR id < 9000, NULL, id) AS x FROM range(20000);
SELECT sum(hash(id, a)) a, sum(hash(id, b)) b, sum(hash(id, c)) c, sum(hash(id, d)) d, sum(hash(id,e)) e, sum(hash(id,f)) f FROM (SELECT id, first(x) IGNORE NULLS OVER w a, last(x) IGNORE NULLS OVER w b, nth_value(x, 2) IGNORE NULLS OVER w c, nth_value(id, 9000) OVER w d, first(id) OVER w e, last(id) OVER w f FROM big WINDOW w AS (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 3 PRECEDING));
SELECT sum(hash(id, a)) a, sum(hash(id, b)) b, sum(hash(id, c)) c, sum(hash(id, d)) d FROM (SELECT id, count(x) OVER w a, sum(x) OVER w b, first(k) OVER w c, last(k) OVER w d FROM big WINDOW w AS (PARTITION BY g ORDER BY k DESC RANGE BETWEEN 9 PRECEDING AND 3 PRECEDING));
SELECT sum(hash(id, a)) a, sum(hash(id, b)) b, sum(hash(id, c)) c, sum(hash(id, d)) d FROM (SELECT id, count(x) OVER w a, sum(x) OVER w b, first(k) OVER w c, last(k) OVER w d FROM big WINDOW w AS (ORDER BY k NULLS LAST RANGE BETWEEN 3 FOLLOWING AND 7 FOLLOWING));
SELECT sum(hash(id, a)) a, sum(hash(id, b)) b, sum(hash(id, c)) c, sum(hash(id, d)) d FROM (SELECT id, count(x) OVER w a, sum(x) OVER w b, first(k) OVER w c, nth_value(k, 3) OVER w d FROM big WINDOW w AS (ORDER BY k RANGE BETWEEN UNBOUNDED PRECEDING AND 6 PRECEDING));
SELECT sum(hash(id, a)) a, sum(hash(id, b)) b, sum(hash(id, c)) c, sum(hash(id, d)) d FROM (SELECT id, lag(x, 2) IGNORE NULLS OVER w a, lead(x, 3) IGNORE NULLS OVER w b, lead(x, 9000, -1) OVER w c, lag(x, -2, id) IGNORE NULLS OVER w d FROM big WINDOW w AS (ORDER BY id));
SELECT sum(hash(id, a)) a, sum(hash(id, b)) b, sum(hash(id, c)) c FROM (SELECT id, count(x) OVER w a, min(x) OVER w b, first(x) IGNORE NULLS OVER w c FROM big WINDOW w AS (PARTITION BY g ORDER BY id ROWS BETWEEN 2 FOLLOWING AND 5 FOLLOWING));
SELECT id, collect_set(id % 2) OVER w a, avg(id * 1.5) OVER w b, bool_and(id > 0) OVER w c, max_by(id, id) OVER w d, percentile(id, .5) OVER (ORDER BY id) IS NULL e FROM range(3) WINDOW w AS (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 2 PRECEDING);
SELECT id, collect_set(id % 2) OVER w a, avg(id * 1.5) OVER w b, bool_and(id > 0) OVER w c, max_by(id, id) OVER w d, first(NULL) OVER w e, max(string(id)) OVER w f, min(array(id)) OVER w g, last(map(id, id)) OVER w h, first(timestamp_seconds(id)) OVER w i, sum(INTERVAL 1 DAY) OVER w j FROM range(3) WINDOW w AS (ORDER BY id ROWS BETWEEN CURRENT ROW AND 2 PRECEDING);
SELECT d, max(string(d)) OVER w a, first(named_struct('a', d)) OVER w b, avg(1.5) OVER w c, collect_list(d) OVER w e, sum(1L) OVER w f, bit_or(day(d)) OVER w g, last(d) OVER w h, max(timestamp(d)) OVER w i FROM VALUES (DATE'2024-01-31'), (DATE'2024-02-29'), (DATE'2024-05-01') v(d) WINDOW w AS (ORDER BY d RANGE BETWEEN INTERVAL 12 MONTH PRECEDING AND INTERVAL 1 MONTH PRECEDING);

-- Patterns that match nothing but a place
SELECT s, s LIKE 'a_b' a, s LIKE '%b' b, s ILIKE 'İ%' c, s LIKE 'a%' d, s LIKE '_' e, s RLIKE '' f, regexp_count(s, '') g, regexp_substr(s, 'x*') h, regexp_extract(s, '(x)?a', 1) i, regexp_extract_all(s, '(x)?a', 1) j, split(s, '') k, split(s, '', 2) l, split(s, 'b*') m, split(s, '(?=b)') n, split(s, '$') o, split(s, '|') p FROM VALUES ('a\nb'), ('ab\n'), ('i̇x'), (''), ('\n'), ('bab') v(s);

-- Dates and timestamps without a zone on the day of a change
SET TIME ZONE 'America/Los_Angeles';
SELECT TIMESTAMP'2021-03-15 00:00:00' - TIMESTAMP_NTZ'2021-03-13 00:00:00' a, timestampdiff(HOUR, TIMESTAMP_NTZ'2021-03-14 00:00:00', TIMESTAMP_NTZ'2021-03-14 02:30:00') b, timestampdiff(MINUTE, TIMESTAMP'2021-03-14 00:00:00', TIMESTAMP_NTZ'2021-03-14 02:30:00') c, timestampadd(HOUR, 3, DATE'2021-03-14') d, timestampadd(HOUR, 2, TIMESTAMP_NTZ'2021-03-14 00:30:00') e, date_trunc('hour', TIMESTAMP_NTZ'2021-03-14 02:30:00') f, date_format(TIMESTAMP_NTZ'2021-03-14 02:30:00', 'HH:mm') g, hour(TIMESTAMP_NTZ'2021-03-14 02:30:00') h, '2021-03-13 02:30:00' + INTERVAL 1 DAY i, from_utc_timestamp(TIMESTAMP_NTZ'2021-03-14 02:30:00', 'JST') j, timestampdiff(HOUR, TIMESTAMP_NTZ'2021-03-14 02:30:00', TIMESTAMP'2021-03-14 05:00:00') k, typeof(timestampadd(DAY, 1, DATE'2021-03-14')) l, to_json(named_struct('t', TIMESTAMP'1800-01-01')) m;
SELECT DATE'2021-03-14' + INTERVAL 24 HOUR a, DATE'2021-03-15' - INTERVAL '1' DAY b, DATE'2021-03-14' + INTERVAL 1 DAY 3 HOUR c, TIMESTAMP'2021-03-14 00:00:00' + INTERVAL 1 DAY * 1.5 d, TIMESTAMP'2021-03-14 00:00:00' + INTERVAL 1 WEEK e, TIMESTAMP'2021-03-14 00:00:00' + INTERVAL '24 hours' f, CAST(TIMESTAMP'2021-11-07 01:30:00-08:00' AS STRING) g, TIMESTAMP_NTZ'2021-11-07 01:30:00' h, extract(SECOND FROM TIMESTAMP'1800-01-01 00:00:01.5') i, date_trunc('second', TIMESTAMP'1800-01-01 00:00:01.5') j, unix_seconds(date_trunc('minute', TIMESTAMP'1800-01-01 00:00:01.5')) k;
SELECT unix_seconds(TIMESTAMP'2021-11-07 01:30:00 PST') a, unix_seconds(TIMESTAMP'2021-11-07 01:30:00 Europe/Paris') b, typeof(TIMESTAMP'2021-11-07') c, make_timestamp(2021, 11, 7, 1, 59, 60) d, make_timestamp(2021, 3, 14, 2, 30, 0, 'UTC+1') e;
SELECT try_to_timestamp('2021-03-14 02:30', 'yyyy-MM-dd HH:mm') a, to_date('2021-03-14 23:30 +0900', 'yyyy-MM-dd HH:mm Z') b, to_date('2021-03-14 01:00:00 JST') c, unix_timestamp('2021-11-07 01:30:00') d, from_unixtime(-3000000000) e;
