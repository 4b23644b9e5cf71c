//! The options of a table, or of a function such as `from_csv`: those that every format has, and the
//! means for a format to read its own.

use itertools::Itertools;

use crate::base::error::{Error, Result, error};
use crate::base::schema::Properties;
use crate::base::types::time::Zone;

/// Names are Spark's, and match in any case.
#[derive(Clone, Default)]
pub struct Options {
    written: Properties,
    /// Whether the files of all folders below the location are read, without partitions.
    pub recursive: bool,
    /// A glob that the names of files must match.
    pub name_filter: Option<String>,
    /// The zone of times in text, in place of the session's.
    pub zone: Option<Zone>,
    /// The zone of times in the names of folders, in place of the session's.
    pub folder_zone: Option<Zone>,
    /// Whether a NULL is written even where it could be left out.
    pub writes_nulls: bool,
}

fn invalid(name: &str, expected: &str, text: &str) -> Error {
    error!(
        "INVALID_OPTION_VALUE",
        "The option `{name}` must be {expected}, not '{text}'."
    )
}

impl Options {
    /// The names of the options that say which files of a folder are read.
    pub const LISTING: &[&str] = &["recursiveFileLookup", "pathGlobFilter"];
    /// The names of the options that every table has.
    pub const ZONES: &[&str] = &["timeZone", "partitionTimeZone"];

    pub fn new(written: &Properties) -> Result<Options> {
        const A_ZONE: &str = "a zone such as Asia/Tokyo or +09:00";

        let mut options = Options {
            written: written.clone(),
            ..Options::default()
        };
        options.recursive = options.flag("recursiveFileLookup")?;
        options.name_filter = options.text("pathGlobFilter").map(str::to_owned);
        options.zone = options.parse("timeZone", A_ZONE, Zone::parse)?;
        let folder_zone = options.parse("partitionTimeZone", A_ZONE, Zone::parse)?;
        options.folder_zone = folder_zone.or(options.zone);
        Ok(options)
    }

    /// An option's value as it was written, if it was.
    pub fn text(&self, name: &str) -> Option<&str> {
        let mut entries = self.written.iter();
        let (_, value) = entries.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// Parses an option's value, if it has one. `expected` tells the user what `parse` accepts.
    pub fn parse<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.text(name) else {
            return Ok(None);
        };
        match parse(text) {
            Some(value) => Ok(Some(value)),
            None => Err(invalid(name, expected, text)),
        }
    }

    /// The meaning of an option whose value is one of some words.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(text) = self.text(name) else {
            return Ok(None);
        };
        for (word, meaning) in choices {
            if word.eq_ignore_ascii_case(text) {
                return Ok(Some(*meaning));
            }
        }
        let mut words = choices.iter().map(|(word, _)| format!("'{word}'"));
        Err(invalid(name, &words.join(" or "), text))
    }

    pub fn boolean(&self, name: &str) -> Result<Option<bool>> {
        self.parse(name, "true or false", |text| {
            text.to_lowercase().parse().ok()
        })
    }

    /// An option that is one character, if it is given. The empty string stands for no character.
    pub fn character(&self, name: &str) -> Result<Option<Option<u8>>> {
        let parse = |text: &str| match text.as_bytes() {
            [] => Some(None),
            b"\\t" => Some(Some(b'\t')),
            [b'\n' | b'\r'] => None,
            [character] => Some(Some(*character)),
            _ => None,
        };
        self.parse(name, "one ASCII character that ends no line", parse)
    }

    /// A boolean option that is false unless it is given.
    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.boolean(name)?.unwrap_or(false))
    }
}
