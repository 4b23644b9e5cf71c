//! Every setting: its name, its values, its default and its job.

use super::definition::{AllowedRange, Kind, Setting};

const fn between(min: f64, max: f64) -> AllowedRange {
    AllowedRange { min, max }
}

const ANY: AllowedRange = between(f64::MIN, f64::MAX);
const NOT_NEGATIVE: AllowedRange = between(0.0, f64::MAX);
const POSITIVE: AllowedRange = between(1.0, i32::MAX as f64);
/// A count, or -1 for no limit.
const LIMIT: AllowedRange = between(-1.0, i32::MAX as f64);
const FRACTION: AllowedRange = between(0.0, 1.0);

/// Defines a constant for each setting that has an effect, and lists them all in `EFFECTIVE`.
macro_rules! settings {
    ($($constant:ident: $name:literal, $kind:expr, $default:literal, $meaning:literal;)+) => {
        $(pub const $constant: &Setting = &Setting {
            name: $name,
            kind: $kind,
            default: $default,
            meaning: $meaning,
            has_effect: true,
        };)+
        pub(super) const EFFECTIVE: &[&Setting] = &[$($constant),+];
    };
}

settings! {
    CBO: "spark.sql.cbo.enabled", Kind::Boolean, "false",
        "Estimate rows from statistics, and choose each join's strategy by them.";
    JOIN_REORDER: "spark.sql.cbo.joinReorder.enabled", Kind::Boolean, "false",
        "With the CBO on, search for a better order of the joins.";
    DP_THRESHOLD: "spark.sql.cbo.joinReorder.dp.threshold", Kind::Integer(POSITIVE), "12",
        "The most tables in an exhaustive search. Past it, Spark's planner keeps the written \
         order and costql's searches greedily.";
    CARD_WEIGHT: "spark.sql.cbo.joinReorder.card.weight", Kind::Number(FRACTION), "0.7",
        "In Spark's planner, the weight of rows against bytes when two join orders are compared.";
    HISTOGRAMS: "spark.sql.statistics.histogram.enabled", Kind::Boolean, "false",
        "ANALYZE keeps an equi-height histogram of each numeric, date and timestamp column.";
    HISTOGRAM_BINS: "spark.sql.statistics.histogram.numBins",
        Kind::Integer(between(2.0, 65536.0)), "254",
        "The bins in a histogram.";
    SIZE_AUTO_UPDATE: "spark.sql.statistics.size.autoUpdate.enabled", Kind::Boolean, "false",
        "A write records the table's new size in its statistics.";
    UPDATE_PARTITION_STATS: "spark.sql.statistics.updatePartitionStatsInAnalyzeTable.enabled",
        Kind::Boolean, "false",
        "ANALYZE of a table also records each partition's statistics.";
    BROADCAST_THRESHOLD: "spark.sql.autoBroadcastJoinThreshold", Kind::Bytes(ANY), "10485760b",
        "The largest side of a join that is broadcast. -1 turns broadcasts off.";
    PREFER_SORT_MERGE: "spark.sql.join.preferSortMergeJoin", Kind::Boolean, "true",
        "Spark's planners choose a sort-merge join over a shuffled hash join.";
    SHUFFLED_HASH_FACTOR: "spark.sql.shuffledHashJoinFactor", Kind::Integer(POSITIVE), "3",
        "In Spark's planners, how many times smaller a shuffled hash join's build side must be \
         than its other side.";
    SHUFFLE_PARTITIONS: "spark.sql.shuffle.partitions", Kind::Integer(POSITIVE), "200",
        "The most partitions in an exchange. costql never uses more than costql.threads.";
    CROSS_JOIN: "spark.sql.crossJoin.enabled", Kind::Boolean, "true",
        "Allow a join without a condition that is not written CROSS JOIN.";
    TIME_ZONE: "spark.sql.session.timeZone", Kind::Zone, "UTC",
        "The zone in which timestamps are read and shown: a region or an offset.";
    OVERWRITE_MODE: "spark.sql.sources.partitionOverwriteMode",
        Kind::Choice(&["static", "dynamic"]), "STATIC",
        "INSERT OVERWRITE replaces every partition that its PARTITION clause matches (static), \
         or only those it writes (dynamic).";
    CURRENT_CATALOG: "spark.sql.defaultCatalog", Kind::Text, "spark_catalog",
        "The current catalog, until USE chooses another.";
    HIVE_SITE: "costql.hive.site", Kind::Text, "",
        "The path of a hive-site.xml, whose metastore becomes spark_catalog.";
    SPARK_WAREHOUSE: "costql.sparkWarehouse", Kind::Text, "",
        "A warehouse folder of Spark's, whose tables are read in place without a metastore.";
    HIVE_TABLES: "spark.sql.legacy.createHiveTableByDefault", Kind::Boolean, "false",
        "CREATE TABLE without a format makes a text table of Hive's, as in Hive and Spark 3.";
    SUBSTITUTE_VARIABLES: "spark.sql.variable.substitute", Kind::Boolean, "true",
        "Replace ${name} in a statement with the value of that setting.";
    ANSI: "spark.sql.ansi.enabled", Kind::Boolean, "true",
        "An overflow, a division by zero or a bad value is an error. Off, as in Spark 3, it wraps \
         around or gives NULL, and strings mix with other types more freely.";
    PRECISION_LOSS: "spark.sql.decimalOperations.allowPrecisionLoss", Kind::Boolean, "true",
        "A decimal result of more than 38 digits gives up those after the point first.";
    SIZE_OF_NULL: "spark.sql.legacy.sizeOfNull", Kind::Boolean, "true",
        "Outside ANSI mode, size(NULL) is -1.";
    TIME_PARSER: "spark.sql.legacy.timeParserPolicy",
        Kind::Choice(&["corrected", "legacy", "exception"]), "CORRECTED",
        "Functions take date patterns as DateTimeFormatter does (corrected) or as SimpleDateFormat \
         does (legacy), or fail on a text that only the latter reads (exception).";
    LEGACY_INTERVALS: "spark.sql.legacy.interval.enabled", Kind::Boolean, "false",
        "An interval literal, and the difference of two dates or timestamps, has the type \
         INTERVAL, which may mix months with days.";
    MAP_KEY_POLICY: "spark.sql.mapKeyDedupPolicy",
        Kind::Choice(&["exception", "last_win"]), "EXCEPTION",
        "A key that is given twice to a map is an error (exception), or keeps its last value \
         (last_win).";
    STORE_ASSIGNMENT: "spark.sql.storeAssignmentPolicy",
        Kind::Choice(&["ansi", "legacy", "strict"]), "ANSI",
        "INSERT casts within a family of types and fails on overflow (ansi), casts as CAST does \
         outside ANSI mode (legacy), or only widens (strict).";
    GROUP_BY_ORDINAL: "spark.sql.groupByOrdinal", Kind::Boolean, "true",
        "An integer in GROUP BY is a position in the select list, and not a constant.";
    ORDER_BY_ORDINAL: "spark.sql.orderByOrdinal", Kind::Boolean, "true",
        "An integer in ORDER BY is a position in the select list, and not a constant.";
    GROUP_BY_ALIASES: "spark.sql.groupByAliases", Kind::Boolean, "true",
        "GROUP BY may name an alias of the select list.";
    RECURSION_LEVEL_LIMIT: "spark.sql.cteRecursionLevelLimit", Kind::Integer(LIMIT), "100",
        "A recursive CTE fails if more of its levels give rows. -1 allows any number.";
    RECURSION_ROW_LIMIT: "spark.sql.cteRecursionRowLimit", Kind::Integer(LIMIT), "1000000",
        "A recursive CTE without a LIMIT fails if it gives more rows. -1 allows any number.";
    ADAPTIVE: "spark.sql.adaptive.enabled", Kind::Boolean, "true",
        "costql's planner plans the rest of a running query again when an estimate proves wrong.";
    ADAPTIVE_MIN_ROWS: "costql.adaptive.minRows", Kind::Integer(between(0.0, i32::MAX as f64)),
        "100000",
        "A query is planned again only if this many rows are at stake for each of its joins.";
    OPTIMIZER: "costql.optimizer", Kind::Choice(&["costql", "spark"]), "costql",
        "The planner used when the CBO is on: costql's own, or its model of Spark's.";
    MCV: "costql.statistics.mcv.enabled", Kind::Boolean, "true",
        "ANALYZE keeps each column's most common values.";
    KLL: "costql.statistics.kll.enabled", Kind::Boolean, "false",
        "ANALYZE keeps a KLL quantile sketch of each numeric, date and timestamp column.";
    SAMPLE_ROWS: "costql.statistics.sample.maxRows",
        Kind::Integer(between(0.0, 16_777_216.0)), "65536",
        "The most rows in a table's sample. 0 keeps no sample.";
    SAMPLE_SIZE: "costql.statistics.sample.targetSize",
        Kind::Bytes(between(0.0, 536_870_912.0)), "384k",
        "A sample that is larger than this when stored is thinned, to no less than a quarter of \
         maxRows unless the table's statistics would be too large.";
    STATISTICS_SIZE: "costql.statistics.targetSize",
        Kind::Bytes(between(0.0, 536_870_912.0)), "1m",
        "The most bytes of a table's stored statistics, unless the sample's settings ask \
         for more. Key samples fill what is left, and 0 keeps none.";
    AUTO_STATS: "costql.statistics.auto.enabled", Kind::Boolean, "false",
        "INSERT and CREATE TABLE AS collect statistics from the rows as they write them.";
    PREDICTIVE: "costql.statistics.predictive.enabled", Kind::Boolean, "false",
        "Before a query runs, the columns that it filters, joins or groups on are analyzed if \
         their statistics are missing or stale.";
    PREDICTIVE_BUDGET: "costql.statistics.predictive.maxBytes", Kind::Bytes(NOT_NEGATIVE), "1g",
        "The most bytes of files that Predictive Analyze may read for one statement.";
    HISTORY: "costql.statistics.history.enabled", Kind::Boolean, "true",
        "costql's planner keeps the row counts of subplans that have run, and uses them in place \
         of its estimates.";
    THREADS: "costql.threads", Kind::Integer(between(0.0, 1024.0)), "0",
        "The partitions that a query runs in parallel. 0 means one for each core, or fewer under a \
         low memory limit.";
    MEMORY_LIMIT: "costql.memory.limit", Kind::Bytes(NOT_NEGATIVE), "0",
        "The memory for a statement's operators and writes. 0 means 70% of the machine's or \
         the container's.";
    WORKERS: "costql.cluster.workers", Kind::Addresses, "",
        "The workers that run queries and ANALYZE, as host:port,host:port. With none, the shell \
         does all itself.";
    CLUSTER_MIN_BYTES: "costql.cluster.minBytes", Kind::Bytes(NOT_NEGATIVE), "32m",
        "A statement that is expected to read less stays in the shell.";
    CLUSTER_TIMEOUT: "costql.cluster.timeout", Kind::Number(between(0.1, 3600.0)), "10",
        "The seconds for which a worker may be silent before it counts as lost.";
    TLS_CA: "costql.cluster.tls.ca", Kind::Text, "",
        "A PEM file with the certificate that signed the workers'. With it, the shell speaks TLS \
         to them.";
    TLS_REQUIRED: "costql.cluster.tls.required", Kind::Boolean, "true",
        "Refuse to reach a worker on another machine without TLS.";
    MAX_ROWS: "costql.shell.maxRows", Kind::Integer(between(0.0, i32::MAX as f64)), "40",
        "The rows of a query's result that a terminal shows. 0 means all.";
    ECHO: "costql.shell.echo", Kind::Boolean, "false",
        "A script prints its comments and statements before their results.";
}

// The reasons why some of Spark's settings have no effect.
const NO_ADAPTIVE: &str = "costql adapts by rules of its own, and does not model Spark's";
const NO_STAR: &str = "costql does not model Spark's star-schema heuristics";
const BROADCAST_UNBOUNDED: &str = "only costql.memory.limit bounds a broadcast";
const FILES_LISTED: &str = "a table's size always comes from listing its files";

const fn inert(
    name: &'static str,
    kind: Kind,
    default: &'static str,
    reason: &'static str,
) -> Setting {
    Setting {
        name,
        kind,
        default,
        meaning: reason,
        has_effect: false,
    }
}

/// Spark's settings that are checked and kept, so that scripts run, and that change nothing.
pub(super) const INERT: &[Setting] = &[
    inert(
        "spark.sql.adaptive.autoBroadcastJoinThreshold",
        Kind::Bytes(ANY),
        super::UNDEFINED,
        NO_ADAPTIVE,
    ),
    inert(
        "spark.sql.adaptive.advisoryPartitionSizeInBytes",
        Kind::Bytes(ANY),
        "67108864b",
        NO_ADAPTIVE,
    ),
    inert(
        "spark.sql.adaptive.coalescePartitions.enabled",
        Kind::Boolean,
        "true",
        NO_ADAPTIVE,
    ),
    inert(
        "spark.sql.adaptive.localShuffleReader.enabled",
        Kind::Boolean,
        "true",
        NO_ADAPTIVE,
    ),
    inert(
        "spark.sql.adaptive.skewJoin.enabled",
        Kind::Boolean,
        "true",
        NO_ADAPTIVE,
    ),
    inert(
        "spark.sql.broadcastTimeout",
        Kind::Text,
        "300",
        BROADCAST_UNBOUNDED,
    ),
    inert(
        "spark.sql.maxBroadcastTableSize",
        Kind::Bytes(ANY),
        "8589934592b",
        BROADCAST_UNBOUNDED,
    ),
    inert(
        "spark.sql.cbo.planStats.enabled",
        Kind::Boolean,
        "false",
        "statistics are read whenever the CBO is on",
    ),
    inert(
        "spark.sql.cbo.joinReorder.dp.star.filter",
        Kind::Boolean,
        "false",
        NO_STAR,
    ),
    inert(
        "spark.sql.cbo.starSchemaDetection",
        Kind::Boolean,
        "false",
        NO_STAR,
    ),
    inert(
        "spark.sql.cbo.starJoinFTRatio",
        Kind::Number(ANY),
        "0.9",
        NO_STAR,
    ),
    inert(
        "spark.sql.defaultSizeInBytes",
        Kind::Bytes(ANY),
        "9223372036854775807b",
        FILES_LISTED,
    ),
    inert(
        "spark.sql.statistics.fallBackToHdfs",
        Kind::Boolean,
        "false",
        FILES_LISTED,
    ),
    inert(
        "spark.sql.statistics.parallelFileListingInStatsComputation.enabled",
        Kind::Boolean,
        "true",
        FILES_LISTED,
    ),
    inert(
        "spark.sql.statistics.ndv.maxError",
        Kind::Number(ANY),
        "0.05",
        "distinct counts are always within 2%",
    ),
    inert(
        "spark.sql.statistics.percentile.accuracy",
        Kind::Integer(ANY),
        "10000",
        "histograms come from the row sample",
    ),
];

pub const WAREHOUSE_DIR: &str = "spark.sql.warehouse.dir";

/// Settings that Spark fixes when it starts.
pub const STATIC: &[&str] = &[
    WAREHOUSE_DIR,
    "spark.sql.catalogImplementation",
    "spark.sql.extensions",
];
