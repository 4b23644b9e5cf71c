//! The name of a place where files lie: a local path, or a URL such as `s3://bucket/key`.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::store::Scheme;
use crate::base::error::{Error, Result, bail, error};

/// A file, a folder or a glob. Locations are compared and ordered name by name, as paths are.
///
/// A local one is absolute, except as a warehouse stores it: see [`Location::resolved`].
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// `None` for this machine.
    host: Option<Host>,
    /// The path on that host. A remote one starts with `/`.
    path: PathBuf,
}

/// The part of a URL that chooses a store.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Host {
    /// One of the names of a registered scheme.
    scheme: &'static str,
    /// The name of a bucket or a server. It is empty for the default server of HDFS.
    name: Arc<str>,
}

/// The lower-cased scheme of a written location and what follows its colon, if it has one.
fn split_scheme(written: &str) -> Option<(String, &str)> {
    let (scheme, rest) = written.split_once(':')?;
    // A single letter is a drive.
    let is_name = scheme.len() > 1 && scheme.chars().all(|letter| letter.is_ascii_alphanumeric());
    if scheme == "file" || (is_name && rest.starts_with('/')) {
        Some((scheme.to_ascii_lowercase(), rest))
    } else {
        None
    }
}

fn unknown_scheme(scheme: &str) -> Error {
    Error::unsupported(format_args!(
        "{scheme}: locations. It reads local files and {}",
        Scheme::titles()
    ))
}

impl Location {
    pub fn local(path: impl Into<PathBuf>) -> Location {
        Location {
            host: None,
            path: path.into(),
        }
    }

    /// The location `scheme://host/key`, or `None` if no store has that scheme.
    pub fn remote(scheme: &str, host: &str, key: &str) -> Option<Location> {
        let mut names = Scheme::named(scheme)?.names.iter();
        let host = Host {
            scheme: names.find(|name| **name == scheme)?,
            name: host.into(),
        };
        Some(Location {
            host: Some(host),
            path: format!("/{key}").into(),
        })
    }

    /// Parses a location as a statement writes it. A relative path starts in the current folder.
    pub fn parse(written: &str) -> Result<Location> {
        let path = match split_scheme(written) {
            None => written,
            Some((scheme, rest)) if scheme == "file" => rest.strip_prefix("//").unwrap_or(rest),
            Some((scheme, rest)) => return Location::parse_remote(&scheme, rest),
        };
        let absolute = std::path::absolute(path).map_err(|cause| {
            error!(
                "INVALID_EMPTY_LOCATION",
                "'{written}' is not a path: {cause}"
            )
        })?;
        Ok(Location::local(absolute.components().collect::<PathBuf>()))
    }

    fn parse_remote(scheme: &str, after_colon: &str) -> Result<Location> {
        let rest = after_colon.strip_prefix("//").unwrap_or(after_colon);
        let rest = rest.trim_end_matches('/');
        let (host, key) = rest.split_once('/').unwrap_or((rest, ""));

        let registered = Scheme::named(scheme).ok_or_else(|| unknown_scheme(scheme))?;
        (registered.check_host)(scheme, host)?;
        // A location is stored and shown.
        if key.contains("?sig=") || key.contains("&sig=") {
            bail!(
                "INVALID_LOCATION",
                "A location must not hold a shared access signature. That goes in \
                 fs.azure.sas.fixed.token."
            );
        }
        let location = Location::remote(scheme, host, key).ok_or_else(|| unknown_scheme(scheme))?;
        Ok(location.without_dots())
    }

    /// Parses a location for a `purpose` that only a local file can serve.
    pub fn parse_local(written: &str, purpose: &str) -> Result<PathBuf> {
        let location = Location::parse(written)?;
        match location.scheme() {
            Some(scheme) => Err(Error::unsupported(format_args!(
                "{purpose} in {}",
                scheme.title
            ))),
            None => Ok(location.path),
        }
    }

    /// Reads back the text that a location displays as.
    pub fn from_stored(text: &str) -> Location {
        if let Some((scheme, rest)) = text.split_once("://") {
            let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
            if let Some(location) = Location::remote(scheme, host, key) {
                return location;
            }
        }
        Location::local(text)
    }

    /// Makes a stored location absolute. A relative one starts in the warehouse's folder.
    pub fn resolved(&self, warehouse: &Path) -> Location {
        match self.as_local() {
            Some(path) => Location::local(warehouse.join(path).components().collect::<PathBuf>()),
            None => self.clone(),
        }
    }

    pub fn as_local(&self) -> Option<&Path> {
        match self.host {
            Some(_) => None,
            None => Some(&self.path),
        }
    }

    /// The path of a location that earlier checks have shown to be local.
    pub fn require_local(&self) -> Result<&Path> {
        self.as_local()
            .ok_or_else(|| Error::internal(format_args!("{self} is not a local path")))
    }

    pub fn is_remote(&self) -> bool {
        self.host.is_some()
    }

    /// Whether it names no place at all, like that of a table without data.
    pub fn is_empty(&self) -> bool {
        self.path.as_os_str().is_empty()
    }

    /// The kind of store that holds a remote location.
    pub fn scheme(&self) -> Option<&'static Scheme> {
        Scheme::named(self.host.as_ref()?.scheme)
    }

    /// The bucket or the server of a remote location.
    pub fn host(&self) -> Option<&str> {
        Some(&self.host.as_ref()?.name)
    }

    /// The path within its store. Only that of a local location may go to the file system.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path without its leading slash, as an object store names a file.
    pub fn key(&self) -> &str {
        let path = self.path.to_str().unwrap_or_default();
        path.strip_prefix('/').unwrap_or(path)
    }

    /// The last name of the path.
    pub fn name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    /// Another place on the same host.
    pub fn with_path(&self, path: impl Into<PathBuf>) -> Location {
        Location {
            host: self.host.clone(),
            path: path.into(),
        }
    }

    /// A remote location with `.`, `..` and doubled slashes resolved, as Hadoop resolves them.
    pub(super) fn without_dots(&self) -> Location {
        let mut names = Vec::new();
        for name in self.key().split('/') {
            match name {
                "" | "." => {}
                ".." => _ = names.pop(),
                name => names.push(name),
            }
        }
        self.with_path(format!("/{}", names.join("/")))
    }

    /// The same path on another host of the same scheme.
    pub(super) fn with_host(&self, name: &str) -> Location {
        let host = self.host.as_ref().map(|host| Host {
            scheme: host.scheme,
            name: name.into(),
        });
        Location {
            host,
            path: self.path.clone(),
        }
    }

    pub fn join(&self, relative: impl AsRef<Path>) -> Location {
        self.with_path(self.path.join(relative))
    }

    pub fn parent(&self) -> Option<Location> {
        Some(self.with_path(self.path.parent()?))
    }

    /// This location, and then each folder above it.
    pub fn ancestors(&self) -> impl Iterator<Item = Location> {
        self.path.ancestors().map(|path| self.with_path(path))
    }

    /// The path from `folder` to this location, if it lies there.
    pub fn strip_prefix(&self, folder: &Location) -> Option<&Path> {
        if self.host != folder.host {
            return None;
        }
        self.path.strip_prefix(&folder.path).ok()
    }

    pub fn starts_with(&self, folder: &Location) -> bool {
        self.strip_prefix(folder).is_some()
    }

    /// The location as Spark shows it, with `file:` before a local path.
    pub fn with_scheme(&self) -> String {
        match self.host {
            Some(_) => self.to_string(),
            None => format!("file:{self}"),
        }
    }

    /// The error for a failure to read what lies here.
    pub fn read_error(&self, cause: impl fmt::Display) -> Error {
        error!("FAILED_READ_FILE", "Cannot read {self}: {cause}")
    }

    /// The error for a failure to write or delete what lies here.
    pub fn write_error(&self, cause: impl fmt::Display) -> Error {
        error!("FAILED_WRITE_FILE", "Cannot write {self}: {cause}")
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(Host { scheme, name }) = &self.host else {
            return self.path.display().fmt(f);
        };
        match self.key() {
            "" => write!(f, "{scheme}://{name}"),
            key => write!(f, "{scheme}://{name}/{key}"),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_local() {
            Some(path) => path.fmt(f),
            None => write!(f, "{:?}", self.to_string()),
        }
    }
}

/// A location is stored as its text, so JSON refuses a path that is not UTF-8. A binary format,
/// such as the cluster's, carries the bytes of such a path.
impl Serialize for Location {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.as_local() {
            Some(path) if path.to_str().is_none() && !serializer.is_human_readable() => {
                path.as_os_str().serialize(serializer)
            }
            Some(path) => path.serialize(serializer),
            None => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Location {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Serialized {
            Text(String),
            Bytes(OsString),
        }

        if deserializer.is_human_readable() {
            return Ok(Location::from_stored(&String::deserialize(deserializer)?));
        }
        Ok(match Serialized::deserialize(deserializer)? {
            Serialized::Text(text) => Location::from_stored(&text),
            Serialized::Bytes(path) => Location::local(path),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(location: &Location) -> Location {
        let mut bytes = Vec::new();
        ciborium::into_writer(location, &mut bytes).unwrap();
        ciborium::from_reader(&bytes[..]).unwrap()
    }

    #[test]
    fn a_location_is_stored_as_its_text() {
        for text in ["s3://b", "s3a://b/x/y=1", "/tmp/s3://b", "db.db/t", ""] {
            let location = Location::from_stored(text);
            let json = serde_json::to_string(&location).unwrap();
            assert_eq!(json, format!("\"{text}\""));
            assert_eq!(serde_json::from_str::<Location>(&json).unwrap(), location);
            assert_eq!(sent(&location), location);
        }
    }

    #[test]
    fn a_remote_location_never_passes_for_a_local_one() {
        let remote = Location::parse("S3://b/x/y/").unwrap();
        assert_eq!(remote.as_local(), None);
        assert!(!remote.starts_with(&Location::local("/x")));

        let ancestors: Vec<_> = remote.ancestors().map(|above| above.to_string()).collect();
        assert_eq!(ancestors, ["s3://b/x/y", "s3://b/x", "s3://b"]);
    }

    #[cfg(unix)]
    #[test]
    fn a_path_that_is_not_utf8_can_be_sent() {
        use std::os::unix::ffi::OsStringExt;

        let location = Location::local(OsString::from_vec(b"/tmp/\xff".to_vec()));
        assert_eq!(sent(&location), location);
        assert!(serde_json::to_string(&location).is_err());
    }
}
