//! Why a call to HDFS failed, and what the user is told.

use std::io::ErrorKind;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use hdfs_native::HdfsError;

use crate::base::error::{Error, error};
use crate::storage::Location;
use crate::storage::file::changed_while_read;
use crate::storage::listing::not_found;
use crate::storage::runtime::MAX_SILENCE;
use crate::storage::writes::already_exists;

/// The most that is repeated of a server's message.
const MAX_MESSAGE_CHARACTERS: usize = 400;

/// A text in it is the server's or the library's, and is only shown.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    Missing,
    Exists,
    NotEmpty,
    /// The file is not the one that was listed.
    Changed,
    Denied(String),
    Unauthenticated(String),
    OverQuota(String),
    SafeMode,
    /// The NameNode is not the active one.
    Standby,
    /// No connection came about, so the call was not made.
    Unreachable(String),
    /// The connection ended or fell silent, so the call may have been made.
    Lost(String),
    /// No DataNode gives or takes a block.
    DataNodes(String),
    Unsupported(String),
    Other(String),
}

/// The first line of a message, which a Java stack trace follows.
fn first_line(message: &str) -> String {
    let line = message.lines().next().unwrap_or_default();
    let shown = line.trim_end_matches('.').chars();
    shown.take(MAX_MESSAGE_CHARACTERS).collect()
}

/// Awaits one step of the library's, which has no limit on silence and may panic on a faulty answer.
pub async fn step<T>(call: impl Future<Output = hdfs_native::Result<T>>) -> Result<T, Failure> {
    step_within(MAX_SILENCE, call).await
}

pub async fn step_within<T>(
    limit: Duration,
    call: impl Future<Output = hdfs_native::Result<T>>,
) -> Result<T, Failure> {
    match tokio::time::timeout(limit, AssertUnwindSafe(call).catch_unwind()).await {
        Ok(Ok(answer)) => answer.map_err(|cause| Failure::from_library(&cause)),
        Ok(Err(_)) => Err(Failure::Other("its answer is malformed".to_owned())),
        Err(_) => Err(Failure::silent(limit)),
    }
}

impl Failure {
    fn silent(time: Duration) -> Failure {
        Failure::Lost(format!("it was silent for {} s", time.as_secs()))
    }

    pub fn from_library(cause: &HdfsError) -> Failure {
        match cause {
            HdfsError::FileNotFound(_) => Failure::Missing,
            HdfsError::AlreadyExists(_) => Failure::Exists,
            HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
                Failure::from_exception(class, first_line(message))
            }
            HdfsError::IOError(cause) => match cause.kind() {
                // The library drops the NameNode's reason for hanging up.
                ErrorKind::ConnectionAborted => Failure::Lost(
                    "it hung up, as it does if it needs Kerberos or is no NameNode".to_owned(),
                ),
                ErrorKind::ConnectionReset
                | ErrorKind::BrokenPipe
                | ErrorKind::UnexpectedEof
                | ErrorKind::TimedOut => Failure::Lost(cause.to_string()),
                _ => Failure::Unreachable(cause.to_string()),
            },
            // The library's message is a dump of all that is known of the DataNodes.
            HdfsError::DataTransferError(_) | HdfsError::BlocksNotFound(_) => {
                let reason = "they are down, or the block is missing or damaged, or its checksums \
                              are CRC32 and not CRC32C";
                Failure::DataNodes(reason.to_owned())
            }
            HdfsError::ChecksumError => Failure::DataNodes(cause.to_string()),
            HdfsError::SASLError(_) | HdfsError::GSSAPIError(..) | HdfsError::NoSASLMechanism => {
                Failure::Unauthenticated(first_line(&cause.to_string()))
            }
            HdfsError::UnsupportedFeature(what) => Failure::Unsupported(what.to_lowercase()),
            other => Failure::Other(first_line(&other.to_string())),
        }
    }

    fn from_exception(class: &str, message: String) -> Failure {
        match class.rsplit('.').next().unwrap_or_default() {
            "FileNotFoundException" | "ParentNotDirectoryException" => Failure::Missing,
            "PathIsNotEmptyDirectoryException" => Failure::NotEmpty,
            "AccessControlException" | "AuthorizationException" => Failure::Denied(message),
            "DSQuotaExceededException"
            | "NSQuotaExceededException"
            | "QuotaExceededException"
            | "QuotaByStorageTypeExceededException" => Failure::OverQuota(message),
            "SafeModeException" => Failure::SafeMode,
            "StandbyException" | "ObserverRetryOnActiveException" => Failure::Standby,
            _ => Failure::Other(message),
        }
    }

    /// This failure as one of a transfer, where a broken connection is a DataNode's.
    pub fn of_transfer(self) -> Failure {
        match self {
            Failure::Unreachable(reason) | Failure::Lost(reason) => Failure::DataNodes(reason),
            other => other,
        }
    }

    /// The error for the user, whose call about `location` to the NameNodes `server` failed.
    pub fn explain(&self, server: &str, location: &Location) -> Error {
        match self {
            Failure::Missing => not_found(location),
            Failure::Exists => already_exists(location),
            Failure::NotEmpty => location.write_error("it is a folder that is not empty."),
            Failure::Changed => changed_while_read(location),
            Failure::Denied(message) => error!(
                "HDFS_ACCESS_DENIED",
                "HDFS refuses access to {location}. {message}. HADOOP_USER_NAME chooses the user."
            ),
            Failure::Unauthenticated(message) => error!(
                "HDFS_ACCESS_DENIED",
                "Signing in to the NameNode {server} failed: {message}."
            ),
            Failure::OverQuota(message) => {
                location.write_error(format_args!("a quota of HDFS is used up. {message}."))
            }
            Failure::SafeMode => error!(
                "HDFS_REQUEST_FAILED",
                "The NameNode {server} is in safe mode, and so refuses the call for {location}."
            ),
            Failure::Standby => error!(
                "HDFS_REQUEST_FAILED",
                "No active NameNode answers for {location}: {server} is on standby."
            ),
            Failure::Unreachable(reason) | Failure::Lost(reason) => error!(
                "HDFS_REQUEST_FAILED",
                "The NameNode {server} gives no usable answer for {location}: {reason}."
            ),
            Failure::DataNodes(reason) => error!(
                "HDFS_REQUEST_FAILED",
                "The DataNodes fail to transfer a block of {location}: {reason}."
            ),
            Failure::Unsupported(what) => {
                Error::unsupported(format_args!("{what} in HDFS, which {location} has"))
            }
            Failure::Other(message) => error!(
                "HDFS_REQUEST_FAILED",
                "The NameNode {server} fails for {location}: {message}."
            ),
        }
    }
}
