//! Creates, alters and drops databases.

use super::{HiveTransaction, USER, calls, failed_drop};
use crate::base::error::{Result, bail};
use crate::catalog::hive::definition::read_database;
use crate::catalog::hive::thrift::fields::database;
use crate::catalog::hive::thrift::{FaultKind, Record};
use crate::catalog::{Catalog, Database};

impl HiveTransaction<'_> {
    /// A database without a location gets one in the metastore's own warehouse.
    pub(super) fn create_database(&self, name: &str, new: &Database) -> Result<()> {
        let mut record = Record::new()
            .with(database::NAME, name)
            .with(database::DESCRIPTION, description(new))
            .with(database::PARAMETERS, &new.properties)
            .with(database::OWNER, &self.catalog.client.server().user)
            .with(database::OWNER_TYPE, USER);
        if let Some(location) = &new.location {
            record.set(database::LOCATION, location.with_scheme());
        }
        match self.send(calls::create_database(record)) {
            Ok(_) => Ok(()),
            Err(fault) if fault.kind == FaultKind::AlreadyExists => bail!(
                "SCHEMA_ALREADY_EXISTS",
                "The database `{name}` already exists."
            ),
            Err(fault) => Err(fault.into()),
        }
    }

    pub(super) fn alter_database(&self, name: &str, old: Record, new: &Database) -> Result<()> {
        let before = read_database(&old);
        let has_new_comment = description(new) != description(&before);
        let new_location = new.location.as_ref();
        let new_location = new_location.filter(|_| new.location != before.location);

        let mut record = old.clone();
        if new.properties != before.properties {
            record.set(database::PARAMETERS, &new.properties);
        }
        if has_new_comment {
            record.set(database::DESCRIPTION, description(new));
        }
        if let Some(location) = new_location {
            record.set(database::LOCATION, location.with_scheme());
        }
        if record == old {
            return Ok(());
        }
        self.send(calls::alter_database(name, record))?;
        self.undo_with(calls::alter_database(name, old));

        // Hive 2 accepts these two changes, and does not make them.
        let after = self.catalog.database(name)?.unwrap_or_default();
        let ignored = if has_new_comment && after.comment == before.comment {
            "comment"
        } else if new_location.is_some() && after.location == before.location {
            "location"
        } else {
            return Ok(());
        };
        bail!(
            "UNSUPPORTED_FEATURE.ALTER_DATABASE",
            "The version of {} cannot change the {ignored} of a database.",
            self.catalog.description()
        )
    }

    /// One call drops the database with all that it holds, in one transaction of the metastore's.
    pub(super) fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        match self.send(calls::drop_database(name, cascade)) {
            Ok(_) => Ok(()),
            Err(fault) if fault.kind == FaultKind::InvalidOperation && !cascade => {
                bail!("SCHEMA_NOT_EMPTY", "{fault} Add CASCADE to drop those too.")
            }
            Err(fault) => Err(failed_drop(fault)),
        }
    }
}

fn description(database: &Database) -> &str {
    database.comment.as_deref().unwrap_or_default()
}
