//! Infers a type from JSON values.
//!
//! The values are merged into one tree of [`Shape`]s. So `{"a": 1}` and
//! `{"a": 2.5, "b": ["x"]}` give `a DOUBLE, b ARRAY<STRING>`. Where values have no common type, as
//! a number and an object, the type is STRING, which takes any value as it was written.

use std::collections::BTreeMap;

use super::{Kind, Value};
use crate::base::types::text::parse_decimal;
use crate::base::types::{MAX_PRECISION, Type, same_name};

/// A type may nest no deeper. What does is kept as a string of JSON.
const MAX_DEPTH: usize = 32;

/// Any integer of so many digits is a BIGINT.
const BIGINT_DIGITS: usize = 18;

/// What values have been seen at one path in the documents.
#[derive(Default)]
pub enum Shape {
    /// There has been nothing but `null` and the empty string, which fit any type.
    #[default]
    Unknown,
    Scalar(Type),
    Array(Box<Shape>),
    Object(MemberShapes),
}

/// The shapes of an object's members by key. As in Spark, they come in alphabetical order.
pub type MemberShapes = BTreeMap<String, Shape>;

/// The choices about the types that are inferred.
#[derive(Clone, Copy, Default)]
pub struct Inference {
    /// Whether keys that differ only in case are one member.
    pub ignores_case: bool,
    /// Whether numbers and booleans are STRINGs.
    pub primitives_as_string: bool,
    /// Whether a fraction is a DECIMAL, if one can hold it.
    pub prefers_decimal: bool,
    /// Whether a member that has had no value is left out, rather than a STRING.
    pub drops_null_fields: bool,
}

/// Merges values into shapes.
pub struct ShapeMerger {
    inference: Inference,
    /// The first key that will not be read, since an earlier object has it in another case.
    pub unread_key: Option<String>,
}

impl ShapeMerger {
    pub fn new(inference: Inference) -> ShapeMerger {
        ShapeMerger {
            inference,
            unread_key: None,
        }
    }

    /// Widens `shape` so that it also describes `value`, which lies `depth` levels within a column.
    pub fn merge_value(&mut self, shape: &mut Shape, value: Value, depth: usize) {
        let kind = value.kind();
        if kind == Kind::Null || (kind == Kind::String && value.text().is_empty()) {
            return;
        }
        if matches!(shape, Shape::Unknown) && depth < MAX_DEPTH {
            match kind {
                Kind::Array => *shape = Shape::Array(Box::default()),
                Kind::Object => *shape = Shape::Object(MemberShapes::new()),
                _ => {}
            }
        }

        match (&mut *shape, kind) {
            (Shape::Array(element_shape), Kind::Array) => {
                for element in value.elements() {
                    self.merge_value(element_shape, element, depth + 1);
                }
            }
            (Shape::Object(members), Kind::Object) => self.merge_object(members, value, depth + 1),
            (Shape::Unknown, _) => *shape = Shape::Scalar(scalar_type(value, self.inference)),
            // Nearly every value fits the type of those before it, which needs no closer look.
            (Shape::Scalar(Type::String), _) => {}
            (Shape::Scalar(Type::Double), Kind::Integer | Kind::Fraction)
                if !self.inference.primitives_as_string => {}
            (Shape::Scalar(Type::BigInt), Kind::Integer) if value.raw().len() <= BIGINT_DIGITS => {}
            (Shape::Scalar(seen), _) => {
                *seen = common_scalar_type(seen, scalar_type(value, self.inference))
            }
            _ => *shape = Shape::Scalar(Type::String),
        }
    }

    pub fn merge_object(&mut self, shapes: &mut MemberShapes, object: Value, depth: usize) {
        // This is worked out at the first new key, before that can be added to `shapes`.
        let mut has_only_known_keys = None;
        for (key, value) in object.members() {
            if let Some(shape) = shapes.get_mut(&*key) {
                self.merge_value(shape, value, depth);
                continue;
            }

            // Spark takes an object whose keys are the known ones but for case as having those.
            let is_case_variant = *has_only_known_keys
                .get_or_insert_with(|| has_same_keys_ignoring_case(object, shapes));
            let is_case_sensitive = !self.inference.ignores_case;
            let name = if (is_case_variant || !is_case_sensitive)
                && let Some(known) = key_ignoring_case(shapes, &key)
            {
                if is_case_sensitive {
                    self.unread_key.get_or_insert_with(|| key.to_string());
                }
                known.clone()
            } else {
                key.into_owned()
            };
            self.merge_value(shapes.entry(name).or_default(), value, depth);
        }
    }

    /// The type of a shape, or `None` for an object without members, which Spark leaves out.
    pub fn type_of(&self, shape: Shape) -> Option<Type> {
        match shape {
            Shape::Unknown => (!self.inference.drops_null_fields).then_some(Type::String),
            Shape::Scalar(data_type) => Some(data_type),
            Shape::Array(element) => self.type_of(*element).map(Type::array_of),
            Shape::Object(shapes) => {
                let members = self.member_types(shapes);
                (!members.is_empty()).then(|| Type::Struct(members.into()))
            }
        }
    }

    /// The names and types of an object's members.
    pub fn member_types(&self, shapes: MemberShapes) -> Vec<(String, Type)> {
        let members = shapes.into_iter();
        members
            .filter_map(|(name, shape)| Some((name, self.type_of(shape)?)))
            .collect()
    }
}

fn key_ignoring_case<'a>(shapes: &'a MemberShapes, key: &str) -> Option<&'a String> {
    shapes.keys().find(|known| same_name(known, key))
}

fn has_same_keys_ignoring_case(object: Value, shapes: &MemberShapes) -> bool {
    object.members().count() == shapes.len()
        && object
            .members()
            .all(|(key, _)| key_ignoring_case(shapes, &key).is_some())
}

/// The type of `value` by itself. An array or an object counts as a STRING.
fn scalar_type(value: Value, inference: Inference) -> Type {
    let text = value.text();
    match value.kind() {
        Kind::String if inference.prefers_decimal => {
            decimal_type(&text.replace(',', "")).unwrap_or(Type::String)
        }
        _ if inference.primitives_as_string => Type::String,
        Kind::Boolean => Type::Boolean,
        Kind::Integer if text.parse::<i64>().is_ok() => Type::BigInt,
        Kind::Integer => decimal_type(&text).unwrap_or(Type::Double),
        Kind::Fraction if inference.prefers_decimal => decimal_type(&text).unwrap_or(Type::Double),
        Kind::Fraction | Kind::NonFinite => Type::Double,
        _ => Type::String,
    }
}

/// The decimal with just the digits of `number`, if it is a number and there is such a decimal.
fn decimal_type(number: &str) -> Option<Type> {
    parse_decimal(number, 0)?;
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (_, fraction) = mantissa.split_once('.').unwrap_or_default();
    let scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
    let significant = mantissa.trim_start_matches(['+', '-', '0', '.']);
    let digits = significant.bytes().filter(u8::is_ascii_digit).count() as i64;
    let precision = digits.max(scale).max(1);
    let is_valid = scale >= 0 && precision <= MAX_PRECISION.into();
    is_valid.then_some(Type::Decimal(precision as u8, scale as u8))
}

/// The narrowest type that holds the values of two that [`scalar_type`] gives.
pub fn common_scalar_type(first: &Type, second: Type) -> Type {
    if *first == second {
        return second;
    }
    if let Some((first_precision, first_scale)) = first.as_decimal()
        && let Some((second_precision, second_scale)) = second.as_decimal()
    {
        let scale = first_scale.max(second_scale);
        let whole_digits = (first_precision - first_scale).max(second_precision - second_scale);
        if whole_digits + scale <= MAX_PRECISION {
            return Type::Decimal(whole_digits + scale, scale);
        }
    }
    if first.is_numeric() && second.is_numeric() {
        Type::Double
    } else {
        Type::String
    }
}
