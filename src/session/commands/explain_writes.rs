//! EXPLAIN of INSERT and CREATE TABLE AS. It makes the statement's checks and changes nothing.

use std::time::{Duration, Instant};

use itertools::izip;

use super::Command;
use super::explain::{Request, Subject};
use super::insert::Sink;
use super::table_insert::InsertMode;
use super::writing::{Purpose, Write};
use crate::base::error::{Error, Result};
use crate::catalog::Table;
use crate::explain::{Report, WriteKind, WriteSummary};
use crate::frontend::sql::{CreateTable, Insert, ast};
use crate::tables::folder;
use crate::tables::partitions::Selection;

impl Command<'_> {
    /// A report for each branch.
    pub(super) fn report_on_inserts(
        &mut self,
        request: Request,
        inserts: &[Insert],
    ) -> Result<Vec<Report>> {
        let started = Instant::now();
        let branches = self.bind_branches(inserts, Purpose::Explain)?;
        let writes = self.writes_of(&branches)?;
        let binding_time = started.elapsed() / inserts.len() as u32;

        let mut summaries = Vec::new();
        for branch in &branches {
            summaries.push(self.check_and_summarize(&branch.sink)?);
        }
        let mut reports = Vec::new();
        for (insert, write, summary) in izip!(inserts, &writes, summaries) {
            let subject = subject(&insert.query, write, summary, binding_time);
            reports.push(self.report(request, subject)?);
        }
        Ok(reports)
    }

    fn check_and_summarize(&mut self, sink: &Sink) -> Result<WriteSummary> {
        let insert = match sink {
            Sink::Table(insert, _) => insert,
            Sink::Directory(directory) => {
                let location = &directory.require_storage()?.location;
                if folder::exists(location, &self.resolver().sources)? {
                    let files = &self.resolver().snapshot(*directory.clone())?.files;
                    self.resolver().check_write(directory, files)?;
                }
                return summary(WriteKind::Directory, directory, &Selection::default());
            }
        };
        if insert.is_skipped {
            let notice = "The partition exists, so the INSERT would do nothing.";
            self.notices.push(notice.to_owned());
        } else {
            insert.check_commit(self.resolver())?;
        }
        let kind = match insert.mode {
            InsertMode::Append => WriteKind::Append,
            InsertMode::StaticOverwrite => WriteKind::Overwrite,
            InsertMode::DynamicOverwrite => WriteKind::DynamicOverwrite,
        };
        summary(kind, &insert.table, &insert.selection)
    }

    pub(super) fn report_on_new_table(
        &mut self,
        request: Request,
        mut create: CreateTable,
    ) -> Result<Report> {
        let started = Instant::now();
        self.fill_from_session(&mut create)?;
        let Some(new) = self.new_table(&create, Purpose::Explain)? else {
            let name = &create.name;
            self.notices
                .push(format!("{name} exists, so the statement would do nothing."));
            create.disregard_existing();
            return self.report_on_new_table(request, create);
        };
        let (Some(syntax), Some(query)) = (&create.query, &new.query) else {
            return Err(Error::internal("A table without a query has no plan"));
        };
        let write = self.write_to_new(&new.table, query)?;
        if new.table.is_listed() {
            self.resolver().check_new_folder(&new.table.full_name)?;
        } else {
            self.resolver().check_write(&new.table, &[])?;
        }
        let summary = summary(WriteKind::NewTable, &new.table, &Selection::default())?;
        self.report(request, subject(syntax, &write, summary, started.elapsed()))
    }
}

fn subject<'a>(
    syntax: &'a ast::Query,
    write: &'a Write,
    summary: WriteSummary,
    binding_time: Duration,
) -> Subject<'a> {
    Subject {
        syntax,
        analyzed: write.query.clone(),
        binding_time,
        write: Some(summary),
        assignments: Some(&write.assignments),
    }
}

fn summary(kind: WriteKind, table: &Table, selection: &Selection) -> Result<WriteSummary> {
    let mut partitions = Vec::new();
    for (index, column) in table.partition_columns().iter().enumerate() {
        let name = &column.name;
        partitions.push(match selection.values.get(index) {
            Some(Some(value)) => format!("{name}={}", value.as_deref().unwrap_or("null")),
            _ => name.clone(),
        });
    }
    let columns = table.definition.columns.iter();
    Ok(WriteSummary {
        kind,
        destination: table.qualified_name(),
        format: table.require_storage()?.provider.name(),
        partitions,
        columns: columns.map(|column| column.name.clone()).collect(),
    })
}
