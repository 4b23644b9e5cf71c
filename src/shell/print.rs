//! Prints a statement's result in the format that the user chose, batch by batch as it arrives.

use std::io::{self, BufWriter, Write};

use datafusion::arrow::array::RecordBatch;
use itertools::Itertools;

use super::highlight::highlight_plan;
use super::progress_bar::ProgressBar;
use super::screen::Screen;
use super::table::{RowLayout, TextRow, printable, printable_lines};
use crate::base::settings::{self, Settings};
use crate::base::types::Type;
use crate::base::types::text::{count_text, json_string, value_text, write_json};
use crate::base::types::time::Zone;
use crate::session::commands::Shape;
use crate::{Error, Outcome};

/// A table is laid out this many rows at a time, so that a huge result needs little memory.
const TABLE_PAGE_ROWS: usize = 10_000;
/// A page ends sooner if laying it out would take this much memory.
const TABLE_PAGE_BYTES: usize = 96 << 20;
/// Laying out a table makes about so many copies of each value, padded to its column's width, and
/// takes so many bytes more for each cell.
const COPIES_OF_A_CELL: usize = 5;
const BYTES_PER_CELL: usize = 300;
const OUTPUT_BUFFER_BYTES: usize = 64 << 10;

// clap would show doc comments on the variants in `--help`.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum OutputFormat {
    #[default]
    Table,
    Vertical,
    Csv,
    Tsv,
    Json,
    Markdown,
    Raw,
}

impl OutputFormat {
    pub fn from_extension(extension: &str) -> Option<OutputFormat> {
        match extension {
            "csv" => Some(OutputFormat::Csv),
            "tsv" | "tab" => Some(OutputFormat::Tsv),
            "json" | "jsonl" | "ndjson" => Some(OutputFormat::Json),
            "md" | "markdown" => Some(OutputFormat::Markdown),
            _ => None,
        }
    }

    /// Whether the format is meant to be read by people, and not by programs.
    pub fn is_for_people(self) -> bool {
        matches!(self, OutputFormat::Table | OutputFormat::Vertical)
    }
}

#[derive(Clone, Copy)]
pub struct PrintOptions {
    pub format: OutputFormat,
    /// The terminal that the result goes to, if it goes to one.
    pub screen: Option<Screen>,
    pub has_header: bool,
}

/// Why a result was not printed to its end.
#[derive(Debug, thiserror::Error)]
pub enum PrintError {
    #[error(transparent)]
    Statement(#[from] Error),
    #[error(transparent)]
    Output(#[from] io::Error),
}

/// A writer that clears the progress bar before its first byte.
struct BarClearingWriter<'a> {
    destination: &'a mut dyn Write,
    /// This is `None` once the bar is cleared, and if the destination is not the screen.
    bar: Option<&'a mut ProgressBar>,
}

impl Write for BarClearingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(bar) = self.bar.take() {
            bar.clear();
        }
        self.destination.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.destination.flush()
    }
}

/// Prints one result.
pub struct Printer<'a> {
    out: BufWriter<BarClearingWriter<'a>>,
    options: PrintOptions,
    columns: Vec<(String, Type)>,
    shape: Shape,
    zone: Zone,
    /// How many rows have arrived so far, whether or not they were printed.
    row_count: usize,
    /// Rows past this many are only counted.
    max_printed_rows: usize,
    /// The rows that wait to be laid out as a table.
    page: Vec<TextRow>,
    /// The length of each column's longest value on the page.
    page_widths: Vec<usize>,
}

impl<'a> Printer<'a> {
    pub fn new(
        destination: &'a mut dyn Write,
        bar: &'a mut ProgressBar,
        options: PrintOptions,
        settings: &Settings,
        outcome: &Outcome,
    ) -> Self {
        let shape = outcome.reply.shape;
        let is_on_screen = options.screen.is_some();
        let limit = settings.count(settings::MAX_ROWS);
        let is_limited =
            limit > 0 && is_on_screen && options.format.is_for_people() && shape == Shape::Rows;

        let writer = BarClearingWriter {
            destination,
            bar: is_on_screen.then_some(bar),
        };
        Printer {
            out: BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, writer),
            options,
            columns: outcome.reply.columns.clone(),
            shape,
            zone: settings.zone(),
            row_count: 0,
            max_printed_rows: if is_limited { limit } else { usize::MAX },
            page: Vec::new(),
            page_widths: vec![0; outcome.reply.columns.len()],
        }
    }

    /// Prints the whole result, and returns its count of rows.
    pub fn print(mut self, mut outcome: Outcome) -> Result<usize, PrintError> {
        // Nothing is printed for a statement that fails before its first row.
        let first_batch = outcome.next().transpose()?;

        let is_for_people = self.options.format.is_for_people();
        match (self.shape, first_batch) {
            (Shape::Echo, _) if self.omits_echo() => {}
            (Shape::Echo, Some(batch)) if is_for_people => self.print_echo(&batch)?,
            (Shape::Plan | Shape::Text | Shape::Json, Some(batch)) if is_for_people => {
                self.print_document(&batch)?
            }
            (_, first_batch) => self.print_rows(first_batch.map(Ok).into_iter().chain(outcome))?,
        }
        self.out.flush()?;
        Ok(self.row_count)
    }

    /// Whether to print nothing for a statement that at most repeats what it did. JSON has an
    /// array for every statement, even one without columns.
    fn omits_echo(&self) -> bool {
        match self.options.format {
            OutputFormat::Raw => true,
            OutputFormat::Json => false,
            _ => self.columns.is_empty(),
        }
    }

    /// Prints the result of a SET as `key = value`.
    fn print_echo(&mut self, batch: &RecordBatch) -> Result<(), PrintError> {
        let assignment = self.text_row(batch, 0)?.into_iter().flatten().join(" = ");
        writeln!(self.out, "{}", printable(&assignment))?;
        Ok(())
    }

    /// Prints a result that is one long text, such as a plan, without a table around it.
    fn print_document(&mut self, batch: &RecordBatch) -> Result<(), PrintError> {
        let text: String = self.text_row(batch, 0)?.into_iter().flatten().collect();
        let shown = if self.shape == Shape::Json
            && let Ok(document) = serde_json::from_str::<serde_json::Value>(&text)
        {
            format!("{document:#}")
        } else {
            match self.options.screen {
                Some(screen) if screen.has_colour && self.shape == Shape::Plan => {
                    highlight_plan(&printable_lines(&text))
                }
                Some(_) => printable_lines(&text),
                None => text,
            }
        };
        writeln!(self.out, "{shown}")?;
        Ok(())
    }

    fn print_rows(
        &mut self,
        mut batches: impl Iterator<Item = Result<RecordBatch, Error>>,
    ) -> Result<(), PrintError> {
        self.print_header()?;
        if let Err(failure) = batches.try_for_each(|batch| self.print_batch(&batch?)) {
            // The array is left open, but its line ends, so that the error starts on a new one.
            if self.options.format == OutputFormat::Json {
                writeln!(self.out)?;
            }
            return Err(failure);
        }
        self.print_footer()?;
        Ok(())
    }

    fn print_header(&mut self) -> io::Result<()> {
        let names: TextRow = self
            .columns
            .iter()
            .map(|(name, _)| Some(name.clone()))
            .collect();
        let has_header = self.options.has_header;
        match self.options.format {
            OutputFormat::Json => write!(self.out, "["),
            OutputFormat::Csv | OutputFormat::Tsv if has_header => self.print_row(names),
            OutputFormat::Markdown if has_header => {
                self.print_row(names)?;
                writeln!(self.out, "{}", markdown_delimiter_row(&self.columns))
            }
            _ => Ok(()),
        }
    }

    fn print_batch(&mut self, batch: &RecordBatch) -> Result<(), PrintError> {
        let room = self.max_printed_rows.saturating_sub(self.row_count);
        let printed_rows = batch.num_rows().min(room);
        if self.options.format == OutputFormat::Json {
            self.print_json_objects(batch, printed_rows)?;
        } else {
            for row in 0..printed_rows {
                self.print_row(self.text_row(batch, row)?)?;
                self.row_count += 1;
            }
        }
        self.row_count += batch.num_rows() - printed_rows;
        self.out.flush()?;
        Ok(())
    }

    /// Prints the first `rows` of a batch as elements of a JSON array.
    fn print_json_objects(&mut self, batch: &RecordBatch, rows: usize) -> Result<(), PrintError> {
        let keys = self
            .columns
            .iter()
            .map(|(name, _)| json_string(name))
            .collect_vec();
        let mut object = String::new();
        for row in 0..rows {
            object.clear();
            if self.row_count > 0 {
                object.push(',');
            }
            object.push('{');
            let columns = batch.columns().iter().zip(&self.columns);
            for (index, (array, (_, data_type))) in columns.enumerate() {
                if index > 0 {
                    object.push(',');
                }
                object.push_str(&keys[index]);
                object.push(':');
                write_json(&mut object, array, row, data_type, self.zone)?;
            }
            object.push('}');
            self.out.write_all(object.as_bytes())?;
            self.row_count += 1;
        }
        Ok(())
    }

    fn print_row(&mut self, row: TextRow) -> io::Result<()> {
        let line = match self.options.format {
            OutputFormat::Csv => join_fields(&row, ",", "", escape_csv),
            OutputFormat::Tsv => join_fields(&row, "\t", "NULL", escape_tsv),
            OutputFormat::Markdown => {
                format!("| {} |", join_fields(&row, " | ", "NULL", escape_markdown))
            }
            OutputFormat::Raw | OutputFormat::Json => {
                join_fields(&row, "\t", "NULL", str::to_owned)
            }
            OutputFormat::Vertical => self.layout().vertical_record(self.row_count + 1, &row),
            OutputFormat::Table => return self.add_to_page(row),
        };
        writeln!(self.out, "{line}")
    }

    fn add_to_page(&mut self, row: TextRow) -> io::Result<()> {
        let lengths = row
            .iter()
            .map(|value| value.as_ref().map_or(0, String::len));
        let widths = self.page_widths.iter().zip(lengths.clone());
        let cell_bytes = |(width, length): (&usize, usize)| {
            COPIES_OF_A_CELL * length.max(*width) + BYTES_PER_CELL
        };
        let page_bytes = self.page.len() * widths.map(cell_bytes).sum::<usize>();
        if self.page.len() == TABLE_PAGE_ROWS || page_bytes > TABLE_PAGE_BYTES {
            self.print_page()?;
        }
        for (width, length) in self.page_widths.iter_mut().zip(lengths) {
            *width = length.max(*width);
        }
        self.page.push(row);
        Ok(())
    }

    fn print_page(&mut self) -> io::Result<()> {
        let page = std::mem::take(&mut self.page);
        self.page_widths.fill(0);
        let table = self.layout().table(&page);
        if self.options.has_header || self.row_count > 0 {
            writeln!(self.out, "{}", table.text)?;
        }

        let shown = table.shown_columns;
        let all = self.columns.len();
        if shown < all {
            writeln!(
                self.out,
                "{shown} of {all} columns fit. To see all: format vertical"
            )?;
        }
        Ok(())
    }

    fn print_footer(&mut self) -> io::Result<()> {
        match self.options.format {
            OutputFormat::Json => writeln!(self.out, "]")?,
            OutputFormat::Table => self.print_page()?,
            _ => {}
        }

        if self.row_count > self.max_printed_rows {
            let shown = count_text(self.max_printed_rows as f64);
            let all = count_text(self.row_count as f64);
            let setting = settings::MAX_ROWS.name;
            writeln!(
                self.out,
                "The first {shown} of {all} rows. To see all: SET {setting} = 0;"
            )?;
        }
        Ok(())
    }

    fn layout(&self) -> RowLayout<'_> {
        RowLayout {
            columns: &self.columns,
            screen: self.options.screen,
            has_header: self.options.has_header,
            is_query: self.shape == Shape::Rows,
        }
    }

    fn text_row(&self, batch: &RecordBatch, row: usize) -> Result<TextRow, Error> {
        batch
            .columns()
            .iter()
            .zip(&self.columns)
            .map(|(array, (_, data_type))| value_text(array, row, data_type, self.zone))
            .collect()
    }
}

fn join_fields(row: &TextRow, separator: &str, null: &str, escape: fn(&str) -> String) -> String {
    let field = |value: &Option<String>| match value {
        Some(text) => escape(text),
        None => null.to_owned(),
    };
    row.iter().map(field).join(separator)
}

/// Quotes a field where it must. Quotes also tell the empty string from NULL, as they do in
/// Spark's own CSV files.
fn escape_csv(text: &str) -> String {
    if text.is_empty() || text.contains([',', '"', '\n', '\r']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text.to_owned()
    }
}

fn escape_tsv(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace('\t', "\\t")
        .replace('\n', "\\n")
        .replace('\r', "\\r")
}

/// Escapes text so that a Markdown renderer shows it as it is, in one cell.
fn escape_markdown(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' => escaped.push_str("<br>"),
            '\r' => {}
            '\\' | '|' | '<' | '&' | '*' | '`' | '[' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// The line under a Markdown table's header. It aligns numbers to the right.
fn markdown_delimiter_row(columns: &[(String, Type)]) -> String {
    let mut line = "|".to_owned();
    for (_, data_type) in columns {
        line += if data_type.is_numeric() {
            "---:|"
        } else {
            "---|"
        };
    }
    line
}
