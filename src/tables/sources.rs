//! A session's way to the files of tables: its stores, and the logs that it has read.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::Storage;
use crate::base::error::Result;
use crate::base::schema::ColumnDefinition;
use crate::base::settings::{Settings, TimeParser};
use crate::base::types::time::Zone;
use crate::formats::{DataFile, Options};
use crate::functions::records::values::TIME_PARSER;
use crate::storage::commit::RemoteCommit;
use crate::storage::vended::VendedCredentials;
use crate::storage::{Location, Store, StoreSettings, Stores};

/// The most files that all kept logs have together. A larger log is kept alone.
const MAX_KEPT_FILES: usize = 200_000;

#[derive(Default)]
pub struct Sources {
    state: Mutex<State>,
    remote_commit: RemoteCommit,
}

#[derive(Clone)]
struct State {
    stores: Arc<Stores>,
    session_zone: Zone,
    time_parser: TimeParser,
    /// By the table's location and the version that was asked for.
    logs: Cache<(Location, Option<u64>), KeptLog>,
}

/// A table as its log has it at one version.
pub(super) struct LoggedTable {
    /// The data columns, then the partition columns.
    pub columns: Vec<ColumnDefinition>,
    /// It has no options.
    pub storage: Storage,
    /// In the order in which they were written.
    pub files: Vec<DataFile>,
}

#[derive(Clone)]
struct KeptLog {
    stamp: u64,
    table: Arc<LoggedTable>,
}

impl State {
    fn new(stores: Stores) -> State {
        let logs = Cache::builder()
            .max_capacity(MAX_KEPT_FILES as u64)
            .weigher(|_, log: &KeptLog| log.table.files.len().clamp(1, MAX_KEPT_FILES) as u32)
            .eviction_policy(EvictionPolicy::lru())
            .build();
        State {
            stores: Arc::new(stores),
            session_zone: Zone::default(),
            time_parser: TimeParser::Corrected,
            logs,
        }
    }

    fn use_settings(&mut self, settings: &StoreSettings) {
        if self.stores.settings() != settings {
            let vended = self.stores.vended().cloned();
            *self = State::new(Stores::new(settings.clone(), vended));
        }
    }
}

impl Default for State {
    fn default() -> State {
        State::new(Stores::default())
    }
}

impl Sources {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes on a session's settings, and forgets all that was reached under other credentials.
    pub fn configure(&self, settings: &Settings) {
        let mut state = self.state();
        state.use_settings(&StoreSettings::of_session(settings));
        state.session_zone = settings.zone();
        state.time_parser = settings.semantics().time_parser;
    }

    /// A way to one table's files, which has this one's endpoints and none of its keys. It shares no
    /// connection and no log with any other.
    pub fn with_credentials(&self, credentials: Arc<VendedCredentials>) -> Sources {
        let stores = Stores::new(StoreSettings::default(), Some(credentials));
        let sources = Sources {
            state: Mutex::new(State::new(stores)),
            remote_commit: RemoteCommit::default(),
        };
        sources.follow(self);
        sources
    }

    /// Takes on the settings that the session's sources have now.
    pub fn follow(&self, session: &Sources) {
        let leader = session.state().clone();
        let mut state = self.state();
        state.use_settings(leader.stores.settings());
        state.session_zone = leader.session_zone;
        state.time_parser = leader.time_parser;
    }

    /// A storage as this session reads it. The settings that change how files are read become
    /// options, and so reach the workers.
    pub fn as_read(&self, storage: &Storage) -> Storage {
        let mut storage = storage.clone();
        let has_own = storage
            .options
            .keys()
            .any(|key| key.eq_ignore_ascii_case(TIME_PARSER));
        if self.state().time_parser == TimeParser::Legacy
            && storage.file_format().takes_option(TIME_PARSER)
            && !has_own
        {
            storage
                .options
                .insert(TIME_PARSER.to_owned(), "LEGACY".to_owned());
        }
        storage
    }

    /// The zone of the times in a table's partition values.
    pub fn folder_zone(&self, options: &Options) -> Zone {
        options.folder_zone.unwrap_or(self.state().session_zone)
    }

    /// The store that holds a location.
    pub fn store(&self, location: &Location) -> Result<Arc<dyn Store>> {
        let stores = self.state().stores.clone();
        stores.get(location)
    }

    /// What the session's next transaction changes in remote stores.
    pub fn remote_commit(&self) -> &RemoteCommit {
        &self.remote_commit
    }

    /// A location as it is to be stored: `hdfs:///path` gets the name of the default server.
    pub fn qualified(&self, location: Location) -> Result<Location> {
        if location.host() != Some("") {
            return Ok(location);
        }
        Ok(self.store(&location)?.qualified(&location))
    }

    /// A table with a log, which is `read` only if it was not kept. `stamp` must change with any
    /// file of the log.
    pub(super) fn logged_table(
        &self,
        location: &Location,
        version: Option<u64>,
        stamp: u64,
        read: impl FnOnce() -> Result<LoggedTable>,
    ) -> Result<Arc<LoggedTable>> {
        let logs = self.state().logs.clone();
        let key = (location.clone(), version);
        if let Some(kept) = logs.get(&key)
            && kept.stamp == stamp
        {
            return Ok(kept.table);
        }

        let table = Arc::new(read()?);
        let kept = KeptLog {
            stamp,
            table: table.clone(),
        };
        logs.insert(key, kept);
        // The cache would otherwise put off its evictions, and logs are large.
        logs.run_pending_tasks();
        Ok(table)
    }
}
