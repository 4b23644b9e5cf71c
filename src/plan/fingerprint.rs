//! Fingerprints of logical plans: two plans with the same number give the same rows.
//!
//! Two copies of a subplan are not equal as data, since each has columns of its own. So a node is
//! first reduced to a [`Signature`], in which a column is known only by its position among the
//! node's input columns, and an input only by its fingerprint. Estimates, join strategies and
//! aliases do not change the rows, and are left out.
//!
//! A fingerprint is a hash of the signature. It depends on no address and no counter, so every
//! process of one build gives a plan the same one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use datafusion::scalar::ScalarValue;
use foldhash::quality::FixedState;

use super::{JoinHint, JoinKind, Node, Plan, Query, Scan};
use crate::base::schema::Properties;
use crate::base::types::Type;
use crate::catalog::TableName;
use crate::expr::{AggregateCall, Column, Expr, Parameter, SortKey, WindowCall};
use crate::storage::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(u64);

/// Gives fingerprints to the subplans of one query. It remembers their signatures, and never gives
/// two different ones the same fingerprint.
pub struct Fingerprinter {
    /// The columns of each of the query's shared plans.
    shared_columns: Vec<Vec<Column>>,
    signatures: HashMap<Fingerprint, Signature>,
    /// The fingerprints of the scalar subqueries, by the numbers of their parameters.
    subqueries: HashMap<usize, Fingerprint>,
}

/// All that the rows of a node depend on.
#[derive(PartialEq, Hash)]
struct Signature {
    operator: OperatorSignature,
    inputs: Vec<Fingerprint>,
    output_types: Vec<Type>,
}

#[derive(PartialEq, Hash)]
enum OperatorSignature {
    Scan(ScanSignature),
    Range {
        start: i64,
        step: i64,
        rows: u64,
    },
    Shared {
        number: usize,
        positions: Vec<usize>,
    },
    Filter(Vec<Expr>),
    Project(Vec<Expr>),
    Aggregate {
        keys: Vec<Expr>,
        calls: Vec<AggregateCall>,
    },
    Expand(Vec<Vec<Expr>>),
    Window {
        partition: Vec<Expr>,
        order: Vec<SortKey>,
        calls: Vec<WindowCall>,
    },
    Generate {
        collection: Expr,
        outer: bool,
    },
    Sort(Vec<SortKey>),
    Limit {
        skip: usize,
        fetch: Option<usize>,
    },
    Union,
    Join {
        kind: Discriminant<JoinKind>,
        conditions: Vec<Expr>,
        hints: [Option<JoinHint>; 2],
    },
}

impl Fingerprinter {
    pub fn new(query: &Query) -> Self {
        let shared = query.shared.iter();
        Self {
            shared_columns: shared.map(|plan| plan.columns.clone()).collect(),
            signatures: HashMap::new(),
            subqueries: HashMap::new(),
        }
    }

    /// Says which plan computes `parameter`, so that parameters of equal subqueries count as equal.
    pub fn define(&mut self, parameter: &Parameter, subquery: Fingerprint) {
        self.subqueries.insert(parameter.number, subquery);
    }

    /// The fingerprint of `plan`, from those of its `inputs`. A plan that may give other rows each
    /// time has none, and nor has one of literal rows or with a loop.
    pub fn fingerprint(
        &mut self,
        plan: &Plan,
        inputs: &[Option<Fingerprint>],
    ) -> Option<Fingerprint> {
        let types = plan.columns.iter().map(|column| column.data_type.clone());
        let signature = Signature {
            inputs: inputs.iter().copied().collect::<Option<_>>()?,
            operator: self.operator_signature(plan)?,
            output_types: types.collect(),
        };

        // If another signature has this hash, the next free number is taken.
        let mut fingerprint = Fingerprint(FixedState::default().hash_one(&signature));
        loop {
            match self.signatures.entry(fingerprint) {
                Entry::Occupied(known) if *known.get() == signature => return Some(fingerprint),
                Entry::Occupied(_) => fingerprint = Fingerprint(fingerprint.0.wrapping_add(1)),
                Entry::Vacant(free) => {
                    free.insert(signature);
                    return Some(fingerprint);
                }
            }
        }
    }

    /// The fingerprint of `plan`, for a caller that has none of its inputs'.
    pub fn fingerprint_tree(&mut self, plan: &Plan) -> Option<Fingerprint> {
        let inputs = plan.inputs.iter();
        let inputs: Vec<_> = inputs.map(|input| self.fingerprint_tree(input)).collect();
        self.fingerprint(plan, &inputs)
    }

    fn operator_signature(&self, plan: &Plan) -> Option<OperatorSignature> {
        if plan.node.exprs().into_iter().any(Expr::is_volatile) {
            return None;
        }
        Some(match self.with_positions(plan) {
            Node::Values { .. } | Node::Repartition(_) | Node::Sort { global: false, .. } => {
                return None;
            }
            Node::Loop(_) | Node::LoopRead(_) => return None,
            Node::Scan(scan) => OperatorSignature::Scan(ScanSignature::new(&scan, &plan.columns)),
            Node::Range { start, step, rows } => OperatorSignature::Range { start, step, rows },
            Node::Shared(read) => {
                let columns = &self.shared_columns[read.number];
                let position_of = |source| columns.iter().position(|column| column == source);
                OperatorSignature::Shared {
                    number: read.number,
                    positions: read
                        .sources
                        .iter()
                        .map(position_of)
                        .collect::<Option<_>>()?,
                }
            }
            Node::Filter(conditions) => OperatorSignature::Filter(conditions),
            Node::Project(exprs) => OperatorSignature::Project(exprs),
            Node::Aggregate { keys, calls } => OperatorSignature::Aggregate { keys, calls },
            Node::Expand(lists) => OperatorSignature::Expand(lists),
            Node::Window {
                partition,
                order,
                calls,
            } => OperatorSignature::Window {
                partition,
                order,
                calls,
            },
            Node::Generate { collection, outer } => {
                OperatorSignature::Generate { collection, outer }
            }
            Node::Sort { keys, .. } => OperatorSignature::Sort(keys),
            Node::Limit { skip, fetch } => OperatorSignature::Limit { skip, fetch },
            Node::Union => OperatorSignature::Union,
            Node::Join(join) => OperatorSignature::Join {
                kind: discriminant(&join.kind),
                conditions: join.conditions,
                hints: join.hints,
            },
        })
    }

    /// The node of `plan`, with placeholders for its input columns and for known subqueries.
    fn with_positions(&self, plan: &Plan) -> Node {
        let input_columns = plan.inputs.iter().flat_map(|input| &input.columns);
        let positions: HashMap<&Column, u32> = input_columns.zip(0..).collect();
        // No value of Spark's is unsigned, so no literal can be mistaken for a placeholder.
        let mut placeholder_for = |expr: &Expr| {
            let number: ScalarValue = match expr {
                Expr::Column(column) => (*positions.get(column)?).into(),
                Expr::Parameter(parameter) => self.subqueries.get(&parameter.number)?.0.into(),
                _ => return None,
            };
            Some(Expr::Literal(number, Type::Null))
        };
        let mut node = plan.node.clone();
        for expr in node.exprs_mut() {
            expr.replace(&mut placeholder_for);
        }
        node
    }
}

/// Whether two plans are scans that give the same rows, in the same order of columns.
pub fn reads_same_rows(first: &Plan, second: &Plan) -> bool {
    let (Node::Scan(first_scan), Node::Scan(second_scan)) = (&first.node, &second.node) else {
        return false;
    };
    let types_of = |plan: &Plan| -> Vec<Type> {
        let columns = plan.columns.iter();
        columns.map(|column| column.data_type.clone()).collect()
    };
    ScanSignature::new(first_scan, &first.columns)
        == ScanSignature::new(second_scan, &second.columns)
        && types_of(first) == types_of(second)
}

/// What decides the rows that a scan gives.
#[derive(PartialEq, Eq, Hash)]
struct ScanSignature {
    table: TableName,
    provider: &'static str,
    options: Properties,
    /// The version of a table with a log.
    version: Option<u64>,
    columns: Vec<Arc<str>>,
    files: Vec<Location>,
}

impl ScanSignature {
    fn new(scan: &Scan, columns: &[Column]) -> ScanSignature {
        let storage = scan.source.storage();
        ScanSignature {
            table: scan.source.table().full_name.clone(),
            provider: storage.provider.name(),
            options: storage.options.clone(),
            version: storage.log.as_ref().map(|log| log.version),
            columns: columns.iter().map(|column| column.name.clone()).collect(),
            files: scan
                .files()
                .iter()
                .map(|file| file.location.clone())
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The fingerprint of `SELECT DISTINCT id FROM range(100) WHERE id = wanted`, with new columns
    /// and from a new fingerprinter.
    fn fingerprint_of_query(wanted: i64) -> Option<Fingerprint> {
        let id = Column::new("id", Type::BigInt);
        let condition = id.expr().equals(Expr::bigint(wanted));
        let range = Node::Range {
            start: 0,
            step: 1,
            rows: 100,
        };
        let plan = Plan::new(range, Vec::new(), vec![id]);
        let query = Query {
            plan: plan.filter(vec![condition]).distinct(),
            ..Query::default()
        };
        Fingerprinter::new(&query).fingerprint_tree(&query.plan)
    }

    #[test]
    fn a_fingerprint_depends_on_what_is_computed_and_not_on_which_columns_hold_it() {
        assert!(fingerprint_of_query(7).is_some());
        assert_eq!(fingerprint_of_query(7), fingerprint_of_query(7));
        assert_ne!(fingerprint_of_query(7), fingerprint_of_query(8));
    }
}
