//! Reads the statistics that Hive has collected of columns. They are not among a table's
//! parameters, so they take calls of their own.

use std::time::Duration;

use chrono::DateTime;
use itertools::Itertools;
use moka::sync::Cache;

use super::HiveCatalog;
use super::partitions::PartitionReader;
use super::thrift::FaultKind::{Meta, NoSuchObject, Unreachable};
use super::thrift::{Method, RESULT, Record, Value};
use crate::base::error::Result;
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;
use crate::base::types::same_name;
use crate::base::types::time::{date_from_days, date_text, timestamp_text};
use crate::catalog::Table;
use crate::statistics::figures::ColumnFigures;
use crate::tables::TableId;

const OF_TABLE: Method = Method::reading("get_table_statistics_req", &[NoSuchObject, Meta]);
const OF_PARTITIONS: Method = Method::reading("get_aggr_stats_for", &[NoSuchObject, Meta]);

/// The most partitions whose figures the metastore is asked to combine.
const MAX_PARTITIONS: usize = 1000;
/// For how long combined figures are used again, since the metastore is slow to combine them.
const KEPT_FOR: Duration = Duration::from_secs(60);
const MAX_KEPT_TABLES: u64 = 256;

/// The fields of a `ColumnStatisticsObj`.
const COLUMN_NAME: i16 = 1;
const DATA: i16 = 3;

/// The members of the union `ColumnStatisticsData` that have no bounds.
const BOOLEAN: i16 = 1;
const STRING: i16 = 4;
const BINARY: i16 = 5;

/// The fields that all its members have. The first two are the bounds, the trues and the falses,
/// or the greatest and the mean length.
const FIRST: i16 = 1;
const SECOND: i16 = 2;
const NULLS: i16 = 3;
const DISTINCT: i16 = 4;

/// The figures of columns, by their names.
type Found = Vec<(String, ColumnFigures)>;

/// The combined figures of partitioned tables.
pub(super) struct KeptFigures(Cache<TableId, Found>);

impl Default for KeptFigures {
    fn default() -> Self {
        let builder = Cache::builder().max_capacity(MAX_KEPT_TABLES);
        Self(builder.time_to_live(KEPT_FOR).build())
    }
}

impl HiveCatalog {
    pub(super) fn hive_column_figures(&self, table: &Table) -> Result<Found> {
        if table.has_log() || table.storage().is_none() || table.require_readable().is_err() {
            return Ok(Vec::new());
        }
        let columns = table.data_columns().iter();
        let request = Record::new()
            .with(1, table.database())
            .with(2, table.name())
            .with(
                3,
                Value::texts(columns.map(|column| column.name.to_lowercase())),
            );
        if table.partition_columns().is_empty() {
            // Some releases of Hive require the engine whose figures are meant.
            return self.fetch_figures(&OF_TABLE, request.with(6, "hive"), table);
        }

        let id = table.require_id()?;
        if let Some(kept) = self.kept_figures.0.get(&id) {
            return Ok(kept);
        }
        let found = self.combined_figures(request, table)?;
        self.kept_figures.0.insert(id, found.clone());
        Ok(found)
    }

    /// The figures of all partitions, or of an even choice with the first and the last.
    fn combined_figures(&self, request: Record, table: &Table) -> Result<Found> {
        let names = PartitionReader::new(self.client.clone(), table, &self.sources)?.names()?;
        let count = names.len().min(MAX_PARTITIONS);
        if count == 0 {
            return Ok(Vec::new());
        }
        let position = |index: usize| index * (names.len() - 1) / (count - 1).max(1);
        let chosen = (0..count).map(|index| &names[position(index)].text);
        let request = request.with(4, Value::texts(chosen)).with(7, "hive");

        let mut found = self.fetch_figures(&OF_PARTITIONS, request, table)?;
        let factor = names.len() as f64 / count as f64;
        for (_, figures) in &mut found {
            figures.num_nulls = figures
                .num_nulls
                .map(|nulls| (nulls as f64 * factor) as u64);
        }
        Ok(found)
    }

    /// A query can do without these figures, so a server that refuses them has none.
    fn fetch_figures(&self, method: &Method, request: Record, table: &Table) -> Result<Found> {
        let reply = match self.client.call(method, Record::new().with(1, request)) {
            Ok(reply) => reply,
            Err(fault) if fault.kind == Unreachable => return Err(fault.into()),
            Err(_) => return Ok(Vec::new()),
        };
        let result = reply.record(RESULT).into_iter();
        let read = |object: &Record| {
            let name = object.text(COLUMN_NAME)?;
            let mut columns = table.data_columns().iter();
            let column = columns.find(|column| same_name(&column.name, name))?;
            Some((
                column.name.clone(),
                read_figures(object.record(DATA)?, column)?,
            ))
        };
        let objects = result.flat_map(|result| result.records(1));
        Ok(objects.filter_map(read).collect_vec())
    }
}

fn read_figures(union: &Record, column: &ColumnDefinition) -> Option<ColumnFigures> {
    let (member, data) = union.fields().next()?;
    let data = data.as_record()?;
    let count = |field| u64::try_from(data.integer(field)?).ok();
    let mut figures = ColumnFigures {
        num_nulls: count(NULLS),
        distinct_count: count(DISTINCT),
        ..ColumnFigures::default()
    };
    match member {
        BOOLEAN => {
            let has_true = count(FIRST)? > 0;
            let has_false = count(SECOND)? > 0;
            figures.distinct_count = Some(u64::from(has_true) + u64::from(has_false));
            if has_true || has_false {
                figures.min = Some((!has_false).to_string());
                figures.max = Some(has_true.to_string());
            }
        }
        STRING | BINARY => {
            figures.max_len = count(FIRST);
            if let Some(Value::Double(mean)) = data.get(SECOND) {
                figures.avg_len = Some(mean.ceil() as u64).min(figures.max_len);
            }
        }
        _ => {
            let bound = |field| bound_text(data.get(field)?, &column.data_type);
            figures.min = bound(FIRST);
            figures.max = bound(SECOND);
        }
    }
    Some(figures)
}

fn bound_text(bound: &Value, data_type: &Type) -> Option<String> {
    /// The fields of a `Decimal`. A `Date` and a `Timestamp` have only the first.
    const NUMBER: i16 = 1;
    const SCALE: i16 = 3;

    let number = match bound {
        Value::Record(record) => record.get(NUMBER)?,
        number => number,
    };
    match (number, data_type) {
        (Value::I64(days), Type::Date) => {
            Some(date_text(date_from_days((*days).try_into().ok()?).ok()?))
        }
        (Value::I64(seconds), Type::Timestamp | Type::TimestampNtz) => Some(timestamp_text(
            DateTime::from_timestamp(*seconds, 0)?.naive_utc(),
        )),
        (Value::I64(number), _) => Some(number.to_string()),
        (Value::Double(number), _) => Some(number.to_string()),
        (Value::Bytes(unscaled), _) => {
            let scale = bound.as_record()?.integer(SCALE)?;
            Some(format!(
                "{}E{}",
                signed_number(unscaled)?,
                scale.checked_neg()?
            ))
        }
        _ => None,
    }
}

/// The number with these big-endian bytes, in two's complement.
fn signed_number(bytes: &[u8]) -> Option<i128> {
    let is_negative = *bytes.first()? >= 0x80;
    let mut widened = [if is_negative { 0xFF } else { 0 }; 16];
    let start = widened.len().checked_sub(bytes.len())?;
    widened[start..].copy_from_slice(bytes);
    Some(i128::from_be_bytes(widened))
}
