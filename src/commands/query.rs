//! Queries and EXPLAIN.

use std::time::Instant;

use super::{Command, Reply, Shape};
use crate::binder::Binder;
use crate::engine::{Batches, Program};
use crate::error::Result;
use crate::explain::Explanation;
use crate::optimizer::{Planner, optimize};
use crate::plan::Query;
use crate::sql::{Explain, ExplainMode, ast};
use crate::types::Type;

pub fn output_of(query: &Query) -> Vec<(String, Type)> {
    query.names.iter().cloned().zip(query.plan.columns.iter().map(|column| column.data_type.clone())).collect()
}

impl Command<'_> {
    pub(super) fn bind(&mut self, query: &ast::Query) -> Result<Query> {
        let mut binder = Binder::new(&self.state.catalog, self.environment.clone());
        let bound = binder.bind(query)?;
        self.notices.extend(binder.notices);
        Ok(bound)
    }

    pub(super) fn start(&mut self, query: Query) -> Result<Batches> {
        let optimized = optimize(query, &self.state.settings, &mut self.notices)?;
        Program::new(&optimized, self.settings())?.start(&self.state.interrupt)
    }

    pub(super) fn query(&mut self, query: &ast::Query) -> Result<Reply> {
        let bound = self.bind(query)?;
        Ok(Reply::new(output_of(&bound), self.start(bound)?))
    }

    pub(super) fn explain(&mut self, Explain { mode, analyze, query }: Explain) -> Result<Reply> {
        let (started, analyzed) = (Instant::now(), self.bind(&query)?);
        let optimized = optimize(analyzed.clone(), &self.state.settings, &mut self.notices)?;
        let (program, planning_time) = (Program::new(&optimized, self.settings())?, started.elapsed());
        if analyze {
            program.start(&self.state.interrupt)?.try_for_each(|batch| batch.map(drop))?;
        }
        let (execution_time, planner) =
            (analyze.then(|| started.elapsed() - planning_time), Planner::chosen_by(self.settings()));
        let parsed = if mode == ExplainMode::Extended { query.to_string() } else { String::new() };
        let text = Explanation {
            parsed,
            analyzed: &analyzed,
            optimized: &optimized,
            program: &program,
            planner,
            planning_time,
            execution_time,
        }
        .render(mode);
        Reply::cell("plan", &text, if mode == ExplainMode::Json { Shape::Json } else { Shape::Text })
    }
}
