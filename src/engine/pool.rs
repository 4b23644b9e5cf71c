//! The memory that one query's operators share.
//!
//! Memory that is granted cannot be taken back, so an operator that can spill never gets all that
//! is free. It may hold [`HELD_TO_FREE`] times as much as it leaves, which is Choudhury and Hahne's
//! rule for the buffers of a switch ("Dynamic Queue Length Thresholds for Shared-Memory Packet
//! Switches", 1998). Of a limit of 200 MiB, such operators share 150. One alone stops at 100, and
//! leaves 50. A second that starts then stops at 33, and two that grow together stop at 60 each. An
//! operator that holds nothing takes nothing from the others.
//!
//! Operators ask for what they know they hold, which leaves out copies. So the pool also heeds the
//! size of the whole process, which [`memory::Watch`] looks up.

use std::fmt;
use std::iter;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::resources_err;
use datafusion::error::Result as EngineResult;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};

use super::{Exec, custom};
use crate::base::footprint::compact;
use crate::base::memory::{self, Pressure};

/// The share of the limit that operators which can spill may fill. The rest is for those that
/// cannot, and for the copies that spilling makes.
const SPILLABLE_SHARE: f64 = 0.75;
/// An operator that can spill may hold this many times what is still free of that share.
const HELD_TO_FREE: usize = 2;
/// However full the pool is, an operator that can spill may hold the limit divided by this, up to
/// [`MAX_ASSURED_BYTES`]. With less it would write a file for each batch.
const ASSURED_DIVISOR: usize = 32;
const MAX_ASSURED_BYTES: usize = 2 << 20;
/// While the process is larger than its limit allows, an operator that can spill may hold only the
/// limit divided by this.
const PRESSED_DIVISOR: usize = 8;

#[derive(Debug)]
pub struct Pool {
    limit: usize,
    reserved: AtomicUsize,
    watch: memory::Watch,
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            reserved: AtomicUsize::new(0),
            watch: memory::Watch::start(limit as u64),
        }
    }
}

/// What an operator asks for.
#[derive(Clone, Copy)]
struct Request {
    can_spill: bool,
    /// What the operator would then hold.
    held: usize,
    /// What all operators would then hold.
    total: usize,
}

impl Request {
    fn is_granted(self, limit: usize, pressure: Pressure) -> bool {
        if !self.can_spill {
            return self.total <= limit && pressure != Pressure::MachineIsFull;
        }
        if self.held <= (limit / ASSURED_DIVISOR).min(MAX_ASSURED_BYTES) {
            return true;
        }
        let free = ((limit as f64 * SPILLABLE_SHARE) as usize).saturating_sub(self.total);
        let has_room = self.held <= free.saturating_mul(HELD_TO_FREE);
        match pressure {
            Pressure::None => has_room,
            Pressure::OverLimit => has_room && self.held <= limit / PRESSED_DIVISOR,
            Pressure::MachineIsFull => false,
        }
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "costql"
    }

    fn grow(&self, _: &MemoryReservation, additional: usize) {
        self.reserved.fetch_add(additional, Ordering::Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, shrink: usize) {
        self.reserved.fetch_sub(shrink, Ordering::Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> EngineResult<()> {
        let grant = |reserved: usize| {
            let request = Request {
                can_spill: reservation.consumer().can_spill(),
                held: reservation.size().saturating_add(additional),
                total: reserved.saturating_add(additional),
            };
            let is_granted = request.is_granted(self.limit, self.watch.pressure());
            (is_granted || additional == 0).then_some(request.total)
        };
        let order = Ordering::Relaxed;
        match self.reserved.fetch_update(order, order, grant) {
            Ok(_) => Ok(()),
            Err(_) => resources_err!("No memory is left for {}", reservation.consumer().name()),
        }
    }

    fn reserved(&self) -> usize {
        self.reserved.load(Ordering::Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} bytes", self.reserved(), self.limit)
    }
}

/// The bytes that a query's operators may hold.
pub fn memory_limit(context: &TaskContext) -> usize {
    match context.memory_pool().memory_limit() {
        MemoryLimit::Finite(limit) => limit,
        _ => usize::MAX,
    }
}

/// Outputs the same rows, copied where they are a small part of their buffers. An operator that
/// holds batches counts those buffers in full, once for each batch, and would spill for nothing.
pub fn compact_batches(input: Exec) -> Exec {
    let schema = input.schema();
    custom::flat_map(input, schema, |batch| Ok(iter::once(compact(&batch))))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    /// The most MiB that an operator gets of 200, while others hold so many.
    fn most_granted(can_spill: bool, others: usize, pressure: Pressure) -> usize {
        let is_granted = |held: &usize| {
            let request = Request {
                can_spill,
                held: held * MIB,
                total: (held + others) * MIB,
            };
            request.is_granted(200 * MIB, pressure)
        };
        (1..).take_while(is_granted).count()
    }

    #[test]
    fn an_operator_that_can_spill_leaves_room_for_those_that_start_later() {
        assert_eq!(most_granted(true, 0, Pressure::None), 100);
        assert_eq!(most_granted(true, 100, Pressure::None), 33);
        assert_eq!(most_granted(true, 200, Pressure::None), 2);
        assert_eq!(most_granted(false, 133, Pressure::None), 67);
    }

    #[test]
    fn a_process_that_is_too_large_gets_less_whatever_its_operators_have_counted() {
        assert_eq!(most_granted(true, 0, Pressure::OverLimit), 25);
        assert_eq!(most_granted(true, 0, Pressure::MachineIsFull), 2);
        assert_eq!(most_granted(false, 0, Pressure::MachineIsFull), 0);
    }
}
