//! Reads Hadoop's configuration files, such as `core-site.xml` and `hive-site.xml`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use roxmltree::{Document, Node, ParsingOptions};

use crate::base::error::{Error, Result, error};
use crate::base::settings::user_name;

/// Hadoop's own limit on the substitutions in one value.
const MAX_SUBSTITUTIONS: usize = 20;
/// Files that include each other are stopped at this depth.
const MAX_INCLUDE_DEPTH: usize = 8;
/// The files in `HADOOP_CONF_DIR` that say how stores are reached, in the order of their reading.
const STORE_FILES: [&str; 2] = ["core-site.xml", "hdfs-site.xml"];

/// The properties of some files. It has no `Debug`, since they may hold keys.
#[derive(Clone, Default)]
pub struct SiteProperties {
    values: BTreeMap<String, String>,
    /// The names that no later definition may change.
    finals: BTreeSet<String>,
}

fn invalid(path: &Path, cause: impl Display) -> Error {
    error!(
        "INVALID_HADOOP_CONFIGURATION",
        "Cannot read {}: {cause}.",
        path.display()
    )
}

/// A part of a `<property>`, which is written as an element or as an attribute.
fn field(property: Node, name: &str) -> Option<String> {
    let Some(element) = property.children().find(|child| child.has_tag_name(name)) else {
        return property.attribute(name).map(str::to_owned);
    };
    let texts = element.children().filter(Node::is_text);
    Some(texts.filter_map(|text| text.text()).collect())
}

impl SiteProperties {
    pub fn read(path: &Path) -> Result<SiteProperties> {
        let mut properties = SiteProperties::default();
        properties.add_file(path, 0)?;
        Ok(properties)
    }

    /// What the files in `HADOOP_CONF_DIR` say of stores. It is empty without that variable.
    pub(super) fn of_environment() -> Result<SiteProperties> {
        let mut properties = SiteProperties::default();
        let folder = std::env::var_os("HADOOP_CONF_DIR").unwrap_or_default();
        if folder.is_empty() {
            return Ok(properties);
        }
        for name in STORE_FILES {
            let path = PathBuf::from(&folder).join(name);
            if path.exists() {
                properties.add_file(&path, 0)?;
            }
        }
        Ok(properties)
    }

    /// All properties, with their values trimmed and their variables substituted.
    pub fn all(&self) -> BTreeMap<String, String> {
        let values = self.values.iter();
        values
            .map(|(name, value)| (name.clone(), self.substituted(value)))
            .collect()
    }

    fn add_file(&mut self, path: &Path, depth: usize) -> Result<()> {
        if depth > MAX_INCLUDE_DEPTH {
            return Err(invalid(
                path,
                "its includes nest too deeply, or in a circle",
            ));
        }
        let text = std::fs::read_to_string(path).map_err(|cause| invalid(path, cause))?;
        let options = ParsingOptions {
            allow_dtd: true,
            ..ParsingOptions::default()
        };
        // The parser's own message may quote a part of a key.
        let document = Document::parse_with_options(&text, options)
            .map_err(|cause| invalid(path, format_args!("its XML is faulty at {}", cause.pos())))?;
        let root = document.root_element();
        if depth == 0 && !root.has_tag_name("configuration") {
            return Err(invalid(path, "it does not start with <configuration>"));
        }
        self.add_element(root, path, depth)
    }

    fn add_element(&mut self, element: Node, path: &Path, depth: usize) -> Result<()> {
        match element.tag_name().name() {
            "property" => self.add_property(element),
            "include" => self.include(element, path, depth)?,
            "configuration" | "fallback" => {
                for child in element.children().filter(Node::is_element) {
                    self.add_element(child, path, depth)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn add_property(&mut self, property: Node) {
        let Some(name) = field(property, "name") else {
            return;
        };
        let name = name.trim();
        if self.finals.contains(name) {
            return;
        }
        if let Some(value) = field(property, "value").filter(|value| !value.is_empty()) {
            self.values.insert(name.to_owned(), value);
        }
        if field(property, "final").is_some_and(|flag| flag.trim() == "true") {
            self.finals.insert(name.to_owned());
        }
    }

    /// Follows an XInclude. Only local files are included.
    fn include(&mut self, include: Node, path: &Path, depth: usize) -> Result<()> {
        let reference = include.attribute("href").unwrap_or_default();
        let local = reference.strip_prefix("file:").unwrap_or(reference);
        let included = path.with_file_name(local);
        let mut children = include.children();
        match children.find(|child| child.tag_name().name() == "fallback") {
            Some(fallback) if !included.is_file() => self.add_element(fallback, path, depth),
            _ => self.add_file(&included, depth + 1),
        }
    }

    /// Replaces each `${name}` that has a value. As in Hadoop, one that has none stays.
    fn substituted(&self, value: &str) -> String {
        static VARIABLE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$\{([^}$ ]+)\}").expect("a valid pattern"));

        let mut value = value.to_owned();
        for _ in 0..MAX_SUBSTITUTIONS {
            let first_known = VARIABLE
                .captures_iter(&value)
                .find_map(|found| Some((found.get(0)?.range(), self.variable(&found[1])?)));
            let Some((range, replacement)) = first_known else {
                break;
            };
            value.replace_range(range, &replacement);
        }
        value.trim().to_owned()
    }

    fn variable(&self, name: &str) -> Option<String> {
        if let Some(reference) = name.strip_prefix("env.") {
            return environment_variable(reference);
        }
        // These two are Java's system properties, which Hive writes with `system:` before them.
        match name.strip_prefix("system:").unwrap_or(name) {
            "user.name" => Some(user_name()),
            "user.home" => std::env::var("HOME").ok(),
            _ => self.values.get(name).cloned(),
        }
    }
}

/// The value of `NAME`, of `NAME-default`, or of `NAME:-default`, which also replaces an empty one.
fn environment_variable(reference: &str) -> Option<String> {
    let Some((name, default)) = reference.split_once('-') else {
        return std::env::var(reference).ok();
    };
    let value = match name.strip_suffix(':') {
        Some(name) => std::env::var(name).ok().filter(|value| !value.is_empty()),
        None => std::env::var(name).ok(),
    };
    Some(value.unwrap_or_else(|| default.to_owned()))
}
