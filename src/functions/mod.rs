//! Spark's operators and functions: how each call is typed, and what it computes.
//!
//! Only what `TABLES` lists can be called. A DataFusion function answers under a Spark name only
//! through one of those definitions.
//!
//! # Adding a scalar function
//!
//! Add a [`Definition`] to a table, or write a file with a table of its own and list that in
//! `TABLES`:
//!
//! ```text
//! pub static FUNCTIONS: &[Definition] = &[
//!     Definition::named(&["shout", "yell"])
//!         .usage("(text): in upper case, with an exclamation mark")
//!         .example("shout('hey')", "HEY!")
//!         .bind(|call| call.takes(&[Type::String])?.returns(Type::String))
//!         .kernel(|call| per_row(call, |row| row.text(0).to_uppercase() + "!")),
//! ];
//! ```
//!
//! `bind` runs once, on an [`Invocation`]. It checks and converts the operands, reports faults of
//! the statement, and gives an expression: a call of this function, or any other. `kernel` runs
//! wherever that call is compiled, perhaps in another process, and sees only the
//! [`Call`](crate::expr::Call). What `bind` learns from a literal operand reaches it through
//! [`Invocation::with_constant`].
//!
//! Rules trust a definition's properties. A function that can raise an error must say
//! `.can_fail()`, and one that can give a value for a NULL operand must say `.handles_nulls()`.

pub mod accumulators;
pub mod aggregates;
pub mod arithmetic;
pub mod arrays;
pub mod avro;
mod binary_formats;
mod bits;
pub mod bitwise;
pub mod cast;
pub mod checked_sum;
mod choosing;
mod ciphers;
pub mod coercion;
pub mod collation;
pub mod collections;
mod conditional;
pub mod csv;
mod date_patterns;
mod datetime;
mod decimal;
mod definition;
pub mod differences;
mod digits;
pub mod elements;
pub mod encoding;
#[cfg(test)]
mod fast_path_tests;
mod format_number;
mod format_string;
mod generators;
mod hashing;
mod hmac;
pub mod internal;
mod invocation;
pub mod java_regex;
pub mod json;
pub mod lambdas;
pub mod lengths;
mod like;
pub mod map_order;
mod math;
mod missing;
pub mod moments;
mod number_formats;
pub mod partial_sums;
mod raising;
mod random;
pub mod records;
mod regexp;
mod rounding;
mod row_ids;
mod session;
pub mod stored_integers;
mod strings;
#[cfg(test)]
mod tests;
mod time_arithmetic;
pub mod time_windows;
mod urls;
pub mod variant;
pub mod windows;

use std::sync::LazyLock;

use foldhash::HashMap;

use crate::base::error::{Error, Result, did_you_mean, error};
use crate::base::settings::Semantics;
use crate::base::types::time::Zone;
use crate::expr::{Expr, Function};
pub use conditional::fill_nulls;
pub use definition::{BindOverRows, BindTimeWindow, Definition, Emit, Generator, Kind, Role};
pub use hashing::hive::hive_hash;
pub use invocation::Invocation;

/// The functions that SQL can call by name.
static TABLES: &[&[Definition]] = &[
    aggregates::FUNCTIONS,
    aggregates::bitmaps::FUNCTIONS,
    aggregates::frequent::FUNCTIONS,
    aggregates::histogram::FUNCTIONS,
    aggregates::ordered::FUNCTIONS,
    aggregates::percentiles::FUNCTIONS,
    aggregates::statistics::FUNCTIONS,
    aggregates::vectors::FUNCTIONS,
    arithmetic::FUNCTIONS,
    arrays::FUNCTIONS,
    arrays::comparing::FUNCTIONS,
    arrays::reshaping::FUNCTIONS,
    arrays::sequence::FUNCTIONS,
    arrays::vectors::FUNCTIONS,
    arrays::zipping::FUNCTIONS,
    binary_formats::FUNCTIONS,
    bits::FUNCTIONS,
    bitwise::FUNCTIONS,
    cast::FUNCTIONS,
    collation::FUNCTIONS,
    format_number::FUNCTIONS,
    format_string::FUNCTIONS,
    hashing::FUNCTIONS,
    json::FUNCTIONS,
    json::tuple::FUNCTIONS,
    variant::FUNCTIONS,
    variant::editing::FUNCTIONS,
    variant::explode::FUNCTIONS,
    variant::schema::FUNCTIONS,
    csv::FUNCTIONS,
    avro::FUNCTIONS,
    number_formats::FUNCTIONS,
    urls::FUNCTIONS,
    time_arithmetic::FUNCTIONS,
    session::FUNCTIONS,
    collections::structs::FUNCTIONS,
    collections::maps::FUNCTIONS,
    collections::entries::FUNCTIONS,
    collections::FUNCTIONS,
    conditional::FUNCTIONS,
    choosing::FUNCTIONS,
    ciphers::FUNCTIONS,
    hmac::FUNCTIONS,
    raising::FUNCTIONS,
    row_ids::FUNCTIONS,
    datetime::FUNCTIONS,
    datetime::fields::FUNCTIONS,
    datetime::construction::FUNCTIONS,
    datetime::making::FUNCTIONS,
    datetime::intervals::FUNCTIONS,
    datetime::buckets::FUNCTIONS,
    datetime::text::FUNCTIONS,
    datetime::time_of_day::FUNCTIONS,
    datetime::epoch::FUNCTIONS,
    encoding::FUNCTIONS,
    math::FUNCTIONS,
    rounding::FUNCTIONS,
    random::FUNCTIONS,
    lambdas::FUNCTIONS,
    lambdas::folding::FUNCTIONS,
    lambdas::maps::FUNCTIONS,
    lambdas::sorting::FUNCTIONS,
    like::FUNCTIONS,
    regexp::FUNCTIONS,
    strings::FUNCTIONS,
    strings::concat::FUNCTIONS,
    strings::search::FUNCTIONS,
    strings::substrings::FUNCTIONS,
    strings::editing::FUNCTIONS,
    strings::characters::FUNCTIONS,
    strings::charsets::FUNCTIONS,
    strings::sentences::FUNCTIONS,
    strings::similarity::FUNCTIONS,
    windows::FUNCTIONS,
    generators::FUNCTIONS,
    time_windows::FUNCTIONS,
];

/// The functions that no name calls: operators, and those that the binder and the engine add.
static UNNAMED: &[&[&Function]] = &[
    arithmetic::OPERATORS,
    bitwise::OPERATORS,
    cast::OPERATORS,
    collections::OPERATORS,
    time_arithmetic::OPERATORS,
    json::OPERATORS,
    internal::FUNCTIONS,
    &[&hashing::hive::HIVE_HASH],
];

fn definitions() -> impl Iterator<Item = &'static Definition> {
    TABLES.iter().copied().flatten()
}

/// Every definition under each of its names.
pub fn all() -> impl Iterator<Item = (&'static str, &'static Definition)> {
    definitions()
        .flat_map(|definition| definition.names.iter().map(move |name| (*name, definition)))
}

/// The definition that `name` calls, and that name in lower case.
pub fn find(name: &str) -> Result<(&'static str, &'static Definition)> {
    if let Some(found) = all().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        return Ok(found);
    }
    if let Some(refusal) = missing::refusal(name) {
        return Err(refusal);
    }
    let nearest = did_you_mean(name, all().map(|(known, _)| known));
    Err(error!(
        "UNRESOLVED_ROUTINE",
        "costql has no function `{name}`.{nearest} SHOW FUNCTIONS lists those it has."
    ))
}

/// Every function that a call may name.
fn scalar_functions() -> impl Iterator<Item = &'static Function> {
    let named = definitions().map(|definition| &definition.function);
    let helpers = definitions().flat_map(|definition| definition.helpers);
    let unnamed = UNNAMED.iter().copied().flatten();
    named.chain(helpers.chain(unnamed).copied())
}

/// The function that a serialized call names.
pub fn function_with_id(id: &str) -> Option<&'static Function> {
    static BY_ID: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| {
        scalar_functions()
            .map(|function| (function.id, function))
            .collect()
    });
    BY_ID.get(id).copied()
}

/// What binding a statement's functions may depend on, besides their operands.
#[derive(Clone, Default)]
pub struct Environment {
    /// The session's time zone, or that of the view that is being bound.
    pub zone: Zone,
    /// The session's time zone, as it was set.
    pub zone_name: String,
    /// When the statement started, in microseconds since 1970.
    pub now: i64,
    pub catalog: String,
    pub database: String,
    pub user: String,
    /// The session's settings that change answers, or those of the view that is being bound.
    pub semantics: Semantics,
}

impl Environment {
    /// Whether `spark.sql.ansi.enabled` is on.
    pub fn is_ansi(&self) -> bool {
        self.semantics.is_ansi
    }

    /// Binds a call of a scalar function.
    pub fn call(&self, name: &str, operands: Vec<Expr>) -> Result<Expr> {
        let (name, definition) = find(name)?;
        let Kind::Scalar(bind) = definition.kind else {
            return Err(Error::internal(format_args!(
                "{name} is not a scalar function"
            )));
        };
        Ok(bind(definition.invocation(name, operands, self))?.folded())
    }
}
