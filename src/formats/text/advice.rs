//! What an error advises about a value that is not of its type.

use crate::base::types::Type;

/// The advice for a value that is not of its column's type, where nothing more likely is known.
pub const GENERAL_ADVICE: &str =
    "Read the column as STRING, or add OPTIONS (mode 'PERMISSIVE') to get NULL.";

/// The advice for a value that is not of `data_type`, if that is a type of dates or times.
pub fn pattern_advice(data_type: &Type) -> Option<&'static str> {
    match data_type {
        Type::Date => Some("Give its pattern in the option `dateFormat`."),
        Type::Time(_) => Some("Give its pattern in the option `timeFormat`."),
        Type::Timestamp => Some("Give its pattern in the option `timestampFormat`."),
        Type::TimestampNtz => Some(
            "Give its pattern in the option `timestampNTZFormat`. A time with a zone is a \
             TIMESTAMP.",
        ),
        _ => None,
    }
}
