//! Lays rows out for people: as a table that fits the screen, or with one field on each line.

use comfy_table::{Attribute, Cell, CellAlignment, ColumnConstraint, Row, Table, Width};
use console::{Alignment, measure_text_width, pad_str, truncate_str};
use itertools::Itertools;

use super::screen::Screen;
use crate::base::types::Type;

/// A text column is narrowed to no less than this. If the table is still too wide, its last
/// columns are left out.
const MIN_TEXT_WIDTH: usize = 16;
/// In a table of more than [`FEW_COLUMNS`], a name widens its column to no more than this.
const MAX_NAME_WIDTH: usize = 2 * MIN_TEXT_WIDTH;
/// In a table of so few columns, each name may take an equal share of the screen.
const FEW_COLUMNS: usize = 3;

/// The spaces on the two sides of a value.
const PADDING_WIDTH: usize = 2;
/// The vertical line at the table's left edge, and the one after each column.
const BORDER_WIDTH: usize = 1;
/// What each column takes beyond the width of its values.
const COLUMN_OVERHEAD: usize = PADDING_WIDTH + BORDER_WIDTH;

/// The characters of Spark's borders, in the order that `comfy_table` wants them.
const SPARK_BORDERS: &str = "||--+-++|    ++++++";

/// The values of a row as text, with `None` for NULL.
pub type TextRow = Vec<Option<String>>;

/// What decides how the rows of a result are laid out.
#[derive(Clone, Copy)]
pub struct RowLayout<'a> {
    pub columns: &'a [(String, Type)],
    pub screen: Option<Screen>,
    pub has_header: bool,
    /// Whether the rows are the user's data, as opposed to a listing such as DESC's.
    pub is_query: bool,
}

pub struct RenderedTable {
    pub text: String,
    /// How many of the columns fit the screen.
    pub shown_columns: usize,
}

/// Escapes the characters with which data could move the cursor, restyle the terminal or reverse
/// the direction of a line.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        let sets_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || sets_direction {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Like [`printable`], but keeps line breaks.
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).join("\n")
}

impl RowLayout<'_> {
    pub fn table(&self, rows: &[TextRow]) -> RenderedTable {
        let names = self.printable_names();
        let values: Vec<Vec<String>> = rows
            .iter()
            .map(|row| row.iter().map(|value| self.value_text(value)).collect())
            .collect();

        // Away from a screen there are no widths, and nothing is cut.
        let widths = self.screen.map(|screen| {
            let natural_widths = self.natural_widths(&names, &values, screen.width);
            self.fit_widths(&natural_widths, screen.width)
        });
        let shown_columns = widths.as_ref().map_or(names.len(), Vec::len);
        let new_cell = |text: &str, column: usize| match &widths {
            Some(widths) if self.is_query => Cell::new(truncate_str(text, widths[column], "…")),
            // A listing wraps, since all of it matters.
            _ => Cell::new(text),
        };

        let mut table = self.empty_table();
        if self.has_header {
            let header = (0..shown_columns)
                .map(|column| new_cell(&names[column], column).add_attribute(Attribute::Bold));
            table.set_header(header);
        }
        for (row, texts) in rows.iter().zip(&values) {
            let cells = (0..shown_columns).map(|column| {
                let cell = new_cell(&texts[column], column).set_alignment(self.alignment(column));
                match row[column] {
                    Some(_) => cell,
                    None => cell.add_attribute(Attribute::Dim),
                }
            });
            table.add_row(Row::from(cells));
        }
        table.set_constraints(widths.iter().flatten().copied().map(fixed_width));

        RenderedTable {
            text: table.to_string(),
            shown_columns,
        }
    }

    /// A row with one field on each line, and no value cut. `number` counts from 1.
    pub fn vertical_record(&self, number: usize, row: &TextRow) -> String {
        let names = self.printable_names();
        let name_width = widest(names.iter().map(String::as_str));
        let fields = names.iter().zip(row).map(|(name, value)| {
            let padded_name = pad_str(name, name_width, Alignment::Left, None);
            format!("{padded_name} | {}", self.value_text(value))
        });
        format!("-- row {number} --\n{}", fields.format("\n"))
    }

    fn printable_names(&self) -> Vec<String> {
        self.columns
            .iter()
            .map(|(name, _)| printable(name))
            .collect()
    }

    fn value_text(&self, value: &Option<String>) -> String {
        match value.as_deref() {
            None => "NULL".to_owned(),
            Some(text) if !self.is_query => printable_lines(text),
            Some("NULL") => "'NULL'".to_owned(),
            Some(text) => printable(text),
        }
    }

    fn empty_table(&self) -> Table {
        let mut table = Table::new();
        table.load_preset(SPARK_BORDERS).force_no_tty();
        if self.screen.is_some_and(|screen| screen.has_colour) {
            table.enforce_styling();
        }
        table
    }

    fn alignment(&self, column: usize) -> CellAlignment {
        let (_, data_type) = &self.columns[column];
        if data_type.is_numeric() {
            CellAlignment::Right
        } else {
            CellAlignment::Left
        }
    }

    /// The width that each column needs for its values. A long name, such as a window function's,
    /// widens its column only so far.
    fn natural_widths(
        &self,
        names: &[String],
        values: &[Vec<String>],
        screen_width: usize,
    ) -> Vec<usize> {
        let mut widths = Vec::new();
        for (column, name) in names.iter().enumerate() {
            let max_name_width = if names.len() > FEW_COLUMNS {
                MAX_NAME_WIDTH
            } else {
                screen_width / names.len() - COLUMN_OVERHEAD - BORDER_WIDTH
            };
            let name_width = measure_text_width(name).min(max_name_width);
            let value_width = widest(values.iter().flat_map(|row| row[column].lines()));
            widths.push(value_width.max(name_width));
        }
        widths
    }

    /// The widths of the columns that are shown. Those are as many as fit with their text at its
    /// narrowest, and at least one. The text columns then grow equally into the room that is left.
    fn fit_widths(&self, natural_widths: &[usize], screen_width: usize) -> Vec<usize> {
        let narrowest = self.cap_text_widths(natural_widths, MIN_TEXT_WIDTH);
        let fitting_columns = (1..=narrowest.len())
            .take_while(|count| table_width(&narrowest[..*count]) <= screen_width)
            .count();
        let shown_columns = fitting_columns.max(1).min(natural_widths.len());
        let shown_widths = &natural_widths[..shown_columns];

        for cap in (MIN_TEXT_WIDTH..screen_width).rev() {
            let widths = self.cap_text_widths(shown_widths, cap);
            if table_width(&widths) <= screen_width {
                return widths;
            }
        }
        self.cap_text_widths(shown_widths, MIN_TEXT_WIDTH)
    }

    /// Narrows strings, binaries and nested values to `cap`. Numbers and times are never cut.
    fn cap_text_widths(&self, widths: &[usize], cap: usize) -> Vec<usize> {
        let mut capped = widths.to_vec();
        for (width, (_, data_type)) in capped.iter_mut().zip(self.columns) {
            if data_type.is_nested()
                || matches!(data_type, Type::String | Type::Binary | Type::Variant)
            {
                *width = cap.min(*width);
            }
        }
        capped
    }
}

fn widest<'a>(lines: impl Iterator<Item = &'a str>) -> usize {
    lines.map(measure_text_width).max().unwrap_or(0)
}

fn table_width(column_widths: &[usize]) -> usize {
    BORDER_WIDTH + column_widths.iter().sum::<usize>() + column_widths.len() * COLUMN_OVERHEAD
}

fn fixed_width(value_width: usize) -> ColumnConstraint {
    ColumnConstraint::Absolute(Width::Fixed((value_width + PADDING_WIDTH) as u16))
}
