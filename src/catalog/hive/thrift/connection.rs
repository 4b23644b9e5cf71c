//! One socket to a metastore, on which every wait can be given up.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use thrift::protocol::TMessageType;

use super::{Record, codec};
use crate::base::error::Error;

/// How long a wait lasts between two questions whether to go on.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The most bytes of one answer, which is also the limit of Hive 4's own client.
const MAX_ANSWER_BYTES: usize = 1 << 30;

/// Why there is no answer.
pub enum Failure {
    Interrupted(Error),
    /// The server has sent nothing for so long.
    Silent(Duration),
    Closed,
    Network(io::Error),
    /// The answer is not what a metastore would send, for this reason.
    Garbled(String),
    /// The server wants a SASL handshake first.
    Sasl,
}

/// Is told again and again for how long the server has been silent, and fails to end the wait.
pub type Patience<'a> = &'a mut dyn FnMut(Duration) -> Result<(), Failure>;

pub enum Answer {
    /// The result in field 0, or a declared exception in a later one.
    Reply(Record),
    /// A `TApplicationException`.
    Exception(Record),
}

pub struct Connection {
    socket: BufReader<TcpStream>,
    is_framed: bool,
    /// The number of the last call.
    sequence: i32,
    last_used: Instant,
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Failure::Closed,
            _ => Failure::Network(cause),
        }
    }
}

impl Connection {
    /// Connects to `host:port`, and gives each of the host's addresses its share of `timeout`.
    pub fn open(
        address: &str,
        is_framed: bool,
        timeout: Duration,
        patience: Patience,
    ) -> Result<Self, Failure> {
        // Looking up a name cannot be interrupted, so it is left to a thread.
        let (sender, receiver) = mpsc::channel();
        let address = address.to_owned();
        std::thread::Builder::new().spawn(move || _ = sender.send(connect(&address, timeout)))?;
        let start = Instant::now();
        let socket = loop {
            match receiver.recv_timeout(POLL_INTERVAL) {
                Ok(socket) => break socket?,
                Err(RecvTimeoutError::Timeout) => patience(start.elapsed())?,
                Err(RecvTimeoutError::Disconnected) => return Err(Failure::Closed),
            }
        };
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(POLL_INTERVAL))?;
        socket.set_write_timeout(Some(POLL_INTERVAL))?;
        Ok(Self {
            socket: BufReader::with_capacity(1 << 16, socket),
            is_framed,
            sequence: 0,
            last_used: Instant::now(),
        })
    }

    /// Whether it was used within `max_idle`, and the server has not closed it since.
    pub fn is_fresh(&self, max_idle: Duration) -> bool {
        let socket = self.socket.get_ref();
        if self.last_used.elapsed() > max_idle || socket.set_nonblocking(true).is_err() {
            return false;
        }
        let is_quiet = socket.peek(&mut [0]).is_err_and(|cause| is_wait(&cause));
        socket.set_nonblocking(false).is_ok() && is_quiet
    }

    /// Sends a call and reads its answer. After a failure, the connection must be dropped.
    pub fn exchange(
        &mut self,
        method: &str,
        arguments: &Record,
        patience: Patience,
    ) -> Result<Answer, Failure> {
        self.sequence = self.sequence.wrapping_add(1);
        let mut call = codec::encode_call(method, self.sequence, arguments).map_err(garbled)?;
        if self.is_framed {
            call.splice(0..0, (call.len() as u32).to_be_bytes());
        }
        let mut unsent = call.as_slice();
        while !unsent.is_empty() {
            let sent = retry(patience, || self.socket.get_mut().write(unsent))?;
            unsent = &unsent[sent..];
        }

        let mut start = [0];
        retry(patience, || self.socket.read(&mut start))?;
        if self.sequence == 1 {
            check_first_byte(start[0], self.is_framed)?;
        }
        let mut input = Input {
            socket: &mut self.socket,
            patience,
            bytes_read: 0,
            failure: None,
        };
        let message = read_message(start.as_slice().chain(&mut input), self.is_framed);
        let (header, body) = message.map_err(|cause| input.failure.unwrap_or(garbled(cause)))?;
        if header.sequence_number != self.sequence {
            return Err(Failure::Garbled("it belongs to another call".to_owned()));
        }

        self.last_used = Instant::now();
        match header.message_type {
            TMessageType::Reply => Ok(Answer::Reply(body)),
            TMessageType::Exception => Ok(Answer::Exception(body)),
            _ => Err(Failure::Garbled("it is not a reply".to_owned())),
        }
    }
}

fn connect(address: &str, timeout: Duration) -> io::Result<TcpStream> {
    let addresses: Vec<_> = address.to_socket_addrs()?.collect();
    let mut result = Err(ErrorKind::AddrNotAvailable.into());
    for address in &addresses {
        result = TcpStream::connect_timeout(address, timeout / addresses.len() as u32);
        if result.is_ok() {
            break;
        }
    }
    result
}

/// Tells by the first byte that a server sends whether it speaks another protocol.
fn check_first_byte(byte: u8, is_framed: bool) -> Result<(), Failure> {
    let protocol = match byte {
        0 if is_framed => return Ok(()),
        0x80 if !is_framed => return Ok(()),
        // These are SASL's statuses BAD and ERROR.
        3 | 4 => return Err(Failure::Sasl),
        0 => "framed",
        0x80 => "not framed",
        0x82 => "in Thrift's compact protocol",
        0x15 | 0x16 => "TLS",
        b'H' => "HTTP",
        _ => "not Thrift",
    };
    Err(Failure::Garbled(format!("it is {protocol}")))
}

fn read_message(
    mut bytes: impl Read,
    is_framed: bool,
) -> thrift::Result<(thrift::protocol::TMessageIdentifier, Record)> {
    if !is_framed {
        return codec::decode(bytes);
    }
    let mut length = [0; 4];
    bytes.read_exact(&mut length)?;
    codec::decode(bytes.take(u32::from_be_bytes(length).into()))
}

fn garbled(cause: thrift::Error) -> Failure {
    Failure::Garbled(match cause {
        thrift::Error::Protocol(cause) => cause.message,
        other => other.to_string(),
    })
}

fn is_wait(cause: &io::Error) -> bool {
    matches!(
        cause.kind(),
        ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
    )
}

/// Repeats a read or a write until it moves some bytes.
fn retry(
    patience: Patience,
    mut transfer: impl FnMut() -> io::Result<usize>,
) -> Result<usize, Failure> {
    let mut first_wait = None;
    loop {
        match transfer() {
            Ok(0) => return Err(Failure::Closed),
            Ok(count) => return Ok(count),
            Err(cause) if is_wait(&cause) => {
                patience(first_wait.get_or_insert_with(Instant::now).elapsed())?;
            }
            Err(cause) => return Err(cause.into()),
        }
    }
}

/// The bytes of an answer. It keeps the reason of a failure, of which `thrift` keeps only the text.
struct Input<'a> {
    socket: &'a mut BufReader<TcpStream>,
    patience: Patience<'a>,
    bytes_read: usize,
    failure: Option<Failure>,
}

impl Input<'_> {
    fn read_some(&mut self, buffer: &mut [u8]) -> Result<usize, Failure> {
        if self.bytes_read > MAX_ANSWER_BYTES {
            return Err(Failure::Garbled("it is larger than 1 GiB".to_owned()));
        }
        // A server that sends without a pause can be interrupted too.
        if self.socket.buffer().is_empty() {
            (self.patience)(Duration::ZERO)?;
        }
        let count = retry(self.patience, || self.socket.read(buffer))?;
        self.bytes_read += count;
        Ok(count)
    }
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        self.read_some(buffer).map_err(|failure| {
            self.failure = Some(failure);
            ErrorKind::Other.into()
        })
    }
}
