//! The options of a function on JSON or CSV, as in `to_json(s, map('timeZone', 'UTC'))`. They are
//! settled while binding, and reach the kernel as the call's constant.

use datafusion::arrow::array::AsArray;
use datafusion::scalar::ScalarValue;

use super::values::TIME_PARSER;
use crate::base::error::{Error, Result, bail};
use crate::base::options::Options;
use crate::base::schema::Properties;
use crate::base::settings::TimeParser;
use crate::base::types::Type;
use crate::expr::{Call, Constant};
use crate::functions::Invocation;

/// The options of both formats.
const COMMON_NAMES: &[&str] = &[
    "mode",
    "columnNameOfCorruptRecord",
    "timeZone",
    "dateFormat",
    "timeFormat",
    "timestampFormat",
    "timestampNTZFormat",
    // These are about files, and change nothing for a string.
    "multiLine",
    "inferSchema",
    "header",
];

/// Removes the map of options at `position`, if the call has one, and keeps it for the kernel.
/// Spark passes over an option that it does not know. Here that is refused, since it may be one
/// that Spark does know.
pub fn take_options<'a>(
    mut call: Invocation<'a>,
    position: usize,
    format_names: &[&str],
) -> Result<(Invocation<'a>, Options)> {
    let mut written = Properties::new();
    if position < call.operands.len() {
        written = written_options(&call, position)?;
        call.operands.truncate(position);
    }
    for name in written.keys() {
        let mut known_names = COMMON_NAMES.iter().chain(format_names);
        if !known_names.any(|known| known.eq_ignore_ascii_case(name)) {
            let feature = format!("the option `{name}` of `{}`", call.name);
            return Err(Error::unsupported(feature));
        }
    }
    if call.environment.semantics.time_parser == TimeParser::Legacy {
        written.insert(TIME_PARSER.to_owned(), "LEGACY".to_owned());
    }
    let options = Options::new(&written)?;
    Ok((call.with_constant(Constant::Options(written)), options))
}

/// The options that [`take_options`] kept.
pub fn kept_options(call: &Call) -> Result<Options> {
    match &call.constant {
        Some(Constant::Options(written)) => Options::new(written),
        _ => Err(call.missing_constant()),
    }
}

fn written_options(call: &Invocation, position: usize) -> Result<Properties> {
    let operand = call.operand(position).simplified();
    let (Some(ScalarValue::Map(map)), Type::Map(key, value)) =
        (operand.as_literal(), operand.data_type())
    else {
        bail!(
            "INVALID_OPTIONS.NON_MAP_FUNCTION",
            "The options of `{}` must be a constant, as in map('mode', 'FAILFAST').",
            call.name
        );
    };
    let entries = map.value(0);
    let mut written = Properties::new();
    if entries.column(0).is_empty() {
        return Ok(written);
    }
    if *key != Type::String || *value != Type::String {
        bail!(
            "INVALID_OPTIONS.NON_STRING_TYPE",
            "The options of `{}` must be a map of strings, not {}.",
            call.name,
            operand.data_type().sql()
        );
    }

    let names = entries.column(0).as_string_view().iter().flatten();
    for (name, value) in names.zip(entries.column(1).as_string_view()) {
        let Some(value) = value else {
            bail!(
                "INVALID_OPTION_VALUE",
                "The option `{name}` must not be NULL."
            );
        };
        written.insert(name.to_owned(), value.to_owned());
    }
    Ok(written)
}
