//! The numbers of the fields of the metastore's records, from `hive_metastore.thrift`.

pub mod database {
    pub const NAME: i16 = 1;
    pub const DESCRIPTION: i16 = 2;
    pub const LOCATION: i16 = 3;
    pub const PARAMETERS: i16 = 4;
    pub const OWNER: i16 = 6;
    pub const OWNER_TYPE: i16 = 7;
}

pub mod table {
    pub const NAME: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const OWNER: i16 = 3;
    /// Seconds since 1970.
    pub const CREATE_TIME: i16 = 4;
    pub const LAST_ACCESS_TIME: i16 = 5;
    pub const RETENTION: i16 = 6;
    pub const STORAGE: i16 = 7;
    pub const PARTITION_KEYS: i16 = 8;
    pub const PARAMETERS: i16 = 9;
    pub const VIEW_ORIGINAL_TEXT: i16 = 10;
    pub const VIEW_EXPANDED_TEXT: i16 = 11;
    pub const TYPE: i16 = 12;
    pub const PRIVILEGES: i16 = 13;
}

/// The values of [`table::TYPE`].
pub mod table_type {
    pub const MANAGED: &str = "MANAGED_TABLE";
    pub const EXTERNAL: &str = "EXTERNAL_TABLE";
    pub const VIEW: &str = "VIRTUAL_VIEW";
}

/// A `StorageDescriptor`.
pub mod storage {
    pub const COLUMNS: i16 = 1;
    pub const LOCATION: i16 = 2;
    pub const INPUT_FORMAT: i16 = 3;
    pub const OUTPUT_FORMAT: i16 = 4;
    pub const COMPRESSED: i16 = 5;
    pub const BUCKET_COUNT: i16 = 6;
    pub const SERDE: i16 = 7;
    pub const BUCKET_COLUMNS: i16 = 8;
    pub const SORT_COLUMNS: i16 = 9;
    pub const PARAMETERS: i16 = 10;
    pub const STORED_AS_SUBDIRECTORIES: i16 = 12;
}

/// A `SerDeInfo`.
pub mod serde_info {
    pub const CLASS: i16 = 2;
    pub const PARAMETERS: i16 = 3;
}

/// A `FieldSchema`.
pub mod column {
    pub const NAME: i16 = 1;
    pub const TYPE: i16 = 2;
    pub const COMMENT: i16 = 3;
}

/// An `Order`, which is one of a bucket's sort columns.
pub mod order {
    pub const COLUMN: i16 = 1;
    /// 1 for ascending, and 0 for descending.
    pub const DIRECTION: i16 = 2;
}

pub mod partition {
    pub const VALUES: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const TABLE: i16 = 3;
    /// Seconds since 1970.
    pub const CREATE_TIME: i16 = 4;
    pub const LAST_ACCESS_TIME: i16 = 5;
    pub const STORAGE: i16 = 6;
    pub const PARAMETERS: i16 = 7;
}

pub mod function {
    pub const NAME: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const CLASS: i16 = 3;
    pub const OWNER_TYPE: i16 = 5;
    /// Seconds since 1970.
    pub const CREATE_TIME: i16 = 6;
    pub const TYPE: i16 = 7;
    pub const RESOURCES: i16 = 8;
}

/// A `ResourceUri`, which names a file that a function needs.
pub mod resource {
    pub const TYPE: i16 = 1;
    pub const URI: i16 = 2;
}
