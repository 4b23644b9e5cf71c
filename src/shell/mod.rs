//! The `costql` command: its flags, its scripts and its prompt.
//!
//! The shell is the only code that knows of a terminal. It takes text from `-e`, a file, a pipe
//! (`script`) or the prompt (`prompt`), and cuts it into statements. It runs its own few commands
//! itself (`commands`), gives all else to a [`Session`], and prints the results (`print`).

mod arguments;
mod commands;
mod complete;
mod flags;
mod help;
mod highlight;
mod print;
mod progress_bar;
mod prompt;
mod screen;
mod script;
mod signals;
mod spark_flags;
mod table;
mod warehouses;

use std::fmt::Display;
use std::fs::File;
use std::io::{ErrorKind, IsTerminal, Read, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use itertools::Itertools;

use crate::Session;
use crate::base::error::{Error, error};
use crate::base::threads::on_deep_stack;
use crate::base::types::quote_name;
use crate::catalog::Catalog;
use crate::session::commands::Shape;
use commands::ShellCommand;
use flags::Flags;
use print::{OutputFormat, PrintError, PrintOptions, Printer};
use progress_bar::ProgressBar;
use screen::Screen;
use warehouses::Warehouses;

/// The lesson that `--demo` runs.
const DEMO_SCRIPT: &str = include_str!("../../sample_data/course_shop.sql");

/// The exit code for a bad flag, as clap has it. A bad setting in `--conf` counts as one.
const EXIT_BAD_USAGE: u8 = 2;
/// The exit code that Unix shells report for a program that Ctrl-C ended.
const EXIT_INTERRUPTED: u8 = 130;

/// Why the shell stops before its input ends.
enum Stop {
    /// Something failed, and the error has been printed.
    Failed,
    /// Nobody reads the output any more.
    OutputClosed,
    Interrupted,
    Quit,
}

/// A file that the `output` command sends results to.
struct OutputFile {
    file: File,
    /// The format that the file's extension stands for.
    format: Option<OutputFormat>,
}

struct Shell {
    session: Session,
    flags: Flags,
    /// Whether `--continue-on-error` has passed over an error.
    has_failed: bool,
    /// Where results go in place of stdout.
    output: Option<OutputFile>,
    /// The last statement with a plan that succeeded, which `picture` draws.
    last_query: Option<String>,
    /// How many `source` commands are running inside one another.
    nested_scripts: usize,
    /// Whether a statement is running, which Ctrl-C can stop tidily. Ctrl-C clears the flag.
    is_busy: Arc<AtomicBool>,
}

/// Runs the `costql` command with this process's arguments.
pub fn run_shell() -> ExitCode {
    let flags = Flags::read();
    if let Some(shell) = flags.completions {
        _ = std::io::stdout().write_all(&Flags::completion_script(shell));
        return ExitCode::SUCCESS;
    }

    // A panic is caught and reported as an error, so the default hook would print it twice.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }

    let ran = match flags.worker.clone() {
        Some(address) => run_worker(address, &flags),
        None => run_session(flags),
    };
    ran.unwrap_or_else(|failure_to_start| failure_to_start)
}

/// Serves as a worker of a cluster. The error is the exit code for a failure to start.
fn run_worker(address: String, flags: &Flags) -> Result<ExitCode, ExitCode> {
    let settings = flags.settings().map_err(exit_for_bad_usage)?;
    let options = flags.worker_options(address, settings);
    let announce = |address| tell_user(format_args!("The worker is listening on {address}."));
    crate::cluster::serve(options, announce).map_err(exit_for_failure)?;
    Ok(ExitCode::SUCCESS)
}

/// Runs the statements that the flags ask for. The error is the exit code for a failure to start.
fn run_session(flags: Flags) -> Result<ExitCode, ExitCode> {
    let settings = flags.settings().map_err(exit_for_bad_usage)?;
    let warehouses = Warehouses::choose(&flags, &settings).map_err(exit_for_failure)?;
    flags.refuse_files_in_warehouse(&warehouses.files);
    let mut session = warehouses.open_session().map_err(exit_for_failure)?;
    let configured = warehouses.configure(&mut session, settings, &flags);
    configured.map_err(exit_for_bad_usage)?;
    let mut shell = Shell {
        session,
        flags,
        has_failed: false,
        output: None,
        last_query: None,
        nested_scripts: 0,
        is_busy: Arc::default(),
    };
    signals::install_handlers(
        shell.session.interrupter(),
        shell.is_busy.clone(),
        shell.session.state.resolver.scratch_folders(),
    );

    let ended =
        on_deep_stack(|| shell.run(&warehouses)).unwrap_or_else(|error| Err(report_error(error)));
    Ok(match ended {
        Err(Stop::Interrupted) => ExitCode::from(EXIT_INTERRUPTED),
        Err(Stop::Failed) => ExitCode::FAILURE,
        Ok(()) | Err(Stop::OutputClosed | Stop::Quit) if shell.has_failed => ExitCode::FAILURE,
        Ok(()) | Err(Stop::OutputClosed | Stop::Quit) => ExitCode::SUCCESS,
    })
}

fn exit_for_failure(error: Error) -> ExitCode {
    report_error(error);
    ExitCode::FAILURE
}

fn exit_for_bad_usage(error: Error) -> ExitCode {
    report_error(error);
    ExitCode::from(EXIT_BAD_USAGE)
}

/// Writes a line to stderr. Unlike `eprintln!`, it does not panic if stderr is closed.
fn tell_user(message: impl Display) {
    _ = std::io::stderr().write_all(format!("{message}\n").as_bytes());
}

/// Prints an error, and returns the reason to stop that says so.
fn report_error(error: Error) -> Stop {
    let text = table::printable_lines(&error.to_string());
    tell_user(console::style(text).red().for_stderr());
    Stop::Failed
}

fn report_failure(failure: PrintError) -> Stop {
    match failure {
        PrintError::Statement(error) => report_error(error),
        PrintError::Output(cause) if cause.kind() == ErrorKind::BrokenPipe => Stop::OutputClosed,
        PrintError::Output(cause) => report_error(Error::writing(Path::new("the output"), cause)),
    }
}

impl Shell {
    fn run(&mut self, warehouses: &Warehouses) -> Result<(), Stop> {
        if let Some(database) = &self.flags.spark.database {
            let name = database.split('.').map(quote_name).join(".");
            self.run_generated_statement(&format!("USE {name}"))?;
        }
        if let Some(greeting) = warehouses.greeting().filter(|_| self.is_interactive()) {
            tell_user(greeting);
        }
        self.open_files_as_tables(&warehouses.files)?;
        for path in self.flags.init.clone() {
            self.run_file(&path)?;
        }
        if self.flags.demo {
            if let Some(catalog) = self.shared_catalog() {
                return Err(report_error(error!(
                    "UNSUPPORTED_FEATURE.CATALOG",
                    "--demo creates and drops tables, and so does not run in {}.",
                    catalog.description()
                )));
            }
            self.run_script(DEMO_SCRIPT.as_bytes(), Path::new("the demo"))?;
        }

        if let Some(text) = self.flags.execute.clone() {
            self.run_script(text.as_encoded_bytes(), Path::new("the text of -e"))
        } else if let Some(path) = self.flags.file.clone() {
            self.run_file(&path)
        } else if self.is_interactive() {
            self.run_prompt()
        } else {
            self.run_script(std::io::stdin(), Path::new("the standard input"))
        }
    }

    /// The current catalog, if other engines use it too.
    fn shared_catalog(&self) -> Option<Arc<dyn Catalog>> {
        let state = &self.session.state;
        let catalog = state.resolver.configured_catalog(&state.database.catalog)?;
        catalog.shared_address().is_some().then_some(catalog)
    }

    fn is_interactive(&self) -> bool {
        self.flags.execute.is_none() && self.flags.file.is_none() && std::io::stdin().is_terminal()
    }

    fn run_file(&mut self, path: &Path) -> Result<(), Stop> {
        let file = File::open(path).map_err(|cause| report_error(Error::reading(path, cause)))?;
        let source: Box<dyn Read> = Box::new(file);
        self.run_script(source, path)
    }

    /// Runs a statement or a shell command, and prints its result. Returns the count of rows, if
    /// the statement is a query or a listing.
    fn run_statement(&mut self, statement: &str) -> Result<Option<usize>, Stop> {
        if let Some(command) = ShellCommand::parse(statement) {
            self.run_command(&command)?;
            return Ok(None);
        }
        self.run_interruptibly(|shell, bar| shell.execute_and_print(statement, bar))
    }

    fn execute_and_print(
        &mut self,
        statement: &str,
        bar: &mut ProgressBar,
    ) -> Result<Option<usize>, PrintError> {
        let options = self.print_options();
        self.session.state.terminal_width = match options.screen {
            Some(screen) if options.format.is_for_people() => Some(screen.width),
            _ => None,
        };

        let outcome = self.session.execute(statement)?;
        for notice in outcome.notices() {
            bar.clear();
            self.flags.notify(table::printable_lines(notice));
        }
        if outcome.reply.has_plan {
            self.last_query = Some(statement.to_owned());
        }

        let has_rows = matches!(outcome.reply.shape, Shape::Rows | Shape::Listing);
        let mut stdout = std::io::stdout().lock();
        let destination: &mut dyn Write = match &mut self.output {
            Some(output) => &mut output.file,
            None => &mut stdout,
        };
        let settings = &self.session.state.settings;
        let rows = Printer::new(destination, bar, options, settings, &outcome).print(outcome)?;
        Ok(has_rows.then_some(rows))
    }

    /// A format that the user chose goes before the one of the output file's extension.
    fn print_options(&self) -> PrintOptions {
        let file_format = self.output.as_ref().and_then(|output| output.format);
        PrintOptions {
            format: self.flags.format.or(file_format).unwrap_or_default(),
            screen: match self.output {
                Some(_) => None,
                None => Screen::current(),
            },
            has_header: !self.flags.no_header,
        }
    }

    /// Does work that Ctrl-C may stop, under a progress bar, and reports its error.
    fn run_interruptibly<T>(
        &mut self,
        work: impl FnOnce(&mut Shell, &mut ProgressBar) -> Result<T, PrintError>,
    ) -> Result<T, Stop> {
        self.is_busy.store(true, Ordering::SeqCst);
        let mut bar = ProgressBar::start(self.session.state.progress.clone());
        let result = work(self, &mut bar);
        bar.clear();
        let was_interrupted = !self.is_busy.swap(false, Ordering::SeqCst);

        let result = result.map_err(report_failure);
        if was_interrupted {
            return Err(Stop::Interrupted);
        }
        result
    }
}
