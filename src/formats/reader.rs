//! What a scan wants of a table's files, and the part of reading that all formats share.

use std::ops::Range;
use std::sync::Arc;

use crate::storage::Location;
use datafusion::arrow::array::{Array, ArrayRef, DictionaryArray, UInt32Array, new_null_array};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::DataType;
use datafusion::physical_plan::metrics::Count;
use itertools::Itertools;

use super::facts::fact_value;
use super::parquet::preload::Preloads;
use super::parts::{PartialColumns, Parts};
use super::runtime_filter::RuntimeFilters;
use super::top_rows::Leaders;
use super::{DataFile, Defaults, FileFormat, Options, parse_partition_values};
use crate::base::error::{Error, Result};
use crate::base::progress::Progress;
use crate::base::types::time::Zone;
use crate::expr::file_facts::FileFact;
use crate::expr::kernel::Operand;
use crate::expr::{Column, Expr};

/// The part of a file that one thread reads: the row groups that start within `bytes`. A file that
/// cannot be split is read whole, by the split that starts at 0.
#[derive(Clone, Debug)]
pub struct Split {
    pub file: DataFile,
    pub bytes: Range<u64>,
    pub share: SliceShare,
}

/// Which slices of a split's row groups one thread reads, where `count` threads share the split:
/// every `count`th, starting at `index`.
#[derive(Clone, Copy, Debug)]
pub struct SliceShare {
    pub index: usize,
    pub count: usize,
}

impl Split {
    pub fn new(file: &DataFile, bytes: Range<u64>) -> Self {
        Self {
            file: file.clone(),
            bytes,
            share: SliceShare { index: 0, count: 1 },
        }
    }
}

/// A batch of rows. It has a count of its own, since it may have no columns.
pub struct Rows {
    pub arrays: Vec<ArrayRef>,
    pub count: usize,
}

pub type RowStream = Box<dyn Iterator<Item = Result<Rows>> + Send>;

/// What to read from a table's files. The predicates are given only to a format that evaluates
/// them.
#[derive(Clone)]
pub struct Reader {
    pub format: &'static dyn FileFormat,
    pub options: Options,
    /// The session's zone.
    pub zone: Zone,
    /// All the table's columns. Those from `data_columns` on are partition columns, and then any
    /// [`FileFact`]s, which are read as partition columns are.
    pub columns: Arc<[Column]>,
    pub data_columns: usize,
    /// The indexes of the wanted columns, in rising order.
    pub wanted: Vec<usize>,
    /// The nested columns of which a format may leave out the parts that are not read.
    pub partial_columns: PartialColumns,
    /// Predicates that let row groups be skipped. Rows that fail them may still be read.
    pub pruning_predicates: Vec<Expr>,
    /// Predicates that every row must meet. They cannot fail, and read no partition column.
    pub predicates: Vec<Expr>,
    /// What a row has for a column that it lacks. Predicates and runtime filters do not see these.
    pub defaults: Defaults,
    /// Whether columns may come as dictionary arrays.
    pub keeps_dictionaries: bool,
    /// The filters of joins, on wanted columns. Those on partition columns apply to any format.
    pub runtime_filters: RuntimeFilters,
    /// The best keys so far, if a top-N sort takes the rows. Each partition has its own.
    pub leaders: Option<Leaders>,
    pub preloads: Preloads,
    pub row_groups: Count,
    pub row_groups_skipped: Count,
    /// The rows of the row groups that were not skipped.
    pub rows_scanned: Count,
    /// The progress of the statement that made the reader. A format may add the bytes that it
    /// reads.
    pub progress: Progress,
}

impl Reader {
    /// A reader of every row.
    pub fn new(
        format: &'static dyn FileFormat,
        options: Options,
        zone: Zone,
        columns: Arc<[Column]>,
        data_columns: usize,
        wanted: Vec<usize>,
    ) -> Self {
        Self {
            format,
            options,
            zone,
            columns,
            data_columns,
            wanted,
            partial_columns: Vec::new(),
            pruning_predicates: Vec::new(),
            predicates: Vec::new(),
            defaults: Defaults::default(),
            keeps_dictionaries: false,
            runtime_filters: Vec::new(),
            leaders: None,
            preloads: Preloads::default(),
            row_groups: Count::new(),
            row_groups_skipped: Count::new(),
            rows_scanned: Count::new(),
            progress: Progress::current(),
        }
    }

    /// The wanted columns of one split's rows, with the partition columns last.
    pub fn read(self: &Arc<Self>, split: &Split) -> Result<RowStream> {
        let constants = self.partition_values(&split.file)?;
        let is_read_by_another = split.bytes.start > 0 && !self.format.capabilities().is_splittable;
        if self.filters_out_partition(&constants) || split.file.size == 0 || is_read_by_another {
            return Ok(Box::new(std::iter::empty()));
        }

        let batches = self.format.read(self, split)?;
        let expected = ExpectedColumns::new(self, &split.file);
        let lacking = self.defaults.lacking_in(&split.file, self)?;
        let dictionaries = constants.iter().filter(|_| self.keeps_dictionaries);
        let dictionaries: Vec<_> = dictionaries.map(with_null_slot).try_collect()?;
        Ok(Box::new(batches.map(move |rows| {
            let mut rows = rows?;
            expected.check(&rows)?;
            for (position, default) in &lacking {
                rows.arrays[*position] = default.to_array_of_size(rows.count)?;
            }
            for dictionary in &dictionaries {
                rows.arrays.push(repeated_entry(dictionary, rows.count)?);
            }
            for value in &constants[dictionaries.len()..] {
                let constant = Operand {
                    array: value.clone(),
                    constant: true,
                };
                rows.arrays.push(constant.expanded(rows.count)?);
            }
            Ok(rows)
        })))
    }

    /// The wanted columns that the files themselves hold, with their indexes in the table.
    pub fn stored_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.wanted_columns()
            .filter(|(index, _)| *index < self.data_columns)
    }

    /// The stored columns, then those that only predicates read.
    pub(super) fn decoded_columns(&self) -> Vec<Column> {
        let wanted = self.stored_columns().map(|(_, column)| column.clone());
        let filtered = self.predicates.iter().flat_map(Expr::columns);
        wanted.chain(filtered).unique().collect()
    }

    pub(super) fn parts_of(&self, column: &Column) -> &Parts {
        let mut partial = self.partial_columns.iter();
        let found = partial.find(|(partial, _)| partial == column);
        found.map_or(&Parts::All, |(_, parts)| parts)
    }

    fn wanted_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.wanted
            .iter()
            .map(|&index| (index, &self.columns[index]))
    }

    fn partition_columns(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.wanted_columns()
            .filter(|(index, _)| *index >= self.data_columns)
    }

    /// A file's value of each wanted partition column, as an array of one.
    fn partition_values(&self, file: &DataFile) -> Result<Vec<ArrayRef>> {
        let zone = self.options.folder_zone.unwrap_or(self.zone);
        let value_of = |(index, column): (usize, &Column)| match (
            file.partition.get(index - self.data_columns),
            FileFact::of_column(column),
        ) {
            (Some(text), _) => parse_partition_values([text.as_deref()], &column.data_type, zone),
            (None, Some(fact)) => fact_value(fact, file, self),
            (None, None) => Err(Error::internal("A file lacks a partition value")),
        };
        self.partition_columns().map(value_of).collect()
    }

    /// Whether a join's filter rules out the file that has these partition `values`. That filter
    /// counts it as dropped.
    fn filters_out_partition(&self, values: &[ArrayRef]) -> bool {
        for ((_, column), value) in self.partition_columns().zip(values) {
            for (filtered, filter) in &self.runtime_filters {
                if filtered == column
                    && let Some(keys) = filter.keys()
                    && !keys.may_contain(value).value(0)
                {
                    filter.dropped.add(1);
                    return true;
                }
            }
        }
        false
    }
}

/// The dictionary of one value. As in Parquet's dictionaries, its last entry stands for NULL.
fn with_null_slot(value: &ArrayRef) -> Result<ArrayRef> {
    Ok(concat(&[value, &new_null_array(value.data_type(), 1)])?)
}

/// A dictionary array in which all rows have the one value of such a dictionary.
fn repeated_entry(dictionary: &ArrayRef, rows: usize) -> Result<ArrayRef> {
    let codes = UInt32Array::from(vec![u32::from(dictionary.is_null(0)); rows]);
    Ok(Arc::new(DictionaryArray::try_new(
        codes,
        dictionary.clone(),
    )?))
}

/// The columns that a format must give for a file. A table may be declared with other types than a
/// format can read, and the code that takes the rows trusts their types.
struct ExpectedColumns {
    format: &'static str,
    location: Location,
    columns: Vec<(Column, DataType)>,
}

impl ExpectedColumns {
    fn new(reader: &Reader, file: &DataFile) -> Self {
        let with_arrow_type =
            |(_, column): (usize, &Column)| (column.clone(), column.data_type.to_arrow());
        Self {
            format: reader.format.name(),
            location: file.location.clone(),
            columns: reader.stored_columns().map(with_arrow_type).collect(),
        }
    }

    fn check(&self, rows: &Rows) -> Result<()> {
        for (position, (column, expected_type)) in self.columns.iter().enumerate() {
            let given_type = rows
                .arrays
                .get(position)
                .map(|array| match array.data_type() {
                    DataType::Dictionary(_, values) => &**values,
                    plain => plain,
                });
            if !given_type.is_some_and(|given| given.equals_datatype(expected_type)) {
                return Err(self.location.read_error(format_args!(
                    "the format {} cannot give its column `{column}` as {}.",
                    self.format, column.data_type
                )));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::StringViewArray;

    use super::*;
    use crate::base::types::Type;
    use crate::formats::Inferred;

    /// A format that gives one string, whatever is asked of it.
    struct AlwaysText;

    impl FileFormat for AlwaysText {
        fn name(&self) -> &'static str {
            "always_text"
        }

        fn infer(&self, _: &[DataFile], _: &Options, _: Zone) -> Result<Inferred> {
            Err(Error::unsupported("inference"))
        }

        fn read(&self, _: &Arc<Reader>, _: &Split) -> Result<RowStream> {
            let arrays: Vec<ArrayRef> = vec![Arc::new(StringViewArray::from(vec!["x"]))];
            Ok(Box::new(std::iter::once(Ok(Rows { arrays, count: 1 }))))
        }
    }

    fn read_as(data_type: Type) -> Result<usize> {
        let columns = Arc::new([Column::new("a", data_type)]);
        let options = Options::new(&Default::default())?;
        let reader = Arc::new(Reader::new(
            &AlwaysText,
            options,
            Zone::UTC,
            columns,
            1,
            vec![0],
        ));
        let file = DataFile::new(Location::parse("/notes")?, 1);
        let batches = reader.read(&Split::new(&file, 0..1))?;
        batches.map(|rows| Ok(rows?.count)).sum()
    }

    #[test]
    fn a_column_that_the_format_gives_as_another_type_is_an_error_that_names_it() {
        assert_eq!(read_as(Type::String), Ok(1));
        assert_eq!(
            read_as(Type::Int).unwrap_err().message(),
            "Cannot read /notes: the format always_text cannot give its column `a` as int."
        );
    }
}
