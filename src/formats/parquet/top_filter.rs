//! Applies the [bound of a top-N sort](crate::formats::top_rows) to one file.

use super::Footer;
use super::column::ColumnReader;
use super::selection::RowSelection;
use super::slices::Slice;
use crate::base::error::Result;
use crate::expr::Column;
use crate::formats::Reader;
use crate::formats::bounds::Bounds;
use crate::formats::top_rows::Leaders;

pub struct TopFilter {
    leaders: Leaders,
    /// The index of the sort's key among the scan's columns.
    column: usize,
    /// The key's bounds in each row group.
    bounds: Option<Bounds>,
}

impl TopFilter {
    /// The filter for a scan that decodes `columns`, if a top-N sort takes its rows.
    pub fn new(reader: &Reader, footer: &Footer, columns: &[Column]) -> Option<Self> {
        let leaders = reader.leaders.clone()?;
        let key = &leaders.top.column;
        Some(Self {
            column: columns.iter().position(|column| column == key)?,
            bounds: footer.bounds(key),
            leaders,
        })
    }

    /// Orders the row groups by their best keys. The slices of one stay together and in order.
    pub fn put_best_first(&self, slices: &mut [Slice]) {
        if let Some(bounds) = &self.bounds
            && let Some(ranks) = self.leaders.promise_ranks(bounds)
        {
            slices.sort_by_key(|slice| ranks[slice.row_group]);
        }
    }

    pub fn rules_out(&self, row_group: usize) -> bool {
        let bounds = self.bounds.as_ref();
        bounds.is_some_and(|bounds| self.leaders.rule_out(bounds, row_group))
    }

    /// Narrows a selection that has passed all other filters.
    pub fn apply(&self, readers: &mut [ColumnReader], selection: &mut RowSelection) -> Result<()> {
        if selection.count() > 0 {
            let keys = readers[self.column].values(selection)?;
            selection.retain(&self.leaders.admit(&keys)?);
        }
        Ok(())
    }
}
