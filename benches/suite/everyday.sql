-- Queries of the shapes that analysts write, on TPC-H's tables.

-- name: distinct_beside_sum
SELECT count(*), sum(parts), sum(revenue) FROM (SELECT l_orderkey, count(DISTINCT l_partkey) parts,
sum(l_extendedprice * (1 - l_discount)) revenue FROM lineitem WHERE l_shipdate >= DATE '1995-06-01' GROUP BY
l_orderkey) x;

-- name: two_distincts
SELECT n_name, p_brand, count(DISTINCT o_orderkey), count(DISTINCT o_custkey), sum(l_extendedprice * (1 -
l_discount)) FROM lineitem JOIN orders ON l_orderkey = o_orderkey JOIN customer ON o_custkey = c_custkey JOIN
nation ON c_nationkey = n_nationkey JOIN part ON l_partkey = p_partkey WHERE o_orderdate < DATE '1994-01-01'
GROUP BY n_name, p_brand;

-- name: unused_measures
WITH per AS (SELECT l_suppkey, sum(l_extendedprice * (1 - l_discount)) revenue, count(DISTINCT l_orderkey) n,
count(DISTINCT l_partkey) m FROM lineitem GROUP BY l_suppkey), per_nation AS (SELECT s_nationkey, sum(revenue)
revenue FROM per JOIN supplier ON l_suppkey = s_suppkey GROUP BY s_nationkey) SELECT s_nationkey, revenue FROM
per_nation WHERE revenue > (SELECT avg(revenue) FROM per_nation) UNION ALL SELECT -1, sum(revenue) FROM
per_nation;

-- name: two_fans
SELECT p_brand, count(DISTINCT l_orderkey), count(DISTINCT ps_suppkey), sum(l_quantity) FROM part LEFT JOIN
lineitem ON p_partkey = l_partkey LEFT JOIN partsupp ON p_partkey = ps_partkey WHERE p_size <= 20 GROUP BY
p_brand;

-- name: dependent_keys
SELECT c_custkey, c_name, c_phone, n_name, count(o_orderkey) n, sum(o_totalprice) spent FROM customer JOIN
nation ON c_nationkey = n_nationkey LEFT JOIN orders ON c_custkey = o_custkey GROUP BY c_custkey, c_name,
c_phone, n_name HAVING count(o_orderkey) > 34;

-- name: best_of_each
SELECT o_orderpriority, count(*), sum(o_totalprice) FROM (SELECT *, row_number() OVER (PARTITION BY o_custkey
ORDER BY o_totalprice DESC, o_orderkey) place FROM orders) x WHERE place <= 2 GROUP BY o_orderpriority;

-- name: rare_groups
SELECT c_name, o_orderkey, big.revenue FROM (SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount))
revenue FROM lineitem GROUP BY l_orderkey HAVING sum(l_extendedprice * (1 - l_discount)) > 470000) big JOIN
orders ON l_orderkey = o_orderkey JOIN customer ON o_custkey = c_custkey;

-- name: above_the_mean
WITH spend AS (SELECT o_custkey, sum(o_totalprice) total, count(DISTINCT o_clerk) clerks FROM orders GROUP BY
o_custkey) SELECT c_mktsegment, count(*), sum(clerks) FROM spend JOIN customer ON o_custkey = c_custkey WHERE
total > 2 * (SELECT avg(total) FROM spend) GROUP BY c_mktsegment;

-- name: full_joins
SELECT count(*), sum(stock), sum(sold), count(p_name) FROM (SELECT ps_partkey, sum(ps_availqty) stock FROM
partsupp GROUP BY ps_partkey) a FULL JOIN (SELECT l_partkey, sum(l_quantity) sold, count(DISTINCT l_suppkey)
sources FROM lineitem GROUP BY l_partkey) b ON ps_partkey = l_partkey FULL JOIN part ON p_partkey = ps_partkey
WHERE ps_partkey < 500 AND sources > 1;

-- name: unused_left_join
SELECT o_orderstatus, sum(o_totalprice) FROM orders LEFT JOIN (SELECT l_orderkey, max(l_comment) note FROM
lineitem GROUP BY l_orderkey) x ON o_orderkey = l_orderkey GROUP BY o_orderstatus;

-- name: share_of_total
SELECT l_shipmode, count(*) FROM (SELECT l_shipmode, l_extendedprice, sum(l_extendedprice) OVER (PARTITION BY
l_orderkey) total FROM lineitem WHERE l_shipdate < DATE '1995-01-01') x WHERE l_extendedprice * 2 > total
GROUP BY l_shipmode;

-- name: text_work
SELECT upper(substr(o_comment, 1, 1)) initial, count(DISTINCT o_clerk), max(length(replace(o_comment, ' ',
''))) FROM orders WHERE lower(o_comment) LIKE '%ly %' GROUP BY 1;
