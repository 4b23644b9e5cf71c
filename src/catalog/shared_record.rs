//! What a shared catalog records of a table, beyond the definition that costql works with.

use super::Table;
use crate::base::error::{Error, Result};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::tables::hive::HiveFormat;

/// Other engines make tables that costql cannot read. Such a table still has a definition, so that
/// it can be listed and described. Whatever could not be read is a placeholder there.
#[derive(Clone, Default)]
pub struct SharedRecord {
    /// Why its rows can be neither read nor changed.
    pub refusal: Option<Error>,
    /// All its parameters, with those that Spark hides.
    pub parameters: Properties,
    /// As it was written, even if costql has no such provider.
    pub provider: Option<String>,
    /// Likewise.
    pub location: Option<String>,
    /// Its classes and all its options. A data source table has these too, and does not use them.
    pub format: Option<HiveFormat>,
    /// A view's text as it was typed.
    pub original_text: Option<String>,
    /// The types that costql lacks, by the names of their columns.
    pub unknown_types: Properties,
    /// By the name of a column, the constant that stands for it in a file without it.
    pub existence_defaults: Properties,
}

impl Table {
    /// Refuses a table or a view that costql can only list and describe.
    pub fn require_readable(&self) -> Result<()> {
        match self
            .shared
            .as_ref()
            .and_then(|shared| shared.refusal.clone())
        {
            // A catalog that withholds a table gives nothing to describe either.
            Some(reason) if self.definition.columns.is_empty() => Err(reason),
            Some(reason) => {
                Err(reason.with_note(format_args!("So {} can only be described.", self.full_name)))
            }
            None => Ok(()),
        }
    }

    /// The name of its provider, as its catalog has it.
    pub fn shown_provider(&self) -> Option<&str> {
        let written = self
            .shared
            .as_ref()
            .and_then(|shared| shared.provider.as_deref());
        written.or(Some(self.storage()?.shown_provider()))
    }

    /// Hive's classes for it, if its catalog has any.
    pub fn shown_format(&self) -> Option<&HiveFormat> {
        let written = self
            .shared
            .as_ref()
            .and_then(|shared| shared.format.as_ref());
        written.or(self.storage()?.hive_format.as_deref())
    }

    /// All its options, with those that mean nothing to costql.
    pub fn shown_options(&self) -> Option<&Properties> {
        let written = self.shown_format().map(|format| &format.properties);
        written.or(Some(self.storage()?.declared_options()))
    }

    /// The value of an option, whose name may be in any case.
    pub fn shown_option(&self, name: &str) -> Option<&str> {
        let mut options = self.shown_options()?.iter();
        let (_, value) = options.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// The type of one of its columns, even if costql lacks that type.
    pub fn shown_type(&self, column: &ColumnDefinition) -> String {
        let shared = self.shared.as_ref();
        let unknown = shared.and_then(|shared| shared.unknown_types.get(&column.name));
        unknown.cloned().unwrap_or_else(|| column.type_name())
    }

    /// The location of a table that cannot be read, which may be one that costql cannot parse.
    pub fn refused_location(&self) -> Option<&str> {
        let shared = self.shared.as_ref()?;
        shared.refusal.as_ref().and(shared.location.as_deref())
    }
}

impl SharedRecord {
    /// Gives the value of a result. Of an error it keeps the first, as the reason to refuse the
    /// table.
    pub fn or_refuse<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.refuse(error)).ok()
    }

    pub fn refuse(&mut self, reason: Error) {
        self.refusal.get_or_insert(reason);
    }
}
