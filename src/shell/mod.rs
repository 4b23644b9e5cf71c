//! The command line: flags, scripts and the prompt.

mod flags;
mod print;
mod prompt;
mod script;

use std::io::{IsTerminal, Read};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Parser;

use crate::error::Error;
use crate::session::on_deep_stack;
use crate::{Interrupt, Session};
use flags::Flags;

const DEMO: &str = include_str!("../../sample_data/course_shop.sql");
/// What a shell reports for a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

/// Why the shell stops before its input ends.
enum Stop {
    /// The error has been printed.
    Failed,
    /// Nobody reads the output any more.
    OutputClosed,
    Interrupted,
}

struct Shell {
    session: Session,
    flags: Flags,
    has_failed: bool,
    /// Whether a statement is running, which Ctrl-C can stop tidily.
    is_busy: Arc<AtomicBool>,
}

/// Runs the `costql` command with this process's arguments.
pub fn run_shell() -> ExitCode {
    let flags = Flags::parse();
    // A panic is caught, and reported as an error with its message.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let mut shell = match flags.open_session() {
        Ok(session) => Shell { session, flags, has_failed: false, is_busy: Arc::default() },
        Err(error) => {
            report(&error);
            return ExitCode::from(if error.class().contains("CONF") { 2 } else { 1 });
        }
    };
    watch_for_interrupts(
        shell.session.interrupter(),
        shell.is_busy.clone(),
        shell.session.state.catalog.scratch_folder(),
    );
    match on_deep_stack(|| shell.run()).unwrap_or_else(|error| Err(report(&error))) {
        Err(Stop::Interrupted) => ExitCode::from(INTERRUPTED),
        Err(Stop::Failed) => ExitCode::FAILURE,
        Ok(()) | Err(Stop::OutputClosed) => ExitCode::from(u8::from(shell.has_failed)),
    }
}

/// Writes a line to stderr, unless that is closed.
fn tell(message: impl std::fmt::Display) {
    _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{message}\n").as_bytes());
}

fn report(error: &Error) -> Stop {
    tell(error);
    Stop::Failed
}

/// Ctrl-C stops a running statement. Pressed between statements, or twice, it ends the process.
fn watch_for_interrupts(interrupt: Interrupt, is_busy: Arc<AtomicBool>, scratch: Option<std::path::PathBuf>) {
    std::thread::spawn(move || {
        let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_io().build() else { return };
        while runtime.block_on(tokio::signal::ctrl_c()).is_ok() {
            if !is_busy.swap(false, Ordering::SeqCst) {
                _ = scratch.map(std::fs::remove_dir_all);
                std::process::exit(INTERRUPTED.into());
            }
            interrupt.raise();
        }
    });
}

impl Shell {
    fn run(&mut self) -> Result<(), Stop> {
        for path in self.flags.init.clone() {
            self.run_file(&path)?;
        }
        if self.flags.demo {
            self.run_script(DEMO.as_bytes(), Path::new("the demo"))?;
        }
        match (self.flags.execute.clone(), self.flags.file.clone()) {
            (Some(text), _) => self.run_script(text.as_bytes(), Path::new("-e")),
            (_, Some(path)) => self.run_file(&path),
            _ if std::io::stdin().is_terminal() => self.prompt(),
            _ => self.run_script(std::io::stdin(), Path::new("the standard input")),
        }
    }

    fn run_file(&mut self, path: &Path) -> Result<(), Stop> {
        let file: Box<dyn Read> =
            Box::new(std::fs::File::open(path).map_err(|cause| report(&Error::reading(path, cause)))?);
        self.run_script(file, path)
    }

    /// Runs a statement and prints its result. Returns its rows, if it is a query.
    fn run_statement(&mut self, statement: &str) -> Result<Option<usize>, Stop> {
        self.is_busy.store(true, Ordering::SeqCst);
        let printed = self.session.execute(statement).map_err(print::Failure::Statement).and_then(|outcome| {
            outcome.notices().iter().for_each(|notice| tell(format_args!("Notice: {notice}")));
            print::print(outcome, self.flags.format, !self.flags.no_header, self.session.state.settings.zone())
        });
        let was_interrupted = !self.is_busy.swap(false, Ordering::SeqCst);
        let stop = match printed {
            Ok(rows) if !was_interrupted => return Ok(rows),
            Ok(_) => Stop::Interrupted,
            Err(print::Failure::Output(cause)) if cause.kind() == std::io::ErrorKind::BrokenPipe => Stop::OutputClosed,
            Err(print::Failure::Output(cause)) => report(&Error::writing(Path::new("the output"), cause)),
            Err(print::Failure::Statement(error)) => report(&error),
        };
        Err(if was_interrupted { Stop::Interrupted } else { stop })
    }
}
