-- Ordinary queries of kinds that TPC lacks, and that are easily made quadratic or slow.
-- Their tables are those of cliff_tables.sql.

-- name: exists_uncorrelated
SELECT count(*) FROM users WHERE EXISTS (SELECT 1 FROM events WHERE kind = 3);

-- name: window_percentile
SELECT sum(x) FROM (SELECT percentile(price, 0.5) OVER (PARTITION BY item) x FROM events);

-- name: window_percentile, in DuckDB
SELECT sum(x) FROM (SELECT quantile_cont(price, 0.5) OVER (PARTITION BY item) x FROM events);

-- name: window_ties
SELECT sum(x), sum(y) FROM (SELECT sum(qty) OVER (ORDER BY year(day)) x, lag(year(day), 0) OVER (ORDER BY
year(day)) y FROM events);

-- name: inequality_subqueries
SELECT sum((SELECT count(*) FROM bands b WHERE b.band < a.band - 0)), sum((SELECT count(*) FROM bands b WHERE
b.band < a.band - 1)), sum((SELECT count(*) FROM bands b WHERE b.band < a.band - 2)), sum((SELECT count(*)
FROM bands b WHERE b.band < a.band - 3)), sum((SELECT count(*) FROM bands b WHERE b.band < a.band - 4)),
sum((SELECT count(*) FROM bands b WHERE b.band < a.band - 5)) FROM bands a;

-- name: not_in_pair
SELECT count(*) FROM users WHERE (usr, region) NOT IN (SELECT usr, kind FROM events WHERE item < 10);

-- name: not_in_pair, in DuckDB
SELECT count(*) FROM users u WHERE (usr, region) NOT IN (SELECT (usr, kind) FROM events WHERE item < 10);

-- name: not_in_correlated
SELECT count(*) FROM events e WHERE ref NOT IN (SELECT ref FROM events f WHERE f.item = e.item AND f.kind = 3
AND f.qty < 50000);

-- name: in_tuples
SELECT count(*) FROM events WHERE (item, kind) IN ({pairs});

-- name: range_join
SELECT count(*), sum(b.band) FROM events e JOIN bands b ON e.id BETWEEN b.lo AND b.hi;

-- name: band_join
SELECT count(*) FROM users a JOIN users b ON b.alt BETWEEN a.usr - 1 AND a.usr + 1;

-- name: map_lookup
SELECT sum(map(0, 0, 1, 7, 2, 1, 3, 8, 4, 2, 5, 9, 6, 3, 7, 10, 8, 4, 9, 11, 10, 5, 11, 12, 12, 6, 13, 0, 14,
7, 15, 1, 16, 8, 17, 2, 18, 9, 19, 3)[kind]) FROM events;

-- name: map_lookup, in DuckDB
SELECT sum((MAP {0: 0, 1: 7, 2: 1, 3: 8, 4: 2, 5: 9, 6: 3, 7: 10, 8: 4, 9: 11, 10: 5, 11: 12, 12: 6, 13: 0,
14: 7, 15: 1, 16: 8, 17: 2, 18: 9, 19: 3})[kind]) FROM events;

-- name: round_double
SELECT round(sum(round(price * 1.07, 2)), -5), round(sum(round(price)), -5) FROM events;

-- name: struct_field
SELECT sum(rec.a) FROM texts;

-- name: sliding_window
SELECT sum(x) FROM (SELECT avg(price) OVER (PARTITION BY item ORDER BY ts ROWS BETWEEN 6 PRECEDING AND CURRENT
ROW) x FROM events);

-- name: window_values
SELECT sum(x), sum(y) FROM (SELECT last_value(ref) IGNORE NULLS OVER (PARTITION BY item ORDER BY id) x,
first_value(qty) OVER (PARTITION BY item ORDER BY id) y FROM events);

-- name: window_values, in DuckDB
SELECT sum(x), sum(y) FROM (SELECT last_value(ref IGNORE NULLS) OVER (PARTITION BY item ORDER BY id) x,
first_value(qty) OVER (PARTITION BY item ORDER BY id) y FROM events);

-- name: json_function
SELECT count(DISTINCT get_json_object(doc, '$.user.name')) FROM texts;

-- name: json_function, in DuckDB
SELECT count(DISTINCT json_extract_string(doc, '$.user.name')) FROM texts;

-- name: text_casts
SELECT sum(length(CAST(ts AS STRING))), sum(CAST(substr(city, 5) AS INT)) FROM events;
