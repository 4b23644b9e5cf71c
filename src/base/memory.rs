//! The memory of the machine or the container, and how much of it the process holds.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, Once, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// The memory that is assumed where the system does not tell. It is a guess at a small laptop's.
const ASSUMED_BYTES: u64 = 8 << 30;
/// The share of the machine's memory that the process may take.
const MAX_RESIDENT_SHARE: f64 = 0.85;
/// What a process may hold beside its operators: its code, statistics, and batches that are under
/// way.
const BASE_BYTES: u64 = 200 << 20;
/// What a thread's batches and decoded pages are taken to need, which no operator counts.
const BYTES_PER_THREAD: u64 = 32 << 20;
/// About the fastest that a few threads can fill new pages.
const GROWTH_BYTES_PER_MILLISECOND: u64 = 4 << 20;
/// The bounds of the time between two looks at the size of the process.
const MIN_PERIOD_MILLISECONDS: u64 = 10;
const MAX_PERIOD_MILLISECONDS: u64 = 100;

/// The watches that may still be alive.
static WATCHES: Mutex<Vec<Weak<Watched>>> = Mutex::new(Vec::new());
static WATCH_STARTED: Condvar = Condvar::new();

/// While it lives, a thread looks at the size of the process. The allocator keeps freed memory for
/// later, and is made to give that back whenever the process is larger than its limit allows.
#[derive(Debug)]
pub struct Watch(Arc<Watched>);

#[derive(Debug)]
struct Watched {
    limit: u64,
    /// The size of the process at the last look.
    resident: AtomicU64,
}

/// How the size of the process compares with what it may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pressure {
    None,
    OverLimit,
    /// The system would soon kill the process.
    MachineIsFull,
}

impl Watch {
    /// `limit` is the memory that operators may hold.
    pub fn start(limit: u64) -> Self {
        static THREAD: Once = Once::new();
        // Without the thread, the limit still holds for all that is counted.
        THREAD.call_once(|| _ = thread::Builder::new().spawn(keep_watch));

        let watched = Arc::new(Watched {
            limit,
            resident: AtomicU64::new(0),
        });
        let mut watches = lock_watches();
        watches.retain(|watch| watch.strong_count() > 0);
        watches.push(Arc::downgrade(&watched));
        WATCH_STARTED.notify_one();
        Self(watched)
    }

    pub fn pressure(&self) -> Pressure {
        let resident = self.0.resident.load(Ordering::Relaxed);
        // A limit beyond the machine's memory says that the user counts on swap space.
        if resident > max_resident().max(self.0.limit) {
            Pressure::MachineIsFull
        } else if resident > self.0.limit.saturating_add(BASE_BYTES) {
            Pressure::OverLimit
        } else {
            Pressure::None
        }
    }
}

fn lock_watches() -> MutexGuard<'static, Vec<Weak<Watched>>> {
    WATCHES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn max_resident() -> u64 {
    (installed() as f64 * MAX_RESIDENT_SHARE) as u64
}

/// Looks at the process as often as it could outgrow its limit, and sleeps while no watch is alive.
fn keep_watch() {
    let mut period = MIN_PERIOD_MILLISECONDS;
    loop {
        thread::sleep(Duration::from_millis(period));
        let are_all_gone =
            |watches: &mut Vec<Weak<Watched>>| watches.iter().all(|w| w.strong_count() == 0);
        let watches = WATCH_STARTED.wait_while(lock_watches(), are_all_gone);
        let watches = watches.unwrap_or_else(PoisonError::into_inner);
        let alive: Vec<_> = watches.iter().filter_map(Weak::upgrade).collect();
        drop(watches);

        let limit = alive.iter().map(|watch| watch.limit).max();
        let allowed = limit.unwrap_or(u64::MAX).saturating_add(BASE_BYTES);
        let allowed = allowed.min(max_resident());
        let mut bytes = resident();
        if bytes > allowed {
            release();
            bytes = resident();
        }
        for watch in &alive {
            watch.resident.store(bytes, Ordering::Relaxed);
        }
        period = (allowed.saturating_sub(bytes) / GROWTH_BYTES_PER_MILLISECOND)
            .clamp(MIN_PERIOD_MILLISECONDS, MAX_PERIOD_MILLISECONDS);
    }
}

/// The bytes that the process could use: the machine's, or fewer if a control group limits it.
pub fn installed() -> u64 {
    static BYTES: LazyLock<Option<u64>> = LazyLock::new(read_installed);
    BYTES.unwrap_or(ASSUMED_BYTES)
}

/// The most threads whose uncounted memory fits in a process with this `limit`.
pub fn max_threads(limit: u64) -> usize {
    (BASE_BYTES.saturating_add(limit / 4) / BYTES_PER_THREAD) as usize
}

/// The bytes of the process that are in physical memory, or 0 where the system does not tell.
pub fn resident() -> u64 {
    inspect_this_process(Process::memory).unwrap_or(0)
}

/// Gives back to the system the freed memory that the allocator keeps for later.
pub fn release() {
    // SAFETY: it may be called at any time, whichever allocator the program uses.
    unsafe { libmimalloc_sys::mi_collect(true) }
}

fn read_installed() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();

    let root_group = system.cgroup_limits();
    let process_group = inspect_this_process(Process::cgroup_limits).flatten();
    let limits = [
        Some(system.total_memory()),
        root_group.map(|group| group.total_memory),
        process_group.map(|group| group.total_memory),
    ];
    limits
        .into_iter()
        .flatten()
        .filter(|bytes| *bytes > 0)
        .min()
}

fn inspect_this_process<T>(read: impl FnOnce(&Process) -> T) -> Option<T> {
    let mut system = System::new().ok()?;
    let pid = sysinfo::get_current_pid().ok()?;
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    system.process(pid).map(read)
}
