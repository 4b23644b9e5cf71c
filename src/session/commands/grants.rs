//! SHOW GRANTS, GRANT and REVOKE, which a catalog's server carries out.

use itertools::Itertools;

use super::reply::row;
use super::{Command, Reply};
use crate::base::error::{Result, bail};
use crate::catalog::{Grant, GrantChange, Securable, TableName};
use crate::frontend::sql::{GrantAction, GrantStatement, SecurableName};

impl Command<'_> {
    pub(super) fn run_grant_statement(&self, statement: GrantStatement) -> Result<Reply> {
        let securable = self.securable(statement.securable)?;
        let catalog = self.resolver().catalog(securable.catalog())?;
        let Some(grants) = catalog.grants() else {
            bail!(
                "UNSUPPORTED_FEATURE.GRANTS",
                "There are no privileges in {}. SHOW GRANTS, GRANT and REVOKE work in a Unity \
                 Catalog.",
                catalog.description()
            );
        };

        let change = match statement.action {
            GrantAction::Show { principal } => {
                return list_grants(grants.list(&securable, principal.as_deref())?);
            }
            GrantAction::Grant {
                privileges,
                principal,
            } => GrantChange {
                principal,
                added: privileges,
                removed: Vec::new(),
            },
            GrantAction::Revoke {
                privileges,
                principal,
            } => GrantChange {
                principal,
                added: Vec::new(),
                removed: privileges,
            },
        };
        grants.change(&securable, &change)?;
        Ok(Reply::nothing())
    }

    /// The object is not looked up, since one may manage a table that one may not read.
    fn securable(&self, name: SecurableName) -> Result<Securable> {
        let current = &self.state.database;
        Ok(match name {
            SecurableName::Catalog(name) => {
                Securable::Catalog(name.unwrap_or_else(|| current.catalog.clone()))
            }
            SecurableName::Schema(name) => Securable::Schema(self.database_name(&name)?),
            SecurableName::Table(name) => {
                let table = self.resolver().table_name(&name, current)?;
                let temporary = TableName::temporary(&table.name);
                if name.0.len() == 1 && self.resolver().temporary_views.contains_key(&temporary) {
                    bail!(
                        "EXPECT_PERMANENT_VIEW_NOT_TEMP",
                        "{name} is a temporary view, which has no privileges."
                    );
                }
                Securable::Table(table)
            }
        })
    }
}

fn list_grants(grants: Vec<Grant>) -> Result<Reply> {
    let rows = grants.iter().sorted().map(|grant| {
        row([
            &grant.principal,
            &grant.privilege,
            &grant.object_type,
            &grant.object_name,
        ])
    });
    Reply::strings(
        &["principal", "actionType", "objectType", "objectKey"],
        rows,
    )
}
