//! Whether the writer of a record is still at work.
//!
//! On its own machine that can be known. From elsewhere it can only be presumed, so a long write
//! gives a sign of life now and then.

use std::collections::{BTreeMap, HashSet};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::record::Record;
use crate::storage::{Location, Store};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
/// A writer that has given no sign of life for this long is taken for dead.
pub const MAX_SILENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    /// A hash that is the same for processes that can see each other, if the system tells that.
    machine: Option<u64>,
    id: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Liveness {
    Alive,
    Silent,
    Dead,
}

/// A write that this process is making.
struct Running {
    /// It tells one session from another.
    store: Arc<dyn Store>,
    removed: Arc<HashSet<Location>>,
}

fn running() -> MutexGuard<'static, BTreeMap<String, Running>> {
    static RUNNING: Mutex<BTreeMap<String, Running>> = Mutex::new(BTreeMap::new());
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The files that a write has removed so far, if it is being made through this very connection.
pub fn removed_by_own(store: &Arc<dyn Store>, id: &str) -> Option<Arc<HashSet<Location>>> {
    let running = running();
    let write = running.get(id)?;
    Arc::ptr_eq(&write.store, store).then(|| write.removed.clone())
}

/// Lists a write as running for as long as it lasts.
pub struct Registration {
    pub id: String,
}

impl Registration {
    pub fn new(store: Arc<dyn Store>) -> Registration {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let id = format!("{:016x}", high ^ low);
        let removed = Arc::default();
        running().insert(id.clone(), Running { store, removed });
        Registration { id }
    }

    pub fn note_removed(&self, files: impl Iterator<Item = Location>) {
        if let Some(write) = running().get_mut(&self.id) {
            Arc::make_mut(&mut write.removed).extend(files);
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        running().remove(&self.id);
    }
}

impl Process {
    pub fn current() -> Process {
        static CURRENT: LazyLock<Option<Process>> = LazyLock::new(Process::from_proc);
        CURRENT.unwrap_or_default()
    }

    /// This process as Linux shows it. The user counts, since those of others may be hidden.
    fn from_proc() -> Option<Process> {
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let namespace = std::fs::read_link("/proc/self/ns/pid").ok()?;
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let user = status.lines().find(|line| line.starts_with("Uid:"))?;
        let machine = format!("{boot} {} {user}", namespace.display());
        let id = std::fs::read_link("/proc/self").ok()?;
        Some(Process {
            machine: Some(XxHash3_64::oneshot(machine.as_bytes())),
            id: id.to_str()?.parse().ok()?,
        })
    }

    /// Whether it ran on this machine, and has ended.
    fn has_ended(self) -> bool {
        if self.machine.is_none() || self.machine != Process::current().machine {
            return false;
        }
        match std::fs::read_to_string(format!("/proc/{}/status", self.id)) {
            Ok(status) => status.lines().any(|line| line.starts_with("State:\tZ")),
            Err(cause) => cause.kind() == std::io::ErrorKind::NotFound,
        }
    }
}

impl Liveness {
    /// Only a leader's record has the signs of life, so any other may seem silent when it is not.
    pub fn of(record: &Record) -> Liveness {
        let process = record.plan.process;
        let is_this_process = process.machine.is_some() && process == Process::current();
        if running().contains_key(&record.id) {
            Liveness::Alive
        } else if is_this_process || process.has_ended() {
            Liveness::Dead
        } else if is_older_than(record, MAX_SILENCE) {
            Liveness::Silent
        } else {
            Liveness::Alive
        }
    }
}

pub fn is_older_than(record: &Record, limit: Duration) -> bool {
    let age = record.modified.and_then(|time| time.elapsed().ok());
    age.is_some_and(|age| age > limit)
}

/// A thread that adds signs of life to a leader's record.
pub struct Heartbeat {
    stop: Sender<()>,
    /// It gives the files that it has left.
    thread: JoinHandle<Vec<Location>>,
}

impl Heartbeat {
    pub fn start(store: Arc<dyn Store>, leader: &Record) -> Heartbeat {
        let record = Record::new(leader.folder.clone(), &leader.id);
        let (stop, stopped) = channel();
        let thread = std::thread::spawn(move || {
            let mut left = Vec::new();
            let mut beats = 0;
            while stopped.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                beats += 1;
                let file = record.file(&format!("alive-{beats}"));
                let is_written = store
                    .put_if_absent(&file, Bytes::from_static(b"\n"))
                    .is_ok();
                if is_written && store.delete_files(&left).is_ok() {
                    left.clear();
                }
                left.push(file);
            }
            left
        });
        Heartbeat { stop, thread }
    }

    /// Returns the files that it has left.
    pub fn stop(self) -> Vec<Location> {
        drop(self.stop);
        self.thread.join().unwrap_or_default()
    }
}
