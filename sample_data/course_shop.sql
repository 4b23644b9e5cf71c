-- The classic lesson on Spark's cost-based optimizer, at a hundredth of its size.
-- `costql --demo` runs it in memory and stays at the prompt.
SET costql.shell.echo = true;

-- 1. A shop sells 10,000 courses. Of 300,000 orders in carts, 200,000 were paid.
-- All three tables are snappy Parquet, partitioned by day (dt) and site (dn).
SET cbo = off;
CREATE OR REPLACE TABLE sale_course USING parquet PARTITIONED BY (dt, dn) AS
SELECT id AS courseid, concat('course_', id) AS coursename, id % 2000 AS majorid,
       '20190722' AS dt, 'webA' AS dn
FROM range(10000);
CREATE OR REPLACE TABLE course_shopping_cart USING parquet PARTITIONED BY (dt, dn) AS
SELECT concat('odid-', id) AS orderid, id % 10000 AS courseid, CAST(50 + id % 97 AS DECIMAL(10, 2)) AS sellmoney,
       '20190722' AS dt, 'webA' AS dn
FROM range(300000);
CREATE OR REPLACE TABLE course_pay USING parquet PARTITIONED BY (dt, dn) AS
SELECT concat('odid-', id) AS orderid, CAST(40 + id % 97 AS DECIMAL(10, 2)) AS paymoney,
       '20190722' AS dt, 'webA' AS dn
FROM range(200000);

-- 2. Before ANALYZE, a table has no Statistics row, and a column no figures.
DESC FORMATTED sale_course;
DESC FORMATTED sale_course courseid;

-- Only the keys and the partition columns are analyzed.
ANALYZE TABLE sale_course COMPUTE STATISTICS FOR COLUMNS courseid, majorid, dt, dn;
ANALYZE TABLE course_shopping_cart COMPUTE STATISTICS FOR COLUMNS courseid, orderid, dt, dn;
ANALYZE TABLE course_pay COMPUTE STATISTICS FOR COLUMNS orderid, dt, dn;
DESC FORMATTED sale_course;
DESC FORMATTED sale_course courseid;

-- 3. What was paid for one order? The tables are a hundredth of their size, and so is the threshold.
SET spark.sql.autoBroadcastJoinThreshold = 100k;
CREATE OR REPLACE TEMPORARY VIEW one_order AS
SELECT cart.courseid, sum(pay.paymoney) AS paid
FROM course_shopping_cart cart, course_pay pay
WHERE cart.orderid = pay.orderid AND cart.dt = pay.dt AND cart.dn = pay.dn AND pay.orderid = 'odid-0'
GROUP BY cart.courseid;

-- With the CBO off, both tables are judged by their whole size: Exchange, Sort, SortMergeJoin.
EXPLAIN SELECT * FROM one_order;
SELECT * FROM one_order;

-- With it on, the filtered side is known to be tiny: BroadcastHashJoin, and no Exchange below it.
-- This is costql's model of Spark's own CBO.
SET cbo = on;
SET costql.optimizer = spark;
EXPLAIN SELECT * FROM one_order;
SELECT * FROM one_order;

-- 4. Join reordering. What was paid for the five courses of one major?
CREATE OR REPLACE TEMPORARY VIEW five_courses AS
SELECT count(*) AS orders, sum(pay.paymoney) AS paid
FROM course_pay pay
JOIN course_shopping_cart cart ON pay.orderid = cart.orderid
JOIN sale_course course ON cart.courseid = course.courseid
WHERE course.majorid = 7;

-- Without it, the two large tables meet first.
SET spark.sql.cbo.joinReorder.enabled = false;
EXPLAIN SELECT * FROM five_courses;
SELECT * FROM five_courses;

-- With it, the courses are joined first. Up to joinReorder.dp.threshold tables, every order is weighed.
SET spark.sql.cbo.joinReorder.enabled = true;
EXPLAIN SELECT * FROM five_courses;
SELECT * FROM five_courses;

-- 5. costql's own planner is the default. It says what each estimate rests on.
RESET costql.optimizer;
EXPLAIN ANALYZE SELECT * FROM five_courses;

SET costql.shell.echo = false;
