//! Writes what ANALYZE has measured into the parameters of a table and of its partitions.
//!
//! Each record is read just before it is written, and goes back with only Spark's keys changed. It
//! keeps its `transient_lastDdlTime`, which the metastore renews only where that is missing.

use std::collections::HashMap;

use itertools::Itertools;

use super::HiveCatalog;
use super::changes::calls::{self, Call};
use super::partitions::{PartitionReader, PartitionRecord};
use super::thrift::fields::{partition, table};
use super::thrift::{FaultKind, Record};
use crate::base::error::Result;
use crate::base::schema::Properties;
use crate::catalog::table::dropped_meanwhile;
use crate::catalog::{Publication, Table};
use crate::statistics::parameters::{Measured, store_size, store_table};

/// How many partitions one call changes. The metastore does that in one transaction.
const PARTITIONS_PER_CALL: usize = 100;

/// Changes the parameters in a record's `field`, and returns whether they are any different.
fn edit_parameters(record: &mut Record, field: i16, edit: impl FnOnce(&mut Properties)) -> bool {
    let old = record.properties(field);
    let mut new = old.clone();
    edit(&mut new);
    record.set(field, &new);
    new != old
}

impl HiveCatalog {
    pub(super) fn publish(&self, analyzed: &Table, measured: &Measured) -> Result<Publication> {
        let name = &analyzed.full_name;
        let record = self.record(name)?;
        let record = record.filter(|record| self.read_table(record).id == analyzed.id);
        let mut record = record.ok_or_else(|| dropped_meanwhile(name))?;

        let store = |parameters: &mut Properties| store_table(parameters, measured);
        if edit_parameters(&mut record, table::PARAMETERS, store) {
            let publication = self.offer(calls::alter_table(name, record))?;
            if !matches!(publication, Publication::Done) {
                return Ok(publication);
            }
        }

        if measured.partitions.is_empty() {
            Ok(Publication::Done)
        } else if analyzed.has_registered_partitions() {
            self.publish_partitions(analyzed, measured)
        } else {
            let reason = "The metastore does not list the partitions of this table.";
            Ok(Publication::Refused(reason.to_owned()))
        }
    }

    fn publish_partitions(&self, analyzed: &Table, measured: &Measured) -> Result<Publication> {
        let sizes = measured.partitions.iter();
        let sizes: HashMap<_, _> = sizes.map(|(values, size)| (values, *size)).collect();
        let reader = PartitionReader::new(self.client.clone(), analyzed, &self.sources)?;
        let names = reader.names()?;
        let wanted = names.iter().filter(|name| sizes.contains_key(&name.values));

        for batch in wanted.collect_vec().chunks(PARTITIONS_PER_CALL) {
            let mut changed = Vec::new();
            for PartitionRecord {
                mut record,
                partition,
            } in reader.records(batch)?
            {
                let Some(size) = sizes.get(&partition.values) else {
                    continue;
                };
                let store = |parameters: &mut Properties| _ = store_size(parameters, *size);
                if edit_parameters(&mut record, partition::PARAMETERS, store) {
                    changed.push(record);
                }
            }
            if changed.is_empty() {
                continue;
            }
            let publication = self.offer(calls::alter_partitions(&analyzed.full_name, changed))?;
            if !matches!(publication, Publication::Done) {
                return Ok(publication);
            }
        }
        Ok(Publication::Done)
    }

    /// A server that answers with an exception has changed nothing, whatever its reason is.
    fn offer(&self, call: Call) -> Result<Publication> {
        let Err(fault) = call.send(&self.client) else {
            return Ok(Publication::Done);
        };
        match fault.kind {
            FaultKind::Unreachable | FaultKind::OutcomeUnknown => Err(fault.into()),
            _ => Ok(Publication::Refused(fault.to_string())),
        }
    }
}
