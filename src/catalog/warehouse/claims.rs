//! Finds out which locations belong to tables, in this warehouse and in others.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use super::metastore::Metastore;
use crate::base::error::{Error, Result, bail};
use crate::catalog::Table;
use crate::storage::Location;
use crate::storage::local::real_path;
use crate::tables::TableId;
use crate::tables::commit::journal;
use crate::tables::commit::ownership::{Claim, METASTORE_FILE, real_name};

/// Gives a table's id and name, a location, whether that is a managed table's, and whether it is a
/// partition's. It picks them out of the JSON, which is far quicker than reading every record.
const LOCATIONS: &str = r#"
    SELECT id, database || '.' || name, definition ->> '$.body.files.location' AS location,
        definition ->> '$.body.files.managed', false FROM tables WHERE location <> ''
    UNION ALL
    SELECT tables.id, database || '.' || name, value ->> 'location' AS location, false, true
        FROM (SELECT * FROM tables WHERE instr(contents, '"location":"')) AS tables,
        json_each(contents, '$.partitions') WHERE location <> ''"#;

/// The claims of the tables and partitions of the warehouse in the folder `root`.
pub fn read_claims(metastore: &Connection, root: &Path) -> Result<Vec<Claim>> {
    let mut query = metastore.prepare_cached(LOCATIONS)?;
    let mut rows = query.query([])?;
    let mut claims = Vec::new();
    while let Some(row) = rows.next()? {
        let location = Location::from_stored(&row.get::<_, String>(2)?);
        let claim = Claim {
            table: Some(TableId(row.get(0)?)),
            table_name: row.get(1)?,
            is_managed: row.get(3)?,
            is_partition: row.get(4)?,
            ..Claim::default()
        };
        claims.extend(claim.on(&location.resolved(root)));
    }
    Ok(claims)
}

/// The claims of a warehouse as its companion sees them. Its tables' ids mean nothing there.
pub fn companion_claims(metastore: &Metastore) -> Result<Vec<Claim>> {
    let mut claims = metastore.read(|records| read_claims(records.connection, records.root))?;
    for claim in &mut claims {
        claim.table = None;
        claim.table_name = format!("{}.{}", metastore.catalog, claim.table_name);
    }
    Ok(claims)
}

fn read_other_warehouse(root: &Path) -> Result<Vec<Claim>> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY;
    let metastore = Connection::open_with_flags(root.join(METASTORE_FILE), flags)?;
    read_claims(&metastore, root)
}

/// The claims of the managed tables of the other warehouses that hold a folder. One that cannot be
/// read has none.
pub fn foreign_claims(real_folder: &Path, own_root: &Path) -> Vec<Claim> {
    let mut claims = Vec::new();
    for root in real_folder.ancestors() {
        if root == own_root || !root.join(METASTORE_FILE).is_file() {
            continue;
        }
        for claim in read_other_warehouse(root).unwrap_or_default() {
            if claim.is_managed {
                claims.push(Claim {
                    table: None,
                    table_name: format!("{} of the warehouse {}", claim.table_name, root.display()),
                    ..claim
                });
            }
        }
    }
    claims
}

/// Whether a real path is that of a warehouse's metastore, of one of SQLite's files beside that, or
/// of a journal.
fn is_warehouse_file(real: &Path, own_root: &Path) -> bool {
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    let is_metastore = name
        .strip_prefix(METASTORE_FILE)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
    let is_in_warehouse = real
        .parent()
        .is_some_and(|folder| folder == own_root || folder.join(METASTORE_FILE).exists());
    is_in_warehouse && (is_metastore || name.starts_with(journal::PREFIX))
}

/// Refuses a path for a file that the user asks for, if a warehouse or a managed table owns it.
pub fn check_output(path: &Path, metastore: &Metastore) -> Result<()> {
    let absolute = std::path::absolute(path).map_err(|cause| Error::writing(path, cause))?;
    let real = real_path(&absolute);
    let own_root = real_path(&metastore.root);

    let mut managed = metastore.read(|records| records.claims(|claim| claim.is_managed))?;
    managed.extend(foreign_claims(&real, &own_root));
    let owner = match managed.iter().find(|claim| real.starts_with(&claim.path)) {
        Some(claim) => format!("the table {}", claim.table_name),
        None if is_warehouse_file(&real, &own_root) => "a warehouse".to_owned(),
        None => return Ok(()),
    };
    bail!(
        "UNSUPPORTED_FEATURE.OVERLAPPING_LOCATIONS",
        "{} belongs to {owner}. Choose another file.",
        path.display()
    )
}

/// The claims of a temporary view or of a shared catalog's table, if it is defined over files.
fn claims_of(table: &Table) -> Vec<Claim> {
    let Some(storage) = table.storage().filter(|storage| !storage.has_no_data()) else {
        return Vec::new();
    };
    let claim = Claim {
        table_name: table.qualified_name(),
        ..Claim::default()
    };
    claim.on(&storage.location)
}

/// Refuses a folder that holds or lies in the location of a table or of one of the `others`,
/// or that holds a warehouse at its top or this warehouse anywhere.
pub fn check_directory<'a>(
    folder: &Location,
    others: impl Iterator<Item = &'a Table>,
    metastore: &Metastore,
) -> Result<()> {
    let real = real_name(folder);
    let own_root = real_path(&metastore.root);
    let mut claims = metastore.read(|records| records.claims(|_| true))?;
    claims.extend(others.flat_map(claims_of));
    let mut holds_warehouse = false;
    if !folder.is_remote() {
        claims.extend(foreign_claims(&real, &own_root));
        holds_warehouse = own_root.starts_with(&real) || real.join(METASTORE_FILE).exists();
    }

    let overlaps = |claim: &&Claim| claim.path.starts_with(&real) || real.starts_with(&claim.path);
    let owner = if holds_warehouse {
        "a warehouse".to_owned()
    } else if let Some(claim) = claims.iter().find(overlaps) {
        format!("the location of {}", claim.table_name)
    } else {
        return Ok(());
    };
    bail!(
        "UNSUPPORTED_FEATURE.OVERLAPPING_LOCATIONS",
        "{folder} overlaps {owner}, so it cannot be overwritten as a directory."
    )
}
