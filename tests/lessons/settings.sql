-- One shorthand sets both of the CBO's switches.
SET cbo = on;
SET;
--> costql.threads | 2
--> spark.sql.cbo.enabled | true
--> spark.sql.cbo.joinReorder.enabled | true
RESET cbo;
SET spark.sql.cbo.enabled;
--> spark.sql.cbo.enabled | false

-- A value is checked, and kept as it was typed.
SET spark.sql.autoBroadcastJoinThreshold = 10MB;
SET spark.sql.autoBroadcastJoinThreshold = 1.5m;
--> [INVALID_CONF_VALUE.TYPE_MISMATCH] spark.sql.autoBroadcastJoinThreshold takes a whole number of bytes, such as 100, 64k, 10MB or 1g, not '1.5m'.
SET spark.sql.autoBroadcastJoinThreshold;
--> spark.sql.autoBroadcastJoinThreshold | 10MB
SET costql.optimizer = postgres;
--> [INVALID_CONF_VALUE.OUT_OF_RANGE_OF_OPTIONS] costql.optimizer takes costql or spark, not 'postgres'.

-- A setting that only tunes Spark passes quietly. One of the CBO that does nothing here says so, and
-- so does a misspelled one.
SET spark.sql.adaptive.enabled = false;
SET spark.sql.cbo.starSchemaDetection = true;
--> Notice: spark.sql.cbo.starSchemaDetection has no effect here: costql does not model Spark's star-schema heuristics.
SET spark.sql.cbo.enable = true;
--> Notice: spark.sql.cbo.enable is not a setting that costql knows, so it has no effect here. Did you mean `spark.sql.cbo.enabled`?
SET spark.sql.caseSensitive = true;
--> [UNSUPPORTED_FEATURE.SET_CONFIG] costql only implements spark.sql.caseSensitive=false.

-- Any other key is a variable.
SET year = 2020;
SELECT ${year} + 1, '${year}';
--> 2021 | 2020

SET spark.sql.shuffle.partitions = 1;
EXPLAIN SELECT DISTINCT id FROM range(9);
--> == Physical Plan ==
--> HashAggregate(keys=[id], functions=[])
--> +- Exchange hashpartitioning(id, 1)
-->    +- HashAggregate(keys=[id], functions=[])
-->       +- Range (start=0, step=1, rows=9)
SET spark.sql.crossJoin.enabled = false;
SELECT count(*) FROM range(2), range(3);
--> [IMPLICIT_CARTESIAN_PRODUCT] A join has no condition, and spark.sql.crossJoin.enabled is false. Write CROSS JOIN if that is meant.
SELECT count(*) FROM range(2) CROSS JOIN range(3);
--> 6
RESET;
SET;
--> costql.threads | 2
