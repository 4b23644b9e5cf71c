//! The command line's flags. Their doc comments are the text of `--help`.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser};

use super::print::OutputFormat;
use super::spark_flags::{SparkFlags, with_cluster_flags, with_two_dashes};
use super::tell_user;
use super::warehouses::IN_MEMORY;
use crate::base::error::Result;
use crate::base::settings::secrets::{REDACTED, SECRET_WORD};
use crate::base::settings::{CBO_SHORTHAND, HIVE_SITE, STATIC, Settings, WAREHOUSE_DIR};
use crate::catalog::read_hive_site;
use crate::cluster::WorkerOptions;

const EXAMPLES: &str = "\
Examples:
  costql --demo                          A lesson, then the prompt
  costql flights.parquet cities.csv      The prompt, with these files as tables
  costql spark-warehouse                 The prompt, with the tables that Spark left there
  costql t.csv -e 'SELECT count(*) FROM t'
  costql --cbo -f report.sql --format csv > report.csv
  costql --completions bash > ~/.local/share/bash-completion/completions/costql";

/// A Spark SQL shell with a cost-based optimizer, for Parquet, ORC, Avro, text and Delta tables.
///
/// A terminal gets a prompt. Piped input runs as a script.
#[derive(Parser)]
#[command(name = "costql", version, after_help = EXAMPLES)]
pub struct Flags {
    /// Parquet, ORC, Avro, CSV or JSON files, folders or Delta tables, local or remote, to open as
    /// tables, in a warehouse that is not kept. Or a spark-warehouse folder, to read in place
    #[arg(value_name = "FILE")]
    pub tables: Vec<PathBuf>,
    /// The folder for the metastore and managed tables, or :memory: for one that is deleted on exit
    /// [default: costql-warehouse]
    #[arg(long, value_name = "DIR", env = "COSTQL_WAREHOUSE")]
    pub warehouse: Option<PathBuf>,
    /// Whether the command line itself names a warehouse that is kept.
    #[arg(skip)]
    names_warehouse: bool,
    /// Change a setting, as SET does
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = parse_assignment)]
    conf: Vec<(String, String)>,
    /// Use the Hive metastore that this hive-site.xml names, and its settings of stores
    #[arg(long, value_name = "FILE")]
    hive_site: Option<String>,
    /// Turn on the cost-based optimizer, with join reordering
    #[arg(long)]
    cbo: bool,
    /// Run this script first
    #[arg(short, long, value_name = "INIT_FILE")]
    pub init: Vec<PathBuf>,
    /// Run these statements, then exit
    #[arg(
        short,
        long,
        value_name = "SQL",
        conflicts_with = "file",
        allow_hyphen_values = true
    )]
    pub execute: Option<OsString>,
    /// Run this script, then exit
    #[arg(short, long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// How to print results [default: table, or by the extension of the file that `output` names]
    #[arg(long, value_enum)]
    pub format: Option<OutputFormat>,
    /// Leave out the columns' names
    #[arg(long)]
    pub no_header: bool,
    /// Go on with a script after an error, and exit with 1 at its end
    #[arg(long)]
    pub continue_on_error: bool,
    /// Run a lesson on generated tables, in memory, and stay at the prompt
    #[arg(long)]
    pub demo: bool,
    /// Be a worker of a cluster, at HOST:PORT. A bare port is on loopback. Needs
    /// $COSTQL_CLUSTER_TOKEN
    #[arg(
        long,
        value_name = "[HOST:]PORT",
        conflicts_with_all = ["tables", "init", "execute", "file", "demo"]
    )]
    pub worker: Option<String>,
    /// The worker's certificate, in PEM
    #[arg(long, value_name = "FILE", requires_all = ["worker", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// That certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The certificate that signed the other workers' [default: the worker's own]
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_ca: Option<PathBuf>,
    /// Let a worker do without TLS on a network that you trust
    #[arg(long, requires = "worker", conflicts_with = "tls_cert")]
    no_tls: bool,
    /// Print a script that completes these flags in your shell
    #[arg(long, value_name = "SHELL")]
    pub completions: Option<clap_complete::Shell>,
    #[command(flatten)]
    pub spark: SparkFlags,
}

pub fn parse_assignment(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("it has no =")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

/// Hides the value that an error would quote, if that may be a mistyped `key=secret`.
fn without_secret(mut error: clap::Error) -> clap::Error {
    if let Some(ContextValue::String(value)) = error.get(ContextKind::InvalidValue)
        && SECRET_WORD.is_match(value)
    {
        let redacted = ContextValue::String(REDACTED.to_owned());
        error.insert(ContextKind::InvalidValue, redacted);
    }
    error
}

impl Flags {
    /// Reads this process's flags, and exits if one is bad.
    pub fn read() -> Flags {
        let arguments = std::env::args_os().map(with_two_dashes);
        let matches = with_cluster_flags(Flags::command())
            .try_get_matches_from(arguments)
            .unwrap_or_else(|error| without_secret(error).exit());
        let mut flags = Flags::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        flags.names_warehouse = matches.value_source("warehouse") == Some(ValueSource::CommandLine)
            && flags.warehouse != Some(IN_MEMORY.into());
        flags
    }

    /// The script that makes a Unix shell complete these flags.
    pub fn completion_script(shell: clap_complete::Shell) -> Vec<u8> {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Flags::command(), "costql", &mut script);
        script
    }

    /// Exits if files are to be opened as tables in a warehouse that the command line names.
    pub fn refuse_files_in_warehouse(&self, files: &[PathBuf]) {
        if self.names_warehouse && !files.is_empty() {
            let message = "files are opened in a warehouse of their own. \
                           To add one to --warehouse, use CREATE TABLE";
            Flags::command()
                .error(ErrorKind::ArgumentConflict, message)
                .exit();
        }
    }

    /// The value that the flags give a setting which Spark takes only as it starts.
    pub fn static_setting(&self, key: &str) -> Result<Option<String>> {
        let assignments = self.spark.assignments()?;
        let last = assignments
            .iter()
            .chain(&self.conf)
            .rfind(|(name, _)| name == key);
        Ok(last.map(|(_, value)| value.clone()))
    }

    /// The settings that the flags give, of which those of `--conf` count most. Their notices are
    /// printed.
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        if self.cbo {
            settings.set(CBO_SHORTHAND, "on")?;
        }
        if let Some(path) = &self.hive_site {
            settings.set(HIVE_SITE.name, path)?;
        }
        for (key, value) in self.spark.assignments()?.iter().chain(&self.conf) {
            // Spark takes these only as it starts, so its command lines are full of them.
            if STATIC.contains(&key.as_str()) {
                // Whether the warehouse's folder counts depends on what it holds.
                if key != WAREHOUSE_DIR {
                    self.notify(format_args!("{key} has no effect here."));
                }
            } else if let Some(notice) = settings.set(key, value)? {
                self.notify(notice);
            }
        }
        if self.demo && settings.forget_metastore() {
            self.notify("--demo uses no metastore, so its settings have no effect.");
        }
        read_hive_site(&mut settings)?;
        Ok(settings)
    }

    /// Prints a notice, unless `--silent` was given.
    pub fn notify(&self, notice: impl Display) {
        if !self.spark.silent {
            tell_user(format_args!("Notice: {notice}"));
        }
    }

    pub fn worker_options(&self, address: String, settings: Settings) -> WorkerOptions {
        WorkerOptions {
            address,
            identity: self.tls_cert.clone().zip(self.tls_key.clone()),
            authority: self.tls_ca.clone(),
            needs_tls: !self.no_tls,
            settings,
        }
    }
}
