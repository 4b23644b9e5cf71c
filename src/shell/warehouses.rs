//! Decides which warehouses a command line opens: costql's own, and perhaps one of Spark's.
//!
//! Spark's may be named as an argument, by `--warehouse` or by `spark.sql.warehouse.dir`. It is
//! recognized by what it holds, and costql's own warehouse is never made in it.

use std::path::{Path, PathBuf};

use super::arguments::{may_be_folder, resolve_argument};
use super::flags::Flags;
use crate::Session;
use crate::base::error::{Result, bail};
use crate::base::settings::{SPARK_WAREHOUSE, Settings, WAREHOUSE_DIR};
use crate::catalog::{DEFAULT_CATALOG, FolderKind, kind_of_folder};
use crate::storage::Location;
use crate::storage::local::real_path;
use crate::tables::Sources;

pub const DEFAULT_WAREHOUSE: &str = "costql-warehouse";
/// The value of `--warehouse` for one that is not kept.
pub const IN_MEMORY: &str = ":memory:";

pub struct Warehouses {
    /// The folder of costql's own, unless that is not kept.
    own: Option<PathBuf>,
    spark: Option<Location>,
    /// Whether Spark's is an argument, which nothing else may override.
    is_argument: bool,
    /// Whether `spark.sql.warehouse.dir` is given, and is of use only to a metastore.
    ignores_warehouse_dir: bool,
    /// The other arguments, which are to be opened as tables.
    pub files: Vec<PathBuf>,
}

/// What an argument names. Whatever cannot be listed here is opened as a table, which says why not.
fn kind_of_argument(location: &Location, sources: &Sources) -> Result<FolderKind> {
    if !may_be_folder(location) {
        return Ok(FolderKind::Other);
    }
    match kind_of_folder(location, sources) {
        // A server that has failed is not waited for twice.
        Err(_) if !location.is_remote() => Ok(FolderKind::Other),
        kind => kind,
    }
}

/// The location, if it is local and surely holds a warehouse of Spark's.
fn if_sparks(location: Result<Location>, sources: &Sources) -> Option<Location> {
    let location = location.ok().filter(|location| !location.is_remote())?;
    let kind = kind_of_folder(&location, sources).ok()?;
    (kind == FolderKind::SparkWarehouse).then_some(location)
}

fn lies_in(path: &Path, folder: &Location) -> bool {
    match (std::path::absolute(path), folder.as_local()) {
        (Ok(path), Some(folder)) => real_path(&path).starts_with(real_path(folder)),
        _ => false,
    }
}

impl Warehouses {
    pub fn choose(flags: &Flags, settings: &Settings) -> Result<Warehouses> {
        let sources = Sources::default();
        sources.configure(settings);
        let mut chosen = Warehouses::of_arguments(flags, &sources)?;

        let is_kept = match &flags.warehouse {
            _ if flags.demo || !chosen.files.is_empty() => false,
            Some(folder) => folder.as_os_str() != IN_MEMORY,
            None => !chosen.is_argument,
        };
        if is_kept {
            let folder = flags.warehouse.clone().unwrap_or(DEFAULT_WAREHOUSE.into());
            chosen.own = Some(folder);
        }

        if is_kept
            && let Some(own) = &flags.warehouse
            && let Some(location) = if_sparks(resolve_argument(own), &sources)
        {
            chosen.add_sparks(location)?;
            chosen.own = Some(DEFAULT_WAREHOUSE.into());
        }
        if let Some(written) = flags.static_setting(WAREHOUSE_DIR)? {
            match if_sparks(Location::parse(&written), &sources) {
                Some(location) if chosen.spark.is_none() && !flags.demo => {
                    chosen.spark = Some(location)
                }
                _ => chosen.ignores_warehouse_dir = true,
            }
        }
        if let Some(spark) = &chosen.spark {
            chosen.own.take_if(|own| lies_in(own, spark));
        }
        Ok(chosen)
    }

    fn of_arguments(flags: &Flags, sources: &Sources) -> Result<Warehouses> {
        let mut chosen = Warehouses {
            own: None,
            spark: None,
            is_argument: false,
            ignores_warehouse_dir: false,
            files: Vec::new(),
        };
        for argument in &flags.tables {
            let location = resolve_argument(argument)?;
            match kind_of_argument(&location, sources)? {
                FolderKind::SparkWarehouse | FolderKind::FolderOfTables => {
                    chosen.add_sparks(location)?;
                    chosen.is_argument = true;
                }
                FolderKind::OwnWarehouse => bail!(
                    "DATA_SOURCE_NOT_FOUND",
                    "{location} is a warehouse of costql's. Open it with --warehouse."
                ),
                FolderKind::Other => chosen.files.push(argument.clone()),
            }
        }
        Ok(chosen)
    }

    fn add_sparks(&mut self, location: Location) -> Result<()> {
        if let Some(first) = self.spark.as_ref().filter(|first| **first != location) {
            bail!(
                "CANNOT_LOAD_CATALOG",
                "{first} and {location} are both warehouses of Spark's. Open one at a time."
            );
        }
        self.spark = Some(location);
        Ok(())
    }

    pub fn open_session(&self) -> Result<Session> {
        match &self.own {
            Some(folder) => Session::open(folder),
            None => Session::in_memory(),
        }
    }

    /// Gives a new session the settings that it starts with, and with them Spark's warehouse.
    pub fn configure(
        &self,
        session: &mut Session,
        mut settings: Settings,
        flags: &Flags,
    ) -> Result<()> {
        let state = &mut session.state;
        if let Some(written) = flags.static_setting(WAREHOUSE_DIR)? {
            settings.set_static(WAREHOUSE_DIR, &written);
        }
        state.apply_settings(settings.clone())?;
        if self.ignores_warehouse_dir && !state.resolver.catalog(DEFAULT_CATALOG)?.is_metastore() {
            flags.notify(format_args!("{WAREHOUSE_DIR} has no effect here."));
        }
        if let Some(spark) = &self.spark {
            let default = state.resolver.catalog(DEFAULT_CATALOG)?;
            if default.shared_address().is_none() {
                settings.set(SPARK_WAREHOUSE.name, &spark.to_string())?;
                state.apply_settings(settings.clone())?;
                if !self.is_argument {
                    flags.notify(self.summary().unwrap_or_default());
                }
            } else if self.is_argument {
                bail!(
                    "CANNOT_LOAD_CATALOG",
                    "Only one of {spark} and {} can be {DEFAULT_CATALOG}. Leave the other out.",
                    default.description()
                );
            }
        }
        state.initial_settings = state.settings.clone();
        Ok(())
    }

    /// What the prompt says first of a warehouse that is an argument.
    pub fn greeting(&self) -> Option<String> {
        self.summary().filter(|_| self.is_argument)
    }

    fn summary(&self) -> Option<String> {
        let kept = match &self.own {
            Some(folder) => format!("are kept in {}", folder.display()),
            None => "are not kept when you leave".to_owned(),
        };
        Some(format!(
            "{} is a warehouse of Spark's, and is only read. New tables and statistics {kept}.",
            self.spark.as_ref()?
        ))
    }
}
