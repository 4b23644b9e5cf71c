//! Joins two streams of prepared batches, in memory or through disk.
//!
//! A build side that the pool refuses is dealt into 16 parts by the hash of its keys, and so is the
//! probe side. Each pair of parts is then joined by itself, and is divided again if need be. This is
//! the Grace hash join (Kitsuregawa, Tanaka and Moto-oka, "Application of Hash to Data Base Machine
//! and Its Architecture", 1983). With room for 100 MB, 1 GB takes one level and 20 GB take two.
//!
//! No hash divides the rows of one key. A part that has nearly all the rows that were dealt is taken
//! a block at a time instead, and each block meets all the probe rows of the part. A bit for each
//! probe row remembers whether an earlier block had a match for it.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::{TaskContext, TryEmitter};
use datafusion::physical_plan::metrics::{Count, Time};
use futures::future::{BoxFuture, Shared, WeakShared};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use tokio::task::coop::consume_budget;

use super::output::{Output, kept_build_rows};
use super::probe::Probe;
use super::shape::{Input, Kept, Shape};
use super::table::{Builder, MemoryUse, Table};
use crate::base::footprint::slices;
use crate::engine::spill::{self, PartitionedSpill, SpilledRows};

/// A part with more than this share of the rows that were dealt is not divided again.
const MAX_DIVISIBLE_SHARE: f64 = 0.9;

/// Prepared batches of one side.
pub type Rows<'a> = BoxStream<'a, EngineResult<RecordBatch>>;
/// Where a partition's output goes.
pub type Out = TryEmitter<RecordBatch, DataFusionError>;
/// The reading of a spilled part.
type Loading = BoxFuture<'static, Result<Arc<Build>, Arc<DataFusionError>>>;

/// One partition's work on a join.
#[derive(Clone)]
pub struct Run {
    pub shape: Arc<Shape>,
    pub context: Arc<TaskContext>,
    pub time: Time,
    pub memory: MemoryUse,
    pub spilled: Count,
}

/// A build side that has been read to its end.
pub enum Build {
    Held(Box<Table>),
    Spilled(Vec<Part>),
}

pub struct Part {
    rows: SpilledRows,
    /// The level of the hash that dealt its rows.
    level: usize,
    is_divisible: bool,
    /// Partitions that come to the part at about the same time share its table.
    loaded: Mutex<Option<WeakShared<Loading>>>,
}

/// What the blocks of a build side have found so far.
pub struct Blocks {
    /// Whether each probe row has had a match.
    matched: BooleanBufferBuilder,
    is_last: bool,
}

impl Run {
    pub async fn join(&self, build: Rows<'_>, probe: Rows<'_>, out: &mut Out) -> EngineResult<()> {
        let build = self.build(build, 0).await?;
        self.join_built(&build, probe, out).await
    }

    /// Reads a build side. If it does not fit, it is dealt by the hash of this `level`.
    pub async fn build(&self, mut rows: Rows<'_>, level: usize) -> EngineResult<Build> {
        let mut builder = Builder::new(self)?;
        if self.fill(&mut builder, &mut rows).await? {
            return Ok(Build::Held(Box::new(builder.finish(&self.time).await?)));
        }
        let all_rows = stream::iter(builder.into_batches()?).chain(rows).boxed();
        let Shape {
            build, build_rows, ..
        } = &*self.shape;
        let parts = self.deal(all_rows, build, *build_rows, level).await?;
        let total: usize = parts.iter().map(SpilledRows::rows).sum();
        let to_part = |rows: SpilledRows| Part {
            is_divisible: rows.rows() as f64 <= MAX_DIVISIBLE_SHARE * total as f64,
            rows,
            level,
            loaded: Mutex::default(),
        };
        Ok(Build::Spilled(parts.into_iter().map(to_part).collect()))
    }

    /// Adds `rows` until there is no more room. Returns whether they have ended.
    async fn fill(&self, builder: &mut Builder, rows: &mut Rows<'_>) -> EngineResult<bool> {
        while let Some(batch) = rows.try_next().await? {
            let _timer = self.time.timer();
            let batch =
                self.without_useless_rows(batch, &self.shape.build, self.shape.build_rows)?;
            if batch.num_rows() > 0 && !builder.add(&batch)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Drops the rows that a NULL keeps from matching, unless such rows are `kept`.
    fn without_useless_rows(
        &self,
        batch: RecordBatch,
        input: &Input,
        kept: Kept,
    ) -> EngineResult<RecordBatch> {
        match self.shape.matchable(&input.keys(&batch)) {
            Some(matchable) if !kept.includes(false) => {
                let matchable = BooleanArray::new(matchable.into_inner(), None);
                Ok(filter_record_batch(&batch, &matchable)?)
            }
            _ => Ok(batch),
        }
    }

    async fn deal(
        &self,
        mut rows: Rows<'_>,
        input: &Input,
        kept: Kept,
        level: usize,
    ) -> EngineResult<Vec<SpilledRows>> {
        let schema = input.schema.clone();
        let mut spill = PartitionedSpill::new(schema, &self.context, level, self.spilled.clone());
        while let Some(batch) = rows.try_next().await? {
            let timer = self.time.timer();
            let batch = self.without_useless_rows(batch, input, kept)?;
            spill.push(&batch, &input.keys(&batch))?;
            drop(timer);
            consume_budget().await;
        }
        let _timer = self.time.timer();
        spill.finish()
    }

    /// Deals the probe side as the build side's `parts` were dealt.
    pub async fn spill_probe_side(
        &self,
        rows: Rows<'_>,
        parts: &[Part],
    ) -> EngineResult<Vec<SpilledRows>> {
        let Shape {
            probe, probe_rows, ..
        } = &*self.shape;
        self.deal(rows, probe, *probe_rows, parts[0].level).await
    }

    /// If build rows are output by whether they have a match, `probe` must be the whole probe side.
    pub fn join_built<'a>(
        &'a self,
        build: &'a Build,
        probe: Rows<'a>,
        out: &'a mut Out,
    ) -> BoxFuture<'a, EngineResult<()>> {
        let join = async move {
            match build {
                Build::Held(table) => {
                    self.probe(table, probe, None, out).await?;
                    self.output_build_rows(table, 0, 1, out).await
                }
                Build::Spilled(parts) => {
                    let probe_parts = self.spill_probe_side(probe, parts).await?;
                    for (number, part) in parts.iter().enumerate() {
                        let probe = &probe_parts[number..=number];
                        self.join_part(part, probe, out).await?;
                    }
                    Ok(())
                }
            }
        };
        join.boxed()
    }

    pub async fn join_part(
        &self,
        part: &Part,
        probe: &[SpilledRows],
        out: &mut Out,
    ) -> EngineResult<()> {
        let probe_rows: usize = probe.iter().map(SpilledRows::rows).sum();
        if probe_rows == 0 && !self.shape.build_rows.includes(false) {
            return Ok(());
        }
        if !part.is_divisible {
            return self.join_in_blocks(part, probe, probe_rows, out).await;
        }

        // Other partitions can find the table for as long as `loading` lives.
        let loading = self.load(part)?;
        let build = loading.clone().await.map_err(DataFusionError::Shared)?;
        self.join_built(&build, read_all(probe)?, out).await
    }

    /// Any partition that waits for the part carries the work on. None may wait for another, since
    /// a nested loop above starts all partitions and then leaves some unpolled until their turn.
    fn load(&self, part: &Part) -> EngineResult<Shared<Loading>> {
        let mut loaded = part.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(loading) = loaded.as_ref().and_then(WeakShared::upgrade) {
            return Ok(loading);
        }
        let run = self.clone();
        let rows = part.rows.read()?;
        let level = part.level + 1;
        let build = async move { run.build(rows, level).await.map(Arc::new) };
        let loading: Shared<Loading> = build.map_err(Arc::new).boxed().shared();
        *loaded = loading.downgrade();
        Ok(loading)
    }

    async fn join_in_blocks(
        &self,
        part: &Part,
        probe: &[SpilledRows],
        probe_rows: usize,
        out: &mut Out,
    ) -> EngineResult<()> {
        let mut blocks = None;
        let reservation = spill::reservation("the matches of a join", &self.context);
        if self.shape.probe_rows != Kept::None {
            reservation.grow(probe_rows.div_ceil(8));
            let mut matched = BooleanBufferBuilder::new(probe_rows);
            matched.append_n(probe_rows, false);
            let is_last = false;
            blocks = Some(Blocks { matched, is_last });
        }

        let mut rows = part.rows.read()?;
        loop {
            let mut builder = Builder::new(self)?;
            let is_last = self.fill(&mut builder, &mut rows).await?;
            let table = builder.finish(&self.time).await?;
            if let Some(blocks) = &mut blocks {
                blocks.is_last = is_last;
            }
            self.probe(&table, read_all(probe)?, blocks.as_mut(), out)
                .await?;
            self.output_build_rows(&table, 0, 1, out).await?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// Outputs the pairs and the kept probe rows. `blocks` is for a table that is one of several.
    pub async fn probe(
        &self,
        table: &Table,
        mut rows: Rows<'_>,
        mut blocks: Option<&mut Blocks>,
        out: &mut Out,
    ) -> EngineResult<()> {
        if table.rows == 0 && blocks.is_none() && !self.shape.probe_rows.includes(false) {
            return Ok(());
        }
        let mut output = Output::new(&self.shape, table);
        let mut first_row = 0;
        while let Some(batch) = rows.try_next().await? {
            for batch in slices(batch, table.batch_rows()) {
                let row_count = batch.num_rows();
                let earlier = blocks
                    .as_ref()
                    .map(|blocks| blocks.get(first_row, row_count));
                let mut probe = Probe::new(&self.shape, table, batch, earlier);
                self.timed(|| probe.start(&mut output))?;
                while probe.has_pairs_left() {
                    send(&mut output, out).await;
                    consume_budget().await;
                    self.timed(|| probe.step(&mut output))?;
                }
                match &mut blocks {
                    Some(blocks) if !blocks.is_last => blocks.set(first_row, &probe.matched),
                    _ => self.timed(|| probe.finish(&mut output))?,
                }
                drop(probe);
                send(&mut output, out).await;
                first_row += row_count;
            }
        }
        drop(rows);
        self.timed(|| output.flush())?;
        send(&mut output, out).await;
        Ok(())
    }

    /// Outputs the kept build rows, of which this is to output one of so many `shares`.
    pub async fn output_build_rows(
        &self,
        table: &Table,
        share: usize,
        shares: usize,
        out: &mut Out,
    ) -> EngineResult<()> {
        if self.shape.build_rows == Kept::None {
            return Ok(());
        }
        let batch_rows = table.batch_rows();
        for start in (share * batch_rows..table.rows).step_by(shares * batch_rows) {
            let rows = start as u32..table.rows.min(start + batch_rows) as u32;
            let batch = self.timed(|| kept_build_rows(&self.shape, table, rows))?;
            out.emit(batch).await;
        }
        Ok(())
    }

    pub fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let _timer = self.time.timer();
        work()
    }
}

impl Blocks {
    fn get(&self, first_row: usize, rows: usize) -> Vec<bool> {
        let rows = first_row..first_row + rows;
        rows.map(|row| self.matched.get_bit(row)).collect()
    }

    fn set(&mut self, first_row: usize, matched: &[bool]) {
        for (row, is_matched) in (first_row..).zip(matched) {
            self.matched.set_bit(row, *is_matched);
        }
    }
}

async fn send(output: &mut Output<'_>, out: &mut Out) {
    while let Some(batch) = output.ready.pop_front() {
        out.emit(batch).await;
    }
}

fn read_all(spills: &[SpilledRows]) -> EngineResult<Rows<'static>> {
    let streams = spills.iter().map(SpilledRows::read);
    let streams = streams.collect::<EngineResult<Vec<_>>>()?;
    Ok(stream::iter(streams).flatten().boxed())
}
