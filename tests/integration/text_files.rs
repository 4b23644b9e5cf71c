//! CSV and JSON, as other tools write them and as costql does.
