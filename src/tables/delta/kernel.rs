//! Calls to Delta Kernel, and the errors that they become.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, LargeStringArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::scan::state::{DvInfo, ScanFile};
use delta_kernel::{Engine, KernelError, KernelResult, Snapshot, SnapshotRef};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use itertools::izip;
use object_store::path::Path as Key;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::base::error::{Error, ErrorClass, Result, bail, error};
use crate::formats::DataFile;
use crate::storage::runtime::{runtime, wait};
use crate::storage::{Location, Store};
use crate::tables::Sources;

/// The kernel, set up for one table.
#[derive(Clone)]
pub struct DeltaKernel {
    location: Location,
    url: Url,
    store: Arc<dyn Store>,
    engine: Arc<dyn Engine>,
}

/// A file that the log has added.
pub struct AddedFile {
    pub file: ScanFile,
    /// Its statistics, as JSON.
    pub statistics: Option<String>,
    /// What tells its deletion vector from any other.
    pub vector_name: Option<String>,
}

/// The URL of a folder, with the slash at its end that the kernel needs.
fn folder_url(folder: &Location) -> Option<Url> {
    let Some(scheme) = folder.scheme() else {
        return Url::from_directory_path(folder.path()).ok();
    };
    let mut url = Url::parse(&format!("{}://{}", scheme.names[0], folder.host()?)).ok()?;
    let names = folder.key().split('/').filter(|name| !name.is_empty());
    url.path_segments_mut().ok()?.extend(names).push("");
    Some(url)
}

fn to_strings(array: &ArrayRef) -> KernelResult<LargeStringArray> {
    Ok(cast(array, &DataType::LargeUtf8)?.as_string().clone())
}

impl DeltaKernel {
    pub fn new(location: &Location, sources: &Sources) -> Result<DeltaKernel> {
        let store = sources.store(location)?;
        let url = folder_url(location)
            .ok_or_else(|| location.read_error("it cannot be written as a URL"))?;
        let executor = TokioMultiThreadExecutor::new(runtime()?.handle().clone());
        let engine = DefaultEngineBuilder::new(store.client())
            .with_task_executor(Arc::new(executor))
            .build();
        Ok(DeltaKernel {
            location: location.clone(),
            url,
            store,
            engine: Arc::new(engine),
        })
    }

    /// The kernel blocks, so it runs on a thread that an interrupted statement can leave behind.
    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&DeltaKernel) -> KernelResult<T> + Send + 'static,
    ) -> Result<T> {
        let kernel = self.clone();
        match wait(runtime()?.spawn_blocking(move || work(&kernel)))? {
            Ok(result) => result.map_err(|cause| self.explain(cause)),
            Err(_) => Err(self.invalid_log("the kernel stopped on it")),
        }
    }

    pub fn invalid_log(&self, cause: impl std::fmt::Display) -> Error {
        error!(
            ErrorClass::DeltaInvalidLog,
            "The log of the Delta table {} cannot be read: {cause}", self.location
        )
    }

    pub fn explain(&self, cause: KernelError) -> Error {
        match cause {
            KernelError::Backtraced { source, .. } => self.explain(*source),
            KernelError::MaxCatalogVersion(_) => error!(
                "UNSUPPORTED_FEATURE.DELTA_TABLE_FEATURE",
                "costql cannot read the Delta table {}: it is catalog-managed (catalogManaged), so \
                 its catalog owns commits that its log may lack.",
                self.location
            ),
            KernelError::Unsupported(what) => error!(
                "UNSUPPORTED_FEATURE.DELTA_TABLE_FEATURE",
                "costql cannot read the Delta table {}: {what}.", self.location
            ),
            // This variant does not give its cause as its source.
            KernelError::ObjectStore(cause) => self.explain_failure(&cause),
            cause => self.explain_failure(&cause),
        }
    }

    fn explain_failure(&self, cause: &(dyn std::error::Error + 'static)) -> Error {
        let explained = self.store.explain_failure(&self.location, cause);
        explained.unwrap_or_else(|| self.invalid_log(cause))
    }

    fn build_snapshot(&self, version: Option<u64>) -> Result<SnapshotRef> {
        self.call(move |kernel| {
            let mut builder = Snapshot::builder_for(kernel.url.as_str());
            if let Some(version) = version {
                builder = builder.at_version(version);
            }
            builder.build(&*kernel.engine)
        })
    }

    /// The table at a version, or at its latest.
    pub fn snapshot(&self, version: Option<u64>) -> Result<SnapshotRef> {
        let built = self.build_snapshot(version);
        if let Some(version) = version
            && let Err(error) = &built
            && error.is(ErrorClass::DeltaInvalidLog)
        {
            // If the latest version can be read, the log is sound and merely lacks this one.
            let latest = self.build_snapshot(None)?.version();
            let reason = if version > latest {
                ""
            } else {
                " Its part of the log may have been cleaned up."
            };
            bail!(
                "DELTA_VERSION_NOT_FOUND",
                "The Delta table {} has no version {version}.{reason} The latest is {latest}.",
                self.location
            );
        }
        built
    }

    /// The files of a snapshot, in the order in which they were written.
    pub fn added_files(&self, snapshot: SnapshotRef) -> Result<Vec<AddedFile>> {
        self.call(move |kernel| kernel.scan_log(snapshot))
    }

    fn scan_log(&self, snapshot: SnapshotRef) -> KernelResult<Vec<AddedFile>> {
        let scan = snapshot.scan_builder().without_row_transforms().build()?;
        let mut added = Vec::new();
        for metadata in scan.scan_metadata(&*self.engine)? {
            let metadata = metadata?;
            let files = metadata.visit_scan_files(Vec::new(), |files, file| files.push(file))?;

            // The visitor passes on neither the statistics nor the name of the deletion vector.
            let selected = metadata.scan_files.apply_selection_vector()?;
            let batch: RecordBatch = ArrowEngineData::try_from_engine_data(selected)?.into();
            let paths = to_strings(&batch["path"])?;
            let statistics = to_strings(&batch["stats"])?;
            let vector_names = to_strings(&batch["deletionVector"].as_struct()["pathOrInlineDv"])?;
            let by_path: HashMap<_, _> = izip!(&paths, &statistics, &vector_names)
                .filter_map(|(path, statistics, name)| Some((path?, (statistics, name))))
                .collect();

            for file in files {
                let (statistics, name) = by_path.get(&*file.path).copied().unwrap_or_default();
                added.push(AddedFile {
                    file,
                    statistics: statistics.map(str::to_owned),
                    vector_name: name.map(str::to_owned),
                });
            }
        }
        added.sort_by(|left, right| {
            let by_time = left
                .file
                .modification_time
                .cmp(&right.file.modification_time);
            by_time.then_with(|| left.file.path.cmp(&right.file.path))
        });
        Ok(added)
    }

    /// The indexes of the rows that a deletion vector deletes, in order.
    pub fn deleted_rows(&self, vector: DvInfo) -> Result<Vec<u64>> {
        let rows = self.call(move |kernel| vector.get_row_indexes(&*kernel.engine, &kernel.url))?;
        Ok(rows.unwrap_or_default())
    }

    /// The file at a `path` of the log. That is a URL, which in a shallow clone leads out of the
    /// table's folder.
    pub fn data_file(&self, path: &str, size: u64, sources: &Sources) -> Result<DataFile> {
        let url = self
            .url
            .join(path)
            .map_err(|cause| self.invalid_log(format_args!("{path} is no path: {cause}")))?;
        if url.scheme() == "file" && !self.location.is_remote() {
            let local = url
                .to_file_path()
                .map_err(|()| self.invalid_log(format_args!("{path} is no local path")))?;
            return Ok(DataFile::new(Location::local(local), size));
        }

        let decoded = percent_decode_str(url.path()).decode_utf8_lossy();
        let key = decoded.strip_prefix('/').unwrap_or(&decoded);
        let Some(location) = Location::remote(url.scheme(), url.authority(), key) else {
            return Err(Error::unsupported(format_args!(
                "the Delta table {}, whose log names a {}: file",
                self.location,
                url.scheme()
            )));
        };
        if let (Some(scheme), Some(host)) = (location.scheme(), location.host()) {
            (scheme.check_host)(url.scheme(), host)?;
        }
        let store = sources.store(&location)?;
        Key::parse(&decoded).map_err(|cause| location.read_error(cause))?;
        Ok(DataFile {
            store,
            ..DataFile::new(location, size)
        })
    }
}
