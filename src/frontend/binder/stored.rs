//! The text that a view or a SQL function keeps, and that is bound again at each use.
//!
//! It must then mean what it meant when it was written. So it is kept with its database, its
//! settings and the temporary objects that it read, and it sees nothing of the query that uses it.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use itertools::Itertools;

use super::Binder;
use crate::base::error::{Result, bail};
use crate::base::types::time::Zone;
use crate::catalog::{DatabaseName, Resolved, Table, View};
use crate::frontend::sql::evaluate_names;

/// The names of the variables and the temporary functions that have been read.
#[derive(Default)]
pub struct SessionReads {
    pub variables: BTreeSet<String>,
    pub functions: BTreeSet<String>,
}

impl Binder<'_> {
    /// What to keep of `text`, which has just been bound, and whose columns are named `outputs`.
    pub fn store(&mut self, text: String, outputs: Vec<String>) -> Result<View> {
        // Another binder computed the IDENTIFIER clauses, and they may read variables.
        evaluate_names(&text, &mut |name| self.evaluate_name(name))?;
        let tables = self.resolved.iter().map(Resolved::table);
        let temporary_views = tables.filter(|table| table.ends_with_session());
        let SessionReads {
            variables,
            functions,
        } = self.session_reads.take();
        Ok(View {
            text,
            database: self.session_database(),
            outputs,
            schema_mode: Default::default(),
            zone: Some(self.environment.zone_name.clone()),
            semantics: self.environment.semantics,
            temporary: temporary_views
                .map(Table::qualified_name)
                .unique()
                .collect(),
            variables,
            temporary_functions: functions,
        })
    }

    /// The database of the names that have none.
    pub(super) fn current_database(&self) -> DatabaseName {
        match &self.view {
            Some(view) => view.database.clone(),
            None => self.session_database(),
        }
    }

    fn session_database(&self) -> DatabaseName {
        DatabaseName::new(&self.environment.catalog, &self.environment.database)
    }

    /// Runs `bind` where `stored` was written.
    pub(super) fn within_stored<T>(
        &mut self,
        stored: &View,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let zone_name = stored.zone.as_ref().unwrap_or(&self.environment.zone_name);
        let Some(zone) = Zone::parse(zone_name) else {
            bail!("INVALID_TIMEZONE", "There is no time zone {zone_name}.");
        };

        let ctes = take(&mut self.ctes);
        let outer_fields = take(&mut self.outer_fields);
        let having_scope = self.having_scope.take();
        let hints = take(&mut self.hints);
        let parameters = take(&mut self.parameters);
        let outer_view = self.view.replace(stored.clone());
        let outer_zone = replace(&mut self.environment.zone, zone);
        let outer_semantics = replace(&mut self.environment.semantics, stored.semantics);

        let bound = bind(self);

        self.environment.semantics = outer_semantics;
        self.environment.zone = outer_zone;
        self.view = outer_view;
        self.parameters = parameters;
        self.hints = hints;
        self.having_scope = having_scope;
        self.outer_fields = outer_fields;
        self.ctes = ctes;
        bound
    }
}
