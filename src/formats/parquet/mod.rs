//! Reads and writes Parquet files.
//!
//! # Terms
//!
//! A file's rows are divided into *row groups*. A row group holds a *column chunk* for each *leaf
//! column*, which is a primitive column or a primitive part of a nested one. A column chunk is a
//! sequence of *pages*, each compressed by itself. It may start with a *dictionary page* of
//! distinct values, and its *data pages* then hold *indices* into that in place of values. A data
//! page stores nothing for a NULL: its *definition levels* say which rows have a value. The
//! *footer* ends the file, and gives the schema and each column chunk's offset and statistics.
//!
//! Two terms are ours. A column or a member of a struct is *flat* if it is primitive and lies in no
//! array or map. A [*split*](super::Split) is the part of a file that one thread is given to read.
//!
//! # From footer to batch
//!
//! The reader filters rows while it decodes them (*predicate pushdown*), and builds values only for
//! the rows that pass (*late materialization*). Take this query, and a file of two row groups:
//!
//! ```text
//! SELECT price FROM sales WHERE year = 2024 AND city = 'Oslo'
//!
//! row group 0   year: from 2020 to 2022
//! row group 1   year: from 2023 to 2024, 9 rows
//!     city    dictionary page     [Bergen, Oslo]
//!             definition levels   1 1 0 1 1 1 1 1 1
//!             indices             0 1 1 0 0 1 0 0
//!     year    one page            2023 2023 2023 2024 2024 2024 2024 2024 2024
//!     price   three pages         rows 0 to 2, rows 3 to 6, rows 7 and 8
//! ```
//!
//! 1. **Prune row groups.** The footer's statistics show that row group 0 has no 2024, so it is
//!    never read. The remaining row groups are shared among threads in *slices* of rows.
//! 2. **Select a range of rows.** The scan takes up to one batch of rows from its slice. All are
//!    in the *row selection* at first: `0..9`.
//! 3. **Decode the first predicate's column.** Predicates that drop the most rows for the least
//!    work go first, say that on `city`. Its dictionary gets one more entry, the *null slot*:
//!    `[Bergen, Oslo, NULL]`. Its indices are spread over the rows by the definition levels, and
//!    a row without a value points to the null slot: `0 1 2 1 0 0 1 0 0`.
//! 4. **Narrow the selection.** The predicate is evaluated once for each dictionary entry, which
//!    gives `[no, yes, no]`, and each row looks up its index there. That leaves rows `1 3 6`, and
//!    no string was built for any row. The predicate on `year` sees only those three, and leaves
//!    `3 6`. A join's run-time filter is one more predicate, and takes part in step 1 as well.
//! 5. **Materialize.** `price` is built for rows 3 and 6. Its first and last pages hold no selected
//!    row, and are never decompressed. The two values are the batch, and the scan goes back to
//!    step 2.
//!
//! # Which file does what
//!
//! | File | Its job |
//! |---|---|
//! | [`format`](mod@format) | The entry point: implements `FileFormat`, and parses the options. |
//! | [`footer`] | Reads and caches footers, and finds a table's columns in them. |
//! | [`statistics`] | Turns a footer's statistics into bounds to prune by (step 1). |
//! | [`slices`] | Cuts row groups into slices, and prunes those (step 1). |
//! | [`scan`] | Drives all the steps for one split of a file. Start reading here. |
//! | [`selection`] | The row selection (steps 2 and 4). |
//! | [`row_filter`] | Orders and evaluates the predicates (step 4). |
//! | [`top_filter`] | Drops the rows that a top-N sort would (steps 1 and 4). |
//! | [`column`](mod@column) | Puts a struct together from the members that are read (step 5). |
//! | [`column_chunk`] | Builds a column's values for the selected rows (steps 4 and 5). |
//! | [`page_reader`] | Finds the page that holds a row, and chooses its decoder (step 3). |
//! | [`encoded_pages`] | Reads pages and decompresses them, with [`snappy`] (step 3). |
//! | [`page`] | Decodes a data page, with [`rle`] and [`plain`] for the encodings (step 3). |
//! | [`file`](mod@file) | An open file, and the conversion of its columns to the table's types. |
//! | [`preload`] | Decodes the pages of small tables ahead of their scans. |
//! | [`layout`] | Gives the lists of old writers the standard layout, and chooses Arrow types. |
//! | [`calendar`] | Rebases dates and times that were written in the hybrid calendar. |
//! | [`infer`](mod@infer) | Infers a table's columns from its files. |
//! | [`spark_schema`] | Reads and writes the schema that Spark keeps in a footer. |
//! | [`write`](mod@write) | Writes a file. |

mod calendar;
mod column;
mod column_chunk;
mod encoded_pages;
mod file;
mod footer;
mod format;
mod infer;
mod layout;
mod page;
mod page_reader;
mod plain;
pub mod preload;
mod rle;
mod row_filter;
mod scan;
mod selection;
mod slices;
mod snappy;
mod spark_schema;
mod statistics;
#[cfg(test)]
mod tests;
mod top_filter;
mod variants;
mod write;

use footer::{Footer, row_group_offset};
pub use format::Parquet;
pub use spark_schema::{spark_collation, spark_field};
