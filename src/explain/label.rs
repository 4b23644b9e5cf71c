//! The words for each physical operator, in Spark's terms where Spark has the operator.

use itertools::Itertools;

use super::list;
use crate::base::types::text::plural;
use crate::catalog::TableSource;
use crate::expr::{Column, Expr};
use crate::plan::physical::{
    Aggregate, AggregatePhase, Exchange, ExchangeReason, FileScan, Operator, PhysicalJoin,
    PhysicalPlan, PhysicalQuery, Routing, SharedResult, Sort, SortScope, Window, with_columns_of,
};
use crate::plan::{JoinKind, Loop, Scan, Side, Strategy, WantedRows};

/// What is said of an operator, at several lengths.
#[derive(Default)]
pub struct Label {
    pub name: &'static str,
    /// What follows the name on its line of a plan.
    pub arguments: String,
    /// The gist of the arguments, for a comparison or a picture.
    pub gist: String,
    /// What EXPLAIN FORMATTED puts beside the name in its tree.
    pub qualifier: String,
    /// The arguments by name, as EXPLAIN FORMATTED and JSON list them.
    pub details: Vec<(&'static str, String)>,
    /// The qualified name of the table that a scan reads.
    pub table: Option<String>,
    /// What it reads, if it has no inputs.
    pub relation: Option<RowSource>,
}

/// A table, or another source of rows.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RowSource {
    pub name: String,
    /// For a table, the identity of its scan.
    pub scan: Option<Column>,
}

impl RowSource {
    fn named(name: impl Into<String>) -> Option<Self> {
        Some(Self {
            name: name.into(),
            scan: None,
        })
    }
}

impl Label {
    /// The label of `plan`'s operator. One that is shown as a part of its neighbour has none.
    pub fn of(plan: &PhysicalPlan, query: &PhysicalQuery) -> Option<Label> {
        Some(match &plan.operator {
            Operator::Project {
                is_implicit: true, ..
            }
            | Operator::FillRuntimeFilters(_) => return None,
            Operator::Scan(scan) => scan_label(plan, scan, query.scan(scan.scan)),
            Operator::Values { .. } => Label {
                relation: RowSource::named("VALUES"),
                ..Label::new("LocalTableScan", list(&plan.columns))
            },
            Operator::Range { start, step, rows } => Label {
                relation: RowSource::named(format!("range({rows})")),
                ..Label::new(
                    "Range",
                    format!("(start={start}, step={step}, rows={rows})"),
                )
            },
            Operator::SharedResult(shared) => shared_result_label(plan, shared),
            Operator::Filter { conditions, .. } => filter_label(conditions),
            Operator::Project { exprs, .. } => Label {
                gist: String::new(),
                ..Label::new("Project", named_list(&plan.columns, exprs))
            },
            Operator::Aggregate(aggregate) => aggregate_label(aggregate),
            Operator::Expand(lists) => Label::new("Expand", list(lists.iter().map(list))),
            Operator::Generate { collection, outer } => {
                let function = if *outer { "explode_outer" } else { "explode" };
                Label::new("Generate", format!("{function}({collection})"))
            }
            Operator::Window(window) => window_label(window),
            Operator::GroupLimit(limit) => {
                let keys = list(&limit.partition_by);
                let arguments = format!("{keys}, [{}], {}", limit.first_key, limit.limit);
                Label::new("WindowGroupLimit", arguments)
            }
            Operator::Sort(sort) => sort_label(sort),
            Operator::MergeSorted { order, .. } => Label::new("MergeSorted", list(&order.keys)),
            Operator::Limit {
                skip,
                fetch,
                is_local,
            } => {
                let name = if *is_local {
                    "LocalLimit"
                } else {
                    "GlobalLimit"
                };
                Label::new(name, limit_arguments(*skip, *fetch))
            }
            Operator::Exchange(exchange) => exchange_label(plan, exchange),
            Operator::Union => Label::new("Union", String::new()),
            Operator::Join(join) => join_label(join),
            Operator::Loop(recursion) => Label {
                gist: recursion.logical.name.to_string(),
                ..Label::new(
                    "UnionLoop",
                    loop_arguments(&recursion.logical, &plan.columns),
                )
            },
            Operator::LoopRead(read) => Label {
                gist: read.name.to_string(),
                relation: RowSource::named(&*read.name),
                ..Label::new(
                    "UnionLoopRef",
                    format!("{} {}", read.name, list(&plan.columns)),
                )
            },
        })
    }

    /// A label whose arguments are short enough to be their own gist.
    fn new(name: &'static str, arguments: String) -> Self {
        Self {
            name,
            gist: arguments.clone(),
            arguments,
            ..Self::default()
        }
    }
}

/// `[a, (b + 1) AS c]`.
pub fn named_list(columns: &[Column], exprs: &[Expr]) -> String {
    let item = |(column, expr): (&Column, &Expr)| {
        let text = expr.to_string();
        if text == *column.name {
            text
        } else {
            format!("{text} AS {column}")
        }
    };
    list(columns.iter().zip(exprs).map(item))
}

/// `t [a, b], Distinct, Limit 10`.
pub fn loop_arguments(recursion: &Loop, columns: &[Column]) -> String {
    let mut text = format!("{} {}", recursion.name, list(columns));
    if recursion.is_distinct {
        text += ", Distinct";
    }
    if let Some(rounds) = recursion.max_rounds {
        text += &format!(", MaxLevel {rounds}");
    }
    match recursion.wanted_rows {
        WantedRows::Unstated => text,
        WantedRows::All => text + ", Limit ALL",
        WantedRows::First(rows) => format!("{text}, Limit {rows}"),
    }
}

/// The conditions joined by AND.
pub fn conjunction(conditions: &[Expr]) -> String {
    Expr::all(conditions.to_vec()).to_string()
}

/// How much of its table a scan reads. The files of partitions that were not listed are not known.
fn pruning_facts(scan: &Scan) -> Vec<(&'static str, String)> {
    let files = scan.files().len();
    match &scan.source {
        TableSource::Whole(snapshot) => {
            vec![("Files", format!("{files} of {}", snapshot.files.len()))]
        }
        TableSource::Part(part) => {
            let partitions = match part.all_partitions {
                Some(all) => format!("{} of {all}", part.partition_count()),
                None => part.partition_count().to_string(),
            };
            vec![("Partitions", partitions), ("Files", files.to_string())]
        }
        TableSource::Unlisted(_) => Vec::new(),
    }
}

fn scan_label(plan: &PhysicalPlan, file_scan: &FileScan, scan: &Scan) -> Label {
    let source = &scan.source;
    let needed = with_columns_of(&plan.columns, &file_scan.decode_conditions);
    let columns = scan.table_columns.iter();
    let output = list(columns.filter(|column| needed.contains(column)));

    let filter_lists = [
        ("PartitionFilters", &scan.partition_filters),
        ("PushedFilters", &file_scan.pruning_conditions),
    ];
    let mut facts = pruning_facts(scan);
    let decode_columns = with_columns_of(&[], &file_scan.decode_conditions);
    if !decode_columns.is_empty() {
        facts.push(("DecodeFilters", list(decode_columns)));
    }
    if !file_scan.partial_columns.is_empty() {
        let partial = file_scan.partial_columns.iter();
        let paths =
            partial.flat_map(|(column, parts)| parts.paths(&column.name, &column.data_type));
        facts.push(("ReadFields", list(paths)));
    }
    if !file_scan.runtime_filters.is_empty() {
        let filtered = file_scan.runtime_filters.iter().map(|(_, column)| column);
        facts.push(("RuntimeFilters", list(filtered.unique())));
    }
    if let Some(top) = &file_scan.top_rows {
        let direction = if top.descending { "DESC" } else { "ASC" };
        let bound = format!("{} by {} {direction}", top.count, top.column);
        facts.push(("TopFilter", bound));
    }
    if let Some(change) = source.staleness() {
        facts.push(("Statistics", format!("stale ({change})")));
    }

    // The details have both lists of filters, and the plan's line only those that are not empty.
    let mut details = vec![("Output", output.clone())];
    let mut on_line = Vec::new();
    for (name, filters) in filter_lists {
        details.push((name, list(filters)));
        if !filters.is_empty() {
            on_line.push(format!("{name}: {}", list(filters)));
        }
    }
    for (name, value) in facts {
        on_line.push(format!("{name}: {value}"));
        details.push((name, value));
    }
    let table = source.table().qualified_name();
    let qualifier = format!("{} {table}", source.storage().provider.name());
    let arguments = format!("{qualifier}{output} {}", on_line.join(", "));

    // Files that are queried directly are named after the last part of their path.
    let table_name = source.table().name().rsplit('/').next().unwrap_or_default();
    let name = scan.alias.as_deref().unwrap_or(table_name);
    Label {
        name: "FileScan",
        arguments,
        gist: [table_name, name].into_iter().unique().join(" "),
        qualifier,
        details,
        table: Some(table),
        relation: Some(RowSource {
            name: name.to_owned(),
            scan: Some(scan.identity().clone()),
        }),
    }
}

fn shared_result_label(plan: &PhysicalPlan, shared: &SharedResult) -> Label {
    let number = format!("#{}", shared.number + 1);
    let arguments = format!("{number} {}", list(&plan.columns));
    let mut label = Label::new("Materialize", arguments);
    if plan.inputs.is_empty() {
        label.name = "ReusedResult";
        label.relation = RowSource::named(format!("result {number}"));
    }
    label.gist = number;
    label
}

/// Most checks for NULL are inferred from joins, and say little. The gist leaves them out.
fn filter_label(conditions: &[Expr]) -> Label {
    let is_null_check = |condition: &Expr| match condition {
        Expr::Not(negated) => matches!(**negated, Expr::IsNull(_)),
        _ => false,
    };
    let gist = if conditions.iter().all(is_null_check) {
        "isnotnull".to_owned()
    } else {
        let others = conditions
            .iter()
            .filter(|condition| !is_null_check(condition));
        others.format(" AND ").to_string()
    };
    Label {
        gist,
        ..Label::new("Filter", conjunction(conditions))
    }
}

fn aggregate_label(aggregate: &Aggregate) -> Label {
    let is_partial = aggregate.phase == AggregatePhase::Partial;
    let prefix = if is_partial { "partial_" } else { "" };
    let functions = list(aggregate.calls.iter().map(|call| format!("{prefix}{call}")));
    let keys = list(&aggregate.keys);

    let mut gist = Vec::new();
    if is_partial {
        gist.push("partial");
    }
    if !aggregate.keys.is_empty() {
        gist.push(&keys);
    }
    Label {
        name: "HashAggregate",
        arguments: format!("(keys={keys}, functions={functions})"),
        gist: gist.join(" "),
        details: vec![("Keys", keys), ("Functions", functions)],
        ..Label::default()
    }
}

fn window_label(window: &Window) -> Label {
    let calls = list(window.calls.iter().map(|window_call| &window_call.call));
    let partition_by = list(window.partition_by());
    let order_by = list(window.order_by());
    Label::new("Window", format!("{calls}, {partition_by}, {order_by}"))
}

fn sort_label(sort: &Sort) -> Label {
    let keys = list(&sort.order.keys);
    match sort.scope {
        SortScope::Partition => Label {
            gist: list(sort.order.keys.iter().map(|key| &key.expr)),
            details: vec![("Order", keys.clone())],
            ..Label::new("Sort", keys)
        },
        SortScope::Task => Label::new("Sort", format!("{keys}, global")),
        SortScope::Top(rows) => Label::new(
            "TakeOrderedAndProject",
            format!("(limit={rows}, orderBy={keys})"),
        ),
    }
}

fn limit_arguments(skip: usize, fetch: Option<usize>) -> String {
    let mut parts = Vec::new();
    if let Some(fetch) = fetch {
        parts.push(fetch.to_string());
    }
    if skip > 0 {
        parts.push(format!("offset {skip}"));
    }
    parts.join(", ")
}

fn exchange_label(plan: &PhysicalPlan, exchange: &Exchange) -> Label {
    let mut label = match &exchange.routing {
        _ if exchange.reason == ExchangeReason::BuildSide => {
            Label::new("BroadcastExchange", String::new())
        }
        Routing::Hash(keys) => {
            let mut arguments = keys.iter().map(Expr::to_string).collect_vec();
            arguments.push(plan.distribution.partitions().to_string());
            Label {
                gist: list(keys),
                ..Label::new(
                    "Exchange",
                    format!("hashpartitioning({})", arguments.join(", ")),
                )
            }
        }
        _ => Label::new("Exchange", "SinglePartition".to_owned()),
    };

    if let Some(stage) = exchange.stage {
        let origin = format!("stage {} ({})", stage.number, plural(stage.tasks, "task"));
        if !label.arguments.is_empty() {
            label.details.push(("Arguments", label.arguments.clone()));
            label.arguments.push(' ');
            label.gist.push(' ');
        }
        label.arguments += &format!("from {origin}");
        label.gist += &format!("from stage {}", stage.number);
        label.details.push(("From", origin));
    }
    label
}

fn join_label(join: &PhysicalJoin) -> Label {
    let kind = &join.logical.kind;
    let keys_of = |side: Side| list(join.keys.iter().map(|key| key.side(side)));
    let mut details = Vec::new();
    if !join.keys.is_empty() {
        details.push(("Left keys", keys_of(Side::Left)));
        details.push(("Right keys", keys_of(Side::Right)));
    }
    details.push(("Join type", kind.name().to_owned()));

    let mut qualifier = kind.name().to_owned();
    // Spark's Cartesian product has no build side.
    if let Some(side) = join.strategy.build_side()
        && !matches!(join.strategy, Strategy::Cartesian(_))
    {
        let build_side = format!("Build{side:?}");
        qualifier += &format!(" {build_side}");
        details.push(("Build side", build_side));
    }
    if join.shares_table {
        details.push(("Partitioning", "SharedTable".to_owned()));
    }
    if !join.residual.is_empty() {
        details.push(("Join condition", conjunction(&join.residual)));
    }
    if *kind == JoinKind::NullAwareAnti {
        details.push(("Null handling", "null-aware".to_owned()));
    }

    let mut gist = Vec::new();
    if *kind != JoinKind::Inner {
        gist.push(kind.name().to_owned());
    }
    if !join.keys.is_empty() {
        gist.push(keys_of(Side::Left));
    } else if !join.residual.is_empty() {
        gist.push(conjunction(&join.residual));
    }
    Label {
        name: join.strategy.name(),
        arguments: details.iter().map(|(_, value)| value).join(", "),
        gist: gist.join(" "),
        qualifier,
        details,
        ..Label::default()
    }
}
