//! The settings of a Hive metastore's client, and those that a metastore keeps with a view.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::{Setting, Settings, fixed, stores, table};
use crate::base::error::Result;

/// What Spark strips from a setting's name before it passes the setting on to Hive.
const PREFIXES: [&str; 3] = ["spark.hadoop.", "spark.", ""];

/// The settings by which a view's query is bound.
const BINDING: &[&Setting] = &[
    table::ANSI,
    table::GROUP_BY_ALIASES,
    table::GROUP_BY_ORDINAL,
    table::LEGACY_INTERVALS,
    table::MAP_KEY_POLICY,
    table::ORDER_BY_ORDINAL,
    table::PRECISION_LOSS,
    table::SIZE_OF_NULL,
    table::TIME_PARSER,
    table::TIME_ZONE,
];

/// A fixed setting with one of these in its name concerns files or commands, and not how a query is
/// bound. Spark takes such a one from the session that reads the view.
const NOT_BINDING: &[&str] = &[
    ".avro.",
    ".csv.",
    ".files.",
    ".optimizer.",
    ".orc.",
    ".parquet.",
    ".sources.",
    "CTAS",
    "Output",
    "Partition",
    "View",
    "view",
];

/// Hive's own name for a setting of the metastore's client.
fn hive_name(key: &str) -> Option<&str> {
    let mut names = PREFIXES
        .iter()
        .filter_map(|prefix| key.strip_prefix(prefix));
    names.find(|name| name.starts_with("hive.metastore.") || name.starts_with("metastore."))
}

impl Settings {
    /// A setting of the metastore's client that has any of `names`, with the name that it has.
    pub fn hive_option(&self, names: &[&'static str]) -> Option<(&'static str, &str)> {
        let assigned = names.iter().find_map(|name| {
            let mut spellings = PREFIXES.iter().map(|prefix| format!("{prefix}{name}"));
            Some((*name, spellings.find_map(|key| self.unredacted(&key))?))
        });
        let in_site = |name: &&'static str| Some((*name, self.site.as_ref()?.get(*name)?.as_str()));
        assigned.or_else(|| names.iter().find_map(in_site))
    }

    /// Forgets what a new value of `key` replaces: the key in its other spellings, or what was read
    /// from the file that it named.
    pub(super) fn forget_hive_option(&mut self, key: &str) {
        if key == table::HIVE_SITE.name {
            self.site = None;
        }
        if let Some(name) = hive_name(key) {
            self.values
                .retain(|other, _| hive_name(other) != Some(name));
        }
    }

    /// Resets all settings of a metastore, and returns whether there were any.
    pub fn forget_metastore(&mut self) -> bool {
        let count = self.values.len();
        self.reset(table::HIVE_SITE.name);
        self.values.retain(|key, _| hive_name(key).is_none());
        self.values.len() < count
    }

    /// Has the file that [`table::HIVE_SITE`] names `read`, unless that has been done.
    pub fn load_hive_site(
        &mut self,
        read: impl FnOnce(&Path) -> Result<BTreeMap<String, String>>,
    ) -> Result<()> {
        let path = self.text(table::HIVE_SITE);
        if self.site.is_none() && !path.is_empty() {
            let mut properties = read(Path::new(path))?;
            properties.retain(|key, _| hive_name(key).or(stores::store_option(key)).is_some());
            self.site = Some(Arc::new(properties));
        }
        Ok(())
    }

    /// Takes on a setting that Spark stored with a view, if it changes what the view answers. Spark
    /// stores all that the session had set.
    pub fn set_captured(&mut self, key: &str, value: &str) -> Result<()> {
        let is_followed = BINDING.iter().any(|setting| setting.name == key);
        let is_fixed = fixed::value(key).is_some();
        if is_followed || (is_fixed && !NOT_BINDING.iter().any(|part| key.contains(part))) {
            self.set(key, value)?;
        }
        Ok(())
    }
}
