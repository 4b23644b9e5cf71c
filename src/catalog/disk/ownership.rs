//! Whose a file is, when locations overlap.
//!
//! Locations are compared with their symbolic links and `..` resolved. A managed table's folder and
//! a warehouse's own files are never an external table's to change. Otherwise a file belongs to the
//! innermost location around it, and tables with the same location share it.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use rusqlite::{Connection, OpenFlags};

use crate::catalog::Table;
use crate::catalog::records::Records;
use crate::catalog::store::FILE_NAME;
use crate::error::{Error, Result, error};
use crate::files::listing::before_pattern;
use crate::files::location;

/// The location of a table, or of one of its partitions.
pub struct Claim {
    /// 0 for a table of another warehouse.
    table: i64,
    name: String,
    pub path: PathBuf,
    is_managed: bool,
    is_partition: bool,
}

/// A table's folder, and the claims of others on the files there.
pub struct Territory {
    table: i64,
    name: String,
    is_managed: bool,
    /// As the table's files spell it.
    pub folder: PathBuf,
    real_folder: PathBuf,
    claims: Vec<Claim>,
    /// Folders that are known to be neither a link nor a warehouse.
    plain: HashSet<PathBuf>,
}

/// Without symbolic links and `..`, as far as the path exists.
pub fn real_path(path: &Path) -> PathBuf {
    let resolved = |start: &Path| Some((start.canonicalize().ok()?, path.strip_prefix(start).ok()?));
    let (mut real, rest) = path.ancestors().find_map(resolved).unwrap_or((PathBuf::new(), path));
    for part in rest.components() {
        match part {
            Component::ParentDir => _ = real.pop(),
            part => real.push(part),
        }
    }
    real
}

/// A glob claims the folder above its first pattern. A name that exists is no pattern.
fn before_glob(location: &Path) -> &Path {
    let is_pattern =
        |path: &Path| !path.exists() && path.file_name().is_some_and(|name| before_pattern(name.as_ref()) != name);
    location.ancestors().filter(|path| is_pattern(path)).last().and_then(Path::parent).unwrap_or(location)
}

fn claims_in(metastore: &Connection, root: &Path) -> Result<Vec<Claim>> {
    let mut query = metastore.prepare_cached(
        r#"SELECT id, database || '.' || name, definition ->> '$.body.files.location' AS location,
            definition ->> '$.body.files.managed', false FROM tables WHERE location <> ''
        UNION ALL
        SELECT tables.id, database || '.' || name, value ->> 'location' AS location, false, true
            FROM (SELECT * FROM tables WHERE instr(contents, '"location":"')) AS tables,
            json_each(contents, '$.partitions') WHERE location <> ''"#,
    )?;
    let mut rows = query.query([])?;
    let mut claims = Vec::new();
    while let Some(row) = rows.next()? {
        let location = PathBuf::from(row.get::<_, String>(2)?);
        if location::in_s3(&location).is_none() {
            claims.push(Claim {
                table: row.get(0)?,
                name: row.get(1)?,
                path: real_path(before_glob(&root.join(location))),
                is_managed: row.get(3)?,
                is_partition: row.get(4)?,
            });
        }
    }
    Ok(claims)
}

/// The managed tables of the other warehouses that hold a folder.
fn foreign_claims(real_folder: &Path, own_root: &Path) -> Vec<Claim> {
    let managed = |root: &Path| {
        let metastore = Connection::open_with_flags(root.join(FILE_NAME), OpenFlags::SQLITE_OPEN_READ_ONLY).ok()?;
        let claims = claims_in(&metastore, root).ok()?.into_iter().filter(|claim| claim.is_managed);
        let name = |claim: &Claim| format!("{} of the warehouse {}", claim.name, root.display());
        Some(claims.map(|claim| Claim { table: 0, name: name(&claim), ..claim }).collect::<Vec<_>>())
    };
    let roots = real_folder.ancestors().filter(|root| *root != own_root && root.join(FILE_NAME).is_file());
    roots.filter_map(managed).flatten().collect()
}

impl Records<'_> {
    pub(in crate::catalog) fn claims(&self) -> Result<Vec<Claim>> {
        claims_in(self.connection, self.root)
    }
}

impl Territory {
    pub fn of(table: &Table, records: &Records) -> Result<Territory> {
        let storage = table.require_storage()?;
        let folder = records.root.join(&storage.location);
        let real_folder = real_path(&folder);
        let mut claims = records.claims()?;
        claims.retain(|claim| claim.table != table.id || claim.is_partition);
        if storage.managed {
            // One managed folder is in another only by way of a link, and links are never deleted through.
            claims.retain(|claim| !claim.is_managed);
        } else {
            claims.extend(foreign_claims(&real_folder, &real_path(records.root)));
        }
        Ok(Territory {
            table: table.id,
            name: table.qualified_name(),
            is_managed: storage.managed,
            folder,
            real_folder,
            claims,
            plain: HashSet::new(),
        })
    }

    fn refusal(&self, path: &Path, owner: impl std::fmt::Display) -> Error {
        error!(
            "UNSUPPORTED_FEATURE.OVERLAPPING_LOCATIONS",
            "{} belongs to {owner}, so it cannot be changed through {}. Give each a folder of its own.",
            path.display(),
            self.name
        )
    }

    fn refuse_claimed(&self, path: &Path, real: &Path, counts: impl Fn(&Claim) -> bool) -> Result<()> {
        match self.claims.iter().find(|claim| real.starts_with(&claim.path) && counts(claim)) {
            Some(claim) if claim.is_partition => Err(self.refusal(path, format_args!("a partition of {}", claim.name))),
            Some(claim) => Err(self.refusal(path, format_args!("the table {}", claim.name))),
            None => Ok(()),
        }
    }

    /// The outermost symbolic link between the table's folder and a file. The location of an
    /// external table may itself be one, since its user chose that.
    fn link_above(&mut self, file: &Path) -> Result<Option<PathBuf>> {
        let folders: Vec<&Path> =
            file.ancestors().skip(1).take_while(|above| above.starts_with(&self.folder)).collect();
        for folder in folders.into_iter().rev() {
            if self.plain.contains(folder) {
                continue;
            }
            if folder.is_symlink() && (self.is_managed || folder != self.folder) {
                return Ok(Some(folder.to_owned()));
            }
            if folder.join(FILE_NAME).exists() {
                return Err(self.refusal(folder, "a warehouse"));
            }
            self.plain.insert(folder.to_owned());
        }
        Ok(None)
    }

    /// Where a file or a link in the table's folder is, without following it.
    fn real_entry(&self, path: &Path) -> Result<PathBuf> {
        let inside = path.strip_prefix(&self.folder).map_err(|_| self.refusal(path, "another folder"))?;
        Ok(self.real_folder.join(inside))
    }

    /// Refuses a file that is not the table's to delete. For one that lies behind a symbolic link,
    /// gives the link, which is all that may go.
    pub fn check_removal(&mut self, file: &Path) -> Result<Option<PathBuf>> {
        let link = self.link_above(file)?;
        let removed = link.as_deref().unwrap_or(file);
        let is_inner = |claim: &Claim| claim.path != self.real_folder && claim.path.starts_with(&self.real_folder);
        if removed != self.folder {
            self.refuse_claimed(removed, &self.real_entry(removed)?, |claim| claim.is_managed || is_inner(claim))?;
        }
        Ok(link)
    }

    /// Refuses a folder in which a new file would pass for another table's or partition's.
    pub fn check_addition(&self, folder: &Path) -> Result<()> {
        let real = real_path(folder);
        if real.join(FILE_NAME).exists() {
            return Err(self.refusal(folder, "a warehouse"));
        }
        self.refuse_claimed(folder, &real, |claim| claim.is_managed || claim.table == self.table)
    }

    /// Whether another table is located in this one's folder, and reads the file.
    pub fn is_shared(&self, file: &Path) -> bool {
        let Ok(real) = self.real_entry(file) else { return true };
        self.claims.iter().any(|claim| claim.path.starts_with(&self.real_folder) && real.starts_with(&claim.path))
    }
}
