//! Joins on equal keys, of any size.
//!
//! A [`KeyTable`](super::keys::KeyTable) numbers the distinct keys of the build side, and the build
//! rows are stored in the order of those numbers. The rows of a key are then a range:
//!
//! ```text
//! keys as they come   7  3  7  9  7
//! their ids           0  1  0  2  0
//! stored rows         7  7  7  3  9
//! starts              0  3  4  5        The key 3 has the id 1, and so the rows 3..4.
//! ```
//!
//! No chain is followed and no key is compared twice. If all keys differ, an id is its row. If only
//! the presence of a key matters, no rows are stored.
//!
//! | File | Its job |
//! |---|---|
//! | `shape.rs` | What a join reads and outputs, by its kind and its build side |
//! | `table.rs` | The build side in memory |
//! | `probe.rs` | Finding the matches of one batch |
//! | `output.rs` | Making batches of the matches |
//! | `run.rs` | Joining two streams, in memory or through disk |
//! | `merge.rs` | The sort-merge join, which takes its inputs a range of keys at a time |

mod merge;
mod output;
mod probe;
mod run;
mod shape;
mod table;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::{TaskContext, async_try_stream};
use datafusion::physical_plan::metrics::{Count, Time};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt};
use tokio::sync::watch;

use super::Exec;
use super::custom::{self, PerRun, partition_count};
use super::spill::SpilledRows;
use run::{Build, Out, Rows, Run};
use shape::Kept;
pub use shape::Shape;
pub use table::MemoryUse;

/// A join on keys, with its inputs.
pub struct EquiJoin {
    pub shape: Arc<Shape>,
    pub build: Exec,
    pub probe: Exec,
    pub memory: MemoryUse,
    pub spilled: Count,
}

/// What the partitions of a join share.
#[derive(Clone)]
struct Common {
    /// The first partition that waits for it does the work.
    build: Shared<BoxFuture<'static, Result<Arc<Build>, Arc<DataFusionError>>>>,
    meeting: Arc<Meeting>,
}

/// Where the partitions wait for each other, if build rows are output by whether they have a match.
/// That is known only when all have probed.
struct Meeting {
    partitions: usize,
    arrivals: watch::Sender<Arrivals>,
    /// The next spilled part that no partition has taken.
    next_part: AtomicUsize,
}

#[derive(Default)]
struct Arrivals {
    /// The spilled probe rows of each partition that has arrived, by their parts.
    probe_parts: Vec<Vec<SpilledRows>>,
    /// Whether a partition has failed or been dropped, and will never arrive.
    is_abandoned: bool,
}

/// A partition's promise to come to a meeting.
struct Attendance {
    meeting: Arc<Meeting>,
    has_arrived: bool,
}

impl EquiJoin {
    /// All partitions of the probe side share one table of the build side, which has one partition.
    pub fn with_shared_table(self) -> Exec {
        let partitions = partition_count(&self.probe);
        let common = PerRun::new(partitions);
        let schema = self.shape.output.schema.clone();
        custom::operator(schema, partitions, move |partition, context, time| {
            let run = self.run(&context, time);
            let Common { build, meeting } = common.get(|| self.start_build(&run, partitions));
            let probe = self.probe.execute(partition, context)?;
            let probe = run.shape.probe.prepare(probe, &run.time);
            let attendance = Attendance {
                meeting,
                has_arrived: false,
            };
            let batches = async_try_stream(move |mut out| async move {
                let build = build.await.map_err(DataFusionError::Shared)?;
                if run.shape.build_rows == Kept::None {
                    return run.join_built(&build, probe, &mut out).await;
                }
                join_together(&run, &build, probe, attendance, partition, &mut out).await
            });
            Ok(batches.boxed())
        })
    }

    /// Each partition of the probe side is joined with the same partition of the build side.
    pub fn by_partition(self) -> Exec {
        self.for_each_partition(|run, build, probe, mut out| {
            async move { run.join(build, probe, &mut out).await }.boxed()
        })
    }

    /// As [`Self::by_partition`], for partitions that are sorted by their keys.
    pub fn by_merging(self) -> Exec {
        self.for_each_partition(|run, build, probe, mut out| {
            async move { merge::join(&run, build, probe, &mut out).await }.boxed()
        })
    }

    fn for_each_partition(
        self,
        join: fn(Run, Rows<'static>, Rows<'static>, Out) -> BoxFuture<'static, EngineResult<()>>,
    ) -> Exec {
        let partitions = partition_count(&self.probe);
        let schema = self.shape.output.schema.clone();
        custom::operator(schema, partitions, move |partition, context, time| {
            let run = self.run(&context, time);
            let build = self.build.execute(partition, context.clone())?;
            let build = run.shape.build.prepare(build, &run.time);
            let probe = self.probe.execute(partition, context)?;
            let probe = run.shape.probe.prepare(probe, &run.time);
            Ok(async_try_stream(move |out| join(run, build, probe, out)).boxed())
        })
    }

    fn run(&self, context: &Arc<TaskContext>, time: Time) -> Run {
        Run {
            shape: self.shape.clone(),
            context: context.clone(),
            time,
            memory: self.memory.clone(),
            spilled: self.spilled.clone(),
        }
    }

    fn start_build(&self, run: &Run, partitions: usize) -> Common {
        let run = run.clone();
        let input = self.build.clone();
        let build = async move {
            let rows = input.execute(0, run.context.clone())?;
            let rows = run.shape.build.prepare(rows, &run.time);
            run.build(rows, 0).await.map(Arc::new)
        };
        Common {
            build: build.map_err(Arc::new).boxed().shared(),
            meeting: Arc::new(Meeting {
                partitions,
                arrivals: watch::Sender::new(Arrivals::default()),
                next_part: AtomicUsize::new(0),
            }),
        }
    }
}

/// One partition's share of a join that outputs build rows by whether they have a match.
async fn join_together(
    run: &Run,
    build: &Build,
    probe: Rows<'_>,
    attendance: Attendance,
    partition: usize,
    out: &mut Out,
) -> EngineResult<()> {
    let meeting = attendance.meeting.clone();
    match build {
        Build::Held(table) => {
            run.probe(table, probe, None, out).await?;
            if attendance.wait_for_all(Vec::new()).await {
                let partitions = meeting.partitions;
                run.output_build_rows(table, partition, partitions, out)
                    .await?;
            }
        }
        Build::Spilled(parts) => {
            let probe_parts = run.spill_probe_side(probe, parts).await?;
            if attendance.wait_for_all(probe_parts).await {
                while let Some((number, probe)) = meeting.take_part(parts.len()) {
                    run.join_part(&parts[number], &probe, out).await?;
                }
            }
        }
    }
    Ok(())
}

impl Meeting {
    /// The number of a part that nobody has taken, with the probe rows that all have spilled to it.
    fn take_part(&self, parts: usize) -> Option<(usize, Vec<SpilledRows>)> {
        let number = self.next_part.fetch_add(1, Ordering::Relaxed);
        let arrivals = self.arrivals.borrow();
        let probe = arrivals.probe_parts.iter().map(|all| all[number].clone());
        (number < parts).then(|| (number, probe.collect()))
    }
}

impl Attendance {
    /// Returns false if some partition never comes. The query then ends with that one's error.
    async fn wait_for_all(mut self, probe_parts: Vec<SpilledRows>) -> bool {
        self.has_arrived = true;
        let meeting = &self.meeting;
        let arrive = |arrivals: &mut Arrivals| arrivals.probe_parts.push(probe_parts);
        meeting.arrivals.send_modify(arrive);
        let is_over = |arrivals: &Arrivals| {
            arrivals.is_abandoned || arrivals.probe_parts.len() == meeting.partitions
        };
        let mut receiver = meeting.arrivals.subscribe();
        let outcome = receiver.wait_for(is_over).await;
        outcome.is_ok_and(|arrivals| !arrivals.is_abandoned)
    }
}

impl Drop for Attendance {
    fn drop(&mut self) {
        if !self.has_arrived {
            let abandon = |arrivals: &mut Arrivals| arrivals.is_abandoned = true;
            self.meeting.arrivals.send_modify(abandon);
        }
    }
}
