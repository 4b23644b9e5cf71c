//! The settings that change what a query answers.

use serde::{Deserialize, Serialize};

use super::{Settings, table};

/// The rules by which a query is bound: the session's, or those that a view was made under.
///
/// Only the binder reads them. What it decides is in the plan, so a worker needs none of them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Semantics {
    /// Whether an overflow or a bad value is an error, and types meet by the standard's rules.
    pub is_ansi: bool,
    /// Whether a decimal result of more than 38 digits gives up those after the point.
    pub allows_precision_loss: bool,
    /// Whether a key that is given twice to a map keeps its last value, instead of failing.
    pub last_map_key_wins: bool,
    /// Whether the size of NULL is -1, which it can be only outside ANSI mode.
    pub null_has_size: bool,
    pub time_parser: TimeParser,
    /// Whether literals and differences have the type INTERVAL, as they did before Spark 3.2.
    pub has_legacy_intervals: bool,
    pub groups_by_ordinal: bool,
    pub orders_by_ordinal: bool,
    pub groups_by_aliases: bool,
}

/// Which of Java's two languages of date patterns is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TimeParser {
    /// That of `DateTimeFormatter`.
    Corrected,
    /// That of `SimpleDateFormat`, which Spark 2 used.
    Legacy,
    /// The corrected one, but a text that only the legacy one reads is an error.
    Exception,
}

/// The defaults of Spark 4.
impl Default for Semantics {
    fn default() -> Self {
        Self {
            is_ansi: true,
            allows_precision_loss: true,
            last_map_key_wins: false,
            null_has_size: false,
            time_parser: TimeParser::Corrected,
            has_legacy_intervals: false,
            groups_by_ordinal: true,
            orders_by_ordinal: true,
            groups_by_aliases: true,
        }
    }
}

impl Semantics {
    pub fn is_default(&self) -> bool {
        *self == Semantics::default()
    }

    /// The settings that give these semantics, with their values. Only ANSI mode is listed at its
    /// default too, since that differs between the versions of Spark.
    pub fn assignments(&self) -> Vec<(&'static str, String)> {
        let map_key_policy = if self.last_map_key_wins {
            "LAST_WIN"
        } else {
            "EXCEPTION"
        };
        let time_parser = match self.time_parser {
            TimeParser::Corrected => "CORRECTED",
            TimeParser::Legacy => "LEGACY",
            TimeParser::Exception => "EXCEPTION",
        };
        let others = [
            (
                table::PRECISION_LOSS,
                self.allows_precision_loss.to_string(),
            ),
            (
                table::SIZE_OF_NULL,
                (self.is_ansi || self.null_has_size).to_string(),
            ),
            (table::MAP_KEY_POLICY, map_key_policy.to_owned()),
            (table::TIME_PARSER, time_parser.to_owned()),
            (
                table::LEGACY_INTERVALS,
                self.has_legacy_intervals.to_string(),
            ),
            (table::GROUP_BY_ORDINAL, self.groups_by_ordinal.to_string()),
            (table::ORDER_BY_ORDINAL, self.orders_by_ordinal.to_string()),
            (table::GROUP_BY_ALIASES, self.groups_by_aliases.to_string()),
        ];
        let mut assignments = vec![(table::ANSI.name, self.is_ansi.to_string())];
        for (setting, value) in others {
            if !setting.default.eq_ignore_ascii_case(&value) {
                assignments.push((setting.name, value));
            }
        }
        assignments
    }
}

impl Settings {
    pub fn semantics(&self) -> Semantics {
        let is_ansi = self.is_on(table::ANSI);
        let time_parser = if self.is(table::TIME_PARSER, "legacy") {
            TimeParser::Legacy
        } else if self.is(table::TIME_PARSER, "exception") {
            TimeParser::Exception
        } else {
            TimeParser::Corrected
        };
        Semantics {
            is_ansi,
            allows_precision_loss: self.is_on(table::PRECISION_LOSS),
            null_has_size: !is_ansi && self.is_on(table::SIZE_OF_NULL),
            last_map_key_wins: self.is(table::MAP_KEY_POLICY, "last_win"),
            time_parser,
            has_legacy_intervals: self.is_on(table::LEGACY_INTERVALS),
            groups_by_ordinal: self.is_on(table::GROUP_BY_ORDINAL),
            orders_by_ordinal: self.is_on(table::ORDER_BY_ORDINAL),
            groups_by_aliases: self.is_on(table::GROUP_BY_ALIASES),
        }
    }
}
