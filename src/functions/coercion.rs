//! Implicit conversions: the type in which values meet, and the binding of the constructs that
//! need one, such as comparisons, IN and CASE. `legacy` has the rules outside ANSI mode.

mod legacy;

use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::Environment;
use super::decimal::Digits;
use super::raising::null_after;
use crate::base::error::{Result, bail};
use crate::base::types::{MAX_PRECISION, Type, same_name};
use crate::expr::{Comparison, Expr};

/// The narrowest type that holds the values of both, by the ANSI rules.
pub fn common_type(a: &Type, b: &Type) -> Option<Type> {
    use Type::*;
    if a == b {
        return Some(a.clone());
    }
    match (a, b) {
        (Null, other) | (other, Null) => Some(other.clone()),
        (String, other) | (other, String) => common_type_with_string(other),
        _ if a.is_numeric() && b.is_numeric() => Some(common_numeric_type(a, b)),
        (Date, TimestampNtz) | (TimestampNtz, Date) => Some(TimestampNtz),
        _ if a.is_datetime() && b.is_datetime() => Some(Timestamp),
        (Time(a), Time(b)) => Some(Time(*a.max(b))),
        (YearMonth(from1, to1), YearMonth(from2, to2)) => {
            Some(YearMonth(*from1.min(from2), *to1.max(to2)))
        }
        (DayTime(from1, to1), DayTime(from2, to2)) => {
            Some(DayTime(*from1.min(from2), *to1.max(to2)))
        }
        _ => common_nested_type(a, b, common_type),
    }
}

/// The array, map or struct whose members have the types that `common` finds.
fn common_nested_type(
    a: &Type,
    b: &Type,
    common: fn(&Type, &Type) -> Option<Type>,
) -> Option<Type> {
    use Type::{Array, Map, Struct};
    match (a, b) {
        (Array(a), Array(b)) => common(a, b).map(Type::array_of),
        (Map(key1, value1), Map(key2, value2)) => {
            let key = common(key1, key2)?;
            let value = common(value1, value2)?;
            Some(Map(key.into(), value.into()))
        }
        (Struct(a), Struct(b)) if have_same_names(a, b) => common_struct_type(a, b, common),
        _ => None,
    }
}

fn common_type_with_string(other: &Type) -> Option<Type> {
    if other.is_integral() {
        Some(Type::BigInt)
    } else if other.is_numeric() {
        Some(Type::Double)
    } else if other.is_nested() || other.is_interval() || *other == Type::CalendarInterval {
        None
    } else {
        Some(other.clone())
    }
}

fn common_numeric_type(a: &Type, b: &Type) -> Type {
    if a.is_integral() && b.is_integral() {
        return std::cmp::max_by_key(a, b, |integer| integer.default_size()).clone();
    }
    let (Some(a), Some(b)) = (Digits::of_type(a), Digits::of_type(b)) else {
        return Type::Double;
    };
    // When digits run out, those after the point go first.
    let whole = a.whole().max(b.whole());
    let scale = a.scale.max(b.scale).min(MAX_PRECISION - whole);
    Type::Decimal(whole + scale, scale)
}

/// The names and types of a struct's fields.
type Fields = [(String, Type)];

fn have_same_names(a: &Fields, b: &Fields) -> bool {
    a.iter().zip(b).all(|((a, _), (b, _))| same_name(a, b))
}

/// A struct with the names of `a`, in which each field has the type that `common` finds.
fn common_struct_type(
    a: &Fields,
    b: &Fields,
    common: impl Fn(&Type, &Type) -> Option<Type>,
) -> Option<Type> {
    if a.len() != b.len() {
        return None;
    }
    let mut fields = Vec::with_capacity(a.len());
    for ((name, a), (_, b)) in a.iter().zip(b) {
        fields.push((name.clone(), common(a, b)?));
    }
    Some(Type::Struct(fields.into()))
}

/// Whether two structs have as many fields, and the types of each pair pass `test`.
pub fn all_field_pairs(a: &Fields, b: &Fields, test: fn(&Type, &Type) -> bool) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|((_, a), (_, b))| test(a, b))
}

/// Whether Spark takes a cast to lose nothing, so that a view WITH SCHEMA BINDING may add it.
pub fn can_up_cast(source: &Type, target: &Type) -> bool {
    use Type::*;
    match (source, target) {
        _ if source == target => true,
        (Null, _) => true,
        (Array(source), Array(target)) => can_up_cast(source, target),
        (Map(key1, value1), Map(key2, value2)) => {
            can_up_cast(key1, key2) && can_up_cast(value1, value2)
        }
        (Struct(source), Struct(target)) => all_field_pairs(source, target, can_up_cast),
        (_, String) => !source.is_nested(),
        (YearMonth(..), YearMonth(..)) | (DayTime(..), DayTime(..)) => true,
        (Timestamp, BigInt | TimestampNtz) | (BigInt | TimestampNtz, Timestamp) => true,
        (_, Float | Double) if source.is_integral() => true,
        (Decimal(_, 0), _) if target.is_integral() => {
            let digits = Digits::of_type(source).zip(Digits::of_type(target));
            digits.is_some_and(|(source, target)| source.precision < target.precision)
        }
        _ => super::cast::is_lossless(source, target),
    }
}

/// Whether INSERT may store a value of one type in a column of another.
pub fn can_assign(source: &Type, target: &Type) -> bool {
    use Type::*;
    match (source, target) {
        (Null, _) => true,
        (Array(source), Array(target)) => can_assign(source, target),
        (Map(key1, value1), Map(key2, value2)) => {
            can_assign(key1, key2) && can_assign(value1, value2)
        }
        (Struct(source), Struct(target)) => all_field_pairs(source, target, can_assign),
        (_, String) => !source.is_nested(),
        (YearMonth(..), YearMonth(..)) | (DayTime(..), DayTime(..)) => true,
        (Time(source), Time(target)) => source <= target,
        (Time(_), other) | (other, Time(_)) if other.is_timestamp() => true,
        _ => {
            source == target
                || (source.is_numeric() && target.is_numeric())
                || (source.is_datetime() && target.is_datetime())
        }
    }
}

/// Requires a value that can be compared. `construct` names what compares it, for the error.
pub fn require_orderable(expr: &Expr, construct: &str) -> Result<()> {
    let data_type = expr.data_type();
    if !data_type.is_orderable() {
        bail!(
            "DATATYPE_MISMATCH.INVALID_ORDERING_TYPE",
            "{construct} cannot compare \"{expr}\", which is {}.",
            data_type.sql()
        );
    }
    Ok(())
}

/// Refuses the VARIANTs among the columns of rows that DISTINCT or a set operation would compare.
pub fn refuse_variants<'a>(
    types: impl IntoIterator<Item = &'a Type>,
    operation: impl std::fmt::Display,
) -> Result<()> {
    if types.into_iter().any(Type::contains_variant) {
        bail!(
            "UNSUPPORTED_FEATURE.SET_OPERATION_ON_VARIANT_TYPE",
            "{operation} cannot compare VARIANTs. Cast them."
        );
    }
    Ok(())
}

/// Requires a key that holds no VARIANT, since equal ones may differ in their bytes.
pub fn require_groupable(key: &Expr) -> Result<()> {
    if key.data_type().contains_variant() {
        bail!(
            "GROUP_EXPRESSION_TYPE_IS_NOT_ORDERABLE",
            "Rows cannot be grouped by \"{key}\", which holds a VARIANT. Cast it."
        );
    }
    Ok(())
}

/// An operand's type as it counts beside `other`. Beside a decimal, an integer literal other than
/// a TINYINT is a decimal with only the digits that it needs.
pub fn type_beside(operand: &Expr, other: &Expr) -> Type {
    let data_type = operand.data_type();
    if let Some(value) = operand.as_integer()
        && data_type != Type::TinyInt
        && matches!(other.data_type(), Type::Decimal(..))
    {
        let digits = value.unsigned_abs().checked_ilog10().unwrap_or(0) + 1;
        return Type::Decimal(digits as u8, 0);
    }
    data_type
}

fn is_text_or_array_of_text(data_type: &Type) -> bool {
    match data_type {
        Type::Array(element) => is_text_or_array_of_text(element),
        other => *other == Type::String,
    }
}

impl Environment {
    /// The type of a CASE, a UNION or an array with values of both types.
    pub fn common_type(&self, a: &Type, b: &Type) -> Option<Type> {
        if self.is_ansi() {
            common_type(a, b)
        } else {
            legacy::wider_type(a, b)
        }
    }

    /// As [`Self::common_type`], but structs are matched by position whatever their fields' names.
    pub fn positional_common_type(&self, a: &Type, b: &Type) -> Option<Type> {
        let (Type::Struct(a), Type::Struct(b)) = (a, b) else {
            return self.common_type(a, b);
        };
        common_struct_type(a, b, |a, b| self.positional_common_type(a, b))
    }

    /// Whether a function that wants an argument of this type takes a string for it.
    pub fn parses_argument_as(&self, wanted: &Type) -> bool {
        let only_in_ansi_mode = *wanted == Type::Boolean || wanted.is_interval();
        !wanted.is_nested() && (self.is_ansi() || !only_in_ansi_mode)
    }

    /// Casts values to their common type. `construct` names what needs them so, for the error.
    pub fn unify(&self, values: Vec<Expr>, construct: &str) -> Result<Vec<Expr>> {
        let mut types = values.iter().map(Expr::data_type).collect_vec();
        if !self.is_ansi() {
            // Strings go first, since a number and a date meet only in a string.
            types.sort_by_key(|data_type| !is_text_or_array_of_text(data_type));
        }
        let widen = |common: Type, next: &Type| self.common_type(&common, next);
        let Some(common) = types.iter().try_fold(Type::Null, widen) else {
            let types = values.iter().map(|value| value.data_type().sql());
            bail!(
                "DATATYPE_MISMATCH.DATA_DIFF_TYPES",
                "The values of {construct} must have one type, but {} have none in common.",
                types.unique().join(" and ")
            );
        };
        values
            .into_iter()
            .map(|value| self.cast(value, &common))
            .collect()
    }

    /// Binds a comparison, with both sides cast to one type.
    pub fn compare(&self, left: Expr, comparison: Comparison, right: Expr) -> Result<Expr> {
        let left_type = type_beside(&left, &right);
        let right_type = type_beside(&right, &left);
        let common = match self.comparison_type(&left_type, comparison, &right_type) {
            Some(Type::Null) => Type::Boolean,
            Some(common) => common,
            None => bail!(
                "DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES",
                "Cannot compare {} with {} in \"({left} {comparison} {right})\".",
                left_type.sql(),
                right_type.sql()
            ),
        };
        require_orderable(&left, &comparison.to_string())?;
        require_orderable(&right, &comparison.to_string())?;
        let left = self.cast(left, &common)?;
        let right = self.cast(right, &common)?;
        Ok(left.compare(comparison, right))
    }

    fn comparison_type(&self, left: &Type, comparison: Comparison, right: &Type) -> Option<Type> {
        if !self.is_ansi() {
            return legacy::comparison_type(left, comparison, right);
        }
        self.positional_common_type(left, right)
    }

    /// Binds the equality of a value with a column of its IN subquery. The two meet in the type
    /// that they would have in an IN list.
    pub fn equals_member(&self, value: Expr, member: Expr) -> Result<Expr> {
        if self.is_ansi() || value.data_type().is_nested() {
            return self.compare(value, Comparison::Eq, member);
        }
        let mut sides = self.unify(vec![value, member], "IN")?;
        let value = sides.remove(0);
        self.compare(value, Comparison::Eq, sides.remove(0))
    }

    /// Binds `operand IN (list)`.
    pub fn is_in(&self, operand: Expr, list: Vec<Expr>) -> Result<Expr> {
        let is_nested = operand.data_type().is_nested();
        let mut values = list;
        values.insert(0, operand);
        if !is_nested {
            values = self.unify(values, "IN")?;
        }
        let operand = values.remove(0);
        if operand.data_type() == Type::Variant {
            require_orderable(&operand, "IN")?;
        }

        let mut constants = Vec::new();
        let mut others = Vec::new();
        for value in values {
            match value.simplified() {
                Expr::Literal(constant, data_type)
                    if !constant.is_null() && !data_type.is_nested() =>
                {
                    constants.push(constant)
                }
                other => others.push(other),
            }
        }
        if others.is_empty() {
            return self.membership(operand, constants, others);
        }
        Expr::once(operand, |operand| {
            self.membership(operand, constants, others)
        })
    }

    /// Looks `operand` up among the constants, and compares it with each of the other values.
    fn membership(
        &self,
        operand: Expr,
        constants: Vec<ScalarValue>,
        others: Vec<Expr>,
    ) -> Result<Expr> {
        let mut tests = Vec::new();
        if !constants.is_empty() {
            tests.push(Expr::In(Box::new(operand.clone()), constants.into()));
        }
        for other in others {
            tests.push(self.compare(operand.clone(), Comparison::Eq, other)?);
        }
        Ok(Expr::any(tests))
    }

    /// Casts a value that `construct` uses as a condition.
    pub fn condition(&self, value: Expr, construct: &str) -> Result<Expr> {
        self.cast_to_boolean(value, construct, "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE")
    }

    /// Casts the condition of WHERE or HAVING, for which Spark has an error class of its own.
    pub fn filter_condition(&self, value: Expr, keyword: &str) -> Result<Expr> {
        self.cast_to_boolean(value, keyword, "DATATYPE_MISMATCH.FILTER_NOT_BOOLEAN")
    }

    fn cast_to_boolean(
        &self,
        value: Expr,
        construct: &str,
        error_class: &'static str,
    ) -> Result<Expr> {
        match value.data_type() {
            Type::Boolean | Type::Null => self.cast(value, &Type::Boolean),
            Type::String if self.is_ansi() => self.cast(value, &Type::Boolean),
            other => bail!(
                error_class,
                "{construct} needs a BOOLEAN, but \"{value}\" is {}.",
                other.sql()
            ),
        }
    }

    /// Binds a CASE, with all results cast to one type.
    pub fn case(&self, branches: Vec<(Expr, Expr)>, otherwise: Expr) -> Result<Expr> {
        let (conditions, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
        results.push(otherwise);
        let mut results = self.unify(results, "CASE")?;
        let otherwise = results.remove(conditions.len());
        if otherwise.data_type() == Type::Null {
            // The CASE is NULL in every row, but one of its results may be `raise_error`.
            let typed = |result| null_after(result, Type::Boolean);
            let branches = conditions.into_iter().zip(results.into_iter().map(typed));
            let case = self.case(branches.collect(), typed(otherwise))?;
            return Ok(null_after(case, Type::Null));
        }

        let mut branches = Vec::with_capacity(conditions.len());
        for (condition, result) in conditions.into_iter().zip(results) {
            branches.push((self.condition(condition, "WHEN")?, result));
        }
        Ok(Expr::Case(branches, Box::new(otherwise)))
    }
}
