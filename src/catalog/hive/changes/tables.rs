//! Creates, alters and renames tables and views.

use super::columns::is_same_column;
use super::creation::{Form, new_record, suits_hive};
use super::{HiveTransaction, calls, edits, limits};
use crate::base::error::{Error, ErrorClass, Result, bail};
use crate::catalog::hive::definition::read_table;
use crate::catalog::hive::storages::parse_location;
use crate::catalog::hive::thrift::fields::{storage, table};
use crate::catalog::hive::thrift::{Fault, FaultKind, Record};
use crate::catalog::{Body, Catalog, Disposal, Table, TableName, already_exists};
use crate::storage::Location;
use crate::tables::Storage;
use crate::tables::commit::changed_meanwhile;

/// The fields of a view's record that CREATE OR REPLACE replaces. It keeps its owner and its grants.
const VIEW_FIELDS: [i16; 5] = [
    table::STORAGE,
    table::PARTITION_KEYS,
    table::PARAMETERS,
    table::VIEW_ORIGINAL_TEXT,
    table::VIEW_EXPANDED_TEXT,
];

impl HiveTransaction<'_> {
    /// A metastore has no id that follows a table through a rename, so that counts as a drop.
    pub(super) fn current_table(&self, read: &Table) -> Result<Table> {
        let known = read.id.and_then(|id| self.read.borrow().get(&id).cloned());
        let current = match known {
            Some(known) => Some(known),
            None => self.catalog.table(&read.full_name)?,
        };
        let current = current.filter(|current| is_same_table(read, current));
        let current = current.ok_or_else(|| changed_meanwhile(&read.qualified_name()))?;
        current.require_readable()?;
        self.remember(&current);
        Ok(current)
    }

    /// The record of a table that was read, as it is now.
    pub(super) fn fresh_record(&self, read: &Table) -> Result<Record> {
        let record = self.catalog.record(&read.full_name)?;
        let record = record.filter(|record| self.catalog.read_table(record).id == read.id);
        record.ok_or_else(|| changed_meanwhile(&read.qualified_name()))
    }

    /// As Spark does, this tries the form that Hive can read, and falls back on Spark's own.
    pub(super) fn create_table(&self, new: &Table) -> Result<()> {
        let name = &new.full_name;
        let is_hive = new.storage().is_some_and(|own| own.is_hive);
        let mut outcome = None;
        if is_hive || suits_hive(new) {
            outcome = Some(self.send(calls::create_table(self.record_of(new, &Form::Hive)?)));
        }
        let outcome = match outcome {
            Some(Err(fault)) if !is_hive && rejects_form(&fault) => self.create_for_spark(new)?,
            Some(outcome) => outcome,
            None => self.create_for_spark(new)?,
        };
        match outcome {
            Ok(_) => self.undo_with(calls::drop_table(name, Disposal::Keep)),
            Err(fault) if fault.kind == FaultKind::AlreadyExists => {
                return Err(already_exists(new));
            }
            Err(fault) => return Err(fault.into()),
        }
        // Hive 3 can be set to make every managed table a transactional one.
        if let Some(stored) = self.catalog.record(name)? {
            read_table(&stored).require_readable()?;
        }
        self.require_kept(new)
    }

    fn record_of(&self, new: &Table, form: &Form) -> Result<Record> {
        let record = new_record(new, form, &self.catalog.client.server().user)?;
        read_table(&record).require_readable()?;
        Ok(record)
    }

    /// An external table may be a file, or lie where the metastore cannot look. So Hive gets the
    /// name of a folder in the database's, which it creates and nobody needs.
    fn create_for_spark(&self, new: &Table) -> Result<Result<Record, Fault>> {
        let mut folder = new.storage().map(|own| own.location.clone());
        let mut placeholder = None;
        if new.storage().is_some_and(|own| !own.owns_folder) {
            let parent = self.database_folder(&new.full_name)?;
            placeholder = Some(parent.join(format!("{}-__PLACEHOLDER__", new.name())));
            folder.clone_from(&placeholder);
        }
        let record = self.record_of(new, &Form::SparkOnly { folder })?;
        let outcome = self.send(calls::create_table(record));
        if let Some(placeholder) = placeholder
            && let Ok(store) = self.catalog.sources.store(&placeholder)
        {
            _ = store.delete_empty_folder(&placeholder);
        }
        Ok(outcome)
    }

    fn database_folder(&self, name: &TableName) -> Result<Location> {
        match self.catalog.database(&name.namespace)? {
            Some(database) => database.require_location(&name.namespace),
            None => bail!(
                ErrorClass::SchemaNotFound,
                "There is no database `{}`.",
                name.namespace
            ),
        }
    }

    /// Replaces a view in one call, so that its readers never miss it.
    pub(super) fn replace_view(&self, new: &Table) -> Result<()> {
        let name = &new.full_name;
        let old = self.catalog.record(name)?;
        let old = old.filter(|old| new.is_view() && read_table(old).is_view());
        let old = old.ok_or_else(|| changed_meanwhile(&new.qualified_name()))?;
        let mut drops = self.drops.borrow_mut();
        drops.tables.retain(|(dropped, _)| dropped != name);
        drop(drops);

        let form = if suits_hive(new) {
            Form::Hive
        } else {
            Form::SparkOnly { folder: None }
        };
        let mut replacement = self.record_of(new, &form)?;
        let mut record = old.clone();
        for field in VIEW_FIELDS {
            if let Some(value) = replacement.remove(field) {
                record.set(field, value);
            }
        }
        self.send(calls::alter_table(name, record))?;
        self.undo_with(calls::alter_table(name, old));
        self.read.borrow_mut().clear();
        self.require_kept(new)
    }

    pub(super) fn alter_table(&self, after: &Table) -> Result<()> {
        let before = after.id.and_then(|id| self.read.borrow_mut().remove(&id));
        let before = before.ok_or_else(|| Error::internal("A table is saved and was not read"))?;
        limits::check_difference(Some(&before), after)?;

        let old = self.fresh_record(&before)?;
        if edits::changes_columns(&before, after) {
            let columns = read_table(&old).definition.columns;
            if !columns.is_empty() && columns != before.definition.columns {
                return Err(changed_meanwhile(&before.qualified_name()));
            }
        }
        let mut record = old.clone();
        edits::apply(&mut record, &before, after)?;
        if record == old {
            return Ok(());
        }
        read_table(&record).require_readable()?;
        edits::touch(&mut record, table::PARAMETERS);

        if before.full_name != after.full_name {
            return self.rename_table(&before, &after.full_name, record);
        }
        self.send(calls::alter_table(&after.full_name, record))?;
        self.undo_with(calls::alter_table(&after.full_name, old));
        self.require_kept(after)
    }

    /// The metastore moves a managed table's folder, and knows nothing of the `path` by which Spark
    /// finds that. So the path goes along in the same call.
    fn rename_table(&self, before: &Table, name: &TableName, mut record: Record) -> Result<()> {
        let is_known_to_hive =
            |own: &&Storage| hive_location(&record) == Some(own.location.clone());
        let Some(own) = before.storage().filter(is_known_to_hive) else {
            self.send(calls::alter_table(&before.full_name, record))?;
            return Ok(());
        };

        let mut expected = own.location.clone();
        if own.owns_folder {
            expected = self.database_folder(name)?.join(&name.name);
            record.edit(table::STORAGE, |descriptor| {
                edits::set_path(descriptor, &expected);
            });
        }
        self.send(calls::alter_table(&before.full_name, record))?;

        // Hive 3 does not move a folder that lies outside its database's, and Hive 4 does move that
        // of a managed table which it has turned into an external one.
        if let Some(mut record) = self.catalog.record(name)?
            && let Some(actual) = hive_location(&record)
            && actual != expected
        {
            record.edit(table::STORAGE, |descriptor| {
                edits::set_path(descriptor, &actual);
            });
            self.send(calls::alter_table(name, record))?;
        }
        Ok(())
    }

    /// Fails if the metastore has changed a text on which a table's rows depend. In MySQL, it keeps
    /// only the characters of Latin-1 unless it was set up otherwise.
    fn require_kept(&self, sent: &Table) -> Result<()> {
        let sent_texts = decisive_texts(sent);
        if sent_texts.iter().all(|text| text.is_ascii()) {
            return Ok(());
        }
        let stored = self.catalog.record(&sent.full_name)?;
        let stored_texts = stored.map(|record| decisive_texts(&read_table(&record)));
        let stored_texts = stored_texts.unwrap_or_default();
        let mut texts = sent_texts.iter();
        if texts.any(|text| !text.is_ascii() && !stored_texts.contains(text)) {
            return Err(self.lost_characters(&sent.qualified_name()));
        }
        Ok(())
    }

    pub(super) fn lost_characters(&self, subject: &str) -> Error {
        Error::unsupported(format_args!(
            "some characters of {subject} in {}, whose database turns them into others",
            self.catalog.description()
        ))
    }
}

/// Whether `current` is the table that was `read`, and files for that one would suit it. Its
/// creation time has only seconds, and so does not tell alone.
fn is_same_table(read: &Table, current: &Table) -> bool {
    let location = |table: &Table| table.storage().map(|own| own.location.clone());
    let current_columns = &current.definition.columns;
    let mut columns = read.definition.columns.iter();
    let keeps_columns = read.has_log()
        || (columns.all(|old| current_columns.iter().any(|new| is_same_column(old, new)))
            && read.partition_columns().len() == current.partition_columns().len());
    read.id == current.id && location(read) == location(current) && keeps_columns
}

/// Whether the metastore has turned down a record, and so has not created it.
fn rejects_form(fault: &Fault) -> bool {
    use FaultKind::{InvalidObject, Meta, PermissionRefused};
    matches!(fault.kind, InvalidObject | Meta | PermissionRefused)
}

fn hive_location(record: &Record) -> Option<Location> {
    parse_location(record.record(table::STORAGE)?.text(storage::LOCATION)?).ok()
}

fn decisive_texts(table: &Table) -> Vec<String> {
    let columns = table.definition.columns.iter().filter(|_| !table.has_log());
    let mut texts: Vec<_> = columns.map(|column| column.name.clone()).collect();
    match &table.definition.body {
        Body::View(view) => texts.push(view.text.clone()),
        Body::Files(own) => {
            texts.push(own.location.to_string());
            texts.extend(own.options.values().cloned());
        }
        Body::System => {}
    }
    texts
}
