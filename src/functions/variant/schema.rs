//! The type that describes the values in a VARIANT, or in a column of them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringViewArray};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{takes_exactly, variant_in};
use crate::base::error::Result;
use crate::base::types::variant::{Content, Variant, compare_keys};
use crate::base::types::{Type, quote_name, same_name};
use crate::expr::kernel::{Row, per_row};
use crate::expr::{AggregateCall, AggregateFunction, Expr, Failure, Fold};
use crate::functions::aggregates::folds::FoldState;
use crate::functions::coercion::common_type;
use crate::functions::json::shapes::common_scalar_type;
use crate::functions::{Definition, Emit, Invocation};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["schema_of_variant"])
        .usage("(variant): the type of what it holds")
        .example(
            r#"schema_of_variant(parse_json('{"sizes": [3, 5]}'))"#,
            "OBJECT<sizes: ARRAY<BIGINT>>",
        )
        .bind(|call| takes_exactly(call, &[Type::Variant])?.returns(Type::String))
        .failure(Failure::Negligible)
        .kernel(|call| {
            per_row(call, |row| {
                Schema::of(variant_in(row, 0)).map(|schema| schema.to_string())
            })
        }),
    Definition::named(&["schema_of_variant_agg"])
        .usage("(variant): one type for what all rows hold")
        .example(
            "SELECT schema_of_variant_agg(parse_json(j)) FROM VALUES ('[1]'), ('[2e0]') AS t(j)",
            "ARRAY<DOUBLE>",
        )
        .bind_aggregate(bind_aggregate),
];

fn bind_aggregate(call: Invocation, emit: Emit) -> Result<Expr> {
    let call = takes_exactly(call, &[Type::Variant])?;
    let function = AggregateFunction::Fold(Fold::VariantSchema);
    let folded = AggregateCall::new(call.name, function, call.operands, Type::String);
    Ok(emit(folded).or_else(Expr::string(Schema::default().to_string())))
}

type Members = BTreeMap<String, Schema>;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Schema {
    /// It is VOID where there has been only `null`, and VARIANT where values share no type.
    Scalar(Type),
    Uuid,
    Array(Box<Schema>),
    Object(Members),
}

impl Default for Schema {
    fn default() -> Self {
        Schema::Scalar(Type::Null)
    }
}

impl Schema {
    fn of(variant: Variant) -> Result<Schema> {
        Ok(match variant.content()? {
            Content::Scalar(scalar) => scalar.data_type().map_or(Schema::Uuid, Schema::Scalar),
            Content::Array(array) => {
                let mut schema = Schema::default();
                for element in array.elements()? {
                    schema.widen(Schema::of(element)?);
                }
                Schema::Array(schema.into())
            }
            Content::Object(object) => {
                let mut members = Members::new();
                for (key, member) in object.members()? {
                    members.insert(key.to_owned(), Schema::of(member)?);
                }
                Schema::Object(members)
            }
        })
    }

    /// Makes it describe the values of `other` too.
    fn widen(&mut self, other: Schema) {
        match (&mut *self, other) {
            (_, Schema::Scalar(Type::Null)) | (Schema::Uuid, Schema::Uuid) => {}
            (Schema::Scalar(Type::Null), other) => *self = other,
            (Schema::Scalar(own), Schema::Scalar(other)) => *own = wider_type(own, other),
            (Schema::Array(own), Schema::Array(other)) => own.widen(*other),
            (Schema::Object(own), Schema::Object(other)) => widen_members(own, other),
            _ => *self = Schema::Scalar(Type::Variant),
        }
    }

    /// Whether the two have a common type that loses nothing and has no new members.
    fn is_like(&self, other: &Schema) -> bool {
        match (self, other) {
            (Schema::Scalar(Type::Null), _) | (_, Schema::Scalar(Type::Null)) => true,
            (Schema::Scalar(a), Schema::Scalar(b)) if a != b => {
                let is_plain_number = |scalar: &Type| scalar.is_integral() || scalar.is_floating();
                (is_plain_number(a) && is_plain_number(b)) || (a.is_datetime() && b.is_datetime())
            }
            (Schema::Array(a), Schema::Array(b)) => a.is_like(b),
            (Schema::Object(a), Schema::Object(b)) => are_alike(a, b),
            _ => self == other,
        }
    }
}

/// Spark takes two objects that are alike but for the case of their keys as having the same keys.
fn widen_members(own: &mut Members, other: Members) {
    if !own.keys().eq(other.keys()) && are_alike(own, &other) {
        for (member, other_member) in own.values_mut().zip(other.into_values()) {
            member.widen(other_member);
        }
        return;
    }
    for (key, member) in other {
        own.entry(key).or_default().widen(member);
    }
}

fn are_alike(a: &Members, b: &Members) -> bool {
    let mut pairs = a.iter().zip(b);
    a.len() == b.len() && pairs.all(|((key, a), (other, b))| same_name(key, other) && a.is_like(b))
}

fn wider_type(a: &Type, b: Type) -> Type {
    match (a, &b) {
        _ if *a == b => b,
        (Type::Float, Type::BigInt) | (Type::BigInt, Type::Float) => Type::Float,
        _ if a.is_numeric() && b.is_numeric() => common_scalar_type(a, b),
        _ if a.is_datetime() && b.is_datetime() => common_type(a, &b).unwrap_or(Type::Variant),
        _ => Type::Variant,
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Schema::Scalar(scalar) => f.write_str(&scalar.sql()),
            Schema::Uuid => f.write_str("UUID"),
            Schema::Array(element) => write!(f, "ARRAY<{element}>"),
            Schema::Object(members) => {
                let members = members.iter().sorted_by(|a, b| compare_keys(a.0, b.0));
                let members = members.format_with(", ", |(key, member), write| {
                    write(&format_args!("{}: {member}", quote_name(key)))
                });
                write!(f, "OBJECT<{members}>")
            }
        }
    }
}

impl FoldState for Schema {
    fn add(&mut self, row: &Row) -> Result<()> {
        self.merge(Schema::of(variant_in(row, 0))?)
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.widen(other);
        Ok(())
    }

    fn result(&self, _: &Type) -> Result<Option<ArrayRef>> {
        let text = self.to_string();
        Ok(Some(Arc::new(StringViewArray::from_iter_values([text]))))
    }

    fn heap_size(&self) -> usize {
        let member_size = |(key, member): (&String, &Schema)| {
            size_of::<(String, Schema)>() + key.len() + member.heap_size()
        };
        match self {
            Schema::Scalar(_) | Schema::Uuid => 0,
            Schema::Array(element) => size_of::<Schema>() + element.heap_size(),
            Schema::Object(members) => members.iter().map(member_size).sum(),
        }
    }
}
