//! A session's settings.
//!
//! `table` lists every setting that costql knows, and `definition` checks a value against its
//! entry there. `fixed` lists those of Spark's that it refuses to change. Any other key may be
//! set too: it is a variable for `${name}`, or an option of a store or of a metastore, as `stores`
//! and `hive` tell.

mod definition;
mod fixed;
mod hive;
pub mod secrets;
mod semantics;
mod stores;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::error::{Result, bail, did_you_mean};
use crate::base::memory;
use crate::base::types::time::Zone;
pub use definition::Setting;
pub use semantics::{Semantics, TimeParser};
pub use table::*;

/// What Spark shows for a key that has no value.
pub const UNDEFINED: &str = "<undefined>";

/// The key of `SET cbo = on`, which stands for several settings. See [`CboMode`].
pub const CBO_SHORTHAND: &str = "cbo";

/// The share of the installed memory that a query may use by default. The rest is left for what
/// the engine does not count.
const DEFAULT_MEMORY_SHARE: f64 = 0.7;

/// The most letters in which a misspelled key differs from a setting. With more, some of Spark's own
/// settings would be taken for misspellings.
const MAX_TYPOS: usize = 3;

/// The values of [`CBO_SHORTHAND`].
#[derive(Clone, Copy, PartialEq)]
enum CboMode {
    Off,
    On,
    /// The CBO is on, and statistics are collected without being asked for.
    Auto,
}

impl CboMode {
    fn parse(value: &str) -> Result<CboMode> {
        match value.to_ascii_lowercase().as_str() {
            "off" | "false" => Ok(CboMode::Off),
            "on" | "true" => Ok(CboMode::On),
            "auto" => Ok(CboMode::Auto),
            _ => bail!(
                "INVALID_CONF_VALUE.TYPE_MISMATCH",
                "cbo takes on, off or auto, not '{value}'."
            ),
        }
    }

    fn name(self) -> &'static str {
        match self {
            CboMode::Off => "off",
            CboMode::On => "on",
            CboMode::Auto => "auto",
        }
    }

    /// The Boolean settings that the mode assigns.
    fn switches(self) -> &'static [&'static Setting] {
        match self {
            CboMode::Off | CboMode::On => &[CBO, JOIN_REORDER],
            CboMode::Auto => &[CBO, JOIN_REORDER, AUTO_STATS, PREDICTIVE],
        }
    }
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Settings {
    /// The keys that have been set, with their values as they were typed.
    values: BTreeMap<String, String>,
    /// The properties of the file that [`HIVE_SITE`] names, once it has been read. They count less.
    #[serde(skip)]
    site: Option<Arc<BTreeMap<String, String>>>,
}

impl Settings {
    /// Sets a key, and returns a notice if that will not do what the user expects.
    pub fn set(&mut self, key: &str, value: &str) -> Result<Option<String>> {
        if key.eq_ignore_ascii_case(CBO_SHORTHAND) {
            self.set_cbo_mode(CboMode::parse(value)?);
            return Ok(None);
        }
        let notice = check_assignment(key, value)?;
        self.remove_store_option(key);
        self.forget_hive_option(key);
        self.values.insert(key.to_owned(), value.to_owned());
        Ok(notice)
    }

    /// Sets one of the [`STATIC`] keys, as only a command line may.
    pub fn set_static(&mut self, key: &str, value: &str) {
        self.values.insert(key.to_owned(), value.to_owned());
    }

    pub fn reset(&mut self, key: &str) {
        if key.eq_ignore_ascii_case(CBO_SHORTHAND) {
            self.reset_cbo_mode();
        }
        self.remove_store_option(key);
        self.forget_hive_option(key);
        self.values.remove(key);
    }

    fn cbo_mode(&self) -> CboMode {
        if !self.is_on(CBO) {
            CboMode::Off
        } else if self.is_on(AUTO_STATS) && self.is_on(PREDICTIVE) {
            CboMode::Auto
        } else {
            CboMode::On
        }
    }

    fn set_cbo_mode(&mut self, mode: CboMode) {
        // Leaving `auto` turns off what it turned on.
        self.reset_cbo_mode();
        let is_enabled = mode != CboMode::Off;
        for switch in mode.switches() {
            self.values
                .insert(switch.name.to_owned(), is_enabled.to_string());
        }
    }

    fn reset_cbo_mode(&mut self) {
        for switch in self.cbo_mode().switches() {
            self.values.remove(switch.name);
        }
    }

    /// If `key` is an option of a store, removes it both with and without the prefix `spark.hadoop.`.
    fn remove_store_option(&mut self, key: &str) {
        if let Some(option) = stores::store_option(key) {
            self.values
                .retain(|other, _| stores::store_option(other) != Some(option));
        }
    }

    /// The value that `SET key` shows: the default if none was set, and never a secret.
    pub fn lookup(&self, key: &str) -> Option<&str> {
        if key.eq_ignore_ascii_case(CBO_SHORTHAND) {
            return Some(self.cbo_mode().name());
        }
        if let Some(value) = self.values.get(key) {
            return Some(secrets::shown_value(key, value));
        }
        match Setting::find(key) {
            Some(setting) => Some(setting.default),
            None => fixed::value(key),
        }
    }

    /// The value that a key was set to, even if it is a secret.
    pub fn unredacted(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    /// The keys that have been set, and their values with secrets redacted.
    pub fn assigned(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values
            .iter()
            .map(|(key, value)| (key.as_str(), secrets::shown_value(key, value)))
    }

    /// The options of stores that have been set, by Hadoop's names.
    pub fn store_options(&self) -> BTreeMap<String, String> {
        let mut options = BTreeMap::new();
        let site = self.site.iter().flat_map(|site| site.iter());
        for (key, value) in site.chain(&self.values) {
            if let Some(option) = stores::store_option(key) {
                options.insert(option.to_owned(), value.clone());
            }
        }
        options
    }

    /// A setting's value as it was typed, or its default.
    pub fn text(&self, setting: &Setting) -> &str {
        match self.values.get(setting.name) {
            Some(value) => value,
            None => setting.default,
        }
    }

    /// Whether a setting has the value `choice`, in any case.
    pub fn is(&self, setting: &Setting, choice: &str) -> bool {
        self.text(setting).eq_ignore_ascii_case(choice)
    }

    pub fn is_on(&self, setting: &Setting) -> bool {
        self.is(setting, "true")
    }

    pub fn number(&self, setting: &Setting) -> f64 {
        setting
            .parse_number(self.text(setting))
            .expect("values are checked when they are set")
    }

    pub fn count(&self, setting: &Setting) -> usize {
        self.number(setting) as usize
    }

    pub fn zone(&self) -> Zone {
        Zone::parse(self.text(TIME_ZONE)).expect("values are checked when they are set")
    }

    pub fn threads(&self) -> usize {
        match self.count(THREADS) {
            0 => {
                let cores = std::thread::available_parallelism().map_or(1, usize::from);
                cores.min(memory::max_threads(self.memory_limit() as u64))
            }
            threads => threads,
        }
    }

    /// The workers' addresses, each as `host:port`.
    pub fn workers(&self) -> impl Iterator<Item = &str> {
        definition::split_addresses(self.text(WORKERS))
    }

    /// The settings that are sent to workers. Variables are left out, and so are the options of
    /// stores, since workers have credentials of their own.
    pub fn for_workers(&self) -> Settings {
        let mut sent = self.clone();
        sent.values.retain(|key, _| Setting::find(key).is_some());
        sent.site = None;
        sent
    }

    /// The bytes that one query may hold.
    pub fn memory_limit(&self) -> f64 {
        match self.number(MEMORY_LIMIT) {
            0.0 => DEFAULT_MEMORY_SHARE * memory::installed() as f64,
            limit => limit,
        }
    }
}

/// Checks that a key may take a value, and returns a notice if it will not do what was meant.
fn check_assignment(key: &str, value: &str) -> Result<Option<String>> {
    if STATIC.contains(&key) {
        bail!(
            "CANNOT_MODIFY_STATIC_CONFIG",
            "{key} cannot be set. The --warehouse flag chooses the warehouse."
        );
    }

    if let Some(fixed) = fixed::value(key) {
        if !fixed.eq_ignore_ascii_case(value) {
            bail!(
                "UNSUPPORTED_FEATURE.SET_CONFIG",
                "costql only implements {key}={fixed}."
            );
        }
        return Ok(None);
    }

    let Some(setting) = Setting::find(key) else {
        return Ok(unknown_key_notice(key));
    };
    if let Err(error) = setting.check(value) {
        // The error quotes the value, which may be a secret.
        let shown = secrets::shown_value(key, value);
        if shown != value {
            return Err(error.with_message(format!("{key} cannot be {shown}.")));
        }
        return Err(error);
    }
    if setting.has_effect || !concerns_the_cbo(key) {
        return Ok(None);
    }
    Ok(Some(format!(
        "{key} has no effect here: {}.",
        setting.meaning
    )))
}

/// Whoever tunes the optimizer should hear that one of its settings does nothing. Those that tune
/// the rest of Spark are a part of every job, and pass quietly.
fn concerns_the_cbo(key: &str) -> bool {
    key.starts_with("spark.sql.cbo.") || key.starts_with("spark.sql.statistics.")
}

/// A notice for an unknown key that was surely meant as a setting of costql's, because of how it
/// starts or because it nearly is one. Any other unknown key tunes another engine, or is a variable.
pub fn unknown_key_notice(key: &str) -> Option<String> {
    if stores::store_option(key).is_some() {
        return stores::unknown_option_notice(key);
    }

    if Setting::find(key).is_some() || fixed::value(key).is_some() {
        return None;
    }
    let lower_key = key.to_ascii_lowercase();
    let mut names: Vec<String> = Setting::all()
        .map(|setting| setting.name.to_owned())
        .collect();
    if !lower_key.starts_with("costql.") && !concerns_the_cbo(&lower_key) {
        names.extend(fixed::names());
        names.retain(|name| {
            strsim::damerau_levenshtein(&lower_key, &name.to_ascii_lowercase()) <= MAX_TYPOS
        });
        if names.is_empty() {
            return None;
        }
    }
    let suggestion = did_you_mean(key, names);
    Some(format!(
        "{key} is not a setting that costql knows, so it has no effect here.{suggestion}"
    ))
}

/// The login name, which owns the tables that a session creates.
pub fn user_name() -> String {
    std::env::var("USER")
        .or_else(|_| std::env::var("USERNAME"))
        .unwrap_or_else(|_| "unknown".to_owned())
}
