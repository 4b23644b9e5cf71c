//! Hadoop's file system, as a [`Store`]. The `hdfs-native` crate speaks its protocols.

mod failure;
mod name_nodes;
mod reading;
mod tree;
mod writes;

use std::fmt;
use std::path::Component;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::{StreamExt, TryStreamExt};
use hdfs_native::client::FileStatus as Status;
use hdfs_native::{Client, HdfsError};
use hdfs_native_object_store::HdfsObjectStore;
use object_store::ObjectStore;

use super::connection::Connection;
use super::library_client::LibraryClient;
use super::listing::not_found;
use super::runtime::{MAX_SILENCE, wait};
use super::{FileStatus, Handle, Location, Scheme, Store, Tree};
use crate::base::error::{Error, Result, bail, causes, error};
use failure::{Failure, step};
use name_nodes::{NameNodes, Repeat, invalid, without_default_port};
use reading::OpenFiles;
use tree::FolderTree;
use writes::Defaults;

pub const SCHEME: Scheme = Scheme {
    names: &["hdfs"],
    title: "HDFS",
    check_host,
    usual_host: |host| without_default_port(host).to_owned(),
    connect,
};

/// The most calls that one listing or deletion has on their way to the NameNode.
const CALLS_AT_ONCE: usize = 32;
/// The names that a NameNode lists in answer to one call, by default.
const NAMES_PER_CALL: usize = 1000;

struct Hdfs {
    /// As it was written, or else as `fs.defaultFS` has it.
    host: String,
    name_nodes: Arc<NameNodes>,
    open_files: OpenFiles,
    defaults: Defaults,
}

fn check_host(scheme: &str, host: &str) -> Result<()> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-._:[]".contains(letter);
    if !host.chars().all(is_allowed) || url::Url::parse(&format!("hdfs://{host}")).is_err() {
        bail!(
            "INVALID_LOCATION",
            "A location in HDFS is {scheme}://host:port/path, {scheme}://nameservice/path or \
             {scheme}:///path."
        );
    }
    Ok(())
}

fn default_host(connection: &Connection) -> Result<String> {
    let default = connection.default_file_system();
    let rest = default.and_then(|url| url.strip_prefix("hdfs://"));
    let host = rest.and_then(|rest| rest.split('/').next());
    let host = host.filter(|host| !host.is_empty()).ok_or_else(|| {
        invalid(
            "hdfs:/// names no NameNode, and fs.defaultFS is no hdfs:// URL. Set that, or \
             HADOOP_CONF_DIR, or write hdfs://host:port/path.",
        )
    })?;
    check_host("hdfs", host)?;
    Ok(host.to_owned())
}

fn connect(connection: &Connection) -> Result<Arc<dyn Store>> {
    let host = match connection.host {
        "" => default_host(connection)?,
        host => host.to_owned(),
    };
    Ok(Arc::new(Hdfs {
        name_nodes: Arc::new(NameNodes::new(&host, connection)?),
        open_files: OpenFiles::default(),
        defaults: Defaults::new(connection)?,
        host,
    }))
}

/// The path as the NameNode takes it, without doubled slashes and dots. Nothing in it is escaped.
fn path_of(location: &Location) -> String {
    let mut names = Vec::new();
    for component in location.path().components() {
        match component {
            Component::Normal(name) => names.push(name.to_string_lossy()),
            Component::ParentDir => _ = names.pop(),
            _ => {}
        }
    }
    format!("/{}", names.join("/"))
}

/// The location of something that the listing of `folder` has shown.
fn child_location(folder: &Location, child: &Status) -> Location {
    folder.join(child.path.rsplit('/').next().unwrap_or_default())
}

/// The first `limit` names in a folder. The listing of a file holds that file.
async fn list(client: Client, path: String, limit: usize) -> Result<Vec<Status>, Failure> {
    let mut listing = client
        .list_status_iter(&path, false)
        .into_stream()
        .take(limit);
    let mut listed = Vec::new();
    while let Some(status) = step(listing.try_next()).await? {
        listed.push(status);
    }
    Ok(listed)
}

impl Hdfs {
    /// Waits for a call about the path of a location.
    fn call<T, Answer>(
        &self,
        location: &Location,
        repeat: Repeat,
        call: impl Fn(Client, String) -> Answer + Send + Sync + 'static,
    ) -> Result<Result<T, Failure>>
    where
        T: Send + 'static,
        Answer: Future<Output = Result<T, Failure>> + Send,
    {
        let name_nodes = self.name_nodes.clone();
        let path = path_of(location);
        wait(async move {
            let with_path = |client| call(client, path.clone());
            name_nodes.call(repeat, with_path).await
        })
    }

    fn explain(&self, failure: &Failure, location: &Location) -> Error {
        failure.explain(&self.name_nodes.description, location)
    }

    /// The answer to a call about `location`, or `None` if nothing is there.
    fn unless_missing<T>(
        &self,
        answer: Result<T, Failure>,
        location: &Location,
    ) -> Result<Option<T>> {
        match answer {
            Ok(found) => Ok(Some(found)),
            Err(Failure::Missing) => Ok(None),
            Err(failure) => Err(self.explain(&failure, location)),
        }
    }

    fn ask_status(&self, location: &Location) -> Result<Result<Status, Failure>> {
        self.call(location, Repeat::Freely, |client, path| async move {
            step(client.get_file_info(&path)).await
        })
    }

    fn status(&self, location: &Location) -> Result<Option<Status>> {
        self.unless_missing(self.ask_status(location)?, location)
    }

    fn listing(&self, folder: &Location, limit: usize) -> Result<Option<Vec<Status>>> {
        let listed = self.call(folder, Repeat::Freely, move |client, path| {
            list(client, path, limit)
        })?;
        self.unless_missing(listed, folder)
    }
}

impl Store for Hdfs {
    fn tree(self: Arc<Self>, top: &Location) -> Result<Box<dyn Tree>> {
        // A new statement asks again whether its files may be read.
        self.open_files.forget_all();
        Ok(Box::new(FolderTree::new(self, top)?))
    }

    fn open(self: Arc<Self>, file: &FileStatus) -> Result<Handle> {
        let file = file.clone();
        Ok(Handle::remote(file.size, move |ranges| {
            self.fetch(&file, ranges)
        }))
    }

    fn modification_time(&self, file: &FileStatus) -> Result<SystemTime> {
        let status = self.status(&file.location)?;
        let status = status.ok_or_else(|| not_found(&file.location))?;
        Ok(UNIX_EPOCH + Duration::from_millis(status.modification_time))
    }

    fn try_is_folder(&self, folder: &Location) -> Result<bool> {
        match self.ask_status(folder)? {
            Ok(status) => Ok(status.isdir),
            Err(Failure::Missing | Failure::Denied(_)) => Ok(false),
            Err(failure) => Err(self.explain(&failure, folder)),
        }
    }

    fn first_files(&self, folder: &Location) -> Vec<Location> {
        let listed = self.listing(folder, NAMES_PER_CALL).ok().flatten();
        let files = listed.iter().flatten().filter(|status| !status.isdir);
        files.map(|file| child_location(folder, file)).collect()
    }

    fn qualified(&self, location: &Location) -> Location {
        match location.host() {
            Some("") => location.with_host(&self.host),
            _ => location.clone(),
        }
    }

    fn client(&self) -> Arc<dyn ObjectStore> {
        let silence = error!(
            "HDFS_REQUEST_FAILED",
            "The NameNode {} or a DataNode was silent for {} s.",
            self.name_nodes.description,
            MAX_SILENCE.as_secs()
        );
        Arc::new(LibraryClient {
            inner: Arc::new(HdfsObjectStore::new(self.name_nodes.last_active())),
            silence,
            renewable: None,
        })
    }

    fn explain_failure(
        &self,
        location: &Location,
        cause: &(dyn std::error::Error + 'static),
    ) -> Option<Error> {
        let of_library = causes(cause).find_map(|cause| cause.downcast_ref::<HdfsError>());
        let explained =
            of_library.map(|cause| self.explain(&Failure::from_library(cause), location));
        Error::wrapped_in(cause).or(explained)
    }
}

/// Shows the name alone, since the clients hold all of Hadoop's settings.
impl fmt::Debug for Hdfs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Hdfs").field(&self.host).finish()
    }
}
