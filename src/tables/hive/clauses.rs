//! What a statement says of a format, and the storage that this stands for.

use super::{CONTAINERS, Container, HIVE_JSON, HiveFormat, TEXT};
use crate::base::error::{Error, Result, bail};
use crate::base::schema::Properties;
use crate::storage::Location;
use crate::tables::{Provider, Storage};

/// What follows USING in a table that gives Hive's clauses as options.
const HIVE_PROVIDER: &str = "hive";

/// The options of `USING hive` that stand for properties of the serde.
const DELIMITER_OPTIONS: [(&str, &str); 5] = [
    ("fieldDelim", "field.delim"),
    ("escapeDelim", "escape.delim"),
    ("collectionDelim", "colelction.delim"),
    ("mapkeyDelim", "mapkey.delim"),
    ("lineDelim", "line.delim"),
];

/// The clauses ROW FORMAT and STORED AS.
#[derive(Clone, Default)]
pub struct HiveClauses {
    pub row_format: Option<RowFormat>,
    pub stored_as: Option<StoredAs>,
}

#[derive(Clone, Default)]
pub struct RowFormat {
    /// DELIMITED names none, and leaves it to the kind of file.
    pub serde: Option<String>,
    pub properties: Properties,
}

#[derive(Clone)]
pub enum StoredAs {
    Name(String),
    Classes {
        input_format: String,
        output_format: String,
    },
}

impl StoredAs {
    /// The format that it implies, or `None` if it names one that Hive lacks, such as `csv`.
    fn usual_format(&self) -> Result<Option<HiveFormat>> {
        let name = match self {
            StoredAs::Name(name) => name.to_lowercase(),
            StoredAs::Classes {
                input_format,
                output_format,
            } => {
                return Ok(Some(HiveFormat {
                    input_format: input_format.clone(),
                    output_format: output_format.clone(),
                    ..Container::with_input_format(input_format)?.usual_format()
                }));
            }
        };
        let name = match name.as_str() {
            "sequencefile" | "rcfile" => {
                return Err(Error::unsupported(format_args!(
                    "tables that are STORED AS {}. It has TEXTFILE, PARQUET, ORC and AVRO",
                    name.to_uppercase()
                )));
            }
            "jsonfile" => {
                let serde = HIVE_JSON.to_owned();
                return Ok(Some(HiveFormat {
                    serde,
                    ..TEXT.usual_format()
                }));
            }
            "parquetfile" => "parquet",
            "orcfile" => "orc",
            "avrofile" => "avro",
            other => other,
        };
        let found = CONTAINERS.iter().find(|container| container.name == name);
        Ok(found.map(Container::usual_format))
    }
}

fn take_option(options: &mut Properties, name: &str) -> Option<String> {
    let found = options.extract_if(.., |key, _| key.eq_ignore_ascii_case(name));
    found.last().map(|(_, value)| value)
}

impl HiveClauses {
    pub fn is_empty(&self) -> bool {
        self.row_format.is_none() && self.stored_as.is_none()
    }

    /// The clauses that would declare a storage again. They are empty unless it is Hive's.
    pub fn of(storage: &Storage) -> HiveClauses {
        let Some(format) = storage.hive_format.as_deref().cloned() else {
            let name = StoredAs::Name(storage.provider.name().to_owned());
            return HiveClauses {
                row_format: None,
                stored_as: storage.is_hive.then_some(name),
            };
        };
        HiveClauses {
            row_format: Some(RowFormat {
                serde: Some(format.serde),
                properties: format.properties,
            }),
            stored_as: Some(StoredAs::Classes {
                input_format: format.input_format,
                output_format: format.output_format,
            }),
        }
    }

    /// Takes the clauses out of the options of `USING hive`.
    fn take_from(options: &mut Properties) -> Result<HiveClauses> {
        let classes = (
            take_option(options, "inputFormat"),
            take_option(options, "outputFormat"),
        );
        let stored_as = match (take_option(options, "fileFormat"), classes) {
            (name, (None, None)) => name.map(StoredAs::Name),
            (None, (Some(input_format), Some(output_format))) => Some(StoredAs::Classes {
                input_format,
                output_format,
            }),
            _ => bail!(
                "INVALID_OPTION_VALUE",
                "Give the option `fileFormat`, or else both `inputFormat` and `outputFormat`."
            ),
        };
        let mut row_format = RowFormat {
            serde: take_option(options, "serde"),
            properties: Properties::new(),
        };
        for (option, property) in DELIMITER_OPTIONS {
            if let Some(value) = take_option(options, option) {
                row_format.properties.insert(property.to_owned(), value);
            }
        }
        Ok(HiveClauses {
            row_format: Some(row_format),
            stored_as,
        })
    }

    /// As in Spark, the `options` of a Hive table are properties of its serde.
    fn storage(self, options: Properties) -> Result<Storage> {
        let mut storage = Storage::external(Provider::default(), Location::default());
        storage.is_hive = true;
        let usual = match &self.stored_as {
            Some(stored_as) => stored_as.usual_format()?,
            None => Some(TEXT.usual_format()),
        };
        match (usual, self.stored_as, self.row_format) {
            (Some(mut format), _, row_format) => {
                let row_format = row_format.unwrap_or_default();
                format.serde = row_format.serde.unwrap_or(format.serde);
                format.properties = options;
                format.properties.extend(row_format.properties);
                storage.hive_format = Some(Box::new(format));
            }
            (None, Some(StoredAs::Name(name)), None) => {
                storage.provider = Provider::named(&name)?;
                storage.options = options;
            }
            _ => bail!(
                "INVALID_STATEMENT_OR_CLAUSE",
                "ROW FORMAT needs a table that is STORED AS TEXTFILE, PARQUET, ORC or AVRO."
            ),
        }
        Ok(storage)
    }
}

impl Storage {
    /// The storage that a statement declares with USING or with Hive's clauses. It is external, and
    /// has no location yet.
    pub fn declared(
        provider: Option<&str>,
        hive: &HiveClauses,
        options: &Properties,
        table_properties: &Properties,
    ) -> Result<Storage> {
        let mut options = options.clone();
        let mut storage = match provider {
            None if !hive.is_empty() => hive.clone().storage(options)?,
            Some(_) if !hive.is_empty() => bail!(
                "INVALID_STATEMENT_OR_CLAUSE",
                "USING cannot be combined with ROW FORMAT or STORED AS."
            ),
            Some(name) if name.eq_ignore_ascii_case(HIVE_PROVIDER) => {
                HiveClauses::take_from(&mut options)?.storage(options)?
            }
            _ => {
                let provider = provider.map(Provider::named).transpose()?;
                Storage {
                    options,
                    ..Storage::external(provider.unwrap_or_default(), Location::default())
                }
            }
        };
        storage.follow_hive_format(table_properties)?;
        Ok(storage)
    }
}
