//! Names the privilege that a refused token lacks, and passes SHOW GRANTS, GRANT and REVOKE on.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::UnityCatalog;
use super::api::{ROOT, RemoteName, TableInfo};
use super::client::{Answer, Client, Failure, Request};
use crate::base::error::{Error, ErrorClass, Result, error};
use crate::catalog::{Grant, GrantChange, Grants, Securable, SecurableKind};

/// Where Databricks tells whose a token is.
const OWN_USER_PATH: &str = "/api/2.0/preview/scim/v2/Me";
/// Databricks alone has this resource. It adds the privileges that an object inherits.
const EFFECTIVE_PERMISSIONS: &str = "effective-permissions";
const PERMISSIONS: &str = "permissions";
/// Databricks vends credentials only with this, beside the privileges for reading.
const EXTERNAL_USE: &str = "EXTERNAL USE SCHEMA";

#[derive(Deserialize)]
struct Assignment {
    principal: String,
    privileges: Option<Vec<Privilege>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Privilege {
    Direct(String),
    Effective {
        privilege: String,
        inherited_from_type: Option<String>,
        inherited_from_name: Option<String>,
    },
}

#[derive(Deserialize)]
struct User {
    #[serde(rename = "userName")]
    name: String,
}

/// The specification spells a privilege as SQL does, and Databricks' API with underscores.
fn in_words(privilege: &str) -> String {
    privilege.replace('_', " ")
}

/// The privileges that a refusal names. Databricks gives them only in its sentence, and the
/// open-source server not at all.
fn named_privileges(failure: &Failure) -> Vec<String> {
    static PRIVILEGE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"\b(?:(?:EXTERNAL[ _])?USE[ _](?:CATALOG|SCHEMA)|SELECT)\b";
        Regex::new(pattern).expect("a valid pattern")
    });
    let named = PRIVILEGE.find_iter(failure.explanation.as_deref().unwrap_or_default());
    named.map(|found| in_words(found.as_str())).collect()
}

impl Client {
    /// The error for a failed attempt to read an object. A denial says which privilege is lacking.
    pub fn explain(self: &Arc<Self>, failure: Failure, name: &RemoteName) -> Error {
        if !failure.is_denied() || !named_privileges(&failure).is_empty() {
            return failure.into();
        }
        // Databricks also answers 403 to a token that it does not know. Any other may list.
        let catalogs = Request::get(format!("{ROOT}/catalogs")).with("max_results", "1");
        if self.ask::<IgnoredAny>(catalogs).is_err() {
            return failure.into();
        }

        let is_denied = |parent: &RemoteName| {
            let answer = self.object::<IgnoredAny>(parent);
            answer.is_err_and(|failure| failure.is_denied())
        };
        let mut parents = name.lineage().filter(|parent| parent != name);
        let lacking = self.lacking(&parents.find(is_denied).unwrap_or_else(|| name.clone()));
        match failure.explanation {
            Some(explanation) => lacking.with_note(format_args!("It says: {explanation}.")),
            None => lacking,
        }
    }

    /// The error for a token that lacks the privilege to read an object.
    pub fn lacking(&self, name: &RemoteName) -> Error {
        let kind = name.kind();
        let privilege = match kind {
            SecurableKind::Catalog => "USE CATALOG",
            SecurableKind::Schema => "USE SCHEMA",
            SecurableKind::Table => "SELECT",
        };
        error!(
            ErrorClass::InsufficientPermissions,
            "The token lacks {privilege} on the {kind} {name}, in the Unity Catalog at {}.",
            self.address()
        )
    }

    /// Whether a token that was refused a table's credentials may still see its statistics, since
    /// it has SELECT. Databricks refuses them without EXTERNAL USE SCHEMA, and where external access
    /// is turned off.
    pub fn selects_despite(
        self: &Arc<Self>,
        refusal: &Failure,
        name: &RemoteName,
        table: &TableInfo,
    ) -> bool {
        let is_refusal = refusal.is_denied() || refusal.is_inapplicable();
        let named = named_privileges(refusal);
        if !is_refusal || named.iter().any(|privilege| privilege != EXTERNAL_USE) {
            return false;
        }
        let Ok(user) = self.ask::<User>(Request::get(OWN_USER_PATH.to_owned())) else {
            return false;
        };
        let selects = |grant: &Grant| ["SELECT", "ALL PRIVILEGES"].contains(&&*grant.privilege);
        table.owner.as_ref() == Some(&user.name)
            || self
                .grants_in(EFFECTIVE_PERMISSIONS, name, Some(&user.name))
                .is_ok_and(|grants| grants.iter().any(selects))
    }

    fn grants_in(
        self: &Arc<Self>,
        resource: &str,
        name: &RemoteName,
        principal: Option<&str>,
    ) -> Answer<Vec<Grant>> {
        let mut request = Request::get(permissions_path(resource, name));
        if let Some(principal) = principal {
            request = request.with("principal", principal);
        }

        let mut grants = Vec::new();
        for assignment in self.pages::<Assignment>(&request, "privilege_assignments")? {
            for held in assignment.privileges.into_iter().flatten() {
                let (privilege, kind, object) = match held {
                    Privilege::Direct(privilege) => (privilege, None, None),
                    Privilege::Effective {
                        privilege,
                        inherited_from_type,
                        inherited_from_name,
                    } => (privilege, inherited_from_type, inherited_from_name),
                };
                let kind = kind.unwrap_or_else(|| name.kind().to_string());
                grants.push(Grant {
                    principal: assignment.principal.clone(),
                    privilege: in_words(&privilege),
                    object_type: kind.to_uppercase(),
                    object_name: object.unwrap_or_else(|| name.to_string()),
                });
            }
        }
        Ok(grants)
    }

    /// Sends a change, with `separator` between the words of each privilege.
    fn change_grants(
        self: &Arc<Self>,
        name: &RemoteName,
        change: &GrantChange,
        separator: &str,
    ) -> Answer<IgnoredAny> {
        let spelled = |privileges: &[String]| -> Vec<String> {
            let spell = |privilege: &String| in_words(privilege).replace(' ', separator);
            privileges.iter().map(spell).collect()
        };
        let body = json!({ "changes": [{
            "principal": change.principal,
            "add": spelled(&change.added),
            "remove": spelled(&change.removed),
        }] });
        let path = permissions_path(PERMISSIONS, name);
        self.ask(Request::with_body(Method::PATCH, path, body))
    }
}

fn permissions_path(resource: &str, name: &RemoteName) -> String {
    name.path_in(&format!("{resource}/{}", name.kind()))
}

impl UnityCatalog {
    /// Makes a call about a securable's privileges. A 404 is passed on as the server words it,
    /// since it may be the principal that does not exist.
    fn call_on_securable<T>(
        &self,
        securable: &Securable,
        call: impl Fn(&RemoteName) -> Answer<T>,
    ) -> Result<T> {
        let name = match securable {
            Securable::Catalog(_) => self.remote_name.clone(),
            Securable::Schema(schema) => self.remote_name.child(&schema.name),
            Securable::Table(table) => self.remote_table_name(table),
        };
        if !name.is_possible() {
            let kind = name.kind();
            return Err(self.client.error(format_args!("has no {kind} {name}")));
        }
        match call(&name) {
            Err(failure) if failure.is_missing() => match self.client.spelling(&name)? {
                Some(spelled) if spelled != name => Ok(call(&spelled)?),
                _ => Err(failure.into()),
            },
            answer => Ok(answer?),
        }
    }
}

impl Grants for UnityCatalog {
    fn list(&self, securable: &Securable, principal: Option<&str>) -> Result<Vec<Grant>> {
        self.call_on_securable(securable, |name| {
            let grants_in = |resource| self.client.grants_in(resource, name, principal);
            match grants_in(EFFECTIVE_PERMISSIONS) {
                Err(failure) if failure.is_not_offered() => grants_in(PERMISSIONS),
                answer => answer,
            }
        })
    }

    fn change(&self, securable: &Securable, change: &GrantChange) -> Result<()> {
        self.call_on_securable(securable, |name| {
            // A server might pass over a spelling that it does not know, and so revoke nothing.
            // The likelier one is therefore sent first.
            let probe = Request::get(permissions_path(EFFECTIVE_PERMISSIONS, name));
            let [likelier, other] = match self.client.ask::<IgnoredAny>(probe) {
                Err(failure) if failure.status.is_none() => return Err(failure),
                Err(failure) if failure.is_not_offered() => [" ", "_"],
                _ => ["_", " "],
            };
            match self.client.change_grants(name, change, likelier) {
                Err(failure) if failure.status == Some(StatusCode::BAD_REQUEST) => {
                    let again = self.client.change_grants(name, change, other);
                    again.map_err(|_| failure)
                }
                answer => answer,
            }
        })?;
        Ok(())
    }
}
