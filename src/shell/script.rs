//! Runs a script statement by statement as its text arrives, so that a pipe may stay open.

use std::io::{ErrorKind, Read, Write};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::commands::FIRST_WORDS;
use super::table::printable_lines;
use super::{Shell, Stop, report_error, tell_user};
use crate::base::error::{Error, Result, error};
use crate::base::settings;
use crate::frontend::sql::MAX_STATEMENT_BYTES;
use crate::frontend::sql::secrets::redacted;
use crate::frontend::sql::split::{Piece, Splitter};

const READ_BUFFER_BYTES: usize = 64 << 10;

impl Shell {
    /// Runs all that `source` gives. `name` stands for the script in errors.
    pub(super) fn run_script(&mut self, source: impl Read, name: &Path) -> Result<(), Stop> {
        // A script is in UTF-8, unless a byte-order mark says otherwise.
        let mut source = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(source);
        let mut splitter = Splitter::with_commands(FIRST_WORDS);
        let mut buffer = vec![0; READ_BUFFER_BYTES];
        loop {
            let length = match source.read(&mut buffer) {
                Ok(0) => break,
                Ok(length) => length,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => continue,
                Err(cause) => return Err(report_error(Error::reading(name, cause))),
            };
            self.run_pieces(splitter.push(&buffer[..length]), name)?;
            if splitter.pending_bytes() > MAX_STATEMENT_BYTES {
                return Err(report_error(error!(
                    "STATEMENT_TOO_LARGE",
                    "A statement may be at most {} MiB long.",
                    MAX_STATEMENT_BYTES >> 20
                )));
            }
        }
        self.run_pieces(splitter.finish(), name)
    }

    /// Runs the splitter's statements. An error among them stands for one that is not UTF-8.
    fn run_pieces(
        &mut self,
        pieces: impl IntoIterator<Item = Result<Piece>>,
        script: &Path,
    ) -> Result<(), Stop> {
        for piece in pieces {
            let result = match piece {
                Ok(piece) => self.echo_and_run(&piece),
                Err(error) => {
                    let advice = format!("Convert {} to UTF-8.", script.display());
                    Err(report_error(error.with_note(advice)))
                }
            };
            match result {
                Ok(()) => {}
                Err(Stop::Failed) if self.flags.continue_on_error => self.has_failed = true,
                Err(stop) => return Err(stop),
            }
        }
        Ok(())
    }

    fn echo_and_run(&mut self, piece: &Piece) -> Result<(), Stop> {
        if self.session.state.settings.is_on(settings::ECHO) {
            self.echo(piece)?;
        }
        if !piece.statement.trim().is_empty() {
            self.run_statement(&piece.statement)?;
        }
        if let Some(language) = &piece.skipped_language {
            // Code that has not run may change every later answer, so even `--silent` tells of it.
            let is_prose = matches!(language.as_str(), "%md" | "%md-sandbox");
            if !is_prose || !self.flags.spark.silent {
                let language = printable_lines(language);
                tell_user(format_args!(
                    "Notice: A {language} cell of the notebook is skipped, since it is not SQL."
                ));
            }
        }
        Ok(())
    }

    /// Prints a statement and the comments before it, as if they were typed at a prompt.
    fn echo(&self, piece: &Piece) -> Result<(), Stop> {
        let comments = redacted(piece.preamble.trim());
        if !comments.is_empty() {
            self.echo_line(&format!("\n{comments}"))?;
        }
        let statement = redacted(piece.statement.trim());
        if !statement.is_empty() {
            let indented = statement.replace('\n', "\n        ");
            self.echo_line(&format!("costql> {indented};"))?;
        }
        Ok(())
    }

    /// The line goes beside the results where people read those, and to stderr where programs do.
    fn echo_line(&self, line: &str) -> Result<(), Stop> {
        if self.flags.format.unwrap_or_default().is_for_people() {
            writeln!(std::io::stdout(), "{line}").map_err(|_| Stop::OutputClosed)
        } else {
            tell_user(line);
            Ok(())
        }
    }
}
