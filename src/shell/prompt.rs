//! The interactive prompt, with its history, completion and colours.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustyline::completion::{Completer, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Config, Editor, Helper, Hinter, Validator};

use super::commands::{FIRST_WORDS, ShellCommand};
use super::complete::Completion;
use super::highlight::highlight_sql;
use super::{Shell, Stop, report_error, tell_user};
use crate::base::error::Error;
use crate::base::settings::CBO_SHORTHAND;
use crate::base::types::text::plural;
use crate::catalog::{Catalog, DEFAULT_CATALOG};
use crate::frontend::sql::secrets::has_secret;
use crate::frontend::sql::split::{Splitter, statements};
use crate::optimizer::Planner;

const MAX_HISTORY_ENTRIES: usize = 10_000;

const GREETING: &str = concat!(
    "costql ",
    env!("CARGO_PKG_VERSION"),
    ". End a statement with ; and type help for examples."
);

/// What the line editor calls to complete and to colour the line.
#[derive(Helper, Hinter, Validator)]
struct EditorHelper(Completion);

impl Completer for EditorHelper {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        Ok(match self.0.suggest_in_time(line, cursor) {
            Some(suggestions) => (suggestions.start, suggestions.candidates),
            None => (cursor, Vec::new()),
        })
    }
}

impl Highlighter for EditorHelper {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        highlight_sql(line).into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor && console::colors_enabled()
    }
}

fn new_editor() -> rustyline::Result<Editor<EditorHelper, DefaultHistory>> {
    let config = Config::builder()
        .max_history_size(MAX_HISTORY_ENTRIES)?
        .completion_type(CompletionType::List)
        .completion_show_all_if_ambiguous(true)
        .build();
    Editor::with_config(config)
}

fn report_terminal_error(cause: ReadlineError) -> Stop {
    report_error(Error::reading(Path::new("the terminal"), cause))
}

fn history_file() -> Option<PathBuf> {
    match std::env::var_os("COSTQL_HISTORY") {
        Some(path) => Some(path.into()),
        None => Some(std::env::home_dir()?.join(".costql_history")),
    }
}

fn ends_mid_statement(text: &str) -> bool {
    let mut splitter = Splitter::with_commands(FIRST_WORDS);
    splitter.push(text.as_bytes());
    splitter.is_mid_statement()
}

/// Prints `3 rows in 0.012 s`, or `Done in 0.012 s` for a statement without rows.
fn print_timing(rows: Option<usize>, elapsed: Duration) {
    let summary = match rows {
        Some(rows) => plural(rows, "row"),
        None => "Done".to_owned(),
    };
    let line = format!("{summary} in {:.3} s", elapsed.as_secs_f64());
    tell_user(console::style(line).dim().for_stderr());
}

impl Shell {
    /// Reads and runs statements until the user leaves.
    pub(super) fn run_prompt(&mut self) -> Result<(), Stop> {
        let mut editor = new_editor().map_err(report_terminal_error)?;
        // The prompt works without a history, so errors about its file are ignored.
        let history_file = history_file();
        if let Some(file) = &history_file {
            _ = editor.load_history(file);
        }
        tell_user(GREETING);
        if let Some(catalog) = self.metastore() {
            tell_user(format_args!(
                "{DEFAULT_CATALOG} is {}.",
                catalog.description()
            ));
        }

        // The lines that have been typed and not yet run.
        let mut pending = String::new();
        loop {
            editor.set_helper(Some(EditorHelper(self.completion(&pending))));
            match editor.readline(&self.prompt_text(&pending)) {
                Ok(line) => pending.extend([&line, "\n"]),
                Err(ReadlineError::Interrupted) => pending.clear(),
                Err(ReadlineError::Eof) => return Ok(()),
                Err(cause) => return Err(report_terminal_error(cause)),
            }
            if ends_mid_statement(&pending) {
                continue;
            }

            let entry = std::mem::take(&mut pending);
            if !has_secret(&entry) {
                _ = editor.add_history_entry(entry.trim_end());
                if let Some(file) = &history_file {
                    _ = editor.append_history(file);
                }
            }
            self.run_entry(&entry)?;
        }
    }

    fn completion(&self, pending: &str) -> Completion {
        let state = &self.session.state;
        Completion {
            resolver: state.resolver.for_lookups(),
            database: state.database.clone(),
            pending: pending.to_owned(),
        }
    }

    /// The catalog `spark_catalog`, if it is a server's.
    fn metastore(&self) -> Option<Arc<dyn Catalog>> {
        let catalog = self
            .session
            .state
            .resolver
            .configured_catalog(DEFAULT_CATALOG)?;
        catalog.server_name().is_some().then_some(catalog)
    }

    /// `default (cbo off)> `, or `...> ` at the same width in the middle of a statement. A metastore
    /// stands before that, since its tables have the same names as the local ones.
    fn prompt_text(&self, pending: &str) -> String {
        let state = &self.session.state;
        let cbo = match Planner::chosen_by(&state.settings) {
            Planner::SizeOnly => "off",
            Planner::Spark => "spark",
            Planner::Costql => state.settings.lookup(CBO_SHORTHAND).unwrap_or_default(),
        };
        let mut label = format!("{} (cbo {cbo})", state.database);
        if let Some(server) = self.metastore().as_deref().and_then(Catalog::server_name) {
            label = format!("{server} {label}");
        }
        if pending.is_empty() {
            format!("{label}> ")
        } else {
            let width = console::measure_text_width(&label);
            format!("{:>width$}> ", "...")
        }
    }

    /// Runs the statements that were entered together. An error skips the rest of them, and
    /// leaves the prompt running.
    fn run_entry(&mut self, entry: &str) -> Result<(), Stop> {
        for statement in statements(entry, FIRST_WORDS) {
            let started = Instant::now();
            let rows = match self.run_statement(&statement) {
                Ok(rows) => rows,
                Err(Stop::Failed | Stop::Interrupted) => break,
                Err(stop @ (Stop::OutputClosed | Stop::Quit)) => return Err(stop),
            };
            let is_sql = ShellCommand::parse(&statement).is_none();
            if is_sql && !self.flags.spark.silent {
                print_timing(rows, started.elapsed());
            }
        }
        Ok(())
    }
}
