//! The interface of a file format.

use std::fs::File;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;

use super::bounds::Bounds;
use super::parquet::preload::Preloads;
use super::{DataFile, Options, Reader, RowStream, Split};
use crate::base::error::{Error, Result};
use crate::base::schema::ColumnDefinition;
use crate::base::types::time::Zone;
use crate::expr::Column;

/// A kind of file that holds rows.
///
/// A format that is only read needs [`name`](Self::name), [`infer`](Self::infer) and
/// [`read`](Self::read). It then works in `CREATE TABLE ... USING name`, in ``name.`path` ``, in
/// any store, with partitions, under ANALYZE and on a cluster. The other methods add options, speed
/// and writing. A format has no state, and is called from many threads at once.
pub trait FileFormat: Sync {
    /// What follows USING, in lower case. The warehouse stores it.
    fn name(&self) -> &'static str;

    /// The columns of a table over `files`, for a CREATE TABLE that lists none. Some of the files
    /// may be empty. Give no columns if the files do not tell. `zone` is the session's.
    fn infer(&self, files: &[DataFile], options: &Options, zone: Zone) -> Result<Inferred>;

    /// The columns of a schema that is given among the options, if the format takes one.
    fn columns_in_options(&self, _options: &Options) -> Result<Option<Vec<ColumnDefinition>>> {
        Ok(None)
    }

    /// The rows of one split of a file, which [`DataFile::open`] opens.
    ///
    /// Each batch has an array for each of [`Reader::stored_columns`], in that order, of the Arrow
    /// type that `Type::to_arrow` gives. There may be no such column, as under `count(*)`, and the
    /// batch must still count its rows. A batch should have at most [`super::BATCH_ROWS`].
    ///
    /// The caller adds the partition columns, and never passes an empty file. Unless the format
    /// [`is_splittable`](Capabilities::is_splittable), the split is the whole file.
    fn read(&self, reader: &Arc<Reader>, split: &Split) -> Result<RowStream>;

    /// The names of the options that it takes beside those of every format. Any other is refused.
    fn option_names(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Whether an option is one of its own.
    fn takes_option(&self, name: &str) -> bool {
        let mut names = self.option_names().into_iter();
        names.any(|known| known.eq_ignore_ascii_case(name))
    }

    /// Whether an option that it does not take is harmless with this value.
    fn ignores_option(&self, _name: &str, _value: &str) -> bool {
        false
    }

    /// Refuses invalid values of its options, so that CREATE TABLE reports them.
    fn check_options(&self, _options: &Options) -> Result<()> {
        Ok(())
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// The offsets at which the parts of a file start that can be read by themselves.
    fn split_offsets(&self, _file: &DataFile) -> Result<Vec<u64>> {
        Ok(vec![0])
    }

    /// The rows in a file, with any that its table has deleted. A format that
    /// [`has_footer`](Capabilities::has_footer) must give them.
    fn stored_rows(&self, _file: &DataFile) -> Result<u64> {
        Err(Error::internal(format_args!(
            "A {} file does not record its rows",
            self.name()
        )))
    }

    /// A column's bounds in each part of a file, if its footer has them.
    fn bounds(&self, _file: &DataFile, _column: &Column) -> Option<Bounds> {
        None
    }

    /// The names of the files without rows in which a writer leaves the columns of a whole folder,
    /// with the best first. One whose footer can be read is passed to `infer` before all others.
    fn summary_names(&self) -> &'static [&'static str] {
        &[]
    }

    /// The decoding that other threads can do before a scan of `files` starts, if that is worth it.
    fn preloads(&self, _reader: &Reader, _files: &[DataFile]) -> Option<Preloads> {
        None
    }

    /// Refuses the columns and options of a table that is to start without files.
    fn check_columns(&self, columns: &[ColumnDefinition], options: &Options) -> Result<()> {
        self.check_writable(columns, options)
    }

    /// Refuses columns and options under which written rows would not read back. It is asked before
    /// any file is written.
    fn check_writable(&self, _columns: &[ColumnDefinition], _options: &Options) -> Result<()> {
        Err(Error::unsupported(format_args!(
            "writing {} files. Give the LOCATION of some that exist",
            self.name()
        )))
    }

    /// How the names of the files that it writes end, without the first dot.
    fn extension(&self, _options: &Options) -> Result<String> {
        Ok(self.name().to_owned())
    }

    /// Starts to write an empty `file`. `zone` is the session's.
    fn writer(
        &self,
        _file: File,
        _columns: &[ColumnDefinition],
        _options: &Options,
        _zone: Zone,
    ) -> Result<Box<dyn FileWriter>, WriteError> {
        Err(format!("{} files can only be read", self.name()).into())
    }
}

/// What the planner and the engine may expect of a format. The default promises nothing.
#[derive(Clone, Copy, Default)]
pub struct Capabilities {
    /// Several threads can share a file: `read` keeps to a split's `bytes` and `share`.
    pub is_splittable: bool,
    /// `read` gives only rows that meet the reader's `predicates`. It also uses the reader's
    /// `pruning_predicates` and `runtime_filters`, and keeps its counts of row groups.
    pub evaluates_predicates: bool,
    /// A file's number of rows is known without reading them.
    pub has_footer: bool,
    /// `read` skips the members that the reader's `partial_columns` leave out.
    pub reads_parts: bool,
    /// `read` drops the rows that the reader's `leaders` do not admit.
    pub keeps_top_rows: bool,
    /// Every row spells out its columns' names, so that a file has fewer rows than its size
    /// suggests.
    pub repeats_column_names: bool,
}

/// What some files say of their columns.
pub struct Inferred {
    pub columns: Vec<ColumnDefinition>,
    /// What the user should know of how the files were read.
    pub notice: Option<String>,
}

/// Why a file could not be written. The caller adds its path.
pub type WriteError = Box<dyn std::error::Error>;

/// A file that is being written.
pub trait FileWriter {
    /// Adds a batch of rows, with an array for each column.
    fn append(&mut self, arrays: &[ArrayRef]) -> Result<(), WriteError>;

    /// The memory that [`Self::flush`] would free.
    fn buffered_bytes(&self) -> usize {
        0
    }

    /// Ends the row group or stripe that it is building, if the format has any.
    fn flush(&mut self) -> Result<(), WriteError> {
        Ok(())
    }

    /// Writes all that is left, and gives the file back for the caller to sync.
    fn finish(self: Box<Self>) -> Result<File, WriteError>;
}
