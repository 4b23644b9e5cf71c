//! Evaluates the predicates that are pushed down into a scan, and joins' run-time filters.
//!
//! They are applied one after another, and each decodes its columns for only the rows that are
//! still selected. So their order matters. Before each batch they are sorted by *rank*, the work
//! for each row that is dropped. The work is judged by the sizes in the footer, and the share of
//! dropped rows by the batches so far. A predicate that reads 2 bytes a row and drops half of the
//! rows has a rank of (1 + 2) / 0.5 = 6, and goes before one that reads 20 bytes and drops all.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::nullif;
use datafusion::arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::column::ColumnReader;
use super::column_chunk::ColumnChunkReader;
use super::page::SPARSE_RATIO;
use super::selection::RowSelection;
use crate::base::error::Result;
use crate::expr::compile::{Compiled, batch_of, compile_filter, schema_of};
use crate::expr::{Column, Expr};
use crate::formats::bits::{bits_where, same_bits};
use crate::formats::runtime_filter::{Pacing, RuntimeFilter};

/// The work of testing one value, on a scale where decompressing a byte is 1.
const COST_PER_VALUE: f64 = 1.0;
/// A predicate is evaluated on a dictionary in place of the rows if it would otherwise see at least
/// this many rows for each entry.
const MIN_ROWS_PER_DICTIONARY_ENTRY: usize = 3;

/// All that a row must meet, for one thread's scan of one file.
pub struct RowFilter {
    /// The conjuncts in the order in which they are applied.
    conjuncts: Vec<Conjunct>,
    /// The number of rows in the current row group.
    row_group_rows: usize,
}

/// One predicate of a row filter, with what is known of its cost and selectivity.
struct Conjunct {
    predicate: Predicate,
    /// The indices, among the scan's columns, of those that it reads.
    columns: Vec<usize>,
    /// What it makes of the current row group's dictionary, once that is evaluated.
    dictionary_mask: Option<DictionaryMask>,
    /// The work for each row that it tests, in the current row group.
    cost_per_row: f64,
    rows_tested: usize,
    rows_passed: usize,
    pacing: Pacing,
}

/// Which entries of a dictionary pass a predicate.
struct DictionaryMask {
    /// The answer for each entry, and last for NULL.
    passes: Vec<bool>,
    /// The answer of all entries but NULL, if they agree.
    common_answer: Option<bool>,
    /// The first row of the page that was last looked up whole, and a bit for each of its rows.
    page_bits: Option<(usize, BooleanBuffer)>,
}

enum Predicate {
    /// All the query's predicates that read the same columns, which `schema` lists.
    Expression {
        compiled: Compiled,
        schema: SchemaRef,
    },
    Runtime(Arc<RuntimeFilter>),
}

impl RowFilter {
    /// Makes the filter for a scan that decodes `columns`. Each run-time filter comes with the
    /// index of its column there.
    ///
    /// No predicate may be able to raise an error. They are reordered, and are evaluated even on
    /// dictionary entries that no selected row has.
    pub fn new(
        predicates: &[Expr],
        runtime_filters: &[(usize, Arc<RuntimeFilter>)],
        columns: &[Column],
    ) -> Result<Self> {
        let mut conjuncts = Vec::new();
        for (index, filter) in runtime_filters {
            let predicate = Predicate::Runtime(filter.clone());
            conjuncts.push(Conjunct::new(predicate, vec![*index]));
        }

        let groups = predicates
            .iter()
            .cloned()
            .into_group_map_by(|predicate| columns_read_by(predicate, columns));
        for (indices, group) in groups.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
            let inputs = indices
                .iter()
                .map(|index| columns[*index].clone())
                .collect_vec();
            let predicate = Predicate::Expression {
                compiled: compile_filter(&group, &inputs)?,
                schema: schema_of(&inputs),
            };
            conjuncts.push(Conjunct::new(predicate, indices));
        }

        Ok(Self {
            conjuncts,
            row_group_rows: 0,
        })
    }

    /// Prepares for a row group of `rows` rows. `bytes_per_row` gives a column's decompressed size
    /// in it, from the column's index.
    pub fn start_row_group(&mut self, rows: usize, bytes_per_row: impl Fn(usize) -> f64) {
        self.row_group_rows = rows;
        for conjunct in &mut self.conjuncts {
            conjunct.dictionary_mask = None;
            conjunct.cost_per_row = conjunct
                .columns
                .iter()
                .map(|column| COST_PER_VALUE + bytes_per_row(*column))
                .sum();
        }
    }

    /// Sorts the conjuncts for the next batch.
    pub fn reorder(&mut self) {
        self.conjuncts.sort_by(|a, b| a.rank().total_cmp(&b.rank()));
    }

    /// The index of the column that [`apply`](Self::apply) reads first.
    pub fn first_column(&self) -> Option<usize> {
        self.conjuncts.first()?.columns.first().copied()
    }

    /// Removes from `selection` the rows that fail. `readers` has one for each of the scan's
    /// columns.
    pub fn apply(
        &mut self,
        readers: &mut [ColumnReader],
        selection: &mut RowSelection,
    ) -> Result<()> {
        for conjunct in &mut self.conjuncts {
            let tested = selection.count();
            if tested == 0 {
                break;
            }
            if conjunct.pacing.sits_out() {
                continue;
            }
            let mask = conjunct.evaluate(readers, selection, self.row_group_rows)?;
            selection.retain(&mask);
            let passed = selection.count();

            conjunct.rows_tested += tested;
            conjunct.rows_passed += passed;
            if let Predicate::Runtime(filter) = &conjunct.predicate {
                conjunct.pacing.record(filter, tested, passed);
            }
        }
        Ok(())
    }
}

/// The indices of those of `columns` that `predicate` reads.
fn columns_read_by(predicate: &Expr, columns: &[Column]) -> Vec<usize> {
    columns
        .iter()
        .positions(|column| predicate.reads_any(std::slice::from_ref(column)))
        .collect()
}

impl Conjunct {
    fn new(predicate: Predicate, columns: Vec<usize>) -> Self {
        Self {
            predicate,
            columns,
            dictionary_mask: None,
            cost_per_row: 0.0,
            rows_tested: 0,
            rows_passed: 0,
            pacing: Pacing::default(),
        }
    }

    /// The work for each row that it drops. The counts start at one dropped row of two, so an
    /// untried conjunct is taken to drop half, and the divisor is never zero.
    fn rank(&self) -> f64 {
        let tested = self.rows_tested + 2;
        let dropped = self.rows_tested - self.rows_passed + 1;
        self.cost_per_row * tested as f64 / dropped as f64
    }

    /// Gives a bit for each selected row, which is set if the row passes.
    fn evaluate(
        &mut self,
        readers: &mut [ColumnReader],
        selection: &RowSelection,
        row_group_rows: usize,
    ) -> Result<BooleanBuffer> {
        if let [column] = self.columns[..]
            && let ColumnReader::Stored(chunk) = &mut readers[column]
            && let Some(mask) = self.evaluate_by_dictionary(chunk, selection, row_group_rows)?
        {
            return Ok(mask);
        }
        let arrays = self
            .columns
            .iter()
            .map(|column| readers[*column].values(selection))
            .try_collect()?;
        self.predicate.evaluate(arrays, selection.count())
    }

    /// Evaluates a predicate on one column by looking up each row's dictionary index. Returns
    /// `None` if there is no dictionary, or it is too large to be worth evaluating.
    fn evaluate_by_dictionary(
        &mut self,
        chunk: &mut ColumnChunkReader,
        selection: &RowSelection,
        row_group_rows: usize,
    ) -> Result<Option<BooleanBuffer>> {
        let Some(dictionary) = chunk.dictionary(selection)? else {
            return Ok(None);
        };

        // The rest of the row group is expected to reach this conjunct as often as this batch does.
        let expected_rows = selection.count() * row_group_rows / selection.range().len();
        let is_worthwhile = dictionary.slots() * MIN_ROWS_PER_DICTIONARY_ENTRY <= expected_rows;
        if self.dictionary_mask.is_none() && is_worthwhile {
            let entries = dictionary.to_array()?;
            self.dictionary_mask = Some(self.predicate.evaluate_dictionary(&entries)?);
        }
        let leaves_few_rows = self.rows_passed * SPARSE_RATIO <= self.rows_tested;
        let mask = self.dictionary_mask.as_mut();
        mask.map(|mask| mask.apply(chunk, selection, leaves_few_rows))
            .transpose()
    }
}

impl DictionaryMask {
    /// Gives a bit for each selected row of `chunk`, whose pages use this dictionary. If the
    /// predicate `leaves_few_rows`, no later reader of the column will need all its indices.
    fn apply(
        &mut self,
        chunk: &mut ColumnChunkReader,
        selection: &RowSelection,
        leaves_few_rows: bool,
    ) -> Result<BooleanBuffer> {
        let passes = &self.passes[..];
        if let Some(answer) = self.common_answer
            && (passes.last() == Some(&answer) || !chunk.may_have_nulls())
        {
            return Ok(same_bits(answer, selection.count()));
        }

        if leaves_few_rows
            && selection.is_whole_range()
            && let Some(page) = chunk.only_page()
        {
            self.page_bits
                .take_if(|(first_row, _)| *first_row != page.rows.start);
            if self.page_bits.is_none() {
                self.page_bits = page.look_up(passes).map(|bits| (page.rows.start, bits));
            }
            if let Some((_, bits)) = &self.page_bits {
                let rows = page.rows_in_range(selection);
                return Ok(bits.slice(rows.start, rows.len()));
            }
        }

        let indices = chunk.dictionary_indices(selection, false)?;
        Ok(bits_where(indices.values(), move |index| {
            passes[index as usize]
        }))
    }
}

impl Predicate {
    /// Gives a bit for each of the `rows` rows of `arrays`, which is set if the predicate is true.
    fn evaluate(&self, arrays: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        match self {
            Predicate::Expression { compiled, schema } => {
                let batch = batch_of(schema.clone(), arrays, rows)?;
                let results = compiled.evaluate(&batch)?.into_array(rows)?;
                let is_true = results.as_boolean().values();
                Ok(match results.nulls() {
                    Some(nulls) => is_true & nulls.inner(),
                    None => is_true.clone(),
                })
            }
            Predicate::Runtime(filter) => Ok(match filter.keys() {
                Some(keys) => keys.may_contain(&arrays[0]),
                None => BooleanBuffer::new_set(rows),
            }),
        }
    }

    /// Says for each entry of `dictionary` whether it passes. The null slot is evaluated as NULL,
    /// so that NULL rows find their answer as all others do.
    fn evaluate_dictionary(&self, dictionary: &ArrayRef) -> Result<DictionaryMask> {
        let entries = dictionary.len();
        let is_null_slot = BooleanBuffer::collect_bool(entries, |entry| entry + 1 == entries);
        let values = nullif(dictionary, &is_null_slot.into())?;
        let passes = self.evaluate(vec![values], entries)?.iter().collect_vec();
        let common_answer = passes[..entries - 1].iter().copied().all_equal_value().ok();
        Ok(DictionaryMask {
            passes,
            common_answer,
            page_bits: None,
        })
    }
}
