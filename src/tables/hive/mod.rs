//! Hive's description of a table's files, and the one mapping from that to our storage.
//!
//! A metastore records three Java classes and the serde's properties: a [`HiveFormat`].
//! [`Storage::follow_hive_format`] finds the provider and the options that read the same rows.
//! [`clauses`] makes a format from what a statement says.

mod clauses;

use serde::{Deserialize, Serialize};

use super::{Provider, Storage};
use crate::base::error::{Error, Result};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::base::types::{Type, same_name};
use crate::formats::{Avro, FileFormat, Options, Serde};
pub use clauses::{HiveClauses, RowFormat, StoredAs};

/// It is part of the warehouse's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HiveFormat {
    pub serde: String,
    pub input_format: String,
    pub output_format: String,
    /// The serde's properties, including those that mean nothing to it.
    pub properties: Properties,
}

/// A kind of file that STORED AS can name. In each list of classes, the first is the usual one.
struct Container {
    name: &'static str,
    input_formats: &'static [&'static str],
    output_formats: &'static [&'static str],
    serdes: &'static [&'static str],
}

const LAZY_SIMPLE: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
const HIVE_JSON: &str = "org.apache.hadoop.hive.serde2.JsonSerDe";

/// Text has any of [`TEXT_SERDES`]. Each other container is the provider of its name.
const TEXT: Container = Container {
    name: "textfile",
    input_formats: &["org.apache.hadoop.mapred.TextInputFormat"],
    output_formats: &[
        "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
        "org.apache.hadoop.hive.ql.io.IgnoreKeyTextOutputFormat",
        "org.apache.hadoop.mapred.TextOutputFormat",
    ],
    serdes: &[LAZY_SIMPLE],
};

const CONTAINERS: [Container; 4] = [
    TEXT,
    Container {
        name: "parquet",
        input_formats: &[
            "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
            "parquet.hive.DeprecatedParquetInputFormat",
        ],
        output_formats: &[
            "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
            "parquet.hive.DeprecatedParquetOutputFormat",
        ],
        serdes: &[
            "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
            "parquet.hive.serde.ParquetHiveSerDe",
        ],
    },
    Container {
        name: "orc",
        input_formats: &["org.apache.hadoop.hive.ql.io.orc.OrcInputFormat"],
        output_formats: &["org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat"],
        serdes: &["org.apache.hadoop.hive.ql.io.orc.OrcSerde"],
    },
    Container {
        name: "avro",
        input_formats: &["org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat"],
        output_formats: &["org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat"],
        serdes: &["org.apache.hadoop.hive.serde2.avro.AvroSerDe"],
    },
];

static TEXT_SERDES: [(&str, Serde); 9] = [
    (LAZY_SIMPLE, Serde::LazySimple),
    ("org.apache.hadoop.hive.serde2.OpenCSVSerde", Serde::OpenCsv),
    (HIVE_JSON, Serde::Json),
    ("org.apache.hive.hcatalog.data.JsonSerDe", Serde::Json),
    ("org.openx.data.jsonserde.JsonSerDe", Serde::Json),
    ("org.apache.hadoop.hive.serde2.RegexSerDe", Serde::Regex),
    (
        "org.apache.hadoop.hive.contrib.serde2.RegexSerDe",
        Serde::Regex,
    ),
    (
        "org.apache.hadoop.hive.serde2.MultiDelimitSerDe",
        Serde::MultiDelimit,
    ),
    (
        "org.apache.hadoop.hive.contrib.serde2.MultiDelimitSerDe",
        Serde::MultiDelimit,
    ),
];

/// The providers that only a serde can name.
pub(super) fn serde_providers() -> impl Iterator<Item = Provider> {
    TEXT_SERDES.iter().map(|(_, serde)| Provider::Files(serde))
}

impl Container {
    fn with_input_format(class: &str) -> Result<&'static Container> {
        let mut containers = CONTAINERS.iter();
        let found = containers.find(|container| container.input_formats.contains(&class));
        found.ok_or_else(|| {
            Error::unsupported(format_args!(
                "the input format {class}. It reads Hive's text, Parquet, ORC and Avro files"
            ))
        })
    }

    fn usual_format(&self) -> HiveFormat {
        HiveFormat {
            serde: self.serdes[0].to_owned(),
            input_format: self.input_formats[0].to_owned(),
            output_format: self.output_formats[0].to_owned(),
            properties: Properties::new(),
        }
    }
}

impl HiveFormat {
    /// The classes with which Hive reads the files of a data source, if it has any.
    pub fn of_provider(provider: Provider) -> Option<HiveFormat> {
        let mut containers = CONTAINERS.iter();
        let found = containers.find(|container| container.name == provider.name());
        found.map(Container::usual_format)
    }

    /// The name after STORED AS that stands for its input and output formats, and the serde that
    /// this name implies.
    pub fn short_name(&self) -> Result<(&'static str, &'static str)> {
        let container = Container::with_input_format(&self.input_format)?;
        Ok((container.name, container.serdes[0]))
    }

    fn text_serde(&self) -> Option<&'static Serde> {
        let (_, serde) = TEXT_SERDES.iter().find(|(class, _)| *class == self.serde)?;
        Some(serde)
    }

    fn provider(&self) -> Result<Provider> {
        let container = Container::with_input_format(&self.input_format)?;
        if !container
            .output_formats
            .contains(&self.output_format.as_str())
        {
            return Err(Error::unsupported(format_args!(
                "the output format {} with the input format {}",
                self.output_format, self.input_format
            )));
        }
        match self.text_serde() {
            Some(serde) if container.name == TEXT.name => Ok(Provider::Files(serde)),
            None if container.serdes.contains(&self.serde.as_str()) => {
                Provider::named(container.name)
            }
            _ => Err(Error::unsupported(format_args!(
                "the serde {} in a table that is STORED AS {}",
                self.serde,
                container.name.to_uppercase()
            ))),
        }
    }

    /// The properties that `format` takes. As in Hive, the table's count too, and come first.
    fn options(&self, format: &dyn FileFormat, table_properties: &Properties) -> Properties {
        let is_common = |key: &str| {
            let mut names = Options::LISTING.iter().chain(Options::ZONES);
            names.any(|name| name.eq_ignore_ascii_case(key))
        };
        let mut options = self.properties.clone();
        options.insert(Avro::HIVE_OPTION.to_owned(), true.to_string());
        options.retain(|key, _| is_common(key) || format.takes_option(key));
        for (key, value) in table_properties {
            if format.takes_option(key) {
                options.insert(key.clone(), value.clone());
            }
        }
        options
    }
}

impl Storage {
    /// Sets the provider and the options from the table's Hive format, if it has one. It must be
    /// called again whenever that or the table's properties change.
    pub fn follow_hive_format(&mut self, table_properties: &Properties) -> Result<()> {
        if let Some(hive) = &self.hive_format {
            self.provider = hive.provider()?;
            self.options = hive.options(self.provider.file_format(), table_properties);
        }
        self.parse_options().map(drop)
    }

    /// Lets the serde have its say on a table's `columns`. As in Hive, a schema among its properties
    /// takes the place of the data columns. One that agrees with its field stays as it was declared.
    pub fn impose_serde_columns(&self, columns: &mut Vec<ColumnDefinition>) -> Result<()> {
        let data_columns = columns.len() - self.partition_columns;
        self.impose_serde_types(&mut columns[..data_columns]);
        if self.hive_format.is_some()
            && let Some(mut fields) = self
                .file_format()
                .columns_in_options(&self.parse_options()?)?
        {
            for field in &mut fields {
                let declared = columns[..data_columns].iter().find(|column| {
                    same_name(&column.name, &field.name) && column.data_type == field.data_type
                });
                if let Some(declared) = declared {
                    field.clone_from(declared);
                }
            }
            columns.splice(..data_columns, fields);
        }
        Ok(())
    }

    /// Gives data columns the types that the serde has for them. To OpenCSVSerde, all are strings.
    pub fn impose_serde_types(&self, data_columns: &mut [ColumnDefinition]) {
        let serde = self.hive_format.as_deref().and_then(HiveFormat::text_serde);
        if serde == Some(&Serde::OpenCsv) {
            for column in data_columns {
                column.data_type = Type::String;
                column.length = None;
            }
        }
    }
}
