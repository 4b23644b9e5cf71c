//! The name that Spark gives a result column without an alias.
//!
//! Spark prints its own expression tree, in which some forms are rewritten and omitted arguments
//! are filled in: `a <> 1` is named `(NOT (a = 1))`, and `round(x)` is named `round(x, 0)`. This
//! module makes the same text from the syntax. The functions' names here choose only that text.

mod calls;

use itertools::Itertools;

use super::calls::plain_arguments;
use super::expression::colon_paths::{colon_path_name, path_text};
use super::expression::trim_function;
use super::literal::{literal, typed_literal};
use super::predicates::{LikeQuantifier, quantified_patterns};
use super::relation::{Field, lookup};
use crate::base::types::{Type, quote_name, same_name};
use crate::frontend::nodes::dotted_name;
use crate::frontend::sql::ast::{self, AccessExpr, BinaryOperator, Expr, UnaryOperator};
use crate::frontend::sql::spark_type;
use crate::functions::{self, Environment, Role};

/// Names are cut at this depth, where nobody reads them any more.
const MAX_DEPTH: usize = 64;

/// The longest operand of a CASE that is repeated in each branch, as Spark does. Without a limit, a
/// name would multiply at each level of nesting.
const MAX_REPEATED_BYTES: usize = 1_000;

/// What Spark prints for any parameter of a lambda.
const LAMBDA_PARAMETER: &str = "namedlambdavariable()";

/// The name of the result column for `expr`. A column or a struct's member keeps its own name, and
/// so does the cast of a column. `fields` tell a table's name from a struct's in a dotted name.
pub fn result_name(expr: &Expr, fields: &[Field]) -> String {
    match expr {
        Expr::Nested(inner) => result_name(inner, fields),
        Expr::CompoundIdentifier(parts) => parts[parts.len() - 1].value.clone(),
        Expr::CompoundFieldAccess { root, access_chain }
            if let Some(AccessExpr::Dot(last)) = access_chain.last()
                && matches!(**root, Expr::Identifier(_))
                && !access_chain
                    .iter()
                    .any(|step| matches!(step, AccessExpr::Subscript(_))) =>
        {
            result_name(last, fields)
        }
        _ if let Some(name) = colon_path_name(expr) => name,
        Expr::Cast { expr, .. } if is_column(expr, fields) => result_name(expr, fields),
        Expr::Function(call)
            if let Some(operand) = cast_operand(call)
                && is_column(operand, fields) =>
        {
            result_name(operand, fields)
        }
        _ => NamePrinter {
            depth: 0,
            fields,
            parameters: &[],
        }
        .expr(expr),
    }
}

/// The operand of a call such as `int(x)`, which is a cast to the type of its name.
fn cast_operand(call: &ast::Function) -> Option<&Expr> {
    let (_, definition) = functions::find(&call.name.to_string()).ok()?;
    let is_cast = matches!(definition.role, Role::Cast | Role::CastToString);
    plain_arguments(call).exactly_one().ok().filter(|_| is_cast)
}

/// Whether `expr` names a whole column, and not a member of one. A path after a colon counts too.
fn is_column(expr: &Expr, fields: &[Field]) -> bool {
    match expr {
        Expr::Identifier(_) => true,
        Expr::Nested(inner) => is_column(inner, fields),
        Expr::JsonAccess { .. } => colon_path_name(expr).is_some(),
        Expr::CompoundIdentifier(parts) => match lookup(fields, parts) {
            Ok(Some(found)) => found.parts_used == parts.len(),
            _ => true,
        },
        _ => false,
    }
}

/// Prints the expressions at one depth of nesting.
#[derive(Clone, Copy)]
struct NamePrinter<'a> {
    depth: usize,
    fields: &'a [Field],
    /// The parameters of the lambdas around the expressions.
    parameters: &'a [String],
}

impl NamePrinter<'_> {
    fn expr(self, expr: &Expr) -> String {
        if self.depth > MAX_DEPTH {
            return "...".to_owned();
        }
        let inner = NamePrinter {
            depth: self.depth + 1,
            ..self
        };
        let text = inner.positive_form(expr);
        if is_shown_with_not(expr) {
            format!("(NOT {text})")
        } else {
            text
        }
    }

    /// The text of `expr` without the NOT that may go around it. `self` prints its operands.
    fn positive_form(self, whole: &Expr) -> String {
        match whole {
            Expr::Identifier(name) if self.is_parameter(name) => LAMBDA_PARAMETER.to_owned(),
            Expr::Identifier(name) if let Some(call) = self.bare_call(name) => call.to_owned(),
            Expr::Identifier(name) => name.value.clone(),
            Expr::CompoundIdentifier(parts) if self.is_parameter(&parts[0]) => {
                let members = parts[1..].iter().map(|member| &member.value).join(".");
                format!("{LAMBDA_PARAMETER}.{members}")
            }
            Expr::CompoundIdentifier(parts) => self.dotted_name(parts),
            Expr::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            Expr::JsonAccess { value, path } => {
                let call = format!("variant_get({}, {})", self.expr(value), path_text(path));
                match colon_path_name(whole) {
                    Some(name) => format!("{call} AS {}", quote_name(&name)),
                    None => call,
                }
            }
            Expr::Nested(inner) => self.expr(inner),
            Expr::Collate { expr, collation } => {
                let name = super::name_parts(collation).pop().map(|part| part.value);
                format!("collate({}, {})", self.expr(expr), name.unwrap_or_default())
            }
            Expr::Value(value) => literal_text(&value.value),
            Expr::TypedString(typed) => typed_literal_text(typed),
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right),
            Expr::UnaryOp { op, expr } => self.unary(op, expr),
            Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
                format!("({} <=> {})", self.expr(left), self.expr(right))
            }
            Expr::IsTrue(operand) | Expr::IsNotTrue(operand) => {
                format!("({} <=> true)", self.expr(operand))
            }
            Expr::IsFalse(operand) | Expr::IsNotFalse(operand) => {
                format!("({} <=> false)", self.expr(operand))
            }
            Expr::IsNull(operand) | Expr::IsUnknown(operand) => {
                format!("({} IS NULL)", self.expr(operand))
            }
            Expr::IsNotNull(operand) | Expr::IsNotUnknown(operand) => {
                format!("({} IS NOT NULL)", self.expr(operand))
            }
            Expr::InList { expr, list, .. } => {
                format!("({} IN ({}))", self.expr(expr), self.list(list))
            }
            Expr::Between {
                expr, low, high, ..
            } => {
                format!(
                    "between({}, {}, {})",
                    self.expr(expr),
                    self.expr(low),
                    self.expr(high)
                )
            }
            Expr::Like { expr, negated, .. } if let Some(list) = quantified_patterns(whole) => {
                quantified_like(&self.expr(expr), *negated, list.0)
            }
            Expr::ILike { expr, negated, .. } if let Some(list) = quantified_patterns(whole) => {
                quantified_like(&format!("lower({})", self.expr(expr)), *negated, list.0)
            }
            Expr::ILike { expr, pattern, .. } => {
                format!("ilike({}, {})", self.expr(expr), self.expr(pattern))
            }
            Expr::Lambda(lambda) => self.lambda(lambda),
            Expr::Like {
                expr,
                pattern,
                escape_char,
                ..
            } => {
                let escape = escape_char
                    .iter()
                    .map(|escape| format!(" ESCAPE {escape}"))
                    .join("");
                format!("{} LIKE {}{escape}", self.expr(expr), self.expr(pattern))
            }
            Expr::RLike { expr, pattern, .. } => {
                format!("RLIKE({}, {})", self.expr(expr), self.expr(pattern))
            }
            // Spark leaves out a cast to an array, a map or a struct.
            Expr::Cast {
                expr, data_type, ..
            } if spark_type(data_type).is_ok_and(|target| target.is_nested()) => self.expr(expr),
            Expr::Cast {
                kind,
                expr,
                data_type,
                ..
            } => {
                let keyword = if *kind == ast::CastKind::TryCast {
                    "TRY_CAST"
                } else {
                    "CAST"
                };
                format!("{keyword}({} AS {data_type})", self.expr(expr))
            }
            Expr::Case {
                operand,
                conditions,
                else_result,
                ..
            } => self.case(operand.as_deref(), conditions, else_result.as_deref()),
            Expr::Extract { field, expr, .. } => {
                format!("extract({field} FROM {})", self.expr(expr))
            }
            Expr::Substring {
                expr,
                substring_from,
                substring_for,
                shorthand,
                ..
            } => {
                let function = if *shorthand { "substr" } else { "substring" };
                let start = self.expr_or(substring_from.as_deref(), 1);
                let length = self.expr_or(substring_for.as_deref(), i32::MAX);
                format!("{function}({}, {start}, {length})", self.expr(expr))
            }
            Expr::Trim {
                trim_where,
                trim_what,
                expr,
                trim_characters,
            } => {
                let mut operands = Vec::from_iter(trim_what.as_deref());
                operands.push(expr);
                operands.extend(trim_characters.iter().flatten());
                self.call_of(trim_function(trim_where.as_ref()), operands)
            }
            Expr::Overlay {
                expr,
                overlay_what,
                overlay_from,
                overlay_for,
            } => {
                let operands = [expr, overlay_what, overlay_from]
                    .into_iter()
                    .chain(overlay_for);
                self.call_of("overlay", operands.map(Box::as_ref))
            }
            Expr::Position { expr, r#in } => self.call_of("locate", [&**expr, r#in]),
            Expr::Tuple(members) => self.tuple(members),
            Expr::Named { expr, name } => format!("{} AS {}", self.expr(expr), name.value),
            Expr::Subquery(_) => "scalarsubquery()".to_owned(),
            Expr::Exists { .. } => "exists()".to_owned(),
            Expr::InSubquery { expr, .. } => format!("({} IN (listquery()))", self.expr(expr)),
            Expr::Function(call) if let Some(operand) = cast_operand(call) => self.expr(operand),
            Expr::Function(call) => self.call(call),
            other => other.to_string(),
        }
    }

    /// A column without its table, and the members or keys that follow it: `s.a` or `m[k]`.
    fn dotted_name(self, parts: &[ast::Ident]) -> String {
        let Ok(Some(found)) = lookup(self.fields, parts) else {
            return parts[parts.len() - 1].value.clone();
        };
        let mut text = parts[found.parts_used - 1].value.clone();
        let mut data_type = found.column.data_type.clone();
        for part in &parts[found.parts_used..] {
            text += &match data_type {
                Type::Map(..) => format!("[{}]", part.value),
                _ => format!(".{}", part.value),
            };
            data_type = member_type(&data_type, &part.value);
        }
        text
    }

    fn is_parameter(self, name: &ast::Ident) -> bool {
        let mut parameters = self.parameters.iter();
        parameters.any(|parameter| same_name(parameter, &name.value))
    }

    fn lambda(self, lambda: &ast::LambdaFunction) -> String {
        let mut parameters = self.parameters.to_vec();
        parameters.extend(
            lambda
                .params
                .iter()
                .map(|parameter| parameter.name.value.clone()),
        );
        let inside = NamePrinter {
            parameters: &parameters,
            ..self
        };
        lambda_text(&inside.expr(&lambda.body), lambda.params.len())
    }

    /// A tuple is a struct, in which a member without a name is called by its position.
    fn tuple(self, members: &[Expr]) -> String {
        let name_and_value = |(member, position): (&Expr, usize)| {
            let name = match (member, dotted_name(member)) {
                (Expr::Named { name, .. }, _) | (_, Some([.., name])) => name.value.clone(),
                _ => format!("col{position}"),
            };
            format!("{name}, {}", self.expr(member))
        };
        let arguments = members.iter().zip(1..).map(name_and_value).join(", ");
        format!("named_struct({arguments})")
    }

    fn list(self, exprs: &[Expr]) -> String {
        exprs.iter().map(|expr| self.expr(expr)).join(", ")
    }

    /// The call that a word such as `current_date` stands for, unless it names a column.
    fn bare_call(self, word: &ast::Ident) -> Option<&'static str> {
        let call = match word.value.to_lowercase().as_str() {
            "current_date" => "current_date()",
            "current_timestamp" => "current_timestamp()",
            "current_user" | "session_user" => "current_user()",
            _ => return None,
        };
        let column = lookup(self.fields, std::slice::from_ref(word));
        matches!(column, Ok(None)).then_some(call)
    }

    fn expr_or(self, expr: Option<&Expr>, default: i32) -> String {
        match expr {
            Some(expr) => self.expr(expr),
            None => default.to_string(),
        }
    }

    fn access(self, root: &Expr, steps: &[AccessExpr]) -> String {
        let mut text = self.expr(root);
        for step in steps {
            text += &match step {
                AccessExpr::Subscript(ast::Subscript::Index { index }) => {
                    format!("[{}]", self.expr(index))
                }
                other => other.to_string(),
            };
        }
        text
    }

    fn binary(self, left: &Expr, operator: &BinaryOperator, right: &Expr) -> String {
        let left = self.expr(left);
        let right = self.expr(right);
        match operator {
            BinaryOperator::NotEq => format!("({left} = {right})"),
            BinaryOperator::StringConcat => format!("concat({left}, {right})"),
            BinaryOperator::MyIntegerDivide => format!("({left} div {right})"),
            _ => format!("({left} {operator} {right})"),
        }
    }

    fn unary(self, operator: &UnaryOperator, operand: &Expr) -> String {
        let text = self.expr(operand);
        match operator {
            UnaryOperator::Minus if matches!(operand, Expr::Value(_)) => format!("-{text}"),
            UnaryOperator::BitwiseNot => format!("~{text}"),
            _ => format!("({operator} {text})"),
        }
    }

    fn case(
        self,
        operand: Option<&Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&Expr>,
    ) -> String {
        let mut text = "CASE".to_owned();
        let mut repeated_operand = operand.map(|operand| self.expr(operand));
        if let Some(long) = repeated_operand.take_if(|operand| operand.len() > MAX_REPEATED_BYTES) {
            text += &format!(" {long}");
        }
        for branch in branches {
            let mut condition = self.expr(&branch.condition);
            if let Some(operand) = &repeated_operand {
                condition = format!("({operand} = {condition})");
            }
            text += &format!(" WHEN {condition} THEN {}", self.expr(&branch.result));
        }
        if let Some(result) = otherwise {
            text += &format!(" ELSE {}", self.expr(result));
        }
        text + " END"
    }
}

/// The type of `value.name`, as far as it tells whether the next part is a key.
fn member_type(value: &Type, name: &str) -> Type {
    match value {
        Type::Map(_, value) => (**value).clone(),
        Type::Struct(members) => members
            .iter()
            .find(|(member, _)| same_name(member, name))
            .map_or(Type::Null, |(_, member)| member.clone()),
        _ => Type::Null,
    }
}

fn lambda_text(body: &str, parameter_count: usize) -> String {
    let parameters = vec![LAMBDA_PARAMETER; parameter_count].join(", ");
    format!("lambdafunction({body}, {parameters})")
}

/// Spark leaves the patterns out.
fn quantified_like(value: &str, is_negated: bool, quantifier: LikeQuantifier) -> String {
    let not = if is_negated { "not" } else { "" };
    match quantifier {
        LikeQuantifier::Any => format!("{not}likeany({value})"),
        LikeQuantifier::All => format!("{not}likeall({value})"),
    }
}

/// Whether Spark shows `expr` as NOT of another form.
fn is_shown_with_not(expr: &Expr) -> bool {
    match expr {
        _ if quantified_patterns(expr).is_some() => false,
        Expr::BinaryOp {
            op: BinaryOperator::NotEq,
            ..
        }
        | Expr::IsNotTrue(_)
        | Expr::IsNotFalse(_)
        | Expr::IsDistinctFrom(..) => true,
        Expr::InList { negated, .. }
        | Expr::InSubquery { negated, .. }
        | Expr::Between { negated, .. }
        | Expr::Like { negated, .. }
        | Expr::ILike { negated, .. }
        | Expr::RLike { negated, .. }
        | Expr::Exists { negated, .. } => *negated,
        _ => false,
    }
}

fn literal_text(value: &ast::Value) -> String {
    match value {
        ast::Value::SingleQuotedString(text) => text.clone(),
        ast::Value::Number(..) if let Ok(number) = literal(value) => number.to_string(),
        other => other.to_string(),
    }
}

fn typed_literal_text(typed: &ast::TypedString) -> String {
    match typed_literal(&Environment::default(), typed) {
        Ok(value) if value.data_type().is_interval() => value.to_string(),
        Ok(value) if value.data_type().is_time() => format!("TIME '{value}'"),
        Ok(value) if value.data_type() != Type::Null => {
            format!("{} '{value}'", value.data_type().sql())
        }
        _ => typed.to_string(),
    }
}
