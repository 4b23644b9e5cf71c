//! The calls and records of the REST API.
//!
//! The open-source server writes `null` for what it lacks, and Databricks leaves that out and adds
//! fields of its own. So nearly every field is optional, and no enumeration is closed.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::client::{Answer, Client, Request, encoded};
use crate::base::error::Result;
use crate::base::schema::Properties;
use crate::base::types::same_name;
use crate::catalog::SecurableKind;

pub const ROOT: &str = "/api/2.1/unity-catalog";
/// A listing with more pages is taken for endless.
const MAX_PAGES: usize = 10_000;

/// The full name of a catalog, a schema or a table, as the server spells it.
#[derive(Clone, PartialEq)]
pub struct RemoteName(Vec<String>);

impl RemoteName {
    /// The parent of all catalogs.
    pub const METASTORE: RemoteName = RemoteName(Vec::new());

    pub fn child(&self, name: &str) -> RemoteName {
        RemoteName([&self.0[..], &[name.to_owned()]].concat())
    }

    pub fn kind(&self) -> SecurableKind {
        match self.0.len() {
            0 | 1 => SecurableKind::Catalog,
            2 => SecurableKind::Schema,
            _ => SecurableKind::Table,
        }
    }

    /// Its catalog, its schema and itself, as far as it has those.
    pub fn lineage(&self) -> impl Iterator<Item = RemoteName> {
        (1..=self.0.len()).map(|length| RemoteName(self.0[..length].to_vec()))
    }

    /// A dot within a part would make it another object's name, or a step in the URL's path.
    pub fn is_possible(&self) -> bool {
        let is_possible = |part: &String| !part.is_empty() && !part.contains('.');
        self.0.iter().all(is_possible)
    }

    /// The path of a request about it, below one of the API's resources.
    pub fn path_in(&self, resource: &str) -> String {
        format!("{ROOT}/{resource}/{}", encoded(&self.to_string()))
    }
}

impl std::fmt::Display for RemoteName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.0.iter().format("."))
    }
}

/// The resource that holds the objects of a kind, which is also the field that lists them.
fn collection(kind: SecurableKind) -> &'static str {
    match kind {
        SecurableKind::Catalog => "catalogs",
        SecurableKind::Schema => "schemas",
        SecurableKind::Table => "tables",
    }
}

/// What a listing says of any object.
#[derive(Deserialize)]
pub struct Listed {
    pub name: String,
    pub table_type: Option<String>,
    pub storage_location: Option<String>,
}

#[derive(Deserialize)]
pub struct SchemaInfo {
    pub name: String,
    pub comment: Option<String>,
    pub owner: Option<String>,
    pub properties: Option<PropertyMap>,
}

#[derive(Deserialize)]
pub struct TableInfo {
    pub table_id: Option<String>,
    pub table_type: Option<String>,
    pub data_source_format: Option<String>,
    pub storage_location: Option<String>,
    pub columns: Option<Vec<ColumnInfo>>,
    pub view_definition: Option<String>,
    pub comment: Option<String>,
    pub properties: Option<PropertyMap>,
    pub owner: Option<String>,
    pub created_at: Option<i64>,
    pub created_by: Option<String>,
    pub row_filter: Option<IgnoredAny>,
    /// Whether the token may see only that it exists.
    pub browse_only: Option<bool>,
}

#[derive(Deserialize)]
pub struct ColumnInfo {
    pub name: String,
    pub type_text: Option<String>,
    pub type_json: Option<String>,
    pub type_name: Option<String>,
    pub type_precision: Option<i64>,
    pub type_scale: Option<i64>,
    pub position: Option<i64>,
    pub partition_index: Option<i64>,
    pub nullable: Option<bool>,
    pub comment: Option<String>,
    pub mask: Option<IgnoredAny>,
}

pub type PropertyMap = BTreeMap<String, Option<String>>;

pub fn properties(map: &Option<PropertyMap>) -> Properties {
    let pairs = map.iter().flatten();
    pairs
        .filter_map(|(key, value)| Some((key.clone(), value.clone()?)))
        .collect()
}

impl Client {
    /// The items in one field of every page. A page may be empty and yet not the last.
    pub fn pages<T: DeserializeOwned>(
        self: &Arc<Self>,
        first: &Request,
        field: &str,
    ) -> Answer<Vec<T>> {
        let mut items = Vec::new();
        let mut seen_tokens = HashSet::new();
        let mut request = first.clone();
        loop {
            let mut page: serde_json::Map<String, Value> = self.ask(request)?;
            let listed = page.remove(field).unwrap_or_default();
            let listed: Option<Vec<T>> =
                serde_json::from_value(listed).map_err(|_| self.malformed())?;
            items.extend(listed.into_iter().flatten());

            let token = page.get("next_page_token").and_then(Value::as_str);
            let Some(token) = token.filter(|token| !token.is_empty()) else {
                return Ok(items);
            };
            if !seen_tokens.insert(token.to_owned()) || seen_tokens.len() >= MAX_PAGES {
                return Err(self.error("gives a listing that does not end").into());
            }
            request = first.clone().with("page_token", token);
        }
    }

    /// What the token may see directly within an object.
    pub fn children<T: DeserializeOwned>(self: &Arc<Self>, parent: &RemoteName) -> Answer<Vec<T>> {
        let kind = parent.child("").kind();
        // Zero asks for pages of the server's own length.
        let mut request =
            Request::get(format!("{ROOT}/{}", collection(kind))).with("max_results", "0");
        for (parameter, name) in ["catalog_name", "schema_name"].into_iter().zip(&parent.0) {
            request = request.with(parameter, name);
        }
        if kind == SecurableKind::Table {
            request = request
                .with("omit_columns", "true")
                .with("omit_properties", "true");
        }
        self.pages(&request, collection(kind))
    }

    pub fn object<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        name: &RemoteName,
    ) -> Answer<T> {
        self.ask(Request::get(name.path_in(collection(name.kind()))))
    }

    /// A table's record, of which Databricks gives a part even to a token that has only BROWSE.
    pub fn browse(self: &Arc<Self>, name: &RemoteName) -> Answer<TableInfo> {
        let request = Request::get(name.path_in(collection(SecurableKind::Table)));
        self.ask(request.with("include_browse", "true"))
    }

    /// Makes a call about an object, and gives its result with the object's name, or `None` if
    /// there is no such object. A refusal names the privilege that is lacking.
    ///
    /// Names come in lower case, and the open-source server tells cases apart. So a name that it
    /// does not know is looked for in its listings.
    pub fn call_on<T>(
        self: &Arc<Self>,
        name: &RemoteName,
        call: impl Fn(&RemoteName) -> Answer<T>,
    ) -> Result<Option<(RemoteName, T)>> {
        let attempt = |name: &RemoteName| match call(name) {
            Ok(result) => Ok(Some((name.clone(), result))),
            Err(failure) if failure.is_missing() => Ok(None),
            Err(failure) => Err(self.explain(failure, name)),
        };
        if !name.is_possible() {
            return Ok(None);
        }
        if let Some(found) = attempt(name)? {
            return Ok(Some(found));
        }
        match self.spelling(name)? {
            Some(spelled) if spelled != *name => attempt(&spelled),
            _ => Ok(None),
        }
    }

    /// A name as the listings spell it, if they have it in any case.
    pub fn spelling(self: &Arc<Self>, name: &RemoteName) -> Result<Option<RemoteName>> {
        let mut spelled = RemoteName::METASTORE;
        for part in &name.0 {
            let mut matching: Vec<Listed> = match self.children(&spelled) {
                Err(failure) if failure.is_missing() || failure.is_denied() => return Ok(None),
                listed => listed?,
            };
            matching.retain(|child| same_name(&child.name, part));
            let exact = matching.iter().find(|child| child.name == *part);
            let Some(child) = exact.or(matching.first()) else {
                return Ok(None);
            };
            spelled = spelled.child(&child.name);
        }
        Ok(Some(spelled))
    }
}
