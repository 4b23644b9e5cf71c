//! The values of the columns that Spark has given a DEFAULT, for the rows that lack them.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::scalar::ScalarValue;
use serde::{Deserialize, Serialize};

use super::facts::column_names;
use super::{DataFile, Reader};
use crate::base::error::Result;
use crate::expr::compile::evaluate_constant;
use crate::expr::file_facts::listed_name;
use crate::expr::{Column, Expr};

/// Constants, each with the name of its column.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Defaults(pub Arc<[(String, Expr)]>);

impl Defaults {
    pub fn of(&self, column: &Column) -> Option<&Expr> {
        let (_, constant) = self.0.iter().find(|(name, _)| **name == *column.name)?;
        Some(constant)
    }

    /// The `values` of a column, with its default in each row that `is_missing`.
    pub(super) fn fill(
        &self,
        column: &Column,
        values: ArrayRef,
        is_missing: impl Iterator<Item = bool>,
    ) -> Result<ArrayRef> {
        let Some(constant) = self.of(column) else {
            return Ok(values);
        };
        let is_missing: BooleanArray = is_missing.map(Some).collect();
        let default = evaluate_constant(constant)?.to_scalar()?;
        Ok(zip(&is_missing, &default, &values)?)
    }

    /// The wanted columns with defaults that a file's footer lacks, by their positions in a batch.
    pub(super) fn lacking_in(
        &self,
        file: &DataFile,
        reader: &Reader,
    ) -> Result<Vec<(usize, ScalarValue)>> {
        let mut lacking = Vec::new();
        if self.0.is_empty() || !reader.format.capabilities().has_footer {
            return Ok(lacking);
        }
        let names = column_names(file, reader)?;
        for (position, (_, column)) in reader.stored_columns().enumerate() {
            if let Some(constant) = self.of(column)
                && !names.contains(&listed_name(&column.name))
            {
                lacking.push((position, evaluate_constant(constant)?));
            }
        }
        Ok(lacking)
    }
}
