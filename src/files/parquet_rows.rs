//! Decodes Parquet row groups. Under run-time filters the keys are decoded first, so that the other
//! columns can skip what those rule out.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{FilterBuilder, concat, min};
use datafusion::arrow::datatypes::{Date32Type, TimestampMicrosecondType};
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::{ParquetRecordBatchReaderBuilder, RowSelection};
use itertools::Itertools;

use super::conform::{can_conform, conform};
use super::key_filter::KeyFilter;
use super::parquet::{Footer, start_of};
use super::{BATCH_ROWS, Reader, RowStream, Rows, Split};
use crate::error::{Error, Result, bail, catching};
use crate::expr::{Column, Expr};
use crate::types::Type;

/// Skipping beats decoding when runs of kept and dropped rows are at least this long, on average.
const MIN_SKIPPED_RUN: usize = 40;

/// A column's place among the file's, if it is there, and its type in the table.
type Source = (Option<usize>, Type);

struct Decoder {
    footer: Footer,
    handle: File,
    path: PathBuf,
    sources: Vec<Source>,
    /// Each filter whose keys are known, with its column's place among the sources.
    filters: Vec<(usize, Arc<KeyFilter>)>,
}

pub fn read(reader: &Reader, split: &Split) -> Result<RowStream> {
    let (footer, path) = (Footer::of(&split.file)?, split.file.path.clone());
    let mut groups = footer.row_groups().iter().positions(|group| split.bytes.contains(&start_of(group))).collect_vec();
    let in_split = groups.len();
    let bytes: i64 = groups.iter().map(|group| footer.row_groups()[*group].compressed_size()).sum();
    // Returns how many row groups it ruled out.
    let mut skip_unless = |condition: &Expr| {
        let before = groups.len();
        if let Some(ruled_out) = footer.ruled_out(condition) {
            groups.retain(|group| !ruled_out.value(*group));
        }
        before - groups.len()
    };
    reader.skip_unless.iter().for_each(|condition| _ = skip_unless(condition));
    let mut filters = Vec::new();
    for (column, filter) in &reader.key_filters {
        if let Some((place, keys)) = reader.stored().position(|(_, own)| own == column).zip(filter.keys()) {
            filter.dropped.add(keys.bounds(column).map(|condition| skip_unless(&condition)).sum());
            filters.push((place, filter.clone()));
        }
    }
    reader.row_groups.add(in_split);
    reader.row_groups_skipped.add(in_split - groups.len());
    let sources = reader.stored().map(|(_, column)| source_of(column, &footer, &path)).try_collect()?;
    let handle = File::open(&path).map_err(|cause| Error::reading(&path, cause))?;
    let rows: i64 = groups.iter().map(|group| footer.row_groups()[*group].num_rows()).sum();
    let advance = move |read: f64| crate::progress::advance((bytes as f64 * read / rows.max(1) as f64) as u64);
    advance(f64::from(rows == 0));
    let decoder = Decoder { footer, handle, path, sources, filters };
    if decoder.filters.is_empty() {
        let batches = decoder.decode(decoder.sources.clone(), groups, None)?;
        return Ok(Box::new(batches.inspect(move |rows| rows.iter().for_each(|rows| advance(rows.count as f64)))));
    }
    let filtered = move |group: usize| {
        advance(decoder.footer.row_groups()[group].num_rows() as f64);
        decoder.filtered(group)
    };
    Ok(Box::new(groups.into_iter().map(filtered).flatten_ok().map(|rows| rows?)))
}

fn source_of(column: &Column, footer: &Footer, path: &Path) -> Result<Source> {
    let position = footer.position(&column.name);
    let stored =
        position.map(|position| Type::from_arrow(footer.0.schema().field(position).data_type())).transpose()?;
    if let Some(stored) = stored.filter(|stored| !can_conform(stored, &column.data_type)) {
        bail!(
            "FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH",
            "`{column}` is {} in the table, but {} in {}.",
            column.data_type.sql(),
            stored.sql(),
            path.display()
        );
    }
    Ok((position, column.data_type.clone()))
}

impl Decoder {
    fn decode(&self, sources: Vec<Source>, groups: Vec<usize>, selection: Option<RowSelection>) -> Result<RowStream> {
        let (path, is_julian) = (self.path.clone(), self.footer.has_julian_dates());
        let roots = sources.iter().filter_map(|(position, _)| *position).sorted().dedup().collect_vec();
        let handle = self.handle.try_clone().map_err(|cause| Error::reading(&path, cause))?;
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(handle, self.footer.0.clone())
            .with_projection(ProjectionMask::roots(self.footer.0.parquet_schema(), roots.clone()))
            .with_row_groups(groups)
            .with_batch_size(BATCH_ROWS);
        let builder = selection.into_iter().fold(builder, ParquetRecordBatchReaderBuilder::with_row_selection);
        let mut batches = builder.build().map_err(|cause| Error::reading(&path, cause))?;
        Ok(Box::new(std::iter::from_fn(move || {
            let batch = catching(|| Ok(batches.next()))
                .map_err(|_| "its data is damaged".to_owned())
                .and_then(|batch| batch.transpose().map_err(|cause| cause.to_string()));
            let conformed = |batch: RecordBatch| {
                let array = |(position, data_type): &Source| match position
                    .and_then(|position| roots.binary_search(&position).ok())
                {
                    Some(index) => {
                        conform(batch.column(index), data_type).map_err(|cause| Error::reading(&path, cause.message()))
                    }
                    None => Ok(new_null_array(&data_type.to_arrow(), batch.num_rows())),
                };
                let arrays = sources.iter().map(array).collect::<Result<Vec<_>>>()?;
                arrays.iter().filter(|_| is_julian).try_for_each(|array| refuse_julian(array, &path))?;
                Ok(Rows { arrays, count: batch.num_rows() })
            };
            Some(batch.transpose()?.map_err(|cause| Error::reading(&path, cause)).and_then(conformed))
        })))
    }

    /// A row group without the rows that the filters rule out.
    fn filtered(&self, group: usize) -> Result<RowStream> {
        let (early, late): (Vec<_>, Vec<_>) =
            (0..self.sources.len()).partition(|place| self.filters.iter().any(|(own, _)| own == place));
        let sources = |places: &[usize]| places.iter().map(|place| self.sources[*place].clone()).collect_vec();
        let keys: Vec<Rows> = self.decode(sources(&early), vec![group], None)?.try_collect()?;
        let passing = |rows: &Rows| {
            let tests =
                self.filters.iter().filter_map(|(place, filter)| filter.keys().zip(early.binary_search(place).ok()));
            let all = BooleanBuffer::new_set(rows.count);
            BooleanArray::new(tests.fold(all, |left, (keys, place)| keys.passing(&rows.arrays[place], &left)), None)
        };
        let masks = keys.iter().map(passing).collect_vec();
        let [rows, kept, runs] = [Array::len, BooleanArray::true_count, runs_of]
            .map(|count: fn(&BooleanArray) -> usize| masks.iter().map(count).sum::<usize>());
        self.filters.iter().for_each(|(_, filter)| filter.dropped.add(rows - kept));
        if kept == 0 {
            return Ok(Box::new(std::iter::empty()));
        }
        let order =
            early.iter().chain(&late).enumerate().sorted_by_key(|(_, place)| **place).map(|(at, _)| at).collect_vec();
        let joined = move |keys: Vec<ArrayRef>, others: Rows| {
            let arrays = [keys, others.arrays].concat();
            Rows { arrays: order.iter().map(|at| arrays[*at].clone()).collect(), count: others.count }
        };
        if kept == rows || runs * MIN_SKIPPED_RUN > rows {
            let batches = itertools::izip!(keys, self.decode(sources(&late), vec![group], None)?, masks);
            return Ok(Box::new(batches.map(move |(keys, others, mask)| keep(&joined(keys.arrays, others?), &mask))));
        }
        let keys: Vec<Rows> = keys.iter().zip(&masks).map(|(rows, mask)| keep(rows, mask)).try_collect()?;
        let whole = |place: usize| concat(&keys.iter().map(|rows| &*rows.arrays[place]).collect_vec());
        let (keys, mut offset): (Vec<ArrayRef>, _) = ((0..early.len()).map(whole).try_collect()?, 0);
        let others = self.decode(sources(&late), vec![group], Some(RowSelection::from_filters(&masks)))?;
        Ok(Box::new(others.map_ok(move |others| {
            let own = keys.iter().map(|array| array.slice(offset, others.count)).collect();
            offset += others.count;
            joined(own, others)
        })))
    }
}

fn keep(rows: &Rows, mask: &BooleanArray) -> Result<Rows> {
    let filter = FilterBuilder::new(mask).optimize().build();
    Ok(Rows { arrays: rows.arrays.iter().map(|array| filter.filter(array)).try_collect()?, count: filter.count() })
}

/// About how often a mask changes from kept to dropped, or back.
fn runs_of(mask: &BooleanArray) -> usize {
    mask.values().bit_chunks().iter_padded().map(|word| (word ^ word.rotate_left(1)).count_ones() as usize).sum()
}

fn refuse_julian(array: &ArrayRef, file: &Path) -> Result<()> {
    const GREGORIAN_START_DAY: i32 = -141_427;
    const YEAR_1900_MICROS: i64 = -2_208_988_800_000_000;
    let is_early = array.as_primitive_opt::<Date32Type>().and_then(min).is_some_and(|day| day < GREGORIAN_START_DAY)
        || array
            .as_primitive_opt::<TimestampMicrosecondType>()
            .and_then(min)
            .is_some_and(|micros| micros < YEAR_1900_MICROS);
    if is_early {
        bail!(
            "INCONSISTENT_BEHAVIOR_CROSS_VERSION.READ_ANCIENT_DATETIME",
            "{} holds dates before 1582, or times before 1900, in Spark's legacy calendar, which costql does not convert.",
            file.display()
        );
    }
    Ok(())
}
