//! Why a call failed.

use std::fmt;

use crate::base::error::{Error, error};

/// A server's message is cut after so many characters. It may end in a whole stack trace.
const MAX_MESSAGE_CHARACTERS: usize = 600;

/// The metastore has no exception for a missing right. It sends the text of the one that it caught
/// from HDFS, from an authorizer or from its own database. These are in lower case.
const REFUSALS: &[&str] = &[
    "accesscontrolexception",
    "authorizationexception",
    "accessdeniedexception",
    "permission denied",
    "not permitted on path",
    "does not have privileges",
    "command denied to user",
    "read-only",
    "read only",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    /// Also `UnknownDBException`, `UnknownTableException` and `UnknownPartitionException`.
    NoSuchObject,
    AlreadyExists,
    InvalidOperation,
    /// Also `InvalidInputException` and `InvalidPartitionException`.
    InvalidObject,
    /// `MetaException`, or any failure that the method does not declare.
    Meta,
    /// This version of Hive does not have the method.
    UnknownMethod,
    PermissionRefused,
    /// There was no answer to a call that changes nothing, or the call was never sent.
    Unreachable,
    /// A change was sent and not answered, so it may or may not have been made.
    OutcomeUnknown,
}

/// A failed call. As an [`Error`], it names the server.
#[derive(Debug)]
pub struct Fault {
    pub kind: FaultKind,
    error: Error,
}

impl Fault {
    pub(super) fn new(kind: FaultKind, error: Error) -> Self {
        Self { kind, error }
    }

    /// An exception that `server` answered with.
    pub(super) fn thrown(declared: FaultKind, server: &str, method: &str, message: &str) -> Self {
        let message = message.split("\n\tat ").next().unwrap_or_default();
        let lower_case = message.to_lowercase();
        let may_be_refusal = matches!(declared, FaultKind::Meta | FaultKind::InvalidOperation);
        let is_refusal = may_be_refusal && REFUSALS.iter().any(|sign| lower_case.contains(sign));

        let shown = message.trim().chars().take(MAX_MESSAGE_CHARACTERS);
        let shown = shown.map(|letter| if letter.is_control() { ' ' } else { letter });
        let shown: String = shown.collect();
        let shown = shown.trim_end_matches('.');
        if is_refusal {
            let error = error!(
                "INSUFFICIENT_PERMISSIONS",
                "The metastore {server} does not permit {method}: {shown}."
            );
            return Self::new(FaultKind::PermissionRefused, error);
        }
        let error = error!(
            "HIVE_METASTORE_ERROR",
            "The metastore {server} refused {method}: {shown}."
        );
        Self::new(declared, error)
    }

    /// Turns a fault that says that the object does not exist into `None`.
    pub fn unless_missing<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(fault) if fault.kind == FaultKind::NoSuchObject => Ok(None),
            Err(fault) => Err(fault),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.error.message())
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.error
    }
}
