//! LOAD DATA, which copies files into a table as they are.

use itertools::Itertools;

use super::Command;
use super::constraints::refuse_foreign_rows;
use super::table_insert::InsertMode;
use super::writing::check_listing_options;
use crate::base::error::{Result, bail};
use crate::catalog::Table;
use crate::formats::DataFile;
use crate::frontend::sql::Load;
use crate::storage::Location;
use crate::tables::commit::ownership::real_name;
use crate::tables::copying::{Originals, stage_files};
use crate::tables::folder;

impl Command<'_> {
    pub(super) fn load(&mut self, load: &Load) -> Result<()> {
        let insert = self.table_insert(&load.destination, "LOAD DATA")?;
        let table = &insert.table;
        refuse_foreign_rows(table)?;
        let partition = self.named_partition(table, &load.destination.partition)?;
        let storage = table.require_storage()?;
        check_listing_options(storage, &storage.parse_options()?)?;
        if storage.buckets.is_some() {
            bail!(
                "UNSUPPORTED_FEATURE.TABLE_OPERATION",
                "{} has buckets, which loaded files would not follow. Load them into a table \
                 without buckets, and INSERT from that.",
                table.qualified_name()
            );
        }

        let sources = &self.resolver().sources;
        let source = sources.qualified(Location::parse(&load.path)?)?;
        let files = self.files_to_load(&source)?;
        check_format(table, &files)?;

        let file_table = self.resolver().file_table(table)?;
        refuse_own_files(&file_table.location, &files)?;
        let known = insert.known([&partition].into())?;
        let record = known.contents.recorded(&partition);
        if let Some(own_folder) = record.and_then(|record| record.location.as_ref()) {
            refuse_own_files(own_folder, &files)?;
        }
        let folder = self.resolver().create_staging_folder(table)?;
        let staged = stage_files(&file_table, &files, Originals::Kept, &partition, folder)?;
        let is_append = insert.mode == InsertMode::Append;
        self.resolver().upload(&[(&known, &staged)], is_append)?;
        self.change_files(table, |table, change| {
            table.admit_foreign_files();
            insert.commit(table, change, &staged)
        })?;

        if !load.is_local {
            self.notices.push(format!(
                "The files at {source} were copied and are still there. Spark would move them."
            ));
        }
        Ok(())
    }

    /// The files at a location, of which there must be some: an overwrite with none would only
    /// empty the table.
    fn files_to_load(&self, source: &Location) -> Result<Vec<DataFile>> {
        let found = folder::every_file_at(source, &self.resolver().sources)?;
        if found.is_empty() {
            bail!("LOAD_DATA_PATH_NOT_EXISTS", "There is no file at {source}.");
        }
        if found.iter().any(|found| !found.folders.is_empty()) {
            bail!(
                "CONFLICTING_DIRECTORY_STRUCTURES",
                "{source} holds the folders of partitions. Load each with a PARTITION clause."
            );
        }
        Ok(found
            .into_iter()
            .map(|found| found.file.into())
            .collect_vec())
    }
}

/// Refuses a file in the table's own folder, which would be read twice or be deleted.
fn refuse_own_files(table_folder: &Location, files: &[DataFile]) -> Result<()> {
    let table_folder = real_name(table_folder);
    for file in files {
        if real_name(&file.location).starts_with(&table_folder) {
            bail!(
                "UNSUPPORTED_OVERWRITE.PATH",
                "{} lies in the table's own folder, so it cannot be loaded into it.",
                file.location
            );
        }
    }
    Ok(())
}

/// Refuses a file that is not in the table's format, where that can be told without reading rows.
fn check_format(table: &Table, files: &[DataFile]) -> Result<()> {
    let format = table.require_storage()?.file_format();
    if format.capabilities().has_footer {
        for file in files.iter().filter(|file| file.size > 0) {
            format.stored_rows(file)?;
        }
    }
    Ok(())
}
