//! The statements about variables and SQL functions, and EXECUTE IMMEDIATE.

use super::IfExists;
use crate::base::schema::{ColumnDefinition, Name};
use crate::base::types::{Length, Type};
use crate::frontend::sql::ast::{Expr, ExprWithAlias, Query};

/// An expression, with its text for a definition to keep.
pub struct WrittenExpr {
    pub syntax: Expr,
    pub text: String,
}

pub enum VariableStatement {
    Declare(Declare),
    /// SET VAR. A list of assignments has become a query without FROM.
    Set {
        names: Vec<Name>,
        query: Box<Query>,
    },
    Drop {
        name: Name,
        if_exists: bool,
    },
}

/// It has a type, a default or both.
pub struct Declare {
    pub names: Vec<Name>,
    pub or_replace: bool,
    pub declared_type: Option<(Type, Option<Length>)>,
    pub default: Option<Box<WrittenExpr>>,
}

pub struct ExecuteImmediate {
    /// What gives the text of the statement to run.
    pub text: Expr,
    pub into: Vec<Name>,
    pub using: Vec<ExprWithAlias>,
}

pub enum FunctionStatement {
    Create(Box<CreateFunction>),
    Drop {
        name: Name,
        temporary: bool,
        if_exists: bool,
    },
    Describe {
        name: Name,
        extended: bool,
    },
    Refresh(Name),
}

pub struct CreateFunction {
    pub name: Name,
    pub if_exists: IfExists,
    pub temporary: bool,
    pub parameters: Vec<DeclaredParameter>,
    pub returns: DeclaredReturns,
    pub comment: Option<String>,
    /// What `[NOT] DETERMINISTIC` says.
    pub is_deterministic: Option<bool>,
    /// What READS SQL DATA or CONTAINS SQL says.
    pub reads_data: Option<bool>,
    /// What follows RETURN. A query is a subquery here.
    pub body: WrittenExpr,
}

pub struct DeclaredParameter {
    pub column: ColumnDefinition,
    pub default: Option<WrittenExpr>,
}

/// What RETURNS says. What it leaves out is taken from the body.
pub enum DeclaredReturns {
    Value(Option<Type>),
    Table(Option<Vec<ColumnDefinition>>),
}

/// Which functions SHOW FUNCTIONS lists.
#[derive(Clone, Copy, PartialEq)]
pub enum FunctionChoice {
    All,
    System,
    User,
}
