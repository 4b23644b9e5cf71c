//! The types in which values meet outside ANSI mode, which Spark took over from Hive.
//!
//! They differ from ANSI's mostly for a string beside another type:
//!
//! ```text
//!                                   ANSI      otherwise
//! '1' + 1                           BIGINT    DOUBLE
//! '1' = 1                           BIGINT    INT, the type of the other side
//! coalesce('1', 1), IN and UNION    BIGINT    STRING
//! ```

use super::{common_nested_type, common_struct_type, common_type};
use crate::base::types::Type;
use crate::expr::Comparison;

/// The type of a CASE, a UNION or an IN list with values of both types.
pub fn wider_type(a: &Type, b: &Type) -> Option<Type> {
    use Type::{Binary, Boolean, Float, String};
    match (a, b) {
        (String, Binary | Boolean) | (Binary | Boolean, String) => None,
        (String, Type::CalendarInterval) | (Type::CalendarInterval, String) => None,
        (String, other) | (other, String) if !other.is_nested() => Some(String),
        (Float, other) | (other, Float) if other.is_integral() => Some(Float),
        _ if a.is_nested() && b.is_nested() => common_nested_type(a, b, wider_type),
        _ => common_type(a, b),
    }
}

/// The type in which two values are compared.
pub fn comparison_type(left: &Type, comparison: Comparison, right: &Type) -> Option<Type> {
    use Type::{Boolean, Decimal, Double, Null, String};
    let is_equality = matches!(
        comparison,
        Comparison::Eq | Comparison::NotEq | Comparison::NullSafeEq
    );
    match (left, right) {
        // No decimal type holds every number that a string may spell.
        (String, Decimal(..)) | (Decimal(..), String) => Some(Double),
        (String, other) | (other, String) if *other != Null => {
            (!other.is_nested() && !other.is_interval()).then(|| other.clone())
        }
        (Boolean, other) | (other, Boolean) if is_equality && other.is_numeric() => {
            // The type must hold a 1, which that of the literal `0.0` does not.
            wider_type(other, &Type::TinyInt)
        }
        _ => compared_member_type(left, right),
    }
}

/// Within an array or a struct, a string is compared only with a string. Fields go by position.
fn compared_member_type(a: &Type, b: &Type) -> Option<Type> {
    use Type::{Null, String, Struct};
    match (a, b) {
        (String, other) | (other, String) if !matches!(other, Null | String) => None,
        (Struct(a), Struct(b)) => common_struct_type(a, b, compared_member_type),
        _ if a.is_nested() && b.is_nested() => common_nested_type(a, b, compared_member_type),
        _ => wider_type(a, b),
    }
}
