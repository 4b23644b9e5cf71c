//! A FROM clause of inner joins, in the user's own words.

use crate::expr::Column;

#[derive(Clone)]
pub struct FromClause {
    pub items: Vec<FromItem>,
    /// The terms of its ON and USING clauses.
    pub conditions: Vec<FromCondition>,
    pub has_using: bool,
    /// Where the select list is `*`, the list that keeps its columns in order however the tables are.
    pub star: Option<String>,
    /// The view that it is part of.
    pub view: Option<String>,
}

#[derive(Clone)]
pub struct FromItem {
    pub text: String,
    /// Its alias, or else its table's name.
    pub name: String,
    /// With their qualified names.
    pub columns: Vec<(Column, String)>,
    /// The identities of the scans that it is made of.
    pub scans: Vec<Column>,
}

#[derive(Clone)]
pub struct FromCondition {
    pub text: String,
    /// The places of the items that it reads.
    pub items: Vec<usize>,
}
