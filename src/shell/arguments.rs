//! Opens the files and folders that are named on the command line as tables.
//!
//! Each becomes a CREATE TABLE statement, with a name and a format that are taken from its path.

use std::path::{Path, PathBuf};

use super::{Shell, Stop, report_error, tell_user};
use crate::base::error::{Error, ErrorClass, Result, bail};
use crate::base::types::{quote_name, quote_text};
use crate::formats::{Options, is_compression};
use crate::storage::Location;
use crate::storage::listing::is_pattern;
use crate::tables::{Provider, Sources, folder};

/// A file's name in lower case, without the extension of any compression.
struct FileName {
    stem: String,
    extension: String,
}

impl FileName {
    /// `Sales.csv.gz` has the stem `sales` and the extension `csv`.
    fn new(whole: &str) -> FileName {
        let whole = whole.to_lowercase();
        let name = match whole.rsplit_once('.') {
            Some((rest, last)) if is_compression(last) => rest,
            _ => &whole,
        };
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        FileName {
            stem: stem.to_owned(),
            extension: extension.to_owned(),
        }
    }
}

/// Turns an argument into an absolute path or a URL.
pub(super) fn resolve_argument(argument: &Path) -> Result<Location> {
    if let Some(text) = argument.to_str()
        && text.contains("://")
    {
        return Location::parse(text);
    }
    let resolved = match argument.file_name() {
        Some(_) => std::path::absolute(argument),
        // A path such as `..` has a name only once it is followed.
        None => argument.canonicalize(),
    };
    let path = resolved.map_err(|cause| Error::reading(argument, cause))?;
    Ok(Location::local(path))
}

/// Whether a location may be a folder, as far as that is known without a request.
pub(super) fn may_be_folder(location: &Location) -> bool {
    match location.as_local() {
        Some(path) => path.is_dir(),
        None => {
            let extension = FileName::new(&location.name()).extension;
            !is_pattern(location.key()) && clause_for(&extension).is_none()
        }
    }
}

/// What follows USING for the files with an extension.
fn clause_for(extension: &str) -> Option<&'static str> {
    Some(match extension {
        "parquet" | "parq" | "pq" => "parquet",
        "orc" => "orc",
        "avro" => "avro",
        "csv" => "csv OPTIONS (header true, inferSchema true, skipEmptyRows true)",
        "tsv" | "tab" => {
            r"csv OPTIONS (header true, inferSchema true, skipEmptyRows true, sep '\t')"
        }
        "json" | "jsonl" | "ndjson" => "json",
        _ => return None,
    })
}

/// A name for the table at a location, quoted if need be, and numbered if it is among `taken`.
fn table_name(location: &Location, taken: &[String]) -> String {
    // The name of a whole bucket is its host's.
    let file_name = match location.host() {
        Some(host) if location.key().is_empty() => FileName::new(host),
        _ => FileName::new(&location.name()),
    };
    let mut stem = file_name
        .stem
        .replace(|character: char| !character.is_alphanumeric(), "_");
    if !stem.starts_with(char::is_alphabetic) {
        stem = format!("t_{stem}");
    }

    let mut name = quote_name(&stem);
    let mut number = 1;
    while taken.contains(&name) {
        number += 1;
        name = quote_name(&format!("{stem}_{number}"));
    }
    name
}

/// What follows USING for a file, or for a folder, which is judged by its first file.
fn using_clause(sources: &Sources, location: &Location) -> Result<&'static str> {
    let files = match folder::files_at(location, &Options::default(), sources) {
        Ok(files) => files,
        Err(error) => {
            if error.is(ErrorClass::UnsupportedTableFormat)
                && let Some(provider) = Provider::of_log_at(location, sources)
            {
                return Ok(provider.name());
            }
            return Err(error);
        }
    };

    let extension = files
        .first()
        .map(|first| FileName::new(&first.file.location.name()).extension);
    match extension.as_deref().and_then(clause_for) {
        Some(clause) => Ok(clause),
        None => bail!(
            "DATA_SOURCE_NOT_FOUND",
            "{location} is not a .parquet, .orc, .avro, .csv, .tsv or .json file, or a folder of \
             those. A script goes after -f."
        ),
    }
}

impl Shell {
    pub(super) fn open_files_as_tables(&mut self, arguments: &[PathBuf]) -> Result<(), Stop> {
        let mut names = Vec::new();
        for argument in arguments {
            let location = resolve_argument(argument).map_err(report_error)?;
            let name = table_name(&location, &names);
            let statement = self
                .create_statement(&name, &location)
                .map_err(report_error)?;
            self.run_generated_statement(&statement)?;
            names.push(name);
        }

        if self.is_interactive() && !names.is_empty() {
            tell_user(format_args!(
                "Tables: {}. Nothing is kept when you leave.",
                names.join(", ")
            ));
        }
        Ok(())
    }

    fn create_statement(&self, name: &str, location: &Location) -> Result<String> {
        let state = &self.session.state;
        state.resolver.sources.configure(&state.settings);
        let using = using_clause(&state.resolver.sources, location)?;
        let location = quote_text(&location.to_string());
        // Nothing is kept, so nothing may be recorded in a metastore.
        let kind = match self.shared_catalog() {
            Some(_) => "TEMPORARY TABLE",
            None => "TABLE",
        };
        let statement = format!("CREATE {kind} {name} USING {using} LOCATION {location}");
        // A `${` in a file's name must not be taken for a variable.
        Ok(statement.replace("${", "$\\{"))
    }

    /// Runs a statement that the user has not seen, and so quotes it in any error.
    pub(super) fn run_generated_statement(&mut self, statement: &str) -> Result<(), Stop> {
        let notices = self.run_interruptibly(|shell, _| {
            let outcome = shell
                .session
                .execute(statement)
                .map_err(|error| error.with_note(format_args!("The statement was: {statement}")))?;
            Ok(outcome.notices().to_vec())
        })?;
        for notice in notices {
            self.flags.notify(notice);
        }
        Ok(())
    }
}
