//! The interactive prompt.

use std::path::{Path, PathBuf};
use std::time::Instant;

use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use super::{Shell, Stop, report, tell};
use crate::catalog::DEFAULT_DATABASE;
use crate::error::Error;
use crate::sql::split::{Splitter, statements};
use crate::types::text::plural;

const HISTORY_ENTRIES: usize = 10_000;

const HELP: &str = "\
End each statement with ;  Ctrl-C stops one, and Ctrl-D or `exit` leaves.

  SELECT * FROM parquet.`some/folder` LIMIT 5;
  CREATE TABLE t USING csv OPTIONS (header true, inferSchema true) LOCATION 't.csv';
  ANALYZE TABLE t COMPUTE STATISTICS FOR ALL COLUMNS;
  DESC FORMATTED t;      SHOW STATISTICS t FOR ALL COLUMNS AS JSON;
  SET cbo = on;          SET -v;          SHOW TABLES;          SHOW FUNCTIONS;
  EXPLAIN [COST | FORMATTED | ANALYZE] SELECT ...;

`costql --demo` runs a lesson.";

fn history_file() -> Option<PathBuf> {
    std::env::var_os("COSTQL_HISTORY")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".costql_history")))
}

fn is_unfinished(text: &str) -> bool {
    let mut splitter = Splitter::default();
    splitter.push(text.as_bytes());
    splitter.is_mid_statement()
}

impl Shell {
    pub(super) fn prompt(&mut self) -> Result<(), Stop> {
        let failed = |cause: ReadlineError| report(&Error::reading(Path::new("the terminal"), cause));
        let mut editor =
            DefaultEditor::with_config(Config::builder().max_history_size(HISTORY_ENTRIES).map_err(failed)?.build())
                .map_err(failed)?;
        // The prompt works as well without a history.
        let history = history_file().inspect(|file| _ = editor.load_history(file));
        tell(concat!("costql ", env!("CARGO_PKG_VERSION"), ". End a statement with ; and type help for examples."));
        let mut text = String::new();
        loop {
            let database = &self.session.state.database;
            let name = if database == DEFAULT_DATABASE { "costql".to_owned() } else { format!("costql ({database})") };
            match editor.readline(&if text.is_empty() {
                format!("{name}> ")
            } else {
                format!("{:>1$}> ", "...", name.chars().count())
            }) {
                Ok(line) => text.extend([&line, "\n"]),
                Err(ReadlineError::Interrupted) => text.clear(),
                Err(ReadlineError::Eof) => return Ok(()),
                Err(cause) => return Err(failed(cause)),
            }
            match text.trim().trim_end_matches(';').to_lowercase().as_str() {
                "exit" | "quit" | "\\q" => return Ok(()),
                "help" | "\\?" => tell(HELP),
                _ if is_unfinished(&text) => continue,
                _ => {
                    _ = editor.add_history_entry(text.trim_end());
                    history.iter().for_each(|file| _ = editor.append_history(file));
                    self.run_typed(&text)?;
                }
            }
            text.clear();
        }
    }

    /// An error skips the rest of what was typed with it, and leaves the prompt running.
    fn run_typed(&mut self, text: &str) -> Result<(), Stop> {
        for statement in statements(text) {
            let started = Instant::now();
            match self.run_statement(&statement) {
                Ok(rows) => tell(format_args!(
                    "{} in {:.3} s",
                    rows.map_or("Done".to_owned(), |rows| plural(rows, "row")),
                    started.elapsed().as_secs_f64()
                )),
                Err(Stop::OutputClosed) => return Err(Stop::OutputClosed),
                Err(_) => break,
            }
        }
        Ok(())
    }
}
