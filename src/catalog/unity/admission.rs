//! Finds out whether the token may read a table or a view.
//!
//! A token may see a definition without SELECT, so the server is asked for the table's credentials.

use std::sync::Arc;

use super::UnityCatalog;
use super::api::{RemoteName, TableInfo, properties};
use super::credentials::TableVendor;
use crate::base::error::Result;
use crate::catalog::{SharedRecord, Table, shared_table_id};
use crate::statistics::parameters::table_statistics;

impl UnityCatalog {
    /// Gives a table its statistics, its id and its credentials, as far as the server allows.
    pub(super) fn admit_table(
        &self,
        table: &mut Table,
        remote_name: &RemoteName,
        info: &TableInfo,
    ) -> Result<()> {
        let client = &self.client;
        let Some(remote_id) = &info.table_id else {
            return Err(client.error(format_args!(
                "gives no id for {remote_name}, by which to ask whether the token may read it"
            )));
        };
        let vendor = TableVendor::new(client.clone(), remote_id, remote_name.clone());
        match vendor.first_credential() {
            Ok(credential) => {
                let id = shared_table_id(client.address(), &table.full_name, remote_id);
                self.access.allow(id, vendor, credential);
                table.id = Some(id);
            }
            Err(refusal) if client.selects_despite(&refusal, remote_name, info) => {
                let mut shared = SharedRecord::clone(&table.shared.take().unwrap_or_default());
                shared.refuse(refusal.into());
                table.shared = Some(Arc::new(shared));
            }
            Err(failure) => return Err(client.explain(failure, remote_name)),
        }
        let columns = &table.definition.columns;
        table.statistics = table_statistics(&properties(&info.properties), columns);
        Ok(())
    }

    /// A view has no credentials, so only a denial counts. It gives nothing away, since each table
    /// that it reads is asked for in its turn.
    pub(super) fn admit_view(&self, remote_name: &RemoteName, info: &TableInfo) -> Result<()> {
        let Some(remote_id) = &info.table_id else {
            return Ok(());
        };
        let client = &self.client;
        let vendor = TableVendor::new(client.clone(), remote_id, remote_name.clone());
        match vendor.first_credential() {
            Err(failure) if failure.status.is_none() => Err(failure.into()),
            Err(failure)
                if failure.is_denied() && !client.selects_despite(&failure, remote_name, info) =>
            {
                Err(client.explain(failure, remote_name))
            }
            _ => Ok(()),
        }
    }
}
