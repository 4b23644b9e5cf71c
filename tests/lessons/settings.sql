-- One shorthand sets both of the CBO's switches.
SET cbo = on;
SET;
RESET cbo;
SET spark.sql.cbo.enabled;

-- A value is checked, and kept as it was typed.
SET spark.sql.autoBroadcastJoinThreshold = 10MB;
SET spark.sql.autoBroadcastJoinThreshold = 1.5m;
SET spark.sql.autoBroadcastJoinThreshold;
SET costql.optimizer = postgres;

-- A setting that does nothing here says so, and so does a misspelled one.
SET spark.sql.adaptive.enabled = false;
SET spark.sql.cbo.enable = true;
SET spark.sql.ansi.enabled = false;

-- Any other key is a variable.
SET year = 2020;
SELECT ${year} + 1, '${year}';

SET spark.sql.shuffle.partitions = 1;
EXPLAIN SELECT DISTINCT id FROM range(9);
SET spark.sql.crossJoin.enabled = false;
SELECT count(*) FROM range(2), range(3);
SELECT count(*) FROM range(2) CROSS JOIN range(3);
RESET;
SET;
