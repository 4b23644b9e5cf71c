//! What a store is connected with: the session's settings, Hadoop's files and the environment.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::hadoop::SiteProperties;
use super::vended::VendedCredentials;
use crate::base::error::Result;
use crate::base::settings::Settings;

/// Credentials and endpoints, under Hadoop's names such as `fs.s3a.endpoint`.
#[derive(Clone, Default, PartialEq)]
pub struct StoreSettings(BTreeMap<String, String>);

impl StoreSettings {
    pub fn of_session(settings: &Settings) -> StoreSettings {
        StoreSettings(settings.store_options())
    }

    /// The URL of Hadoop's default file system, if these settings or its files name one.
    pub fn default_file_system(&self) -> Result<Option<String>> {
        let connection = Connection::new("", self, None)?;
        Ok(connection.default_file_system().map(str::to_owned))
    }

    /// The settings whose names start with `prefix`, by the rest of their names.
    pub(super) fn below(&self, prefix: &str) -> BTreeMap<String, String> {
        self.0
            .iter()
            .filter_map(|(name, value)| {
                Some((name.strip_prefix(prefix)?.to_owned(), value.clone()))
            })
            .collect()
    }
}

/// A request to connect to one bucket or server.
pub(super) struct Connection<'a> {
    pub host: &'a str,
    pub session: &'a StoreSettings,
    /// What the files in `HADOOP_CONF_DIR` say.
    pub site: StoreSettings,
    /// If there are any, no credentials of the user's are looked at.
    pub vended: Option<Arc<VendedCredentials>>,
}

impl<'a> Connection<'a> {
    pub fn new(
        host: &'a str,
        session: &'a StoreSettings,
        vended: Option<Arc<VendedCredentials>>,
    ) -> Result<Connection<'a>> {
        Ok(Connection {
            host,
            session,
            site: StoreSettings(SiteProperties::of_environment()?.all()),
            vended,
        })
    }

    /// The session's setting, or else that of the files. An empty one counts as not given.
    pub fn setting(&self, name: &str) -> Option<&str> {
        let value = self.session.0.get(name).or(self.site.0.get(name))?.trim();
        (!value.is_empty()).then_some(value)
    }

    pub fn default_file_system(&self) -> Option<&str> {
        let url = self.setting("fs.defaultFS");
        url.or(self.setting("fs.default.name"))
    }

    pub fn all_settings(&self) -> BTreeMap<String, String> {
        let mut all = self.site.0.clone();
        all.extend(self.session.0.clone());
        all
    }
}

/// An environment variable. An empty one counts as not given.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
