//! Whose a file is, when locations overlap.
//!
//! Locations are compared with their symbolic links and `..` resolved. A managed table's folder and
//! a warehouse's own files are never an external table's to change. Otherwise a file belongs to the
//! innermost location around it, and tables with the same location share it.
//!
//! A remote location is compared as a path too, which is its URL. That is never absolute, so it
//! overlaps no local one.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::Ledger;
use crate::base::error::{Error, Result, error};
use crate::storage::Location;
use crate::storage::listing::{before_pattern, is_pattern};
use crate::storage::local::real_path;
use crate::tables::guards::refuse_writing;
use crate::tables::{FileTable, TableId};

/// The file that makes a folder a warehouse.
pub const METASTORE_FILE: &str = "metastore.sqlite";

/// A local location's path, or a remote one's URL in the one spelling that its scheme prefers.
pub fn name_of(location: &Location) -> PathBuf {
    let (Some(scheme), Some(host)) = (location.scheme(), location.host()) else {
        return location.path().to_owned();
    };
    let host = (scheme.usual_host)(host);
    format!("{}://{host}/{}", scheme.names[0], location.key()).into()
}

/// The name by which two locations are compared.
pub fn real_name(location: &Location) -> PathBuf {
    location
        .as_local()
        .map_or_else(|| name_of(location), real_path)
}

/// The location of a table or of one of its partitions, or a symbolic link on the way there.
#[derive(Clone, Default)]
pub struct Claim {
    /// `None` for a table of another warehouse.
    pub table: Option<TableId>,
    pub table_name: String,
    pub path: PathBuf,
    pub is_managed: bool,
    pub is_partition: bool,
}

impl Claim {
    /// Whether it is the claim of `table`. One that is about to be created has no id, and no claim.
    fn is_of(&self, table: Option<TableId>) -> bool {
        table.is_some() && self.table == table
    }

    /// Makes it the claims on the real paths that a location needs: each link on the way, and then
    /// the place that it leads to.
    pub fn on(self, location: &Location) -> Vec<Claim> {
        let Some(path) = location.as_local() else {
            let path = name_of(&before_pattern(location));
            return vec![Claim { path, ..self }];
        };
        let written = before_glob(path);
        let real = real_path(written);
        let mut paths = if real == written {
            Vec::new()
        } else {
            links_on(written)
        };
        paths.push(real);

        let claim_on = |path| Claim {
            path,
            ..self.clone()
        };
        paths.into_iter().map(claim_on).collect()
    }
}

/// Where each symbolic link lies that a path leads through, also by way of another link.
fn links_on(path: &Path) -> Vec<PathBuf> {
    let mut links = Vec::new();
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        for entry in path.ancestors() {
            if let Ok(target) = entry.read_link()
                && let Some(folder) = entry.parent()
                && let Some(name) = entry.file_name()
            {
                let link = real_path(folder).join(name);
                if !links.contains(&link) {
                    links.push(link);
                    pending.push(folder.join(target));
                }
            }
        }
    }
    links
}

/// A glob claims the folder above its first pattern. A name that exists is no pattern.
fn before_glob(location: &Path) -> &Path {
    let ends_in_pattern = |path: &&Path| {
        let name = path.file_name().unwrap_or_default();
        name.to_str().is_none_or(is_pattern) && !path.exists()
    };
    let first_pattern = location.ancestors().filter(ends_in_pattern).last();
    first_pattern.and_then(Path::parent).unwrap_or(location)
}

/// A table's folder, and the claims of others on the files there.
pub(in crate::tables) struct Territory {
    /// `None` for a table that is about to be created.
    table: Option<TableId>,
    table_name: String,
    is_managed: bool,
    /// A remote folder has no links and no warehouses, and is searched for logs before the commit.
    is_local: bool,
    /// The folder as the paths of the table's files have it.
    pub folder: PathBuf,
    real_folder: PathBuf,
    claims: Vec<Claim>,
    /// Folders that are known to be neither a link nor a warehouse.
    plain_folders: HashSet<PathBuf>,
}

impl Territory {
    pub fn new(table: &FileTable, ledger: &dyn Ledger) -> Result<Territory> {
        let real_folder = real_name(&table.location);
        let is_local = !table.location.is_remote();
        let is_managed = table.storage.managed;

        let mut claims = ledger.claims(&|claim| {
            let is_own_folder = claim.is_of(table.id) && !claim.is_partition;
            // One managed folder is in another only by way of a link, and nothing is ever deleted
            // through a link.
            let are_both_managed = is_managed && claim.is_managed;
            !is_own_folder && !are_both_managed
        })?;
        if is_local && !is_managed {
            claims.extend(ledger.foreign_claims(&real_folder));
        }

        Ok(Territory {
            table: table.id,
            table_name: table.qualified_name.clone(),
            is_managed,
            is_local,
            folder: name_of(&table.location),
            real_folder,
            claims,
            plain_folders: HashSet::new(),
        })
    }

    fn refusal(&self, path: &Path, owner: &str) -> Error {
        error!(
            "UNSUPPORTED_FEATURE.OVERLAPPING_LOCATIONS",
            "{} belongs to {owner}, so it cannot be changed through {}. Give each a folder of its \
             own.",
            path.display(),
            self.table_name
        )
    }

    /// Refuses `path` if a claim that `counts` covers its `real` form.
    fn refuse_claimed(
        &self,
        path: &Path,
        real: &Path,
        counts: impl Fn(&Claim) -> bool,
    ) -> Result<()> {
        let mut claims = self.claims.iter();
        let Some(claim) = claims.find(|claim| real.starts_with(&claim.path) && counts(claim))
        else {
            return Ok(());
        };
        let owner = if claim.is_partition {
            format!("a partition of {}", claim.table_name)
        } else {
            format!("the table {}", claim.table_name)
        };
        Err(self.refusal(path, &owner))
    }

    /// The outermost symbolic link between the table's folder and a file. The location of an
    /// external table does not count as one, since its user chose that.
    fn link_above(&mut self, file: &Path) -> Result<Option<PathBuf>> {
        if !self.is_local {
            return Ok(None);
        }
        let folders: Vec<&Path> = file
            .ancestors()
            .skip(1)
            .take_while(|above| above.starts_with(&self.folder))
            .collect();
        for folder in folders.into_iter().rev() {
            if self.plain_folders.contains(folder) {
                continue;
            }
            if folder.is_symlink() && (self.is_managed || folder != self.folder) {
                return Ok(Some(folder.to_owned()));
            }
            if folder.join(METASTORE_FILE).exists() {
                return Err(self.refusal(folder, "a warehouse"));
            }
            self.plain_folders.insert(folder.to_owned());
        }
        Ok(None)
    }

    /// Where a file or a link in the table's folder really is, without following it.
    pub fn real_entry(&self, path: &Path) -> Result<PathBuf> {
        let inside = path
            .strip_prefix(&self.folder)
            .map_err(|_| self.refusal(path, "another folder"))?;
        Ok(self.real_folder.join(inside))
    }

    /// Refuses a file that is not the table's to delete. For one that lies behind a symbolic link,
    /// it returns the link, which is all that may go.
    pub fn check_removal(&mut self, file: &Path) -> Result<Option<PathBuf>> {
        let link = self.link_above(file)?;
        let removed = link.as_deref().unwrap_or(file);
        if removed != self.folder {
            let counts = |claim: &Claim| {
                let is_inner =
                    claim.path != self.real_folder && claim.path.starts_with(&self.real_folder);
                claim.is_managed || is_inner
            };
            self.refuse_claimed(removed, &self.real_entry(removed)?, counts)?;
        }
        Ok(link)
    }

    /// Refuses a folder whose files another engine's log lists.
    pub fn refuse_logged(&self, folder: &Path) -> Result<()> {
        refuse_writing(folder, self.is_managed.then_some(&*self.folder))
    }

    /// Refuses a folder in which a new file would pass for another table's or partition's.
    pub fn check_addition(&self, folder: &Path) -> Result<()> {
        let counts = |claim: &Claim| claim.is_managed || claim.is_of(self.table);
        if !self.is_local {
            return self.refuse_claimed(folder, folder, counts);
        }
        self.refuse_logged(folder)?;
        let real = real_path(folder);
        if real.join(METASTORE_FILE).exists() {
            return Err(self.refusal(folder, "a warehouse"));
        }
        self.refuse_claimed(folder, &real, counts)
    }

    /// The warehouse's other tables whose locations hold any of these real paths.
    pub fn tables_around(&self, files: &HashSet<PathBuf>) -> BTreeSet<TableId> {
        let around: HashSet<&Path> = files.iter().flat_map(|file| file.ancestors()).collect();
        self.claims
            .iter()
            .filter(|claim| claim.table != self.table && around.contains(&*claim.path))
            .filter_map(|claim| claim.table)
            .collect()
    }

    /// Whether another table is located in this one's folder, and reads the file.
    pub fn is_shared(&self, file: &Path) -> bool {
        let Ok(real) = self.real_entry(file) else {
            return true;
        };
        self.claims
            .iter()
            .any(|claim| claim.path.starts_with(&self.real_folder) && real.starts_with(&claim.path))
    }
}
