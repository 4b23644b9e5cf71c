//! A query as a worker is sent it: the physical plan, with the tables and the files of its scans.
//! A worker has no catalog, and opens each file with its own credentials.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::catalog::{Snapshot, TableName, TableSource};
use crate::expr::Column;
use crate::formats::{DataFile, Defaults};
use crate::plan::Scan;
use crate::plan::physical::PhysicalQuery;
use crate::tables::{FileTable, Sources};

#[derive(Serialize, Deserialize)]
pub struct SentQuery {
    plan: PhysicalQuery,
    /// One for each of the plan's scans.
    scans: Vec<SentScan>,
}

#[derive(Serialize, Deserialize)]
struct SentScan {
    name: TableName,
    table: FileTable,
    columns: Arc<[Column]>,
    files: Vec<DataFile>,
    defaults: Defaults,
}

impl SentQuery {
    pub fn new(plan: &PhysicalQuery) -> Self {
        Self {
            scans: plan.scans.iter().map(SentScan::new).collect(),
            plan: plan.clone(),
        }
    }

    /// The plan, with its files opened by this process.
    pub fn receive(self, sources: &Sources) -> Result<PhysicalQuery> {
        let mut plan = self.plan;
        for scan in self.scans {
            plan.scans.push(scan.receive(sources)?);
        }
        plan.link_parameters();
        Ok(plan)
    }
}

impl SentScan {
    fn new(scan: &Scan) -> Self {
        Self {
            name: scan.source.table().full_name.clone(),
            table: scan.source.file_table().clone(),
            columns: scan.table_columns.clone(),
            files: scan.files().to_vec(),
            defaults: scan.defaults.clone(),
        }
    }

    fn receive(self, sources: &Sources) -> Result<Scan> {
        let files = self.table.receive_files(self.files, sources)?;
        let snapshot = Snapshot::without_catalog(self.name, self.table);
        Ok(Scan {
            source: TableSource::Whole(Arc::new(snapshot)),
            kept_files: Some(files.into()),
            table_columns: self.columns,
            partition_filters: Vec::new(),
            defaults: self.defaults,
            alias: None,
        })
    }
}
