//! Calls to a metastore: which server gets them, for how long they wait, and which are repeated.
//!
//! A silent server is dead or busy, and one socket cannot tell which. So whenever a call has waited
//! for [`PROMPT_ANSWER`], a second connection asks for something small. The call goes on waiting if
//! that is answered, and fails if not.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::connection::{Answer, Connection, Failure};
use super::{Fault, FaultKind, Record, Value};
use crate::base::error::{Error, catch_panic, error};
use crate::base::interrupt::checkpoint;

/// The field of a reply that holds the result.
pub const RESULT: i16 = 0;

/// A live server accepts a connection, or answers a small call, within this time.
const PROMPT_ANSWER: Duration = Duration::from_secs(5);

/// How long a live server may take over one call. It is the default of Hive's own client.
const SLOWEST_ANSWER: Duration = Duration::from_secs(600);

/// How long an interrupted change still waits for its answer, so that its outcome is known.
const GRACE: Duration = Duration::from_secs(2);

/// An older connection is not used again: a firewall may have dropped it without a word.
const MAX_IDLE: Duration = Duration::from_secs(60);

/// The fields of a `TApplicationException`, and its type for an unknown method.
const EXCEPTION_MESSAGE: i16 = 1;
const EXCEPTION_TYPE: i16 = 2;
const UNKNOWN_METHOD: i64 = 1;

/// Where a metastore is, and how it is spoken to.
#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    /// Each is `host:port`. They serve one metastore, and are tried in turn.
    pub addresses: Vec<String>,
    pub is_framed: bool,
    /// For how long the server may be silent, if the user has said so.
    pub timeout: Option<Duration>,
    /// In whose name the server touches files.
    pub user: String,
}

/// A method of the service `ThriftHiveMetastore`.
pub struct Method {
    name: &'static str,
    /// Its exceptions, in the order of their field numbers from 1.
    throws: &'static [FaultKind],
    is_change: bool,
}

impl Method {
    /// A method that changes nothing, and so may be sent again.
    pub const fn reading(name: &'static str, throws: &'static [FaultKind]) -> Self {
        Self {
            name,
            throws,
            is_change: false,
        }
    }

    /// A method that is never sent twice.
    pub const fn changing(name: &'static str, throws: &'static [FaultKind]) -> Self {
        Self {
            name,
            throws,
            is_change: true,
        }
    }
}

/// Connects at its first call, and keeps the connection.
pub struct Client {
    server: Server,
    /// The idle connection, with the index of its address.
    kept: Mutex<Option<(usize, Connection)>>,
}

impl Client {
    pub fn new(server: Server) -> Self {
        Self {
            server,
            kept: Mutex::new(None),
        }
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    /// Calls a method with its numbered arguments. The reply has any result in [`RESULT`].
    pub fn call(&self, method: &Method, arguments: Record) -> Result<Record, Fault> {
        let kept = self.replace_kept(None);
        let mut kept = kept.filter(|(_, connection)| connection.is_fresh(MAX_IDLE));
        let mut may_repeat = !method.is_change;
        let mut first_address = 0;
        loop {
            let (index, mut connection) = match kept.take() {
                Some(kept) => kept,
                None => self.connect(first_address)?,
            };
            let address = &self.server.addresses[index];
            let mut patience = self.patience(address, method.is_change);
            let failure = match connection.exchange(method.name, &arguments, &mut patience) {
                Ok(answer) => {
                    self.replace_kept(Some((index, connection)));
                    return interpret(answer, method, &uri(address));
                }
                Err(failure) => failure,
            };

            let another_may_answer = match failure {
                Failure::Closed | Failure::Network(_) => true,
                Failure::Silent(_) => self.server.addresses.len() > 1,
                Failure::Interrupted(_) | Failure::Garbled(_) | Failure::Sasl => false,
            };
            if !(may_repeat && another_may_answer) {
                return Err(unanswered(failure, method, &uri(address)));
            }
            may_repeat = false;
            first_address = index + 1;
        }
    }

    fn replace_kept(&self, new: Option<(usize, Connection)>) -> Option<(usize, Connection)> {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::replace(&mut kept, new)
    }

    /// Connects to the first address that answers, starting from the one with an index.
    fn connect(&self, first: usize) -> Result<(usize, Connection), Fault> {
        let count = self.server.addresses.len();
        let mut reasons = Vec::new();
        for index in (first..first + count).map(|index| index % count) {
            let address = &self.server.addresses[index];
            let uri = uri(address);
            match self.greet(address) {
                Ok(connection) => return Ok((index, connection)),
                Err(failure @ (Failure::Interrupted(_) | Failure::Sasl)) => {
                    return Err(Fault::new(FaultKind::Unreachable, explain(failure, &uri)));
                }
                Err(Failure::Closed) => reasons.push(explain(Failure::Closed, &uri).with_note(
                    "It may expect Kerberos or TLS, which costql does not support, or another \
                     value of hive.metastore.thrift.framed.transport.enabled.",
                )),
                Err(failure) => reasons.push(explain(failure, &uri)),
            }
        }
        let reasons = reasons.iter().map(Error::message).join(" ");
        let error = error!("HIVE_METASTORE_UNREACHABLE", "{reasons}");
        Err(Fault::new(FaultKind::Unreachable, error))
    }

    /// Connects and says who the user is. As for Hive's client, any answer to that will do.
    fn greet(&self, address: &str) -> Result<Connection, Failure> {
        let is_framed = self.server.is_framed;
        let timeout = self.server.timeout.unwrap_or(PROMPT_ANSWER);
        let connect_timeout = timeout.min(PROMPT_ANSWER);
        let mut while_connecting = deadline(connect_timeout + Duration::from_secs(1));
        let mut connection =
            Connection::open(address, is_framed, connect_timeout, &mut while_connecting)?;

        let groups: [&str; 0] = [];
        let arguments = Record::new()
            .with(1, &self.server.user)
            .with(2, Value::texts(groups));
        connection.exchange("set_ugi", &arguments, &mut deadline(timeout))?;
        Ok(connection)
    }

    /// Fails unless the server promptly answers a small call that reaches its database.
    fn probe(&self, address: &str) -> Result<(), Failure> {
        let arguments = Record::new().with(1, "default");
        let mut connection = self.greet(address)?;
        connection.exchange("get_database", &arguments, &mut deadline(PROMPT_ANSWER))?;
        Ok(())
    }

    /// Decides for how long a call waits.
    fn patience(
        &self,
        address: &str,
        is_change: bool,
    ) -> impl FnMut(Duration) -> Result<(), Failure> {
        let mut last_probe = Instant::now();
        let mut interrupted_at = None;
        move |silence| {
            if let Err(interruption) = check_interrupt() {
                let since = interrupted_at.get_or_insert_with(Instant::now).elapsed();
                let waits_on = is_change && since < GRACE;
                return if waits_on { Ok(()) } else { Err(interruption) };
            }
            if silence > self.server.timeout.unwrap_or(SLOWEST_ANSWER) {
                return Err(Failure::Silent(silence));
            }
            if self.server.timeout.is_none() && silence.min(last_probe.elapsed()) > PROMPT_ANSWER {
                let start = Instant::now();
                match self.probe(address) {
                    // An interruption is dealt with at the next turn.
                    Ok(()) | Err(Failure::Interrupted(_)) => last_probe = Instant::now(),
                    Err(_) => return Err(Failure::Silent(silence + start.elapsed())),
                }
            }
            Ok(())
        }
    }
}

fn uri(address: &str) -> String {
    format!("thrift://{address}")
}

fn check_interrupt() -> Result<(), Failure> {
    let outcome = catch_panic(|| {
        checkpoint();
        Ok(())
    });
    outcome.map_err(Failure::Interrupted)
}

/// Waits for a limited time from now, however the server spreads its bytes.
fn deadline(limit: Duration) -> impl FnMut(Duration) -> Result<(), Failure> {
    let start = Instant::now();
    move |_| {
        check_interrupt()?;
        if start.elapsed() > limit {
            return Err(Failure::Silent(limit));
        }
        Ok(())
    }
}

fn interpret(answer: Answer, method: &Method, uri: &str) -> Result<Record, Fault> {
    let thrown = |kind, exception: &Record| {
        let message = exception.text(EXCEPTION_MESSAGE);
        Fault::thrown(kind, uri, method.name, message.unwrap_or("no reason"))
    };
    let reply = match answer {
        Answer::Reply(reply) => reply,
        Answer::Exception(exception) => {
            return Err(match exception.integer(EXCEPTION_TYPE) {
                Some(UNKNOWN_METHOD) => thrown(FaultKind::UnknownMethod, &exception),
                _ => thrown(FaultKind::Meta, &exception),
            });
        }
    };
    for (field, value) in reply.fields().filter(|(field, _)| *field > RESULT) {
        if let Some(exception) = value.as_record() {
            let kind = method.throws.get(field as usize - 1).copied();
            return Err(thrown(kind.unwrap_or(FaultKind::Meta), exception));
        }
    }
    if !method.is_change && reply.get(RESULT).is_none() {
        return Err(Fault::thrown(
            FaultKind::Meta,
            uri,
            method.name,
            "no result",
        ));
    }
    Ok(reply)
}

/// The fault of a call that was sent.
fn unanswered(failure: Failure, method: &Method, uri: &str) -> Fault {
    if !method.is_change {
        return Fault::new(FaultKind::Unreachable, explain(failure, uri));
    }
    let error = match failure {
        Failure::Interrupted(error) => error.with_message(format!(
            "The statement was interrupted before the metastore {uri} answered."
        )),
        failure => explain(failure, uri),
    };
    let note = format!("It may or may not have carried out {}.", method.name);
    Fault::new(FaultKind::OutcomeUnknown, error.with_note(note))
}

fn explain(failure: Failure, uri: &str) -> Error {
    let reason = match failure {
        Failure::Interrupted(error) => return error,
        Failure::Sasl => {
            return error!(
                "UNSUPPORTED_FEATURE.KERBEROS",
                "The metastore {uri} demands Kerberos (SASL), which costql does not support."
            );
        }
        Failure::Silent(time) => format!(
            "has not answered for {:.0} s. hive.metastore.client.socket.timeout sets how long to \
             wait",
            time.as_secs_f64()
        ),
        Failure::Closed => "closed the connection".to_owned(),
        Failure::Network(cause) => format!("cannot be reached: {cause}"),
        Failure::Garbled(why) => format!("sent what is not a Hive metastore's answer: {why}"),
    };
    error!(
        "HIVE_METASTORE_UNREACHABLE",
        "The metastore {uri} {reason}."
    )
}
