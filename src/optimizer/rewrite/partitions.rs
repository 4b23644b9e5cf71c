//! Partition pruning: leaves out the files of the partitions that a scan's conditions rule out.
//!
//! A condition on partition columns alone is evaluated once for each file, and is then dropped from
//! the filter. Of a condition that also reads other columns, only what it implies is used.
//!
//! A table with registered partitions comes without files. The same conditions are first evaluated
//! on the names of its partitions, and only those that pass are fetched and listed. So any
//! condition prunes, by our own rules of comparison. An equality with a string may also
//! spare the catalog the names of other partitions.

use datafusion::arrow::array::BooleanArray;
use itertools::Itertools;

use super::guards::is_movable;
use super::inference::implied_condition;
use crate::base::error::Result;
use crate::catalog::{NamePattern, TableSource};
use crate::expr::compile::Frame;
use crate::expr::{Comparison, Expr};
use crate::formats::{PartitionValues, parse_partition_values};
use crate::plan::{Node, Plan, Scan};

/// Gives every scan that has no files yet those of the partitions that it may need.
pub fn list_needed_partitions(plan: &mut Plan) -> Result<()> {
    if let (Node::Filter(conditions), [input]) = (&plan.node, &mut plan.inputs[..])
        && let Node::Scan(scan) = &mut input.node
    {
        return list_partitions(scan, conditions);
    }
    if let Node::Scan(scan) = &mut plan.node {
        return list_partitions(scan, &[]);
    }
    plan.inputs.iter_mut().try_for_each(list_needed_partitions)
}

fn list_partitions(scan: &mut Scan, conditions: &[Expr]) -> Result<()> {
    let TableSource::Unlisted(table) = &scan.source else {
        return Ok(());
    };
    let conditions = conditions
        .iter()
        .filter_map(|condition| partition_condition(scan, condition))
        .collect_vec();
    let demands = conditions
        .iter()
        .filter_map(|condition| demanded_text(scan, condition));
    let names = table.names(NamePattern(demands.collect()))?;

    let mut wanted = names.iter().map(|name| &name.values).collect_vec();
    for condition in &conditions {
        // After an error all partitions are still wanted, which is only slower.
        if let Ok(passes) = passing(scan, &wanted, condition) {
            let indices = passes.values().set_indices();
            wanted = indices.map(|index| wanted[index]).collect();
        }
    }
    scan.source = table.listed(wanted.into_iter().collect())?;
    scan.kept_files = scan.source.listed_files().cloned();
    Ok(())
}

/// The index of a partition column, and the string that a condition says it equals.
fn demanded_text(scan: &Scan, condition: &Expr) -> Option<(usize, String)> {
    let Expr::Compare(Comparison::Eq, left, right) = condition else {
        return None;
    };
    let in_order = left.as_column().zip(right.as_text());
    let (column, text) = in_order.or_else(|| right.as_column().zip(left.as_text()))?;
    let mut columns = scan.partition_columns().iter();
    let index = columns.position(|candidate| candidate == column)?;
    Some((index, text.to_owned()))
}

pub fn prune_partitions(plan: Plan) -> Plan {
    let mut plan = plan.map_inputs(prune_partitions);
    let Node::Filter(conditions) = &mut plan.node else {
        return plan;
    };
    let Node::Scan(scan) = &mut plan.inputs[0].node else {
        return plan;
    };
    conditions.retain(|condition| !prune_by(scan, condition));
    if conditions.is_empty() {
        plan.inputs.remove(0)
    } else {
        plan
    }
}

/// Prunes the files of `scan` as far as `condition` allows. Returns whether all rows that are left
/// are sure to pass it.
fn prune_by(scan: &mut Scan, condition: &Expr) -> bool {
    if !condition.reads_any(scan.partition_columns()) {
        return false;
    }
    let Some(on_partitions) = partition_condition(scan, condition) else {
        return false;
    };
    // A condition that fails on some partition stays, to fail only if a row reaches it.
    retain_files(scan, on_partitions).is_ok() && condition.reads_only(scan.partition_columns())
}

/// What a condition demands of the partition columns alone, if that is known before the query runs.
fn partition_condition(scan: &Scan, condition: &Expr) -> Option<Expr> {
    let columns = scan.partition_columns();
    if !is_movable(condition) || condition.has_parameter() {
        return None;
    }
    if condition.reads_only(columns) {
        return Some(condition.unguarded().clone());
    }
    implied_condition(condition, columns)
}

/// Keeps the files whose partition values pass `condition`. On an error, `scan` is unchanged.
fn retain_files(scan: &mut Scan, condition: Expr) -> Result<()> {
    let files = scan.files();
    let partitions = files.iter().map(|file| &file.partition).collect_vec();
    let passes = passing(scan, &partitions, &condition)?;

    let indices = passes.values().set_indices();
    scan.kept_files = Some(indices.map(|index| files[index].clone()).collect());
    scan.partition_filters.push(condition);
    Ok(())
}

/// Which of some partitions of a scan's table pass a condition on its partition columns.
fn passing(scan: &Scan, partitions: &[&PartitionValues], condition: &Expr) -> Result<BooleanArray> {
    let read_columns = condition.columns();
    let zone = scan.source.zone();
    let mut columns = Vec::new();
    let mut arrays = Vec::new();
    for (index, column) in scan.partition_columns().iter().enumerate() {
        if read_columns.contains(column) {
            let texts = partitions.iter().map(|values| values[index].as_deref());
            arrays.push(parse_partition_values(texts, &column.data_type, zone)?);
            columns.push(column.clone());
        }
    }
    Frame::new(columns, arrays, partitions.len())?.passing(std::slice::from_ref(condition))
}
