//! The bytes that part the values of LazySimpleSerDe and MultiDelimitSerDe.
//!
//! Each level of nesting has a delimiter of its own. A row is level 0. An array or a struct takes
//! the next level, and a map takes two: one between its entries, and one after each key.

use itertools::chain;
use memchr::{memchr, memmem};

use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::formats::Options;

const MORE_LEVELS: &str = "hive.serialization.extend.nesting.levels";
const ALL_LEVELS: &str = "hive.serialization.extend.additional.nesting.levels";
const LAST_TAKES_REST: &str = "serialization.last.column.takes.rest";

pub const PROPERTIES: &[&str] = &[
    "field.delim",
    "serialization.format",
    "collection.delim",
    // Hive spelled it so until version 3, and Spark does still.
    "colelction.delim",
    "mapkey.delim",
    "escape.delim",
    "serialization.null.format",
    LAST_TAKES_REST,
    MORE_LEVELS,
    ALL_LEVELS,
];

pub struct Delimiters {
    /// The delimiter of each level.
    pub levels: Vec<u8>,
    /// What MultiDelimitSerDe has in place of the first level's.
    pub long_field_delimiter: Option<Vec<u8>>,
    pub escape: Option<u8>,
    pub null_text: Vec<u8>,
    /// Whether the last column reaches to the end of the line.
    pub last_takes_rest: bool,
}

/// The byte that a property names: by its number, or else as its first character.
fn byte_of(text: Option<&str>, default: u8) -> u8 {
    let text = text.unwrap_or_default();
    match (text.parse::<i8>(), text.encode_utf16().next()) {
        (Ok(number), _) => number as u8,
        (_, Some(unit)) => unit as u8,
        _ => default,
    }
}

/// How many levels the values of a type take.
fn depth(data_type: &Type) -> usize {
    match data_type {
        Type::Array(element) => 1 + depth(element),
        Type::Map(_, value) => 2 + depth(value),
        Type::Struct(fields) => {
            1 + fields
                .iter()
                .map(|(_, field)| depth(field))
                .max()
                .unwrap_or(0)
        }
        _ => 0,
    }
}

impl Delimiters {
    pub fn new(options: &Options) -> Result<Delimiters> {
        let either = |first, second| options.text(first).or(options.text(second));
        let named = [
            byte_of(either("field.delim", "serialization.format"), 1),
            byte_of(either("colelction.delim", "collection.delim"), 2),
            byte_of(options.text("mapkey.delim"), 3),
        ];
        let level_count = if options.flag(ALL_LEVELS)? {
            usize::MAX
        } else if options.flag(MORE_LEVELS)? {
            24
        } else {
            8
        };
        // These leave out the tab, the line ends, the form feed and ESC.
        let levels = chain!(named, 4..=8, [11], 14..=26, 28..=31, 128..=255);
        let escape = options.text("escape.delim");
        let null_text = options.text("serialization.null.format").unwrap_or("\\N");
        Ok(Delimiters {
            levels: levels.take(level_count).collect(),
            long_field_delimiter: None,
            escape: escape.map(|text| byte_of(Some(text), b'\\')),
            null_text: null_text.into(),
            last_takes_rest: options.flag(LAST_TAKES_REST)?,
        })
    }

    pub fn with_long_field_delimiter(options: &Options) -> Result<Delimiters> {
        let Some(delimiter) = options.text("field.delim").filter(|text| !text.is_empty()) else {
            bail!(
                "INVALID_OPTION_VALUE",
                "MultiDelimitSerDe needs the property 'field.delim'."
            );
        };
        Ok(Delimiters {
            long_field_delimiter: Some(delimiter.into()),
            ..Delimiters::new(options)?
        })
    }

    pub fn check_nesting(&self, name: &str, data_type: &Type) -> Result<()> {
        if depth(data_type) >= self.levels.len() {
            bail!(
                "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE",
                "`{name}` is nested too deeply for the serde's {} delimiters. The property \
                 '{ALL_LEVELS}' = 'true' gives it the most that it can have.",
                self.levels.len()
            );
        }
        Ok(())
    }

    /// The delimiter of a level.
    pub fn at(&self, level: usize) -> &[u8] {
        match &self.long_field_delimiter {
            Some(delimiter) if level == 0 => delimiter,
            _ => std::slice::from_ref(&self.levels[level]),
        }
    }

    /// Cuts `text` at the first delimiter of a level that is not escaped. Without one, there is no
    /// second part.
    pub fn cut<'a>(&self, text: &'a [u8], level: usize) -> (&'a [u8], Option<&'a [u8]>) {
        let delimiter = self.at(level);
        let position = match (delimiter, self.escape) {
            ([byte], None) => memchr(*byte, text),
            (_, None) => memmem::find(text, delimiter),
            (_, Some(escape)) => find_unescaped(text, delimiter, escape),
        };
        match position {
            Some(position) => (&text[..position], Some(&text[position + delimiter.len()..])),
            None => (text, None),
        }
    }
}

fn find_unescaped(text: &[u8], delimiter: &[u8], escape: u8) -> Option<usize> {
    let mut position = 0;
    while position < text.len() {
        if text[position..].starts_with(delimiter) {
            return Some(position);
        }
        position += if text[position] == escape { 2 } else { 1 };
    }
    None
}
