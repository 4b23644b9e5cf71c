-- The tables of cliffs.sql, in DuckDB's dialect.

-- name: events
SELECT i AS id, (hash(i, 1) % 100000)::INT AS usr, (hash(i, 2) % 1000)::INT AS item, (hash(i, 3) % 20)::INT AS
kind, CASE WHEN i % 50 > 0 THEN (hash(i, 4) % 2000000)::BIGINT END AS ref, (hash(i, 5) % 100000)::INT AS qty,
((hash(i, 6) % 1000000) / 100)::DOUBLE AS price, ((hash(i, 6) % 1000000) / 100)::DECIMAL(12,2) AS amount,
TIMESTAMP '2020-01-01' + to_seconds(i * 30 + (hash(i, 7) % 30)::BIGINT) AS ts, DATE '2020-01-01' + (hash(i, 8)
% 1500)::INT AS day, 'city' || (hash(i, 9) % 500) AS city FROM range(2000000) t(i);

-- name: texts
SELECT i AS id, 'https://host' || (hash(i, 1) % 1000) || '.example.com/p/' || (hash(i, 2) % 100000) || '?q='
|| (hash(i, 3) % 977) AS url, '{"id":' || i || ',"user":{"name":"n' || (hash(i, 4) % 5000) || '","age":' ||
(hash(i, 5) % 90) || '},"tags":["a","t' || (hash(i, 6) % 50) || '"]}' AS doc, strftime(TIMESTAMP '2020-01-01'
+ to_seconds(i * 37), '%d/%m/%Y %H:%M:%S') AS stamp, 'w' || (hash(i, 7) % 100) || ' x' || (hash(i, 8) % 1000)
|| ' y' || (hash(i, 9) % 10) || ' z' || (hash(i, 10) % 5000) AS words, [(hash(i, 11) % 100)::INT, (hash(i, 12)
% 1000)::INT, (hash(i, 13) % 10)::INT, (hash(i, 14) % 50)::INT] AS nums, {'a': (hash(i, 15) % 100)::INT, 'b':
md5(i::VARCHAR), 'c': i} AS rec FROM range(1000000) t(i);

-- name: users
SELECT i::INT AS usr, (hash(i, 1) % 100000)::INT AS alt, 'name' || i AS name, (hash(i, 2) % 50)::INT AS region
FROM range(100000) t(i);

-- name: bands
SELECT i::INT AS band, i * 1000 AS lo, i * 1000 + 999 AS hi, TIMESTAMP '2020-01-01' + to_seconds(i * 30000) AS
starts, TIMESTAMP '2020-01-01' + to_seconds(i * 30000 + 30000) AS ends FROM range(2000) t(i);
