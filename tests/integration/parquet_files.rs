//! Parquet, as other tools write it and as costql does.
