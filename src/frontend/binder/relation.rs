//! A plan together with the names of its columns, and the search for a name among those.

use itertools::Itertools;

use crate::base::error::{Error, Result, did_you_mean, error};
use crate::base::types::same_name;
use crate::expr::Column;
use crate::frontend::sql::ast::Ident;
use crate::plan::{JoinHint, Plan};

/// The longest name of a column is `catalog.database.table.column`.
const MAX_NAME_PARTS: usize = 4;
/// How many columns an error lists when none is near to the name that was written.
const MAX_LISTED_COLUMNS: usize = 8;

/// A name under which a column can be reached.
#[derive(Clone)]
pub struct Field {
    /// The table's name or alias, after its catalog and database if it has them.
    pub qualifier: Vec<String>,
    pub name: String,
    pub column: Column,
    /// Whether only its qualified name reaches it, as with each side's copy of a USING column.
    pub hidden: bool,
    /// Whether only `*` reaches it, as with the second column of `SELECT a, a ... UNION ...`.
    pub is_repeat: bool,
}

impl Field {
    pub fn new(name: impl Into<String>, column: Column) -> Self {
        Self {
            qualifier: Vec::new(),
            name: name.into(),
            column,
            hidden: false,
            is_repeat: false,
        }
    }

    /// A field with the column's own name.
    pub fn for_column(column: &Column) -> Self {
        Self::new(&*column.name, column.clone())
    }

    /// Whether this field can be named with `written` before it, which may leave out the leading
    /// parts of its qualifier.
    pub fn matches_qualifier(&self, written: &[Ident]) -> bool {
        if written.is_empty() {
            return !self.hidden;
        }
        let mut from_the_end = written.iter().rev().zip(self.qualifier.iter().rev());
        written.len() <= self.qualifier.len()
            && from_the_end.all(|(written, part)| same_name(&written.value, part))
    }

    /// The name by which an error tells this field from others, such as `` `t`.`a` ``. It has at
    /// most so many `parts` of the qualifier.
    fn quoted_name(&self, parts: usize) -> String {
        let qualifier = &self.qualifier[self.qualifier.len().saturating_sub(parts)..];
        let names = qualifier.iter().chain([&self.name]);
        names.map(|name| format!("`{name}`")).join(".")
    }
}

/// A plan, and the names of its columns. The plan may have more columns than there are fields.
#[derive(Default)]
pub struct Relation {
    pub plan: Plan,
    pub fields: Vec<Field>,
    /// The hint for this side of the nearest join above.
    pub hint: Option<JoinHint>,
}

impl Relation {
    pub fn new(plan: Plan, fields: Vec<Field>) -> Self {
        Self {
            plan,
            fields,
            hint: None,
        }
    }

    /// A relation whose fields are named after the plan's columns.
    pub fn from_plan(plan: Plan) -> Self {
        let fields = plan.columns.iter().map(Field::for_column).collect();
        Self::new(plan, fields)
    }

    /// The fields that `*` stands for.
    pub fn visible_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| !field.hidden)
    }

    /// The names of the visible fields.
    pub fn names(&self) -> Vec<String> {
        self.visible_fields()
            .map(|field| field.name.clone())
            .collect()
    }

    /// Lets each field that passes on one of `sources` be named by that one's table, as a later
    /// ORDER BY or pipe operator may do.
    pub fn inherit_qualifiers(&mut self, sources: &[Field]) {
        let by_column = sources.iter().into_group_map_by(|source| &source.column);
        for field in &mut self.fields {
            let mut candidates = by_column.get(&field.column).into_iter().flatten();
            if let Some(source) = candidates.find(|source| same_name(&source.name, &field.name)) {
                field.qualifier = source.qualifier.clone();
            }
        }
    }

    /// Hides the names of the tables that the fields came from, as a subquery of FROM does.
    pub fn without_qualifiers(mut self) -> Self {
        self.fields.retain(|field| !field.hidden);
        for field in &mut self.fields {
            field.qualifier.clear();
        }
        self
    }

    /// A plan with exactly one column for each visible field.
    pub fn into_plan(self) -> Plan {
        let mut seen = foldhash::HashSet::default();
        let mut outputs = Vec::new();
        for Field { column, .. } in self.visible_fields() {
            // In `SELECT a, a` two fields name one column, which a plan cannot output twice.
            let is_first = seen.insert(column.clone());
            let output = if is_first {
                column.clone()
            } else {
                column.twin()
            };
            outputs.push((output, column.expr()));
        }

        // The fields' columns carry the declared lengths, even where no projection is needed.
        let columns = outputs.iter().map(|(column, _)| column.clone()).collect();
        Plan {
            columns,
            ..self.plan.project(outputs)
        }
    }
}

/// A column that the first parts of a dotted name stand for. The other parts name struct members.
pub struct NameMatch {
    pub column: Column,
    pub parts_used: usize,
}

/// Finds the column among `fields` that the longest prefix of `parts` names.
pub fn lookup(fields: &[Field], parts: &[Ident]) -> Result<Option<NameMatch>> {
    for parts_used in (1..=parts.len().min(MAX_NAME_PARTS)).rev() {
        let qualifier = &parts[..parts_used - 1];
        let name = &parts[parts_used - 1].value;
        let candidates = fields
            .iter()
            .filter(|field| same_name(&field.name, name) && field.matches_qualifier(qualifier))
            .filter(|field| !field.is_repeat)
            .unique_by(|field| &field.column)
            .collect_vec();
        match candidates.as_slice() {
            [] => {}
            [only] => {
                return Ok(Some(NameMatch {
                    column: only.column.clone(),
                    parts_used,
                }));
            }
            several => {
                // Tables of one name are told apart by their catalogs and databases.
                let distinct = |parts| {
                    several
                        .iter()
                        .map(move |field| field.quoted_name(parts))
                        .unique()
                };
                let needs_all = distinct(MAX_NAME_PARTS).count() > distinct(1).count();
                let parts = if needs_all { MAX_NAME_PARTS } else { 1 };
                let choices = several
                    .iter()
                    .map(|field| field.quoted_name(parts))
                    .join(" or ");
                return Err(error!(
                    "AMBIGUOUS_REFERENCE",
                    "`{name}` could be {choices}."
                ));
            }
        }
    }
    Ok(None)
}

/// The error for a name that is none of the `known` ones.
pub fn unresolved_column(parts: &[Ident], known: &[&str]) -> Error {
    let name = parts
        .iter()
        .map(|part| format!("`{}`", part.value))
        .join(".");
    if known.is_empty() {
        return error!(
            "UNRESOLVED_COLUMN.WITHOUT_SUGGESTION",
            "There is no column {name}."
        );
    }

    let mut suggestion = did_you_mean(&parts[parts.len() - 1].value, known);
    if suggestion.is_empty() {
        let listed = known
            .iter()
            .unique()
            .take(MAX_LISTED_COLUMNS)
            .map(|name| format!("`{name}`"))
            .join(", ");
        let more = if known.len() > MAX_LISTED_COLUMNS {
            " and more"
        } else {
            ""
        };
        suggestion = format!(" The columns are {listed}{more}.");
    }
    error!(
        "UNRESOLVED_COLUMN.WITH_SUGGESTION",
        "There is no column {name}.{suggestion}"
    )
}
