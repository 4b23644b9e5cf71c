//! The catalogs that a session's settings ask for.
//!
//! Whenever a setting changes, each [`Connector`] is asked anew which catalogs it wants. One whose
//! configuration is as it was is kept, with all that it has cached.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::warehouse::Warehouse;
use super::{CONNECTORS, Catalog, DEFAULT_CATALOG, TEMPORARY_CATALOG};
use crate::base::error::{Result, bail};
use crate::base::settings::Settings;
use crate::base::types::same_name;
use crate::tables::Sources;

/// Adds the catalogs of one kind that the settings ask for. It sends no request. An error refuses
/// the settings, so it must bear a configuration that a later SET will complete.
pub type Connector = fn(&Settings, &mut Connections) -> Result<()>;

/// A server with catalogs whose names only it knows. It is asked only for a name that must be a
/// catalog's and is no other's, so that other work never waits for it.
pub trait CatalogServer: Send + Sync {
    fn catalog_names(&self) -> Result<Vec<String>>;

    /// The catalog of a name in lower case, if it has one. The session keeps what it gives.
    fn catalog(&self, name: &str) -> Result<Option<Arc<dyn Catalog>>>;
}

/// What a session has whatever its settings are.
#[derive(Clone)]
pub struct Local {
    pub warehouse: Arc<Warehouse>,
    pub sources: Arc<Sources>,
}

/// A session's catalogs and servers.
#[derive(Clone)]
pub struct Connections {
    local: Local,
    catalogs: Vec<Configured<dyn Catalog>>,
    servers: Vec<Configured<AskedServer>>,
    /// Those of the settings before, while the connectors are asked.
    earlier: Option<Box<Connections>>,
}

/// Something that was opened, with the configuration that it was opened for.
struct Configured<T: ?Sized> {
    config: Arc<dyn Any + Send + Sync>,
    opened: Arc<T>,
}

/// A server, with the catalogs that it has given by their names.
struct AskedServer {
    server: Box<dyn CatalogServer>,
    found: Mutex<BTreeMap<String, Arc<dyn Catalog>>>,
}

impl<T: ?Sized> Clone for Configured<T> {
    fn clone(&self) -> Self {
        Configured {
            config: self.config.clone(),
            opened: self.opened.clone(),
        }
    }
}

impl<T: ?Sized> Configured<T> {
    /// The one among `earlier` that has this configuration, or else a new one.
    fn keep_or_open<C: PartialEq + Send + Sync + 'static>(
        earlier: &[Configured<T>],
        config: C,
        open: impl FnOnce(&C) -> Result<Arc<T>>,
    ) -> Result<Configured<T>> {
        let is_same = |known: &&Configured<T>| known.config.downcast_ref() == Some(&config);
        if let Some(kept) = earlier.iter().find(is_same) {
            return Ok(kept.clone());
        }
        Ok(Configured {
            opened: open(&config)?,
            config: Arc::new(config),
        })
    }
}

impl AskedServer {
    fn found(&self) -> MutexGuard<'_, BTreeMap<String, Arc<dyn Catalog>>> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn catalog(&self, name: &str) -> Result<Option<Arc<dyn Catalog>>> {
        if let Some(known) = self.found().get(name) {
            return Ok(Some(known.clone()));
        }
        let catalog = self.server.catalog(name)?;
        if let Some(catalog) = &catalog {
            self.found().insert(name.to_owned(), catalog.clone());
        }
        Ok(catalog)
    }
}

/// What connectors call.
impl Connections {
    /// Adds a catalog, which is opened unless the session has one for an equal `config`. One that
    /// is named `spark_catalog` takes that name from the local warehouse.
    pub fn add<C: PartialEq + Send + Sync + 'static, T: Catalog + 'static>(
        &mut self,
        config: C,
        open: impl FnOnce(&C, &Local) -> Result<T>,
    ) -> Result<()> {
        let earlier = self.earlier.as_ref().map(|earlier| &earlier.catalogs[..]);
        let added = Configured::keep_or_open(earlier.unwrap_or_default(), config, |config| {
            Ok(Arc::new(open(config, &self.local)?) as Arc<dyn Catalog>)
        })?;

        let name = added.opened.name();
        if name == TEMPORARY_CATALOG {
            bail!(
                "CANNOT_LOAD_CATALOG",
                "`{name}` is where temporary tables are, and cannot name another catalog."
            );
        }
        let mut others = self.catalogs.iter().map(|other| &other.opened);
        if let Some(other) = others.find(|other| other.name() == name) {
            bail!(
                "CANNOT_LOAD_CATALOG",
                "Only one catalog can be `{name}`, and the settings name both {} and {}.",
                other.description(),
                added.opened.description()
            );
        }
        self.catalogs.push(added);
        Ok(())
    }

    /// Whether an earlier connector has added a catalog of this name.
    pub fn has(&self, name: &str) -> bool {
        self.catalogs
            .iter()
            .any(|added| added.opened.name() == name)
    }

    /// Adds a server, which is opened unless the session has one for an equal `config`.
    pub fn add_server<C: PartialEq + Send + Sync + 'static, T: CatalogServer + 'static>(
        &mut self,
        config: C,
        open: impl FnOnce(&C, &Local) -> Result<T>,
    ) -> Result<()> {
        let earlier = self.earlier.as_ref().map(|earlier| &earlier.servers[..]);
        let added = Configured::keep_or_open(earlier.unwrap_or_default(), config, |config| {
            Ok(Arc::new(AskedServer {
                server: Box::new(open(config, &self.local)?),
                found: Mutex::default(),
            }))
        })?;
        self.servers.push(added);
        Ok(())
    }
}

/// What the resolver calls.
impl Connections {
    /// Has the local warehouse alone.
    pub(super) fn new(local: Local) -> Connections {
        Connections {
            local,
            catalogs: Vec::new(),
            servers: Vec::new(),
            earlier: None,
        }
    }

    pub(super) fn local_only(&self) -> Connections {
        Connections::new(self.local.clone())
    }

    /// The connections for other settings.
    pub(super) fn following(&self, settings: &Settings) -> Result<Connections> {
        let mut next = self.local_only();
        next.earlier = Some(Box::new(self.clone()));
        for connect in CONNECTORS {
            connect(settings, &mut next)?;
        }
        next.earlier = None;
        Ok(next)
    }

    /// Whether there is more than the local warehouse.
    pub(super) fn has_any(&self) -> bool {
        !self.catalogs.is_empty() || self.has_servers()
    }

    pub(super) fn has_servers(&self) -> bool {
        !self.servers.is_empty()
    }

    /// The catalog that has a name by the settings alone.
    pub(super) fn named(&self, name: &str) -> Option<Arc<dyn Catalog>> {
        let mut catalogs = self.catalogs.iter().map(|catalog| &catalog.opened);
        match catalogs.find(|catalog| same_name(catalog.name(), name)) {
            Some(catalog) => Some(catalog.clone()),
            None if same_name(name, DEFAULT_CATALOG) => Some(self.local.warehouse.clone()),
            None => None,
        }
    }

    /// The catalog of a name, for which the servers may be asked.
    pub(super) fn find(&self, name: &str) -> Result<Option<Arc<dyn Catalog>>> {
        if let Some(catalog) = self.named(name) {
            return Ok(Some(catalog));
        }
        for server in &self.servers {
            if let Some(catalog) = server.opened.catalog(&name.to_lowercase())? {
                return Ok(Some(catalog));
            }
        }
        Ok(None)
    }

    /// The catalogs that the settings name, and those that the servers have given so far.
    pub(super) fn opened(&self) -> Vec<Arc<dyn Catalog>> {
        let configured = self.catalogs.iter().map(|catalog| catalog.opened.clone());
        let mut opened: Vec<_> = configured.collect();
        for server in &self.servers {
            opened.extend(server.opened.found().values().cloned());
        }
        opened
    }

    /// The names that the settings alone give, in order.
    pub(super) fn configured_names(&self) -> Vec<String> {
        let names = self.catalogs.iter().map(|catalog| catalog.opened.name());
        in_order(names.chain([DEFAULT_CATALOG]).map(str::to_owned).collect())
    }

    /// All names, in order. The servers are asked.
    pub(super) fn names(&self) -> Result<Vec<String>> {
        let mut names = self.configured_names();
        for server in &self.servers {
            names.extend(server.opened.server.catalog_names()?);
        }
        Ok(in_order(names))
    }
}

fn in_order(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names.dedup();
    names
}
