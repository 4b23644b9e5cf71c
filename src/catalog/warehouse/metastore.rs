//! The metastore: one SQLite file in the warehouse, which is created at the first write.

use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::migration;
use super::records::Records;
use crate::base::error::{Error, ErrorClass, Result, bail, error};
use crate::base::test_hooks;
use crate::storage::local::create_folder;
use crate::tables::commit::ownership::METASTORE_FILE;

/// The version of the warehouse's format, which SQLite keeps as its `user_version`.
pub const FORMAT_VERSION: i64 = 2;
/// The `user_version` of a file in which no schema has been created.
const NO_SCHEMA: i64 = 0;
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

/// A new metastore starts as one of format 1, and is migrated like any other. SQLite stores this
/// text as it is.
const FIRST_SCHEMA: &str = "
    CREATE TABLE databases (name TEXT PRIMARY KEY, definition TEXT NOT NULL);
    CREATE TABLE tables (
        id INTEGER PRIMARY KEY AUTOINCREMENT, database TEXT NOT NULL, name TEXT NOT NULL, stamp INTEGER NOT NULL,
        definition TEXT NOT NULL, contents TEXT NOT NULL, statistics TEXT NOT NULL, UNIQUE (database, name));
    CREATE TABLE blobs (table_id INTEGER NOT NULL, name TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (table_id, name));
    CREATE TABLE garbage (path TEXT PRIMARY KEY, kept_folder TEXT NOT NULL);";

pub struct Metastore {
    /// The warehouse's folder.
    pub root: PathBuf,
    /// The name of the catalog that its tables are in.
    pub catalog: &'static str,
    /// The metastore of the session's other warehouse, whose tables' locations count as this one's
    /// do. It has a connection of its own, so that neither waits for the other's mutex.
    pub companion: OnceLock<Box<Metastore>>,
    /// `None` until the file has been found or created.
    connection: Mutex<Option<Connection>>,
    /// The format that it had when it was last read.
    last_version: AtomicI64,
}

/// What to do where there is no metastore yet.
#[derive(Clone, Copy, PartialEq)]
enum IfMissing {
    Create,
    Leave,
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        error!(ErrorClass::MetastoreError, "The metastore failed: {cause}.")
    }
}

fn format_version(connection: &Connection) -> Result<i64> {
    let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version > FORMAT_VERSION {
        bail!(
            ErrorClass::UnsupportedWarehouseVersion,
            "The warehouse has format version {version}, and this costql reads up to \
             {FORMAT_VERSION}. Upgrade costql."
        );
    }
    Ok(version)
}

fn create_schema(connection: &mut Connection) -> Result<()> {
    connection.pragma_update(None, "auto_vacuum", "FULL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have got there first.
    if format_version(&transaction)? == NO_SCHEMA {
        transaction.execute_batch(FIRST_SCHEMA)?;
        migration::upgrade_schema(&transaction)?;
    }
    Ok(transaction.commit()?)
}

impl Metastore {
    pub fn new(root: PathBuf, catalog: &'static str) -> Self {
        Self {
            root,
            catalog,
            companion: OnceLock::new(),
            connection: Mutex::default(),
            last_version: AtomicI64::new(NO_SCHEMA),
        }
    }

    /// Whether it was there when it was last read, in today's format, and may be written to. To
    /// answer, it waits for nobody.
    pub fn is_current_and_writable(&self) -> bool {
        let metadata = || self.root.join(METASTORE_FILE).metadata();
        self.last_version.load(Ordering::Relaxed) == FORMAT_VERSION
            && metadata().is_ok_and(|metadata| !metadata.permissions().readonly())
    }

    fn connect(&self, if_missing: IfMissing) -> Result<Option<Connection>> {
        let path = self.root.join(METASTORE_FILE);
        match if_missing {
            IfMissing::Create => create_folder(&self.root)?,
            IfMissing::Leave => {
                let exists = path.try_exists();
                if !exists.map_err(|cause| Error::reading(&self.root, cause))? {
                    return Ok(None);
                }
            }
        }

        let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
        let mut connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        let is_new = format_version(&connection)? == NO_SCHEMA;
        // SQLite commits by unlinking its journal, and only EXTRA syncs the folder after that.
        connection.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON")?;

        if is_new {
            match if_missing {
                IfMissing::Create => create_schema(&mut connection)?,
                IfMissing::Leave => return Ok(None),
            }
        }
        Ok(Some(connection))
    }

    /// Runs `work` on the connection, and names the file in any error that is the metastore's.
    fn with_connection<T>(
        &self,
        if_missing: IfMissing,
        work: impl FnOnce(Option<&mut Connection>) -> Result<T>,
    ) -> Result<T> {
        let name_file = |error: Error| {
            if !error.is(ErrorClass::MetastoreError)
                && !error.is(ErrorClass::UnsupportedWarehouseVersion)
            {
                return error;
            }
            let path = self.root.join(METASTORE_FILE);
            error.with_note(format_args!("It is {}.", path.display()))
        };

        let mut connection = self
            .connection
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if connection.is_none() {
            *connection = self.connect(if_missing).map_err(name_file)?;
        }
        work(connection.as_mut()).map_err(name_file)
    }

    /// Runs `work` while no write can commit. Gives the default where there is no metastore yet.
    pub fn read<T: Default>(&self, work: impl FnOnce(&Records) -> Result<T>) -> Result<T> {
        self.with_connection(IfMissing::Leave, |connection| {
            let Some(connection) = connection else {
                return Ok(T::default());
            };
            let transaction = connection.transaction()?;
            let version = format_version(&transaction)?;
            self.last_version.store(version, Ordering::Relaxed);
            work(&Records::new(&transaction, self, version))
        })
    }

    /// Like `read`, with the folders as the last commit left them: the moves of a writer that
    /// failed are undone first.
    pub fn read_settled<T: Default>(&self, work: impl Fn(&Records) -> Result<T>) -> Result<T> {
        loop {
            let mut has_failed_moves = false;
            let result = self.read(|records| {
                has_failed_moves = records.next_journal()?.exists();
                if has_failed_moves {
                    Ok(T::default())
                } else {
                    work(records)
                }
            })?;
            if !has_failed_moves {
                return Ok(result);
            }
            // Every write starts by undoing them.
            self.write(|_| Ok(()))?;
        }
    }

    /// Runs `work` as one transaction, with every reader and every other writer waiting.
    pub fn write<T>(&self, work: impl FnOnce(&Records) -> Result<T>) -> Result<T> {
        self.with_connection(IfMissing::Create, |connection| {
            let connection =
                connection.ok_or_else(|| Error::internal("The metastore was not created"))?;
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Exclusive)?;
            let version = format_version(&transaction)?;
            let mut records = Records::new(&transaction, self, version);

            records.last_journal()?.clear()?;
            // An undo counts as a move, for the sake of whoever was listing a folder meanwhile.
            records.has_moved.set(records.next_journal()?.undo()?);
            migration::migrate(&mut records)?;
            test_hooks::crash_point();

            let result = work(&records)?;
            if records.has_moved.get() {
                transaction.execute("UPDATE commits SET count = count + 1", [])?;
            }
            let has_erased = records.has_erased.get();
            test_hooks::crash_point();
            transaction.commit()?;
            test_hooks::crash_point();

            if has_erased {
                // Deleted rows are zeroed, but SQLite may have left copies where it moved rows
                // between pages.
                _ = connection.execute_batch("VACUUM");
            }
            Ok(result)
        })
    }
}
