//! Measures how long costql's planner takes over join graphs of several shapes and sizes.
//!
//! Run it with `cargo bench --bench planning`.

use std::error::Error;

use costql::Session;
use datafusion::arrow::array::AsArray;
use itertools::Itertools;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const MAX_TABLES: usize = 60;
const TABLE_COUNTS: [usize; 4] = [5, 12, 20, MAX_TABLES];
/// The tables take these sizes in turn.
const TABLE_ROWS: [usize; 5] = [200_000, 50_000, 5_000, 20_000, 500];
/// Each table has so many foreign keys, `k0` and up, each with four times the values of the last.
const KEYS: usize = 4;
/// The runs of each query after its first.
const RUNS: usize = 7;

#[derive(Clone, Copy)]
enum Shape {
    Chain,
    Star,
    /// Every two tables are joined, all on one key.
    Clique,
    /// Every two tables are joined, each pair on a computed key of its own.
    CliqueOfPairs,
}

impl Shape {
    const ALL: [Shape; 4] = [
        Shape::Chain,
        Shape::Star,
        Shape::Clique,
        Shape::CliqueOfPairs,
    ];

    fn name(self) -> &'static str {
        match self {
            Shape::Chain => "chain",
            Shape::Star => "star",
            Shape::Clique => "clique",
            Shape::CliqueOfPairs => "clique, a key for each pair",
        }
    }

    /// The numbers of the tables that are joined to each other.
    fn edges(self, tables: usize) -> Vec<(usize, usize)> {
        match self {
            Shape::Chain => (0..tables).tuple_windows().collect(),
            Shape::Star => (1..tables).map(|point| (0, point)).collect(),
            Shape::Clique | Shape::CliqueOfPairs => (0..tables)
                .array_combinations()
                .map(|[a, b]| (a, b))
                .collect(),
        }
    }

    fn condition(self, a: usize, b: usize) -> String {
        let key = b % KEYS;
        match self {
            Shape::Chain | Shape::Star => format!("t{a}.k{key} = t{b}.id"),
            Shape::Clique => format!("t{a}.id = t{b}.id"),
            Shape::CliqueOfPairs => format!("t{a}.k{key} + {b} = t{b}.id + {a}"),
        }
    }

    /// A join of so many tables, with a filter on every second one.
    fn query(self, tables: usize) -> String {
        let joins = self
            .edges(tables)
            .into_iter()
            .map(|(a, b)| self.condition(a, b));
        let filters = (0..tables)
            .step_by(2)
            .map(|table| format!("t{table}.v < {}", 50 + table));
        let conditions = joins.chain(filters).join(" AND ");
        let names = (0..tables).map(|table| format!("t{table}")).join(", ");
        format!("SELECT count(*) FROM {names} WHERE {conditions}")
    }
}

/// The times that EXPLAIN reports.
struct PlanningTimes {
    /// The time of estimation and search.
    optimizing_ms: f64,
    /// The time from binding to a plan that can run.
    planning_ms: f64,
}

fn time_planning(session: &mut Session, query: &str) -> Result<PlanningTimes> {
    let mut outcome = session.execute(&format!("EXPLAIN FORMAT JSON {query}"))?;
    let batch = outcome.next().ok_or("no plan")??;
    let document = batch.column(0).as_string_view().value(0);
    Ok(PlanningTimes {
        optimizing_ms: number_field(document, "optimizing_ms")?,
        planning_ms: number_field(document, "planning_ms")?,
    })
}

/// Finds a field in the text of a document. A deep plan is past serde_json's limit on nesting.
fn number_field(document: &str, name: &str) -> Result<f64> {
    let key = format!("\"{name}\":");
    let (_, rest) = document.rsplit_once(&key).ok_or("no time")?;
    let (number, _) = rest.split_once(',').ok_or("no time")?;
    Ok(number.parse()?)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let sorted = values.sorted_by(f64::total_cmp).collect_vec();
    sorted[sorted.len() / 2]
}

fn create_tables(session: &mut Session) -> Result<()> {
    let keys = (0..KEYS)
        .map(|key| format!("pmod(hash(id, {key}), {}) AS k{key}", 500 << (2 * key)))
        .join(", ");
    for table in 0..MAX_TABLES {
        let rows = TABLE_ROWS[table % TABLE_ROWS.len()] + table;
        session.execute(&format!(
            "CREATE TABLE t{table} AS SELECT id, {keys}, id % 200 AS v FROM range({rows})"
        ))?;
    }
    session.execute("ANALYZE TABLES COMPUTE STATISTICS FOR ALL COLUMNS")?;
    Ok(())
}

fn main() -> Result<()> {
    let mut session = Session::in_memory()?;
    create_tables(&mut session)?;
    session.execute("SET cbo = on")?;
    session.execute("SET costql.statistics.history.enabled = false")?;

    println!(
        "| Shape | Tables | Optimizer, first run | Optimizer, median | All planning, median |"
    );
    println!("|---|---:|---:|---:|---:|");
    for tables in TABLE_COUNTS {
        for shape in Shape::ALL {
            let query = shape.query(tables);
            let first = time_planning(&mut session, &query)?;
            let later: Vec<_> = (0..RUNS)
                .map(|_| time_planning(&mut session, &query))
                .try_collect()?;
            println!(
                "| {} | {tables} | {:.1} | {:.1} | {:.1} |",
                shape.name(),
                first.optimizing_ms,
                median(later.iter().map(|times| times.optimizing_ms)),
                median(later.iter().map(|times| times.planning_ms))
            );
        }
    }
    Ok(())
}
