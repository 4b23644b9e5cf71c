//! What a Delta log says of one file: its rows, their bounds, and which are deleted.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use datafusion::arrow::array::{ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::datatypes::TimestampMicrosecondType;
use delta_kernel::scan::state::DvInfo;
use serde_json::Value;

use super::kernel::{AddedFile, DeltaKernel};
use super::schema::{DeltaColumn, Schema};
use crate::base::error::Result;
use crate::base::types::Type;
use crate::base::types::time::Zone;
use crate::expr::Column;
use crate::formats::bounds::Bounds;
use crate::formats::{ColumnMapping, DataFile, LoggedFile, from_text};
use crate::functions::cast::OnFailure;

/// A decimal with more digits may have been rounded to a double on its way into the log.
const MAX_EXACT_DIGITS: u8 = 15;
/// Writers cut strings short, so this is added to an upper bound to put it after any such string.
const LAST_CHARACTERS: &str = "\u{10FFFF}\u{10FFFF}";
/// Writers cut times to milliseconds, so an upper bound may be this much too low.
const MAX_LOST_MICROS: i64 = 999;

pub struct DeltaFile {
    schema: Arc<Schema>,
    stored_rows: Option<u64>,
    /// The statistics as JSON, which is parsed at its first use.
    statistics: Option<String>,
    parsed_statistics: OnceLock<Value>,
    deletions: Option<DeletionVector>,
}

struct DeletionVector {
    name: String,
    count: u64,
    descriptor: DvInfo,
    kernel: Arc<DeltaKernel>,
    /// The deleted rows, once they have been read.
    rows: Mutex<Option<Arc<[u64]>>>,
}

impl DeltaFile {
    pub fn new(
        added: AddedFile,
        schema: &Arc<Schema>,
        kernel: &Arc<DeltaKernel>,
    ) -> Result<DeltaFile> {
        let descriptor = added.file.dv_info;
        let count = descriptor
            .cardinality()
            .map_err(|cause| kernel.explain(cause))?;
        let deletions = count.map(|count| DeletionVector {
            name: added.vector_name.unwrap_or_default(),
            count,
            descriptor,
            kernel: kernel.clone(),
            rows: Mutex::default(),
        });
        Ok(DeltaFile {
            schema: schema.clone(),
            stored_rows: added.file.stats.map(|stats| stats.num_records),
            statistics: added.statistics,
            parsed_statistics: OnceLock::new(),
            deletions,
        })
    }

    /// The file's statistic of a `kind`, such as `minValues`, for a column. It is null if unknown.
    fn statistic(&self, kind: &str, column: &DeltaColumn) -> &Value {
        let all = self.parsed_statistics.get_or_init(|| {
            let text = self.statistics.as_deref().unwrap_or_default();
            serde_json::from_str(text).unwrap_or_default()
        });
        &all[kind][&column.stored_name]
    }
}

impl LoggedFile for DeltaFile {
    fn column_mapping(&self) -> &Arc<ColumnMapping> {
        &self.schema.mapping
    }

    fn stored_rows(&self) -> Option<u64> {
        self.stored_rows
    }

    fn deleted_count(&self) -> u64 {
        self.deletions.as_ref().map_or(0, |vector| vector.count)
    }

    fn deletions_name(&self) -> String {
        match &self.deletions {
            Some(vector) => format!("{} {}", vector.name, vector.count),
            None => String::new(),
        }
    }

    fn deleted_rows(&self) -> Result<Arc<[u64]>> {
        match &self.deletions {
            Some(vector) => vector.rows(),
            None => Ok(Arc::default()),
        }
    }
}

impl fmt::Debug for DeltaFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deletions_name().fmt(f)
    }
}

impl DeletionVector {
    fn rows(&self) -> Result<Arc<[u64]>> {
        let mut kept = self.rows.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(rows) = &*kept {
            return Ok(rows.clone());
        }
        let rows = self.kernel.deleted_rows(self.descriptor.clone())?;
        if rows.len() as u64 != self.count {
            return Err(self.kernel.invalid_log(format_args!(
                "a deletion vector has {} rows, where it says {}",
                rows.len(),
                self.count
            )));
        }
        Ok(kept.insert(rows.into()).clone())
    }
}

fn as_delta_file(file: &DataFile) -> Option<&DeltaFile> {
    let logged: &dyn Any = file.logged.as_deref()?;
    logged.downcast_ref()
}

/// Whether the log's bounds for a column that is read as `data_type` can be relied on.
fn has_exact_bounds(column: &DeltaColumn, data_type: &Type) -> bool {
    match data_type {
        Type::Decimal(precision, _) => *precision <= MAX_EXACT_DIGITS,
        Type::Double => !column.was_widened,
        Type::Binary => false,
        other => other.has_statistics(),
    }
}

/// Each file's bound of a `kind`, which is NULL where it is unknown. A string gets `suffix`.
fn logged_bounds(
    files: &[&DeltaFile],
    column: &DeltaColumn,
    data_type: &Type,
    kind: &str,
    suffix: &str,
) -> Option<ArrayRef> {
    let is_exact = has_exact_bounds(column, data_type);
    let is_string = *data_type == Type::String;
    let text_of = |file: &&DeltaFile| {
        if !is_exact {
            return None;
        }
        match file.statistic(kind, column) {
            Value::String(text) if is_string => Some(format!("{text}{suffix}")),
            Value::String(text) => Some(text.clone()),
            value @ (Value::Number(_) | Value::Bool(_)) if !is_string => Some(value.to_string()),
            _ => None,
        }
    };
    let texts: ArrayRef = Arc::new(files.iter().map(text_of).collect::<StringViewArray>());
    from_text(&texts, data_type, Zone::UTC, OnFailure::Null).ok()
}

/// A column's bounds in each of a Delta table's `files`.
pub fn bounds(files: &[&DataFile], column: &Column) -> Option<Bounds> {
    let files: Vec<&DeltaFile> = files
        .iter()
        .map(|file| as_delta_file(file))
        .collect::<Option<_>>()?;
    let logged = files.first()?.schema.column(&column.name)?;
    let data_type = &column.data_type;
    // The log has bounds only for the fields of a nested column.
    if data_type.to_arrow().is_nested() {
        return None;
    }

    let min = logged_bounds(&files, logged, data_type, "minValues", "")?;
    let mut max = logged_bounds(&files, logged, data_type, "maxValues", LAST_CHARACTERS)?;
    if let Some(times) = max.as_primitive_opt::<TimestampMicrosecondType>() {
        let raise = |micros: i64| micros.saturating_add(MAX_LOST_MICROS);
        let raised = times.unary::<_, TimestampMicrosecondType>(raise);
        max = Arc::new(raised.with_data_type(data_type.to_arrow()));
    }

    let null_count = |file: &&DeltaFile| file.statistic("nullCount", logged).as_u64();
    Some(Bounds {
        min,
        max,
        nulls: files.iter().map(null_count).collect(),
        rows: files.iter().map(|file| file.stored_rows).collect(),
    })
}
