//! The parameters in which Spark and Hive keep what the metastore has no field for.

use crate::base::error::{Error, Result, error};
use crate::base::schema::Properties;
use crate::catalog::EXTERNAL;

/// Spark hides every parameter that starts so.
pub const SPARK_PREFIX: &str = "spark.sql.";
pub const CREATE_VERSION: &str = "spark.sql.create.version";
/// Only a data source table has one.
pub const PROVIDER: &str = "spark.sql.sources.provider";
pub const SCHEMA: &str = "spark.sql.sources.schema";
pub const BUCKET_COUNT: &str = "spark.sql.sources.schema.numBuckets";
/// With the value [`IN_CATALOG`], a data source table's partitions are those in the metastore.
pub const PARTITION_PROVIDER: &str = "spark.sql.partitionProvider";
pub const IN_CATALOG: &str = "catalog";

pub const COMMENT: &str = "comment";
pub const COLLATION: &str = "collation";
pub const LAST_DDL_TIME: &str = "transient_lastDdlTime";

/// These two are properties of the serde.
pub const PATH: &str = "path";
pub const SERIALIZATION_FORMAT: &str = "serialization.format";

pub const VIEW_PREFIX: &str = "view.";
pub const VIEW_SETTING_PREFIX: &str = "view.sqlConfig.";
pub const VIEW_SCHEMA_MODE: &str = "view.schemaMode";

/// A list that is kept as its length and a parameter for each item.
pub struct List {
    pub count: &'static str,
    /// An item's index follows this.
    pub item: &'static str,
}

pub const SCHEMA_PARTS: List = List {
    count: "spark.sql.sources.schema.numParts",
    item: "spark.sql.sources.schema.part.",
};
pub const PARTITION_COLUMNS: List = List {
    count: "spark.sql.sources.schema.numPartCols",
    item: "spark.sql.sources.schema.partCol.",
};
pub const BUCKET_COLUMNS: List = List {
    count: "spark.sql.sources.schema.numBucketCols",
    item: "spark.sql.sources.schema.bucketCol.",
};
pub const SORT_COLUMNS: List = List {
    count: "spark.sql.sources.schema.numSortCols",
    item: "spark.sql.sources.schema.sortCol.",
};
pub const VIEW_OUTPUTS: List = List {
    count: "view.query.out.numCols",
    item: "view.query.out.col.",
};
pub const VIEW_NAMESPACE: List = List {
    count: "view.catalogAndNamespace.numParts",
    item: "view.catalogAndNamespace.part.",
};

/// The parameters that Spark shows in another place, or not at all.
const HIDDEN: &[&str] = &[
    COMMENT,
    COLLATION,
    EXTERNAL,
    "COLUMN_STATS_ACCURATE",
    "numFiles",
    "numPartitions",
    "numRows",
    "rawDataSize",
    "totalSize",
];

impl List {
    /// The items, of which there are none if the length is missing.
    pub fn read(&self, parameters: &Properties) -> Result<Vec<String>> {
        let Some(count) = parameters.get(self.count) else {
            return Ok(Vec::new());
        };
        let count: usize = count.parse().map_err(|_| damaged(self.count))?;
        let item = |index| {
            let key = format!("{}{index}", self.item);
            parameters.get(&key).cloned().ok_or_else(|| damaged(&key))
        };
        (0..count).map(item).collect()
    }

    /// As in Spark, an empty list leaves no trace.
    pub fn write(&self, items: &[String], parameters: &mut Properties) {
        parameters.retain(|key, _| key != self.count && !key.starts_with(self.item));
        if !items.is_empty() {
            parameters.insert(self.count.to_owned(), items.len().to_string());
        }
        for (index, item) in items.iter().enumerate() {
            parameters.insert(format!("{}{index}", self.item), item.clone());
        }
    }
}

pub fn damaged(key: &str) -> Error {
    error!(
        "INSUFFICIENT_TABLE_PROPERTY",
        "The parameter {key} is missing or damaged in the metastore."
    )
}

/// The parameters that are a table's or a view's properties.
pub fn shown_properties(parameters: &Properties, is_view: bool) -> Properties {
    let is_data_source = parameters.contains_key(PROVIDER);
    let is_hidden = |key: &str| {
        HIDDEN.contains(&key)
            || key.starts_with(SPARK_PREFIX)
            || (is_view && key.starts_with(VIEW_PREFIX))
            || (is_data_source && key == LAST_DDL_TIME)
    };
    let shown = parameters.iter().filter(|(key, _)| !is_hidden(key));
    shown
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}
