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
        let is_local = !table.require_storage()?.location.is_remote();
        let created_at = table.definition.created_at.to_string();
        let remote_id = info.table_id.as_ref().unwrap_or(&created_at);
        let vendor = TableVendor::new(client.clone(), remote_id, remote_name.clone());
        let answer = match &info.table_id {
            Some(_) => vendor.first_credential(),
            None if is_local => Ok(None),
            None => {
                return Err(client.error(format_args!(
                    "gives no id for {remote_name}, by which to ask for its credentials"
                )));
            }
        };
        // A server need not vend for local files, and has then had its say by showing the table.
        let answer = match answer {
            Err(failure) if is_local && failure.is_inapplicable() => Ok(None),
            answer => answer,
        };

        match answer {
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

    /// A view has no credentials, but a server checks the privileges before it finds that out. Each
    /// table that the view reads is asked for in its turn.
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
