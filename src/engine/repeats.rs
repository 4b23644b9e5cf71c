//! Finds the subplans that a query holds more than once, as it does a CTE or a view, and computes each once.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::execution_plan::collect_partitioned;
use datafusion::scalar::ScalarValue;
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use itertools::Itertools;

use super::custom::{self, partitions_of};
use super::expand::opaque;
use super::lower::{Lowered, Lowering, list};
use super::{Exec, Operator, Relation};
use crate::error::Result;
use crate::expr::{Column, Expr, Parameter};
use crate::plan::{Node, Plan, Query};
use crate::types::Type;

/// What a plan computes, with its columns known only by their places.
#[derive(PartialEq, Eq, Hash)]
struct Shape {
    operator: String,
    exprs: Vec<Expr>,
    inputs: Vec<usize>,
}

/// What is known of a subplan. Two with one `shape` give the same rows.
#[derive(Clone, Copy)]
struct Facts {
    shape: usize,
    has_aggregate: bool,
    scanned_rows: f64,
}

#[derive(Default)]
pub struct Repeats {
    shapes: HashMap<Shape, usize>,
    parameters: HashMap<Parameter, usize>,
    facts: HashMap<*const Plan, Facts>,
    repeated: HashSet<usize>,
    /// By their shapes, with their numbers in EXPLAIN.
    lowered: RefCell<HashMap<usize, (usize, Exec)>>,
}

/// All but the expressions and the inputs. Nothing for a node that may give other rows each time.
fn operator_text(plan: &Plan) -> Option<String> {
    let calls = |calls: &mut dyn Iterator<Item = &crate::expr::AggregateCall>| {
        calls
            .map(|call| {
                format!(
                    "{:?}",
                    (call.name, call.operands.len(), call.filter.is_some(), call.distinct, call.ignore_nulls)
                )
            })
            .join("")
    };
    let directions =
        |keys: &[crate::expr::SortKey]| keys.iter().map(|key| (key.descending, key.nulls_first)).collect_vec();
    let text = match &plan.node {
        _ if plan.node.exprs().into_iter().any(Expr::is_volatile) => return None,
        Node::Values { .. } | Node::Repartition(_) | Node::Sort { global: false, .. } => return None,
        Node::Scan(scan) => {
            let (table, storage) = (scan.source.table.qualified_name(), &scan.source.storage);
            let names = plan.columns.iter().map(|column| &column.name).collect_vec();
            let (version, files) =
                (storage.log.as_ref().map(|log| log.version), scan.files.iter().map(|file| &file.path).collect_vec());
            format!("scan {:?}", (table, storage.format, &storage.options, names, version, files))
        }
        Node::Range { start, step, rows } => format!("range {start} {step} {rows}"),
        Node::Filter(_) => "filter".to_owned(),
        Node::Project(_) => "project".to_owned(),
        Node::Aggregate { calls: own, .. } => format!("aggregate {}", calls(&mut own.iter())),
        Node::Expand(_) => "expand".to_owned(),
        Node::Window { partition, order, calls: own } => {
            let frames = own.iter().map(|window| &window.frame).collect_vec();
            format!(
                "window {:?}",
                (partition.len(), directions(order), calls(&mut own.iter().map(|window| &window.call)), frames)
            )
        }
        Node::Generate { outer, .. } => format!("generate {outer}"),
        Node::Sort { keys, .. } => format!("sort {:?}", directions(keys)),
        Node::Limit { skip, fetch } => format!("limit {skip} {fetch:?}"),
        Node::Union => "union".to_owned(),
        Node::Join(join) => format!("join {:?}", (std::mem::discriminant(&join.kind), join.hints)),
    };
    Some(format!("{text} {:?}", plan.columns.iter().map(|column| &column.data_type).collect_vec()))
}

/// Stands for a column or a subquery. No value of Spark's is unsigned.
fn placeholder(number: ScalarValue) -> Expr {
    Expr::Literal(number, Type::Null)
}

impl Repeats {
    /// Only results that are expected to take at most `max_bytes` are kept.
    pub fn of(query: &Query, max_bytes: f64) -> Self {
        let (mut repeats, mut seen) = (Self::default(), HashSet::new());
        for (parameter, plan) in &query.subqueries {
            let shape = repeats.describe(plan).shape;
            repeats.parameters.insert(parameter.clone(), shape);
        }
        repeats.describe(&query.plan);
        for plan in query.plans() {
            repeats.search(plan, max_bytes, &mut seen);
        }
        repeats
    }

    fn describe(&mut self, plan: &Plan) -> Facts {
        let inputs = plan.inputs.iter().map(|input| self.describe(input)).collect_vec();
        let places: HashMap<&Column, u64> = plan.inputs.iter().flat_map(|input| &input.columns).zip(0..).collect();
        let anonymous = |expr: &Expr| {
            let mut expr = expr.clone();
            expr.replace(&mut |node| match node {
                Expr::Column(column) => Some(placeholder((*places.get(column)?).into())),
                Expr::Parameter(parameter) => Some(placeholder((*self.parameters.get(parameter)? as u32).into())),
                _ => None,
            });
            expr
        };
        let shape = Shape {
            operator: operator_text(plan).unwrap_or_else(|| format!("{plan:p}")),
            exprs: plan.node.exprs().into_iter().map(anonymous).collect(),
            inputs: inputs.iter().map(|input| input.shape).collect(),
        };
        let (next, own_rows) = (self.shapes.len(), plan.estimate.and_then(|estimate| estimate.rows));
        let facts = Facts {
            shape: *self.shapes.entry(shape).or_insert(next),
            has_aggregate: matches!(plan.node, Node::Aggregate { .. })
                || inputs.iter().any(|input| input.has_aggregate),
            scanned_rows: inputs
                .iter()
                .map(|input| input.scanned_rows)
                .reduce(|a, b| a + b)
                .or(own_rows)
                .unwrap_or(0.0),
        };
        self.facts.insert(plan, facts);
        facts
    }

    /// Without an aggregate, a subplan gains more from its readers' run-time filters than from being kept.
    fn search(&mut self, plan: &Plan, max_bytes: f64, seen: &mut HashSet<usize>) {
        let facts = self.facts[&std::ptr::from_ref(plan)];
        let is_small = plan.estimate.is_some_and(|estimate| {
            estimate.safe_bytes <= max_bytes && estimate.rows.is_some_and(|rows| rows <= facts.scanned_rows)
        });
        if facts.has_aggregate && is_small && !seen.insert(facts.shape) {
            self.repeated.insert(facts.shape);
        } else {
            plan.inputs.iter().for_each(|input| self.search(input, max_bytes, seen));
        }
    }

    pub fn repeated_shape(&self, plan: &Plan) -> Option<usize> {
        self.facts.get(&std::ptr::from_ref(plan)).map(|facts| facts.shape).filter(|shape| self.repeated.contains(shape))
    }
}

type Kept = (Vec<Vec<RecordBatch>>, Arc<MemoryReservation>);

async fn keep(input: Exec, context: Arc<TaskContext>) -> EngineResult<Kept> {
    let reservation = Arc::new(MemoryConsumer::new("a result that is used twice").register(context.memory_pool()));
    let counter = reservation.clone();
    let counted = custom::flat_map(input.clone(), input.schema(), move |batch| {
        counter.try_grow(size_of_rows(&batch))?;
        Ok(std::iter::once(Ok(batch)))
    });
    Ok((collect_partitioned(counted, context).await?, reservation))
}

/// An aggregate's batches are slices of one, whose buffers must not be counted for each.
pub fn size_of_rows(batch: &RecordBatch) -> usize {
    let sizes = batch.columns().iter().map(|array| array.to_data().get_slice_memory_size().ok());
    sizes.sum::<Option<usize>>().unwrap_or_else(|| get_record_batch_memory_size(batch))
}

/// Runs `input` for its first reader, and gives every reader all its rows.
fn kept(input: Exec) -> Exec {
    let result = OnceLock::new();
    custom::operator(input.schema(), partitions_of(&input), move |partition, context, _| {
        let result =
            result.get_or_init(|| keep(input.clone(), context).map_ok(Arc::new).map_err(Arc::new).boxed().shared());
        let batches = result.clone().map_ok(move |kept| stream::iter(kept.0[partition].clone()).map(Ok));
        Ok(batches.map_err(DataFusionError::Shared).try_flatten_stream().boxed())
    })
}

impl Lowering {
    pub(super) fn repeated(&self, plan: &Plan, shape: usize) -> Result<Lowered> {
        let is_first = !self.repeats.lowered.borrow().contains_key(&shape);
        let first = is_first.then(|| self.lower_node(plan, &plan.columns)?.selecting(&plan.columns)).transpose()?;
        let mut lowered = self.repeats.lowered.borrow_mut();
        if let Some(first) = &first {
            let number = lowered.len() + 1;
            lowered.insert(shape, (number, kept(first.exec.clone())));
        }
        let (number, result) = &lowered[&shape];
        let exec = opaque(result.clone(), &plan.columns);
        let (name, label) = (if is_first { "Materialize" } else { "ReusedResult" }, format!("#{number}"));
        let relation = (!is_first).then(|| Relation { name: format!("result {label}"), scan: None });
        let children = first.into_iter().map(|first| first.operator).collect();
        let operator = Operator::new(name, format!("{label} {}", list(&plan.columns)), &exec, plan.estimate, children);
        Ok(Lowered::leaf(exec, plan.columns.clone(), Operator { brief: label, relation, ..operator }))
    }
}
