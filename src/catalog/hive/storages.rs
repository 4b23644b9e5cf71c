//! The parts of a storage descriptor, which a table and each of its partitions have.

use super::keys;
use super::thrift::Record;
use super::thrift::fields::{serde_info, storage};
use crate::base::error::{Error, Result, bail};
use crate::base::schema::Properties;
use crate::formats::Options;
use crate::storage::Location;
use crate::tables::hive::HiveFormat;
use crate::tables::{Provider, write_options};

/// The options by which Spark would read other rows, in lower case. A table with one is refused,
/// unless its format takes it.
const READING_OPTIONS: &[&str] = &[
    "allowbackslashescapinganycharacter",
    "allowcomments",
    "allownonnumericnumbers",
    "allownumericleadingzeros",
    "allowsinglequotes",
    "allowunquotedcontrolchars",
    "allowunquotedfieldnames",
    "avroschemaurl",
    "basepath",
    "chartoescapequoteescaping",
    "enabledatetimeparsingfallback",
    "enablestableidentifiersforuniontype",
    "ignoreextension",
    "linesep",
    "locale",
    "modifiedafter",
    "modifiedbefore",
    "nanvalue",
    "negativeinf",
    "positionalfieldmatching",
    "positiveinf",
    "recursivefieldmaxdepth",
    "singlevariantcolumn",
    "timestampasof",
    "unescapedquotehandling",
    "versionasof",
];

/// An option with this in its name has files encrypted, which ours would not be.
const ENCRYPTION: &str = "crypt";

/// Parses a location of the metastore's, which is never relative to the working folder.
pub fn parse_location(written: &str) -> Result<Location> {
    if !written.starts_with('/') && !written.contains(":/") {
        bail!(
            "INVALID_LOCATION",
            "The metastore gives the location '{written}', which is not an absolute one."
        );
    }
    Location::parse(written)
}

pub fn read_format(descriptor: &Record) -> HiveFormat {
    let no_serde = Record::new();
    let serde = descriptor.record(storage::SERDE).unwrap_or(&no_serde);
    let class = |record: &Record, field| record.text(field).unwrap_or_default().to_owned();
    HiveFormat {
        serde: class(serde, serde_info::CLASS),
        input_format: class(descriptor, storage::INPUT_FORMAT),
        output_format: class(descriptor, storage::OUTPUT_FORMAT),
        properties: serde.properties(serde_info::PARAMETERS),
    }
}

/// Leaves only a data source table's options among its serde's properties, and returns its path.
pub fn take_path(properties: &mut Properties) -> Option<String> {
    properties.remove(keys::SERIALIZATION_FORMAT);
    let paths = properties.extract_if(.., |key, _| key.eq_ignore_ascii_case(keys::PATH));
    paths.last().map(|(_, path)| path)
}

pub fn data_source(name: &str) -> Result<Provider> {
    let found = Provider::find(name)?;
    found.ok_or_else(|| Error::unsupported(format_args!("the data source {name}")))
}

/// The options that matter to costql. Spark stores all that a job gave its writer, and ignores those
/// that it does not know.
pub fn options_in_effect(provider: Provider, options: &Properties) -> Properties {
    let matters = |key: &str| {
        let is_among = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(key));
        let is_taken = is_among(Options::LISTING)
            || is_among(write_options::NAMES)
            || provider.file_format().takes_option(key);
        is_among(Options::ZONES)
            || is_among(READING_OPTIONS)
            || key.to_lowercase().contains(ENCRYPTION)
            || (is_taken && !provider.has_log())
    };
    let mut options = options.clone();
    options.retain(|key, _| matters(key));
    options
}
