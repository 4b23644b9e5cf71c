//! The texts of the `help` command.

use itertools::Itertools;

use crate::base::error::{Result, bail, did_you_mean};
use crate::base::settings::Setting;

const OVERVIEW: &str = "\
End each statement with ;  Tab completes, Ctrl-R searches, Ctrl-C stops.

  SELECT * FROM parquet.`some/folder` LIMIT 5;
  ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS;
  PROFILE t;
  SET cbo = on;
  EXPLAIN COMPARE ANALYZE SELECT ...;

The shell's commands:
  source FILE      Run a script.
  format NAME      table, vertical, csv, tsv, json, markdown or raw.
  output [FILE]    Send results to a file, such as rows.csv, or to the screen.
  picture [FILE]   Save the last query's plan as a web page, and open it.
  quit, exit       Leave. So does Ctrl-D.
  help TOPIC       Or the name of a function or a setting.";

struct Topic {
    /// The words that find the topic. The list of topics shows the first.
    names: &'static [&'static str],
    text: &'static str,
}

const TOPICS: &[Topic] = &[
    Topic {
        names: &["analyze", "statistics"],
        text: "\
ANALYZE TABLE t [PARTITION (...)] COMPUTE STATISTICS
    [NOSCAN | FOR COLUMNS c, ... | FOR ALL COLUMNS];
ANALYZE TABLES [IN db] COMPUTE STATISTICS [NOSCAN | FOR ALL COLUMNS];

NOSCAN records the size, and the plain form also the rows. With columns it
collects bounds, distinct counts, common values and a sample of rows, which
is what the optimizer needs. To see them:

  PROFILE t;
  DESC FORMATTED t [column];
  SHOW STATISTICS t FOR ALL COLUMNS AS JSON;",
    },
    Topic {
        names: &["explain", "compare"],
        text: "\
EXPLAIN [ANALYZE] [EXTENDED | FORMATTED | COST] query;
EXPLAIN COMPARE [planner WITH planner] [ANALYZE] query;
EXPLAIN [COMPARE] [ANALYZE] FORMAT {JSON | HTML | MERMAID} query;

ANALYZE runs the query, and shows actual rows beside the estimates. COMPARE
shows the plans with the CBO off and on, or those of any two planners: off,
spark and costql. `picture` then draws the same in a browser.

An INSERT or a CREATE TABLE AS may stand for the query. Nothing is written.",
    },
    Topic {
        names: &["profile"],
        text: "\
PROFILE t;

A line for each column, from what ANALYZE stored. The chart runs from the
smallest value to the largest. For text it shows the most common values.",
    },
    Topic {
        names: &["export", "import"],
        text: "\
EXPORT STATISTICS [FROM db] TO 'file.json' [WITH SAMPLES];
IMPORT STATISTICS FROM 'file' [INTO db] [FOR TABLE t];
ALTER TABLE t SET STATISTICS (num_rows = 1e9);
ALTER TABLE t ALTER COLUMN c SET STATISTICS (distinct_count = 50);
ALTER TABLE t SCALE STATISTICS BY 100;
ALTER TABLE t DROP STATISTICS;

IMPORT also reads Spark's SHOW CREATE TABLE and DESC FORMATTED, Databricks'
SHOW STATISTICS, and Hive's TABLE_PARAMS. EXPLAIN then needs no data.",
    },
    Topic {
        names: &["create", "tables"],
        text: "\
CREATE TABLE t USING parquet LOCATION 'file or folder';
CREATE TABLE t USING delta LOCATION 's3://bucket/table';
CREATE TABLE t USING csv OPTIONS (header true, inferSchema true)
    LOCATION 't.csv';
CREATE TABLE t (id INT, day DATE) PARTITIONED BY (day);
CREATE TABLE t AS SELECT ...;
CREATE [TEMPORARY] VIEW v AS SELECT ...;

A table with a LOCATION is external: DROP TABLE leaves its files.",
    },
    Topic {
        names: &["insert", "load"],
        text: "\
INSERT {INTO | OVERWRITE} t [PARTITION (p [= value], ...)] [(column, ...)]
    {query | VALUES (...), ...};
FROM s INSERT INTO t SELECT ... INSERT INTO u SELECT ...;
INSERT OVERWRITE DIRECTORY 'folder' USING csv [OPTIONS (...)] query;
LOAD DATA [LOCAL] INPATH 'path' [OVERWRITE] INTO TABLE t [PARTITION (...)];",
    },
    Topic {
        names: &["declare", "execute", "function"],
        text: "\
DECLARE [OR REPLACE] v [type] [DEFAULT expression];
SET VAR v = expression;
EXECUTE IMMEDIATE 'SELECT ? + 1' [INTO v] USING 41;
CREATE [TEMPORARY] FUNCTION f(x INT) [RETURNS type] RETURN x + 1;
CREATE FUNCTION g(x INT) RETURNS TABLE (y INT) RETURN SELECT ...;

SHOW USER FUNCTIONS lists yours, and DESCRIBE FUNCTION EXTENDED f shows one.",
    },
    Topic {
        names: &["select", "hints"],
        text: "\
Queries are Spark SQL, in ANSI mode. SHOW FUNCTIONS lists the functions.
A hint chooses a join's strategy, and keeps the join where it is written:

  SELECT /*+ BROADCAST(b) */ * FROM a JOIN b ON ...;

The others are MERGE, SHUFFLE_HASH and SHUFFLE_REPLICATE_NL.",
    },
    Topic {
        names: &["set", "cbo", "reset"],
        text: "\
SET cbo = on;                    Plan with statistics. It starts off.
SET cbo = auto;                  The same, and collect statistics unasked.
SET costql.optimizer = spark;    Use the model of Spark's CBO, not costql's.
SET key [= value];  RESET [key];
SET -v;                          Every setting, with its meaning.",
    },
    Topic {
        names: &["catalogs", "catalog", "use", "unity", "grant", "revoke"],
        text: "\
SHOW CATALOGS;  SHOW SCHEMAS IN catalog;  SHOW TABLES IN catalog.db;
USE CATALOG catalog;  USE [catalog.]db;
SELECT * FROM catalog.db.t JOIN spark_catalog.default.u USING (id);

A session starts in spark_catalog: the local warehouse, or a Hive metastore.
Settings add the others. `costql spark-warehouse` reads the tables that Spark
left in that folder, and changes nothing there.

A Unity Catalog is read by DATABRICKS_HOST and DATABRICKS_TOKEN, or by
SET spark.sql.catalog.NAME.uri = url;  SET spark.sql.catalog.NAME.token = token;
SHOW GRANTS [principal] ON {CATALOG | SCHEMA | TABLE} name;
GRANT privilege, ... ON ... TO principal;  REVOKE ... FROM principal;",
    },
    Topic {
        names: &["metastore", "hive", "msck", "hive.metastore.uris"],
        text: "\
SET hive.metastore.uris = thrift://host:9083;    Or start with --hive-site FILE.
SET hive.metastore.uris =;                       Back to the local warehouse.
MSCK REPAIR TABLE t;                             Register a table's folders.

The metastore becomes spark_catalog, and the prompt names it. CREATE, INSERT
and DROP then change the tables that Spark uses, and ANALYZE stores statistics
for Spark. Samples and what-if figures stay local. HADOOP_USER_NAME says who
you are.",
    },
    Topic {
        names: &["stores", "hdfs", "s3", "azure", "google", "gs"],
        text: "\
hdfs://host:port/path          HADOOP_CONF_DIR, HADOOP_USER_NAME
s3://bucket/path               AWS_PROFILE, or fs.s3a.access.key and .secret.key
abfss://container@host/path    AZURE_STORAGE_KEY, or fs.azure.account.key
gs://bucket/path               GOOGLE_APPLICATION_CREDENTIALS

Each is read and written, as a LOCATION or in parquet.`path`. The settings have
Hadoop's names, and are also read from the files in HADOOP_CONF_DIR.",
    },
    Topic {
        names: &["cluster", "workers"],
        text: "\
With one secret in $COSTQL_CLUSTER_TOKEN everywhere, start each worker:

  costql --worker 7001

SET costql.cluster.workers = localhost:7001,localhost:7002;
SHOW WORKERS;

Queries and ANALYZE then run there, unless they are small. EXPLAIN shows the
stages, and with ANALYZE the bytes sent. `costql --help` has the flags for TLS.",
    },
    Topic {
        names: &["show", "describe", "desc"],
        text: "\
SHOW {DATABASES | TABLES | VIEWS | FUNCTIONS} [LIKE 'pattern'];
SHOW {COLUMNS IN | PARTITIONS | TBLPROPERTIES | CREATE TABLE} t;
DESC [FORMATTED] t [column];",
    },
];

pub fn topic_names() -> impl Iterator<Item = &'static str> {
    TOPICS.iter().flat_map(|topic| topic.names).copied()
}

/// The help on the first word of `subject`, which is a topic, a function or a setting.
pub fn text_for(subject: &str) -> Result<String> {
    let first_word = subject.split_whitespace().next().unwrap_or_default();
    let word = first_word.to_lowercase();
    let topics = TOPICS.iter().map(|topic| topic.names[0]).join(", ");

    if word.is_empty() || super::commands::NAMES.contains(&word.as_str()) {
        return Ok(format!("{OVERVIEW}\n\nTopics: {topics}."));
    }
    if let Some(topic) = TOPICS
        .iter()
        .find(|topic| topic.names.contains(&word.as_str()))
    {
        return Ok(topic.text.to_owned());
    }
    if let Ok((name, definition)) = crate::functions::find(&word) {
        return Ok(definition.help(name).join("\n"));
    }
    if let Some(setting) = Setting::find_ignoring_case(&word) {
        let default = if setting.default.is_empty() {
            "empty"
        } else {
            setting.default
        };
        return Ok(format!("{} The default is {default}.", setting.meaning()));
    }
    bail!(
        "INVALID_SHELL_COMMAND",
        "There is no help on `{word}`.{} Topics: {topics}.",
        did_you_mean(&word, topic_names())
    )
}
