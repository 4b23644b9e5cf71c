//! The flags.

use std::path::PathBuf;

use clap::Parser;

use super::print::Format;
use crate::Session;
use crate::error::Result;
use crate::settings::CBO_SHORTHAND;

const IN_MEMORY: &str = ":memory:";

/// A Spark SQL shell with a cost-based optimizer, for Parquet, CSV and JSON files.
///
/// A terminal gets a prompt. Piped input runs as a script.
#[derive(Parser)]
#[command(name = "costql", version)]
pub struct Flags {
    /// The folder for the metastore and managed tables, or :memory: to leave nothing behind
    #[arg(long, value_name = "DIR", env = "COSTQL_WAREHOUSE", default_value = "costql-warehouse")]
    warehouse: PathBuf,
    /// Change a setting, as SET does
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    conf: Vec<(String, String)>,
    /// Turn on the cost-based optimizer, with join reordering
    #[arg(long)]
    cbo: bool,
    /// Run this script first
    #[arg(short, long, value_name = "INIT_FILE")]
    pub init: Vec<PathBuf>,
    /// Run these statements, then exit
    #[arg(short, long, value_name = "SQL", conflicts_with = "file", allow_hyphen_values = true)]
    pub execute: Option<String>,
    /// Run this script, then exit
    #[arg(short, long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// How to print results
    #[arg(long, value_enum, default_value = "table")]
    pub format: Format,
    /// Leave out the columns' names
    #[arg(long)]
    pub no_header: bool,
    /// Go on with a script after an error, and exit with 1 at its end
    #[arg(long)]
    pub continue_on_error: bool,
    /// Run a lesson on generated tables, in memory, and stay at the prompt
    #[arg(long)]
    pub demo: bool,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned())).ok_or("it has no =")
}

impl Flags {
    pub fn open_session(&self) -> Result<Session> {
        let mut session = if self.demo || self.warehouse.as_os_str() == IN_MEMORY {
            Session::in_memory()?
        } else {
            Session::open(&self.warehouse)?
        };
        let assignments = self.conf.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        for (key, value) in self.cbo.then_some((CBO_SHORTHAND, "on")).into_iter().chain(assignments) {
            session.state.settings.set(key, value)?.inspect(|notice| super::tell(format_args!("Notice: {notice}")));
        }
        Ok(session)
    }
}
