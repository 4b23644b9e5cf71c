//! Plans the operators without inputs, and the filters that a scan can take over.

use datafusion::arrow::array::ArrayRef;

use super::projections::columns_among;
use super::subplan::Subplan;
use super::{PhysicalPlanner, Request};
use crate::base::error::Result;
use crate::expr::Expr;
use crate::formats::DataFile;
use crate::formats::bounds::pruning_column;
use crate::plan::physical::{
    Distribution, FileScan, Operator, PhysicalPlan, ScanId, Splitting, with_columns_of,
};
use crate::plan::{Node, Scan};

/// Fewer bytes of files than this are not worth a thread.
const MIN_PARTITION_BYTES: u64 = 256 << 10;
/// Fewer rows of files than this are not worth a thread.
const MIN_PARTITION_ROWS: f64 = 10_000.0;
/// Fewer numbers of a range than this are not worth a thread.
const MIN_RANGE_PARTITION_ROWS: u64 = 256 << 10;

impl PhysicalPlanner {
    /// The rows may be many, if they are a result that an earlier plan has left.
    pub(super) fn plan_values(
        &self,
        subplan: &Subplan,
        arrays: &[ArrayRef],
        rows: usize,
    ) -> PhysicalPlan {
        let max_partitions = if self.shares_memory() {
            self.threads
        } else {
            1
        };
        let partitions = (rows / MIN_PARTITION_ROWS as usize).clamp(1, max_partitions);
        let arrays = arrays.to_vec();
        PhysicalPlan::leaf(
            Operator::Values { arrays, rows },
            subplan.columns.clone(),
            Distribution::source(1, partitions),
            subplan.estimate,
        )
    }

    pub(super) fn plan_range(
        &self,
        subplan: &Subplan,
        start: i64,
        step: i64,
        rows: u64,
    ) -> PhysicalPlan {
        let partitions = (rows / MIN_RANGE_PARTITION_ROWS).clamp(1, self.threads as u64);
        PhysicalPlan::leaf(
            Operator::Range { start, step, rows },
            subplan.columns.clone(),
            Distribution::source(self.tasks_for_source(subplan), partitions as usize),
            subplan.estimate,
        )
    }

    pub(super) fn plan_filter(
        &mut self,
        subplan: &Subplan,
        conditions: &[Expr],
        request: &Request,
    ) -> Result<PhysicalPlan> {
        let source = subplan.input();
        let mut residual = conditions.to_vec();
        let input = if let Node::Scan(scan) = &source.node {
            residual.retain(|condition| !self.applies_while_decoding(scan, condition));
            let columns = with_columns_of(&request.columns, &residual);
            let scan_request = request.for_input_of(subplan, columns);
            self.plan_scan(source, scan, &scan_request, conditions)
        } else {
            self.plan(source, &request.passed_through(subplan))?
        };

        let operator = Operator::Filter {
            conditions: conditions.to_vec(),
            residual,
        };
        Ok(PhysicalPlan {
            columns: columns_among(&input.columns, &request.columns),
            estimate: subplan.estimate,
            ..input.then(operator)
        })
    }

    /// Plans a scan that makes what use it can of the `conditions` of the filter above it.
    pub(super) fn plan_scan(
        &mut self,
        subplan: &Subplan,
        scan: &Scan,
        request: &Request,
        conditions: &[Expr],
    ) -> PhysicalPlan {
        let mut pruning_conditions = conditions.to_vec();
        pruning_conditions.retain(|condition| can_prune_by(scan, condition));
        let mut decode_conditions = conditions.to_vec();
        decode_conditions.retain(|condition| self.applies_while_decoding(scan, condition));
        let runtime_filters = self.promised_filters.remove(&subplan.id);
        let runtime_filters = runtime_filters.unwrap_or_default();
        let mut optional_filters = self.optional_filters.clone();
        optional_filters.retain(|optional| runtime_filters.iter().any(|(id, _)| id == optional));
        let files = scan
            .source
            .file_table()
            .files_for(scan.files(), &pruning_conditions);

        let has_row_groups = scan.source.file_format().capabilities().is_splittable;
        let splitting = if has_row_groups && request.ignores_order && self.shares_memory() {
            Splitting::Interleaved
        } else {
            Splitting::Contiguous
        };
        // Preloading decodes a small table's pages once, as the query starts. Without it,
        // interleaved partitions each decode the same pages, and a scan with run-time filters
        // decodes nothing until those are complete.
        let gains_by_preloading =
            splitting == Splitting::Interleaved || !runtime_filters.is_empty();
        let has_idle_threads = self.threads > 1 && self.cluster.is_none();

        let distribution = self.scan_distribution(subplan, &files);
        let id = ScanId(self.scans.len());
        self.scans.push(Scan {
            kept_files: Some(files.into()),
            ..scan.clone()
        });
        let operator = Operator::Scan(FileScan {
            scan: id,
            pruning_conditions,
            decode_conditions,
            runtime_filters,
            optional_filters,
            partial_columns: Vec::new(),
            top_rows: None,
            splitting,
            may_preload: has_row_groups && gains_by_preloading && has_idle_threads,
        });
        let columns = columns_among(&scan.table_columns, &request.columns);
        PhysicalPlan::leaf(operator, columns, distribution, subplan.estimate)
    }

    /// Whether the reader of `scan` applies `condition` itself. The reader chooses the order of its
    /// conditions, so none of them may fail or depend on which rows it sees.
    fn applies_while_decoding(&self, scan: &Scan, condition: &Expr) -> bool {
        self.is_costql
            && !self.is_seeded
            && scan.reader_evaluates_conditions()
            && !condition.can_fail()
            && !condition.is_volatile()
            && !condition.contains(&mut |node| matches!(node, Expr::Guarded(..)))
            && !condition.reads_any(scan.per_file_columns())
    }

    /// Gives a scan as many partitions as its bytes and its rows can keep busy.
    fn scan_distribution(&self, subplan: &Subplan, files: &[DataFile]) -> Distribution {
        let tasks = self.tasks_for_source(subplan);
        let bytes: u64 = files.iter().map(|file| file.size).sum();
        let mut partitions = (bytes / MIN_PARTITION_BYTES) as usize;
        if let Some(rows) = self.trusted_rows(subplan) {
            partitions = partitions.min((rows / MIN_PARTITION_ROWS) as usize);
        }
        let partitions = partitions.clamp(1, tasks * self.threads);
        Distribution::source(tasks, partitions.div_ceil(tasks))
    }

    /// The number of tasks that read a scan or a range.
    fn tasks_for_source(&self, source: &Subplan) -> usize {
        match (self.cluster, source.estimate) {
            (Some(cluster), Some(estimate)) if estimate.bytes >= cluster.min_scan_bytes => {
                cluster.tasks
            }
            _ => 1,
        }
    }
}

/// Whether the bounds of a file or a row group can show that none of its rows meets `condition`.
fn can_prune_by(scan: &Scan, condition: &Expr) -> bool {
    let is_stored = |column| !scan.per_file_columns().contains(column);
    scan.reader_evaluates_conditions() && pruning_column(condition).is_some_and(is_stored)
}
