//! Keeps a write by path out of the folders of the server's tables.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::UnityCatalog;
use super::definition::parse_location;
use crate::base::error::{ErrorClass, Result, bail};
use crate::base::threads::map_concurrently;
use crate::catalog::{Catalog, TableName};
use crate::storage::Location;
use crate::tables::commit::ownership::real_name;

/// So many schemas are listed at a time.
const CONCURRENT_LISTINGS: usize = 8;

/// Where the server has said that its tables are.
#[derive(Default)]
pub struct TableLocations(Mutex<BTreeMap<TableName, Location>>);

impl TableLocations {
    fn by_name(&self) -> MutexGuard<'_, BTreeMap<TableName, Location>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A location that costql cannot parse is none that it could write to.
    pub fn record(&self, name: TableName, written: Option<&str>) {
        if let Some(location) = written.and_then(|written| parse_location(written).ok()) {
            self.by_name().insert(name, location);
        }
    }

    /// Refuses a location that holds a table's, or lies in one.
    pub fn refuse_overlap(&self, location: &Location) -> Result<()> {
        let real = real_name(location);
        for (name, own) in self.by_name().iter() {
            let own = real_name(own);
            if own.starts_with(&real) || real.starts_with(&own) {
                bail!(
                    "UNSUPPORTED_FEATURE.OVERLAPPING_LOCATIONS",
                    "{location} overlaps the location of {name}, which costql only reads."
                );
            }
        }
        Ok(())
    }
}

impl UnityCatalog {
    /// Records the location of every table that the token may see.
    pub(super) fn list_locations(&self) -> Result<()> {
        // Settings that name no usable server have no tables.
        if self.client.address().is_empty() {
            return Ok(());
        }
        let schemas = unless_denied(self.database_names())?;
        map_concurrently(&schemas, CONCURRENT_LISTINGS, |schema| {
            unless_denied(self.table_names(schema))
        })?;
        Ok(())
    }
}

fn unless_denied(names: Result<Vec<String>>) -> Result<Vec<String>> {
    match names {
        Err(error) if error.is(ErrorClass::InsufficientPermissions) => Ok(Vec::new()),
        names => names.map_err(|error| {
            error.with_note("So it is not known whether the directory holds one of its tables.")
        }),
    }
}
