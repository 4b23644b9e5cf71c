//! Run-time filters whose keys are spread over the processes of a cluster.
//!
//! Each task of a shuffled join sees only a *share* of the build side's keys, while the scans that
//! they are to filter run in every task. So each task collects its share, and the shell relays all
//! shares to every process (`cluster/relay.rs`). Only those complete the filter there.

use std::mem;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{Array, ArrayRef};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::Exec;
use super::columns::evaluate;
use super::custom::{self, partition_count};
use crate::base::error::Result;
use crate::base::footprint::{compact_array, used_bytes_of};
use crate::base::wire;
use crate::expr::compile::compile;
use crate::expr::{Column, Expr};
use crate::formats::runtime_filter::RuntimeFilter;
use crate::plan::physical::RuntimeFilterId;

/// The most bytes of keys that are relayed for one filter. The shell sends them to each worker,
/// which takes about 15 ms on a 10-gigabit link.
const MAX_RELAYED_BYTES: usize = 16 << 20;

/// Some keys of a build side.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KeyShare {
    keys: Vec<KeyBatch>,
    /// The size of the keys. If it is over the limit, they have been dropped.
    bytes: usize,
}

/// One array of keys.
#[derive(Clone, Serialize, Deserialize)]
struct KeyBatch(#[serde(with = "wire::arrays")] Vec<ArrayRef>);

/// One process's end of a relayed filter.
pub struct Relay {
    pub id: RuntimeFilterId,
    /// How many processes have a share. They are the tasks of the join.
    pub share_count: usize,
    filter: Arc<RuntimeFilter>,
    /// The keys so far, and how many partitions have added all theirs.
    collected: Mutex<(KeyShare, usize)>,
    own_share: watch::Sender<Option<KeyShare>>,
}

impl KeyShare {
    pub fn add(&mut self, other: KeyShare) {
        self.keys.extend(other.keys);
        self.bytes += other.bytes;
        if self.is_too_large() {
            self.keys.clear();
        }
    }

    fn is_too_large(&self) -> bool {
        self.bytes > MAX_RELAYED_BYTES
    }
}

impl Relay {
    pub fn new(id: RuntimeFilterId, share_count: usize, filter: Arc<RuntimeFilter>) -> Self {
        Self {
            id,
            share_count,
            filter,
            collected: Mutex::default(),
            own_share: watch::Sender::new(None),
        }
    }

    /// Passes on a join's build side, and collects the values of `key` as this process's share.
    pub fn collect(self: Arc<Self>, input: Exec, columns: &[Column], key: &Expr) -> Result<Exec> {
        let key = compile(key, columns)?;
        let partitions = partition_count(&input);
        let schema = input.schema();
        let start = move |partition, context, _| {
            let batches = input.execute(partition, context)?;
            let state = (batches, self.clone(), key.clone());
            // An error ends the stream and leaves the share unfinished, since keys are missing.
            let passed = stream::try_unfold(state, move |(mut batches, relay, key)| async move {
                let Some(batch) = batches.try_next().await? else {
                    relay.finish_partition(partitions);
                    return datafusion::error::Result::Ok(None);
                };
                relay.add_keys(&evaluate(&key, &batch)?)?;
                Ok(Some((batch, (batches, relay, key))))
            });
            Ok(passed.fuse().boxed())
        };
        Ok(custom::operator(schema, partitions, start))
    }

    fn add_keys(&self, keys: &ArrayRef) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let added = KeyShare {
            keys: vec![KeyBatch(vec![compact_array(keys)?])],
            bytes: used_bytes_of(keys),
        };
        let collected = self.collected.lock();
        collected
            .unwrap_or_else(PoisonError::into_inner)
            .0
            .add(added);
        Ok(())
    }

    fn finish_partition(&self, partitions: usize) {
        let collected = self.collected.lock();
        let (share, finished) = &mut *collected.unwrap_or_else(PoisonError::into_inner);
        *finished += 1;
        if *finished == partitions {
            self.own_share.send_replace(Some(mem::take(share)));
        }
    }

    /// Waits for this process's share. That never comes if the process does not run the join.
    pub async fn own_share(&self) -> KeyShare {
        let mut receiver = self.own_share.subscribe();
        let share = receiver.wait_for(Option::is_some).await;
        share
            .ok()
            .and_then(|share| share.clone())
            .expect("the relay holds the sender")
    }

    /// Completes the filter with the keys of all shares.
    pub fn complete(&self, all: &KeyShare) {
        if all.is_too_large() {
            return self.filter.give_up();
        }
        for keys in all.keys.iter().flat_map(|batch| &batch.0) {
            self.filter.add_keys(keys);
        }
        self.filter.finish_partition(1);
    }
}
