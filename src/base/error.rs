//! The one error type, whose classes are Spark's wherever Spark has one.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::path::Path;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::parquet::errors::ParquetError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement failed. Displays as `[CLASS] message`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The class is owned only in an error that came from another process.
    class: Cow<'static, str>,
    message: String,
    position: Option<Box<Position>>,
}

/// The classes that code reacts to, through [`Error::is`]. Every other class is only ever printed,
/// and is written as a string where its error is made.
#[derive(Clone, Copy)]
pub enum ErrorClass {
    DeltaInvalidLog,
    InsufficientPermissions,
    MetastoreError,
    /// No worker of the cluster is up.
    NoWorkers,
    OperationCanceled,
    PartitionsNotFound,
    /// A statement exceeds one of the limits of the parser or the binder.
    QueryTooComplex,
    SchemaNotFound,
    UnableToAcquireMemory,
    /// The server is dead, silent or overloaded, whatever it is asked.
    UnityCatalogUnavailable,
    /// The files belong to a table of another format, such as Delta or Iceberg.
    UnsupportedTableFormat,
    UnsupportedWarehouseVersion,
    /// One worker was lost, so the statement may still succeed on the others.
    WorkerLost,
}

impl ErrorClass {
    fn name(self) -> &'static str {
        match self {
            ErrorClass::DeltaInvalidLog => "DELTA_INVALID_LOG",
            ErrorClass::InsufficientPermissions => "INSUFFICIENT_PERMISSIONS",
            ErrorClass::MetastoreError => "METASTORE_ERROR",
            ErrorClass::NoWorkers => "NO_WORKERS",
            ErrorClass::OperationCanceled => "OPERATION_CANCELED",
            ErrorClass::PartitionsNotFound => "PARTITIONS_NOT_FOUND",
            ErrorClass::QueryTooComplex => "QUERY_TOO_COMPLEX",
            ErrorClass::SchemaNotFound => "SCHEMA_NOT_FOUND",
            ErrorClass::UnableToAcquireMemory => "UNABLE_TO_ACQUIRE_MEMORY",
            ErrorClass::UnityCatalogUnavailable => "UNITY_CATALOG_UNAVAILABLE",
            ErrorClass::UnsupportedTableFormat => "UNSUPPORTED_FEATURE.TABLE_FORMAT",
            ErrorClass::UnsupportedWarehouseVersion => "UNSUPPORTED_WAREHOUSE_VERSION",
            ErrorClass::WorkerLost => "WORKER_LOST",
        }
    }
}

impl From<ErrorClass> for Cow<'static, str> {
    fn from(class: ErrorClass) -> Self {
        class.name().into()
    }
}

/// The spot in a statement that an error points at. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Position {
    line: usize,
    column: usize,
    /// The text of the line, once the statement has been attached.
    line_text: Option<String>,
}

/// Builds an [`Error`] from a class, which is a string or an [`ErrorClass`], and a format string.
macro_rules! error {
    ($class:expr, $($message:tt)+) => {
        $crate::base::error::Error::new($class, format!($($message)+))
    };
}

/// Returns early with an [`Error`].
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::base::error::error!($($error)+).into()) };
}

pub(crate) use {bail, error};

/// An error quotes so many characters on each side of its position. The line may be a whole script.
const EXCERPT_RADIUS: usize = 60;

impl Error {
    pub(crate) fn new(class: impl Into<Cow<'static, str>>, message: String) -> Self {
        Self {
            class: class.into(),
            message,
            position: None,
        }
    }

    pub(crate) fn unsupported(what: impl fmt::Display) -> Self {
        error!("UNSUPPORTED_FEATURE", "costql does not support {what}.")
    }

    pub(crate) fn internal(what: impl fmt::Display) -> Self {
        error!("INTERNAL_ERROR", "{what}. This is a fault in costql.")
    }

    pub(crate) fn reading(path: &Path, cause: impl fmt::Display) -> Self {
        error!(
            "FAILED_READ_FILE",
            "Cannot read {}: {cause}",
            path.display()
        )
    }

    pub(crate) fn writing(path: &Path, cause: impl fmt::Display) -> Self {
        error!(
            "FAILED_WRITE_FILE",
            "Cannot write {}: {cause}",
            path.display()
        )
    }

    /// Finds costql's own error in the chain of another's causes. An error that crosses the engine
    /// comes back wrapped by each layer on its way.
    pub(crate) fn wrapped_in(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        causes(error)
            .find_map(|cause| cause.downcast_ref::<Error>())
            .cloned()
    }

    /// The error class, such as `TABLE_OR_VIEW_NOT_FOUND`.
    pub fn class(&self) -> &str {
        &self.class
    }

    /// The message, without the class or the position.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn is(&self, class: ErrorClass) -> bool {
        self.class == class.name()
    }

    pub(crate) fn has_position(&self) -> bool {
        self.position.is_some()
    }

    /// Points the error at a position in its statement, unless it has one: the first is the most
    /// exact. Line 0 is the parser's way to say that it knows of none.
    pub(crate) fn at(mut self, line: u64, column: u64) -> Self {
        if self.position.is_none() && line > 0 {
            self.position = Some(Box::new(Position {
                line: line as usize,
                column: column as usize,
                line_text: None,
            }));
        }
        self
    }

    /// Attaches the line of `statement` that the error points at, unless one is attached already.
    pub(crate) fn with_statement(mut self, statement: &str) -> Self {
        if let Some(position) = &mut self.position
            && position.line_text.is_none()
        {
            position.line_text = statement.lines().nth(position.line - 1).map(str::to_owned);
        }
        self
    }

    /// An error of the same class with another message, and with no position.
    pub(crate) fn with_message(self, message: impl Into<String>) -> Self {
        Error::new(self.class, message.into())
    }

    pub(crate) fn without_position(self) -> Self {
        Error::new(self.class, self.message)
    }

    /// Adds a sentence to the message.
    pub(crate) fn with_note(mut self, note: impl fmt::Display) -> Self {
        self.message = format!("{} {note}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}", self.class, self.message)?;
        match &self.position {
            Some(position) => position.write_excerpt(f),
            None => Ok(()),
        }
    }
}

impl Position {
    /// Writes the position and its line with a caret under it, or nothing if the line is unknown.
    fn write_excerpt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(line_text) = &self.line_text else {
            return Ok(());
        };
        // Spark's `pos` counts from 0.
        let offset = self.column.saturating_sub(1);
        let excerpt_start = offset.saturating_sub(EXCERPT_RADIUS);
        let excerpt: String = line_text
            .chars()
            .skip(excerpt_start)
            .take(2 * EXCERPT_RADIUS)
            .collect();
        let indent = " ".repeat(offset - excerpt_start);

        writeln!(f, " (line {}, pos {offset})", self.line)?;
        writeln!(f, "  {}", excerpt.replace('\t', " "))?;
        write!(f, "  {indent}^")
    }
}

impl std::error::Error for Error {}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        DataFusionError::External(Box::new(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        if let Some(ours) = Error::wrapped_in(&error) {
            return ours;
        }
        match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => error!(
                ErrorClass::UnableToAcquireMemory,
                "The query needs more memory than costql.memory.limit allows. Raise the limit."
            ),
            DataFusionError::NotImplemented(what) => {
                error!(
                    "UNSUPPORTED_FEATURE",
                    "The engine cannot run this query: {what}"
                )
            }
            DataFusionError::ArrowError(cause, _) => from_arrow(cause),
            DataFusionError::ParquetError(cause) => error!("FAILED_READ_FILE", "{cause}"),
            DataFusionError::ObjectStore(cause) => error!("FAILED_READ_FILE", "{cause}"),
            DataFusionError::Internal(what) => Error::internal(what),
            other => error!("EXECUTION_ERROR", "{}", other.message()),
        }
    }
}

fn from_arrow(error: &ArrowError) -> Error {
    match error {
        ArrowError::DivideByZero => {
            error!(
                "DIVIDE_BY_ZERO",
                "Division by zero. Use `try_divide` to get NULL instead."
            )
        }
        ArrowError::ArithmeticOverflow(what) => error!("ARITHMETIC_OVERFLOW", "{what}."),
        other => error!("EXECUTION_ERROR", "{other}"),
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        DataFusionError::from(error).into()
    }
}

/// An error, its cause, that one's cause, and so on.
pub(crate) fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// The text of an error's first cause. The layers around a network's error say little.
pub(crate) fn root_cause_text(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

/// Runs `work`, and turns a panic, such as a library's on a damaged file, into an error.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    match std::panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result,
        Err(payload) => Err(from_panic(payload)),
    }
}

fn from_panic(payload: Box<dyn Any + Send>) -> Error {
    // An interrupt unwinds with an error as its payload.
    if let Some(error) = payload.downcast_ref::<Error>() {
        error.clone()
    } else if let Some(message) = payload.downcast_ref::<String>() {
        Error::internal(message)
    } else if let Some(message) = payload.downcast_ref::<&str>() {
        Error::internal(message)
    } else {
        Error::internal("The statement stopped unexpectedly")
    }
}

/// A sentence that offers the candidate nearest to a misspelled name, with a space before it. It is
/// empty if no candidate is near.
pub(crate) fn did_you_mean(
    name: &str,
    candidates: impl IntoIterator<Item = impl AsRef<str>>,
) -> String {
    /// A candidate is near if at most two letters in five need an edit. The share is arbitrary.
    const MIN_SIMILARITY: f64 = 0.6;

    let name = name.to_lowercase();
    let mut near = Vec::new();
    for candidate in candidates {
        let candidate = candidate.as_ref();
        let similarity = strsim::normalized_damerau_levenshtein(&name, &candidate.to_lowercase());
        if similarity >= MIN_SIMILARITY {
            near.push((similarity, format!("`{candidate}`")));
        }
    }

    // Of equally near candidates, the first in alphabetical order is offered.
    near.sort_by(|(a_similarity, a), (b_similarity, b)| {
        b_similarity.total_cmp(a_similarity).then_with(|| a.cmp(b))
    });
    match near.first() {
        Some((_, nearest)) => format!(" Did you mean {nearest}?"),
        None => String::new(),
    }
}
