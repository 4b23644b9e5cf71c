//! Takes a query through its steps: binding, optimizing, physical planning, lowering and running.

use datafusion::arrow::array::RecordBatch;

use super::placement::PlacedQuery;
use super::{Command, Reply, Shape};
use crate::base::error::{ErrorClass, Result};
use crate::base::settings;
use crate::base::types::Type;
use crate::cluster::Running;
use crate::engine::Program;
use crate::frontend::binder::Binder;
use crate::frontend::sql::{self, ast};
use crate::optimizer::physical::plan_physically;
use crate::optimizer::rewritten;
use crate::plan::Query;

/// The names and the types of a query's columns.
pub fn output_of(query: &Query) -> Vec<(String, Type)> {
    let columns = query.plan.columns.iter();
    let types = columns.map(|column| column.data_type.clone());
    query.names.iter().cloned().zip(types).collect()
}

impl Command<'_> {
    pub(super) fn query(&mut self, query: &ast::Query) -> Result<Reply> {
        let bound = self.bind_to_run(query)?;
        let columns = output_of(&bound);
        let batches = warn_of_partial_result(self.start(bound)?);
        Ok(Reply {
            shape: Shape::Rows,
            has_plan: true,
            ..Reply::new(columns, batches)
        })
    }

    pub(super) fn parse(&self, text: &str) -> Result<sql::Statement> {
        sql::parse_with_names(text, &mut |name| {
            Binder::new(&self.state.resolver, self.environment.clone()).evaluate_name(name)
        })
    }

    pub(super) fn bind(&mut self, query: &ast::Query) -> Result<Query> {
        self.bind_with(query, |binder| binder)
    }

    /// Binds `query` with a binder that `configure` has set up.
    pub(super) fn bind_with(
        &mut self,
        query: &ast::Query,
        configure: fn(Binder) -> Binder,
    ) -> Result<Query> {
        let mut binder = configure(Binder::new(&self.state.resolver, self.environment.clone()));
        let bound = binder.bind(query)?;
        self.notices.extend(binder.notices);
        Ok(bound)
    }

    /// Binds a query that is going to run, after collecting any statistics that it needs.
    pub(super) fn bind_to_run(&mut self, query: &ast::Query) -> Result<Query> {
        self.prepare_statistics(query)?;
        self.bind(query)
    }

    /// Collects the statistics that a query is about to need, if Predictive Analyze is on.
    pub(super) fn prepare_statistics(&mut self, query: &ast::Query) -> Result<()> {
        if self.settings().is_on(settings::PREDICTIVE) {
            let bound = self.bind(query)?;
            if self.predict(&bound)? {
                self.resolver().forget_snapshots();
            }
        }
        Ok(())
    }

    /// Starts a bound query.
    pub(super) fn start(&mut self, bound: Query) -> Result<Running> {
        let settings = self.settings().clone();
        if self.adapts(&bound, &settings) {
            let rewritten = rewritten(bound, &settings, &mut self.notices)?;
            let adapted = self.start_adaptively(rewritten, None, &settings)?;
            return Ok(self.stream_adapted(adapted));
        }

        let PlacedQuery {
            optimized,
            settings,
            placement,
        } = self.place(bound, settings)?;
        let physical = plan_physically(&optimized, &settings, placement.layout())?;
        let program = Program::lower(&physical, &settings, placement.shell_task())?;
        let mut running = placement.start(&physical, &program, &self.state.interrupt)?;
        if let Some(learner) = self.learner(&physical, &program) {
            running.at_end(|running| learner.learn(running));
        }
        // A statement that loses a worker can be run again only until it has returned.
        if placement.layout().is_some() {
            running.wait_for_first()?;
        }
        Ok(running)
    }
}

/// A worker that is lost after the first rows cannot be made up for, so its error says that the
/// rows are incomplete.
fn warn_of_partial_result(batches: Running) -> impl Iterator<Item = Result<RecordBatch>> {
    batches.enumerate().map(|(number, batch)| match batch {
        Err(error) if number > 0 && error.is(ErrorClass::WorkerLost) => {
            Err(error
                .with_note("The rows so far are only a part of the result. Run the query again."))
        }
        other => other,
    })
}
