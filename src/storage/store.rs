//! The interface of a store, and the registry that finds one by a location's scheme.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use itertools::Itertools;
use object_store::ObjectStore;

use super::connection::Connection;
use super::vended::VendedCredentials;
use super::{FileStatus, Handle, Location, StoreSettings, Tree, Writes};
use super::{azure, google, hdfs, local, s3};
use crate::base::error::{Error, Result};

/// The kinds of remote store. A location without a scheme is local.
const SCHEMES: &[Scheme] = &[hdfs::SCHEME, s3::SCHEME, azure::SCHEME, google::SCHEME];

/// A kind of remote store.
pub struct Scheme {
    /// What its URLs may start with, in lower case. Libraries know it by the first.
    pub names: &'static [&'static str],
    /// What messages call it.
    pub title: &'static str,
    /// Refuses what cannot follow `scheme://`. It sends no request.
    pub check_host: fn(scheme: &str, host: &str) -> Result<()>,
    /// The one spelling of a host that has several.
    pub usual_host: fn(&str) -> String,
    pub(super) connect: fn(&Connection) -> Result<Arc<dyn Store>>,
}

impl Scheme {
    pub(super) fn named(name: &str) -> Option<&'static Scheme> {
        SCHEMES.iter().find(|scheme| scheme.names.contains(&name))
    }

    pub(super) fn titles() -> String {
        SCHEMES.iter().map(|scheme| scheme.title).join(", ")
    }
}

/// The local file system, or a connection to one bucket or server with its credentials.
///
/// All methods block. One that waits for the network does so in [`super::runtime::wait`], so that
/// the statement can be interrupted.
pub trait Store: Writes + fmt::Debug + Send + Sync {
    /// The folders at and below `top`. A remote store takes one listing here, and its tree knows
    /// nothing of what lies beside or above `top`. It is empty if nothing is there.
    fn tree(self: Arc<Self>, top: &Location) -> Result<Box<dyn Tree>>;

    /// Opens a file for reading. A remote store gives [`Handle::remote`] a way to fetch ranges.
    fn open(self: Arc<Self>, file: &FileStatus) -> Result<Handle>;

    /// When a file was last written. A remote store is asked.
    fn modification_time(&self, file: &FileStatus) -> Result<SystemTime>;

    /// Whether a folder is seen to exist, by at most one request. It fails only if that gets no
    /// answer.
    fn try_is_folder(&self, folder: &Location) -> Result<bool>;

    /// The same, but false if there is no answer.
    fn is_folder(&self, folder: &Location) -> bool {
        self.try_is_folder(folder).unwrap_or(false)
    }

    /// As many of the files in a folder as one request lists. There are none if that fails.
    fn first_files(&self, folder: &Location) -> Vec<Location>;

    /// Whether one listing shows all that lies below a folder, and so is cheaper than one for each
    /// folder within.
    fn has_flat_keys(&self) -> bool {
        false
    }

    /// Whether it is reached with credentials that a catalog has vended.
    fn has_vended_credentials(&self) -> bool {
        false
    }

    /// A location in this store, with the name of the server if it was left out.
    fn qualified(&self, location: &Location) -> Location {
        location.clone()
    }

    /// The client for a library that sends requests of its own.
    fn client(&self) -> Arc<dyn ObjectStore>;

    /// Explains such a library's error, if a request to this store caused it.
    fn explain_failure(
        &self,
        _location: &Location,
        _cause: &(dyn std::error::Error + 'static),
    ) -> Option<Error> {
        None
    }
}

/// The stores that one set of credentials reaches, each connected at its first use.
///
/// A session has one for its settings. Every listed file keeps its store, so files that were listed
/// under different credentials can be read side by side.
#[derive(Default)]
pub struct Stores {
    settings: StoreSettings,
    /// Credentials that stand in for the user's own.
    vended: Option<Arc<VendedCredentials>>,
    connected: Mutex<HashMap<StoreKey, Arc<dyn Store>>>,
}

/// The title of a scheme, and a host.
type StoreKey = (&'static str, String);

impl Stores {
    pub fn new(settings: StoreSettings, vended: Option<Arc<VendedCredentials>>) -> Stores {
        Stores {
            settings,
            vended,
            connected: Mutex::default(),
        }
    }

    pub fn vended(&self) -> Option<&Arc<VendedCredentials>> {
        self.vended.as_ref()
    }

    pub fn settings(&self) -> &StoreSettings {
        &self.settings
    }

    /// The store that holds a location.
    pub fn get(&self, location: &Location) -> Result<Arc<dyn Store>> {
        let (Some(scheme), Some(host)) = (location.scheme(), location.host()) else {
            return Ok(local::store());
        };
        let key = (scheme.title, (scheme.usual_host)(host));
        let mut connected = self
            .connected
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(store) = connected.get(&key) {
            return Ok(store.clone());
        }
        let connection = Connection::new(host, &self.settings, self.vended.clone())?;
        let store = (scheme.connect)(&connection)?;
        connected.insert(key, store.clone());
        Ok(store)
    }
}
