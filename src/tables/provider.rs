//! What follows USING: a file format, or a table format that keeps a log.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::format::LogFormat;
use super::hive::serde_providers;
use super::{Sources, delta, write_options};
use crate::base::error::{Error, Result, did_you_mean, error};
use crate::base::schema::Properties;
use crate::formats::{FILE_FORMATS, FileFormat, Options};
use crate::storage::Location;

/// The table formats that USING can name.
pub(super) const LOG_FORMATS: &[&dyn LogFormat] = &[&delta::Delta];

/// Spark's other data sources, which are refused by name unless they are registered.
const UNSUPPORTED: &[&str] = &["iceberg", "hudi", "jdbc", "xml"];

/// The packages and classes by which a script may name a data source, in lower case.
const LONG_NAMES: &[(&str, &str)] = &[
    ("com.databricks.spark.avro", "avro"),
    ("com.databricks.spark.csv", "csv"),
    ("org.apache.spark.sql.avro", "avro"),
    ("org.apache.spark.sql.avro.avrofileformat", "avro"),
    (
        "org.apache.spark.sql.execution.datasources.csv.csvfileformat",
        "csv",
    ),
    ("org.apache.spark.sql.execution.datasources.json", "json"),
    (
        "org.apache.spark.sql.execution.datasources.json.jsonfileformat",
        "json",
    ),
    ("org.apache.spark.sql.execution.datasources.orc", "orc"),
    (
        "org.apache.spark.sql.execution.datasources.orc.orcfileformat",
        "orc",
    ),
    (
        "org.apache.spark.sql.execution.datasources.parquet",
        "parquet",
    ),
    (
        "org.apache.spark.sql.execution.datasources.parquet.parquetfileformat",
        "parquet",
    ),
    (
        "org.apache.spark.sql.execution.datasources.text.textfileformat",
        "text",
    ),
    ("org.apache.spark.sql.hive.orc", "orc"),
    ("org.apache.spark.sql.jdbc", "jdbc"),
    ("org.apache.spark.sql.json", "json"),
    ("org.apache.spark.sql.parquet", "parquet"),
];

/// A table's data source. It is stored as its name.
#[derive(Clone, Copy)]
pub enum Provider {
    /// Plain files in a folder.
    Files(&'static dyn FileFormat),
    Log(&'static dyn LogFormat),
}

/// The provider of a table that names none.
impl Default for Provider {
    fn default() -> Provider {
        Provider::Files(FILE_FORMATS[0])
    }
}

impl Provider {
    fn all() -> impl Iterator<Item = Provider> {
        let files = FILE_FORMATS.iter().copied().map(Provider::Files);
        files.chain(LOG_FORMATS.iter().copied().map(Provider::Log))
    }

    /// The names of all, as in `parquet, csv and json`.
    fn all_names() -> String {
        let mut names = Provider::all().map(Provider::name).collect_vec();
        let last = names.pop().unwrap_or_default();
        format!("{} and {last}", names.join(", "))
    }

    /// The provider of a name, or `None` if that is no data source even in Spark.
    pub fn find(name: &str) -> Result<Option<Provider>> {
        let name = name.to_lowercase();
        let long_name = name.strip_suffix(".defaultsource").unwrap_or(&name);
        let known = LONG_NAMES.iter().find(|(long, _)| *long == long_name);
        let name = known.map_or(name.as_str(), |(_, short)| short);
        let found = Provider::all().find(|provider| provider.name() == name);
        if found.is_none() && UNSUPPORTED.contains(&name) {
            return Err(Error::unsupported(format_args!(
                "{name} tables. It reads {}",
                Provider::all_names()
            )));
        }
        Ok(found)
    }

    pub fn named(name: &str) -> Result<Provider> {
        Provider::find(name)?.ok_or_else(|| {
            error!(
                "DATA_SOURCE_NOT_FOUND",
                "There is no data source `{name}`. costql reads {}.",
                Provider::all_names()
            )
        })
    }

    /// The provider whose log lies at a location, if any does.
    pub fn of_log_at(location: &Location, sources: &Sources) -> Option<Provider> {
        let mut formats = LOG_FORMATS.iter().copied();
        let found = formats.find(|format| format.has_log_at(location, sources));
        found.map(Provider::Log)
    }

    pub fn name(self) -> &'static str {
        match self {
            Provider::Files(format) => format.name(),
            Provider::Log(format) => format.name(),
        }
    }

    /// The format of the files that hold the rows.
    pub fn file_format(self) -> &'static dyn FileFormat {
        match self {
            Provider::Files(format) => format,
            Provider::Log(format) => format.file_format(),
        }
    }

    /// Whether a log says what the table's columns and files are, at each of its versions.
    pub fn has_log(self) -> bool {
        matches!(self, Provider::Log(_))
    }

    /// Refuses CREATE TABLE for a table that does not exist yet, or that is to be given rows.
    pub fn check_new_table(self) -> Result<()> {
        match self {
            Provider::Files(_) => Ok(()),
            Provider::Log(format) => format.check_new_table(),
        }
    }

    /// Checks and parses a table's OPTIONS. One that is not known is refused, since ignoring it
    /// could change what is read.
    pub fn parse_options(self, written: &Properties) -> Result<Options> {
        let known = match self {
            Provider::Files(format) => {
                let own = format.option_names();
                [Options::LISTING, Options::ZONES, write_options::NAMES, &own].concat()
            }
            Provider::Log(_) => Options::ZONES.to_vec(),
        };
        for (key, value) in written {
            let is_known = known.iter().any(|name| name.eq_ignore_ascii_case(key));
            let is_accepted = match self {
                Provider::Files(format) => {
                    format.takes_option(key) || format.ignores_option(key, value)
                }
                Provider::Log(_) => false,
            };
            if !is_known && !is_accepted {
                return Err(self.unknown_option(key, &known));
            }
        }

        let options = Options::new(written)?;
        write_options::check(&options)?;
        self.file_format().check_options(&options)?;
        Ok(options)
    }

    fn unknown_option(self, key: &str, known: &[&str]) -> Error {
        let error = Error::unsupported(format_args!("the {} option `{key}`", self.name()));
        if self.has_log() {
            return error.with_note("For an earlier version, write VERSION AS OF in the query.");
        }
        let nearest = did_you_mean(key, known.iter().copied());
        error.with_note(format_args!("It has {}.{nearest}", known.join(", ")))
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Provider {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Provider {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let mut stored = Provider::all().chain(serde_providers());
        let found = stored.find(|provider| provider.name() == name);
        found.ok_or_else(|| {
            let known = Provider::all().map(|provider| format!("`{}`", provider.name()));
            let known = known.format(", ");
            serde::de::Error::custom(format!("unknown variant `{name}`, expected one of {known}"))
        })
    }
}
