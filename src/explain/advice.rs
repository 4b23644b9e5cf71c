//! What would make a plan better, with the statement that does it.

use itertools::Itertools;

use super::annotated::{AnnotatedNode, AnnotatedQuery};
use super::finding::Finding;
use super::{Report, for_spark};
use crate::base::settings::{self, Settings};
use crate::base::types::quote_name;
use crate::catalog::{DatabaseName, Lifetime, TableSource};
use crate::optimizer::{MAX_SEARCHED_BY_SPARK, Planner, Skew, deciding_columns};
use crate::plan::reasons::{SearchMethod, SearchObstacle};

/// The advice is about the last of the `plans`, which in a comparison is the one with the CBO on.
pub fn advice(report: &Report, plans: &[AnnotatedQuery]) -> Vec<Finding> {
    let plan = &plans[plans.len() - 1];
    let explanation = plan.explanation;
    let join_count = plan.joins().count();

    let mut findings = Vec::new();
    findings.extend(settings_advice(&report.settings, join_count));
    findings.extend(search_threshold_advice(plan));
    if join_count > 0 || explanation.planner() != Planner::SizeOnly {
        for (table, columns) in deciding_columns(&explanation.optimized) {
            findings.extend(statistics_advice(&table, &columns, &report.database));
        }
    }

    // Both sides of a join may be skewed in the same way.
    let skews = explanation.skews.iter();
    let skews = skews.unique_by(|skew| (skew.keys.iter().join(", "), &skew.value));
    findings.extend(skews.map(skew_advice));

    if explanation.planner() == Planner::Costql {
        let clauses = report.analyzed.from_clauses.iter();
        let rewrites = clauses.filter_map(|clause| for_spark::rewrite_clause(clause, plan));
        findings.extend(rewrites.unique_by(|finding| finding.verbatim_lines.clone()));
    }
    findings
}

fn settings_advice(settings: &Settings, join_count: usize) -> Option<Finding> {
    if join_count > 0 && !settings.is_on(settings::CBO) {
        let finding = Finding::new("The CBO is off, so queries are planned by file sizes alone.");
        Some(finding.with_statement("SET cbo = on;"))
    } else if join_count > 1 && !settings.is_on(settings::JOIN_REORDER) {
        let statement = format!("SET {} = true;", settings::JOIN_REORDER.name);
        Some(Finding::new("Join reordering is off.").with_statement(statement))
    } else {
        None
    }
}

/// Proposes a threshold under which every group of joins would be searched exhaustively.
fn search_threshold_advice(plan: &AnnotatedQuery) -> Option<Finding> {
    let unsearched = plan.joins().filter(|join| is_over_threshold(join));
    let tables = unsearched.map(|join| join.relations.len()).max()?;
    if plan.explanation.planner() != Planner::Costql && tables > MAX_SEARCHED_BY_SPARK {
        return None;
    }
    let finding = Finding::new("There are more tables than the exhaustive search may take.");
    Some(finding.with_statement(format!("SET {} = {tables};", settings::DP_THRESHOLD.name)))
}

fn is_over_threshold(node: &AnnotatedNode) -> bool {
    let search = node.join().and_then(|join| join.logical.search.as_ref());
    matches!(
        search.map(|search| &search.method),
        Some(
            SearchMethod::Greedy(SearchObstacle::OverThreshold(_), _)
                | SearchMethod::SparkKeptWritten(SearchObstacle::OverThreshold(_))
        )
    )
}

/// What is wrong with the statistics of a table, of which the plan depends on `columns`.
fn statistics_advice(
    source: &TableSource,
    columns: &[String],
    current: &DatabaseName,
) -> Option<Finding> {
    let table = source.table();
    let name = table.full_name.to_sql(current);
    if table.lifetime != Lifetime::Permanent {
        return Some(Finding::new(format!(
            "{} is read as files, which keep no statistics. CREATE TABLE over them, then ANALYZE \
             it.",
            table.name()
        )));
    }

    let is_missing = |column: &&String| !table.statistics.columns.contains_key(*column);
    let mut missing = columns.iter().filter(is_missing).collect_vec();
    let is_atomic = |name: &&String| {
        let mut definitions = table.definition.columns.iter();
        definitions.any(|column| column.name == **name && column.data_type.has_statistics())
    };
    if table.has_no_data() {
        missing.retain(is_atomic);
        if missing.is_empty() {
            return None;
        }
        let missing = missing.iter().join(", ");
        let text = format!("No figures were imported for {missing} of {name}.");
        return Some(Finding::new(text));
    }

    let analyze_all = format!("ANALYZE TABLE {name} COMPUTE STATISTICS FOR ALL COLUMNS;");
    if table.statistics.counted.is_none() {
        let finding = Finding::new(format!("{name} has not been analyzed."));
        return Some(finding.with_statement(analyze_all));
    }
    if let Some(change) = source.staleness() {
        // ANALYZE describes the current version, and would not help with an earlier one.
        if source.is_pinned() {
            return None;
        }
        let finding = Finding::new(format!("The statistics of {name} are stale: {change}."));
        return Some(finding.with_statement(analyze_all));
    }
    // Without a sample, ANALYZE has nothing to keep of a nested column.
    let mut analyzed = table.statistics.columns.values().peekable();
    if analyzed.peek().is_some() && !analyzed.any(|column| column.is_sampled) {
        missing.retain(is_atomic);
    }
    if missing.is_empty() {
        return None;
    }
    let can_be_listed = missing.iter().all(is_atomic);
    let missing = missing.iter().map(|column| quote_name(column)).join(", ");
    let finding = Finding::new(format!(
        "{name} has no statistics for {missing}, which this query filters, joins or groups on."
    ));
    if !can_be_listed {
        return Some(finding.with_statement(analyze_all));
    }
    let statement = format!("ANALYZE TABLE {name} COMPUTE STATISTICS FOR COLUMNS {missing};");
    Some(finding.with_statement(statement))
}

fn skew_advice(skew: &Skew) -> Finding {
    let problem = format!(
        "Skew: the shuffle key {} is {} in {:.0}% of its rows, which all go to one task.",
        skew.keys.iter().join(", "),
        skew.value.as_deref().unwrap_or("NULL"),
        skew.share * 100.0
    );
    if !skew.is_join {
        Finding::new(format!(
            "{problem} Add a column to the key, or handle that value in a query of its own."
        ))
    } else if skew.value.is_none() {
        Finding::new(format!(
            "{problem} A NULL key matches nothing, so those rows can bypass the join, in a UNION \
             ALL."
        ))
    } else {
        let finding = Finding::new(format!(
            "{problem} Broadcast the other side if it fits or, in Spark, let it split the task:"
        ));
        finding.with_statement("SET spark.sql.adaptive.skewJoin.enabled = true;")
    }
}
