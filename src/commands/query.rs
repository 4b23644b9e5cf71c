//! Queries.

use super::{Command, Reply, Shape};
use crate::binder::Binder;
use crate::engine::{Batches, Program};
use crate::error::Result;
use crate::optimizer::optimize;
use crate::plan::Query;
use crate::sql::ast;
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
        Ok(Reply { shape: Shape::Rows, has_plan: true, ..Reply::new(output_of(&bound), self.start(bound)?) })
    }
}
