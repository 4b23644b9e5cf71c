//! Results in each format.

use std::io::{self, BufWriter, Write};

use comfy_table::{Cell, CellAlignment, ContentArrangement, Table};
use datafusion::arrow::array::RecordBatch;
use itertools::Itertools;

use crate::commands::Shape;
use crate::types::Type;
use crate::types::text::{cell_text, json_string, write_json};
use crate::types::time::Zone;
use crate::{Error, Outcome};

/// A table is laid out this many rows at a time, so that a huge result needs little memory.
const TABLE_PAGE_ROWS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Tsv,
    Json,
    Markdown,
    Raw,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Statement(#[from] Error),
    #[error(transparent)]
    Output(#[from] io::Error),
}

type Cells = Vec<Option<String>>;

struct Printer {
    out: BufWriter<io::StdoutLock<'static>>,
    columns: Vec<(String, Type)>,
    format: Format,
    has_header: bool,
    zone: Zone,
    rows: usize,
    /// Rows that wait to be laid out as a table.
    page: Vec<Cells>,
}

/// Returns the count of rows, if the result is a query's.
pub fn print(mut outcome: Outcome, format: Format, has_header: bool, zone: Zone) -> Result<Option<usize>, Failure> {
    let (shape, columns) = (outcome.reply.shape, outcome.reply.columns.clone());
    let mut printer = Printer {
        out: BufWriter::with_capacity(1 << 16, io::stdout().lock()),
        columns,
        format,
        has_header,
        zone,
        rows: 0,
        page: Vec::new(),
    };
    // Nothing is printed for a statement that fails before its first row.
    let first = outcome.next().transpose()?;
    match (format, shape) {
        (Format::Raw | Format::Table, Shape::Echo) if format == Format::Raw || printer.columns.is_empty() => {}
        (Format::Table, Shape::Echo) if let Some(batch) = &first => {
            let cells = printer.cells(batch, 0)?;
            writeln!(printer.out, "{}", printable(&cells.into_iter().flatten().join(" = ")))?;
        }
        (Format::Table, Shape::Text | Shape::Json) => {
            first.iter().try_for_each(|batch| printer.document(batch, shape))?
        }
        _ if printer.columns.is_empty() && format != Format::Json && shape == Shape::Echo => {}
        _ => {
            printer.start()?;
            let printed = first.map(Ok).into_iter().chain(outcome).try_for_each(|batch| printer.batch(&batch?));
            if printed.is_err() && format == Format::Json {
                writeln!(printer.out)?;
            }
            printed?;
            printer.finish()?;
        }
    }
    printer.out.flush()?;
    Ok((shape == Shape::Rows).then_some(printer.rows))
}

/// Keeps data from moving the cursor or restyling the terminal.
fn printable(text: &str) -> String {
    text.chars()
        .map(|character| {
            if character.is_control() && character != '\n' {
                character.escape_default().to_string()
            } else {
                character.to_string()
            }
        })
        .collect()
}

impl Printer {
    fn cells(&self, batch: &RecordBatch, row: usize) -> Result<Cells, Error> {
        batch
            .columns()
            .iter()
            .zip(&self.columns)
            .map(|(array, (_, data_type))| cell_text(array, row, data_type, self.zone))
            .collect()
    }

    fn document(&mut self, batch: &RecordBatch, shape: Shape) -> Result<(), Failure> {
        let text: String = self.cells(batch, 0)?.into_iter().flatten().collect();
        let indented = serde_json::from_str::<serde_json::Value>(&text)
            .ok()
            .filter(|_| shape == Shape::Json)
            .map(|document| format!("{document:#}"));
        Ok(writeln!(self.out, "{}", printable(&indented.unwrap_or(text)))?)
    }

    fn start(&mut self) -> io::Result<()> {
        let names = self.columns.iter().map(|(name, _)| Some(name.clone())).collect();
        match self.format {
            Format::Json => write!(self.out, "["),
            Format::Csv | Format::Tsv if self.has_header => self.line(names),
            Format::Markdown if self.has_header => {
                self.line(names)?;
                writeln!(
                    self.out,
                    "|{}",
                    self.columns
                        .iter()
                        .map(|(_, data_type)| if data_type.is_numeric() { "---:|" } else { "---|" })
                        .join("")
                )
            }
            _ => Ok(()),
        }
    }

    fn batch(&mut self, batch: &RecordBatch) -> Result<(), Failure> {
        let (keys, mut text) = (self.columns.iter().map(|(name, _)| json_string(name)).collect_vec(), String::new());
        for row in 0..batch.num_rows() {
            if self.format == Format::Json {
                text.replace_range(.., if self.rows == 0 { "{" } else { ",{" });
                for (position, (array, (_, data_type))) in batch.columns().iter().zip(&self.columns).enumerate() {
                    text.extend([if position == 0 { "" } else { "," }, &keys[position], ":"]);
                    write_json(&mut text, array, row, data_type, self.zone)?;
                }
                write!(self.out, "{text}}}")?;
            } else {
                self.line(self.cells(batch, row)?)?;
            }
            self.rows += 1;
        }
        Ok(self.out.flush()?)
    }

    fn line(&mut self, cells: Cells) -> io::Result<()> {
        let joined = |separator: &str, null: &str, escape: fn(&str) -> String| {
            cells.iter().map(|cell| cell.as_deref().map_or(null.to_owned(), escape)).join(separator)
        };
        let line = match self.format {
            // Quotes tell the empty string from NULL, as in Spark's own CSV files.
            Format::Csv => joined(",", "", |text| {
                if text.is_empty() || text.contains([',', '"', '\n', '\r']) {
                    format!("\"{}\"", text.replace('"', "\"\""))
                } else {
                    text.to_owned()
                }
            }),
            Format::Tsv => joined("\t", "NULL", |text| {
                text.replace('\\', "\\\\").replace('\t', "\\t").replace('\n', "\\n").replace('\r', "\\r")
            }),
            Format::Markdown => format!("| {} |", joined(" | ", "NULL", markdown)),
            Format::Raw | Format::Json => joined("\t", "NULL", str::to_owned),
            Format::Table => {
                if self.page.len() == TABLE_PAGE_ROWS {
                    self.table()?;
                }
                self.page.push(cells);
                return Ok(());
            }
        };
        writeln!(self.out, "{line}")
    }

    fn table(&mut self) -> io::Result<()> {
        let mut table = Table::new();
        table.load_preset("||--+-++|    ++++++").set_content_arrangement(ContentArrangement::Dynamic);
        let cell = |(text, (_, data_type)): (Option<String>, &(String, Type))| {
            Cell::new(printable(text.as_deref().unwrap_or("NULL"))).set_alignment(if data_type.is_numeric() {
                CellAlignment::Right
            } else {
                CellAlignment::Left
            })
        };
        if self.has_header {
            table.set_header(self.columns.iter().map(|(name, _)| printable(name)));
        }
        table.add_rows(self.page.drain(..).map(|cells| cells.into_iter().zip(&self.columns).map(cell)));
        if self.has_header || self.rows > 0 { writeln!(self.out, "{table}") } else { Ok(()) }
    }

    fn finish(&mut self) -> io::Result<()> {
        match self.format {
            Format::Json => writeln!(self.out, "]"),
            Format::Table => self.table(),
            _ => Ok(()),
        }
    }
}

/// Text that a renderer shows as it is.
fn markdown(text: &str) -> String {
    let escaped = |character: char| match character {
        '\n' => "<br>".to_owned(),
        '\r' => String::new(),
        '\\' | '|' | '<' | '&' | '*' | '`' | '[' => format!("\\{character}"),
        _ => character.to_string(),
    };
    text.chars().map(escaped).collect()
}
