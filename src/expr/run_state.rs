//! The two parts of an expression that are filled in while a query runs. Each has an identity,
//! which is compared and serialized, and a slot that its clones share.

use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use datafusion::scalar::ScalarValue;
use serde::{Deserialize, Serialize};

use crate::base::types::Type;

/// The value of an uncorrelated scalar subquery, which is computed before the main plan starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parameter {
    /// The subquery's number, which no other in its query has. It alone decides equality.
    pub number: usize,
    pub data_type: Type,
    /// Where a run puts the value, for all clones. It is no part of the expression, so a process
    /// that receives a plan must give the uses of one number a common slot.
    #[serde(skip)]
    pub value: Arc<OnceLock<ScalarValue>>,
    /// Where costql's planner notes what it expects the value to be. Only estimates read it.
    #[serde(skip)]
    pub expected: Arc<OnceLock<Expectation>>,
}

/// What is known of a scalar subquery's value before it runs.
#[derive(Clone, Debug, Default)]
pub struct Expectation {
    pub value: Option<ScalarValue>,
    /// Whether the value is right, if the statistics are.
    pub is_exact: bool,
    /// Set if the subquery asks for the least or the greatest of some values.
    pub extreme: Option<Extreme>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extreme {
    Least,
    Greatest,
}

impl Parameter {
    /// The value if the subquery has run, and else what is expected of it.
    pub fn expectation(&self) -> Expectation {
        match self.value.get() {
            Some(value) => Expectation {
                value: Some(value.clone()),
                is_exact: true,
                extreme: None,
            },
            None => self.expected.get().cloned().unwrap_or_default(),
        }
    }
}

impl PartialEq for Parameter {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Eq for Parameter {}

impl Hash for Parameter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.number.hash(state);
    }
}

/// The flag by which the two halves of a guarded condition communicate. Clones share it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailureFlag {
    id: u64,
    /// A tentative copy cannot tell another process that it failed, so a flag arrives raised. The
    /// sender must raise its own.
    #[serde(skip, default = "raised_flag")]
    is_raised: Arc<AtomicBool>,
}

fn raised_flag() -> Arc<AtomicBool> {
    Arc::new(AtomicBool::new(true))
}

impl FailureFlag {
    /// A flag that is down, and equal to no other.
    pub fn unique() -> Self {
        static NEXT_FLAG: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_FLAG.fetch_add(1, Ordering::Relaxed),
            is_raised: Arc::default(),
        }
    }

    pub fn raise(&self) {
        self.is_raised.store(true, Ordering::SeqCst);
    }

    pub fn is_raised(&self) -> bool {
        self.is_raised.load(Ordering::SeqCst)
    }
}

impl PartialEq for FailureFlag {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for FailureFlag {}

/// The id depends on what the process has planned before, so it is left out of the hash.
impl Hash for FailureFlag {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
