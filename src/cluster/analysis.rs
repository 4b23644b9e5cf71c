//! ANALYZE on workers. They read the same lanes that the shell would, and the shell merges those in
//! the same order, so the statistics do not depend on where they were collected.

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, LargeBinaryArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Int64Type, SchemaRef};
use serde::{Deserialize, Serialize};

use super::job::Work;
use super::{Running, WorkerSet};
use crate::base::error::{Error, Result};
use crate::base::interrupt::Interrupt;
use crate::base::settings::Settings;
use crate::base::wire;
use crate::engine::{Program, network_schema};
use crate::formats::{DataFile, Defaults};
use crate::statistics::pass::{Lane, LaneReader, Lanes, Pass, reader_columns};
use crate::tables::{FileTable, Sources};

/// A pass over a table, as a worker is sent it.
#[derive(Serialize, Deserialize)]
pub struct SentPass {
    table: FileTable,
    /// The indices of the columns that are analyzed.
    projection: Vec<usize>,
    defaults: Defaults,
    files: Vec<DataFile>,
    lanes: Lanes,
    tasks: usize,
}

/// Each row that a worker sends holds a lane's number, and what was collected of that lane.
fn lane_schema() -> SchemaRef {
    network_schema([DataType::Int64, DataType::LargeBinary])
}

/// Gives `merge` what the workers collect of each of the `lanes`, in their order. `projection` has
/// the indices of the pass's columns in the `table`.
pub fn read_lanes(
    workers: &WorkerSet,
    table: &FileTable,
    projection: &[usize],
    pass: &Pass,
    lanes: &Lanes,
    merge: &mut dyn FnMut(Lane) -> Result<()>,
) -> Result<()> {
    let files = pass.unread_files().map(|(_, file)| file.clone());
    let work = Work::Analyze(Box::new(SentPass {
        table: table.clone(),
        projection: projection.to_vec(),
        defaults: pass.defaults.clone(),
        files: files.collect(),
        lanes: lanes.clone(),
        tasks: workers.tasks(),
    }));
    // The shell runs only the top of this program, so its copy of the stage needs no rows.
    let no_rows = |_| iter::empty();
    let program = Program::gathering(lane_schema(), workers.tasks(), &workers.settings, no_rows)?;

    let mut arrived_early = BTreeMap::new();
    let mut next_lane = 0;
    for batch in Running::on_workers(workers, work, &program, pass.interrupt)? {
        let batch = batch?;
        let numbers = batch.column(0).as_primitive::<Int64Type>();
        let packed_lanes = batch.column(1).as_binary::<i64>();
        for row in 0..batch.num_rows() {
            arrived_early.insert(
                numbers.value(row) as usize,
                packed_lanes.value(row).to_vec(),
            );
        }
        while let Some(packed) = arrived_early.remove(&next_lane) {
            merge(wire::unpack(&packed)?)?;
            next_lane += 1;
        }
    }
    if next_lane < lanes.count() {
        return Err(Error::internal(
            "The workers left a part of the table unread",
        ));
    }
    Ok(())
}

impl SentPass {
    /// The program of one `task`. The lanes are dealt out in turn to all threads of all tasks.
    pub(super) fn into_program(
        self,
        task: usize,
        settings: Settings,
        sources: &Sources,
        interrupt: Interrupt,
    ) -> Result<Program> {
        let files = self.table.receive_files(self.files, sources)?;
        let all_columns = &self.table.columns;
        let columns = self
            .projection
            .iter()
            .map(|index| all_columns[*index].clone());
        let columns = columns.collect();
        let mut reader = self.table.reader(
            reader_columns(all_columns),
            self.projection,
            settings.zone(),
        )?;
        reader.defaults = self.defaults;
        let reader = Arc::new(LaneReader::new(
            reader,
            columns,
            files,
            settings.clone(),
            interrupt,
        ));

        let lanes = Arc::new(self.lanes);
        let tasks = self.tasks;
        let all_threads = tasks * settings.threads();
        Program::gathering(lane_schema(), tasks, &settings, move |thread| {
            let reader = reader.clone();
            let lanes = lanes.clone();
            let first_lane = thread * tasks + task;
            (first_lane..lanes.count())
                .step_by(all_threads)
                .map(move |number| lane_as_row(&reader, &lanes, number))
        })
    }
}

fn lane_as_row(reader: &LaneReader, lanes: &Lanes, number: usize) -> Result<RecordBatch> {
    let lane = reader.read(lanes, number, lanes.threshold)?;
    let packed = wire::pack(&lane.into_sendable()?)?;
    let arrays: Vec<ArrayRef> = vec![
        Arc::new(Int64Array::from(vec![number as i64])),
        Arc::new(LargeBinaryArray::from_vec(vec![&packed])),
    ];
    Ok(RecordBatch::try_new(lane_schema(), arrays)?)
}
