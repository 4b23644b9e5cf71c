//! A recursive CTE, as a loop.
//!
//! ```sql
//! WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 3) SELECT * FROM t
//! ```
//!
//! The query before the UNION is the *anchor*, and the one after it is the *step*. The loop runs in
//! *rounds*. The first gives the anchor's rows. Each later one runs the step, in which `t` stands
//! for the rows of the round before, and for no earlier ones. The loop outputs the rows of all its
//! rounds, and ends with the first round that has none.
//!
//! ```text
//! Loop t
//! :- Project [1]
//! +- Project [n + 1]
//!    +- Filter n < 3
//!       +- LoopRead t
//! ```
//!
//! A loop looks like a union, but a condition on its output cannot be pushed into its inputs. With
//! `WHERE n = 3` in the anchor there would be no second round, and so no 3. Likewise a column that
//! nothing above the loop reads may be one that the next round needs. So rules stop at a loop.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Node, Plan, Query};

/// Outputs the rows of its first input, the anchor, and of its second, the step, in each round.
/// Their columns are matched by position.
#[derive(Clone, Serialize, Deserialize)]
pub struct Loop {
    /// What its reads know it by. No loop inside it has the same number.
    pub number: usize,
    /// The name of the CTE.
    pub name: Arc<str>,
    /// Whether a row that was output before is dropped, as UNION without ALL asks.
    pub is_distinct: bool,
    /// The rounds that MAX RECURSION LEVEL allows, which then counts instead of the setting.
    pub max_rounds: Option<usize>,
    pub wanted_rows: WantedRows,
}

/// How many of a loop's rows the query asks for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum WantedRows {
    /// It does not say, so `spark.sql.cteRecursionRowLimit` guards against a runaway loop.
    Unstated,
    /// It says LIMIT ALL.
    All,
    /// A LIMIT reads only so many, after which the loop stops.
    First(usize),
}

/// Reads the rows that the previous round of a loop gave.
#[derive(Clone, Serialize, Deserialize)]
pub struct LoopRead {
    pub number: usize,
    pub name: Arc<str>,
    /// For each column of the reading node, its position among the loop's.
    pub positions: Vec<usize>,
}

impl WantedRows {
    /// The number of rows after which the loop stops, if there is one.
    pub fn fetch(self) -> Option<usize> {
        match self {
            WantedRows::First(rows) => Some(rows),
            WantedRows::Unstated | WantedRows::All => None,
        }
    }
}

impl Query {
    pub fn has_loop(&self) -> bool {
        let mut nodes = self.plans().flat_map(Plan::nodes);
        nodes.any(|plan| matches!(plan.node, Node::Loop(_)))
    }
}
