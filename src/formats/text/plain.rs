//! Spark's format `text`, in which each line, or each file, is one string.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringViewArray};

use super::lines::{
    LineLayout, MAX_LINE_BYTES, block_offsets, open_at, read_lines, reads_whole_file,
};
use super::output::{COMPRESSION, TextCodec, TextOutput};
use crate::base::error::{Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;
use crate::base::types::time::Zone;
use crate::formats::{
    Capabilities, DataFile, FileFormat, FileWriter, Inferred, Options, Reader, RowStream, Rows,
    Split, WriteError,
};

pub struct PlainText;

fn line_separator(options: &Options) -> Result<Option<Vec<u8>>> {
    options.parse("lineSep", "one or more characters", |text| {
        (!text.is_empty()).then(|| text.as_bytes().to_vec())
    })
}

fn require_one_string<'a>(mut types: impl Iterator<Item = &'a Type>) -> Result<()> {
    if types.next() != Some(&Type::String) || types.next().is_some() {
        bail!(
            "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE",
            "A text table has one column beside its partition columns, and that is a STRING."
        );
    }
    Ok(())
}

/// The rows that hold `texts`. Under `count(*)` their column is not wanted.
fn rows_of(texts: &[&[u8]], is_wanted: bool) -> Rows {
    let mut arrays: Vec<ArrayRef> = Vec::new();
    if is_wanted {
        let strings = texts.iter().map(|text| String::from_utf8_lossy(text));
        arrays.push(Arc::new(StringViewArray::from_iter_values(strings)));
    }
    Rows {
        arrays,
        count: texts.len(),
    }
}

fn whole_text(reader: &Reader, file: &DataFile) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    open_at(file, 0, reader.progress.clone())?
        .take(MAX_LINE_BYTES as u64 + 1)
        .read_to_end(&mut text)
        .map_err(|cause| file.location.read_error(cause))?;
    if text.len() > MAX_LINE_BYTES {
        return Err(file
            .location
            .read_error("under `wholetext`, a file may hold at most 1 GiB."));
    }
    Ok(text)
}

impl FileFormat for PlainText {
    fn name(&self) -> &'static str {
        "text"
    }

    fn infer(&self, _: &[DataFile], _: &Options, _: Zone) -> Result<Inferred> {
        let columns = vec![ColumnDefinition::new("value", Type::String)];
        Ok(Inferred {
            columns,
            notice: None,
        })
    }

    fn read(&self, reader: &Arc<Reader>, split: &Split) -> Result<RowStream> {
        let data_columns = &reader.columns[..reader.data_columns];
        require_one_string(data_columns.iter().map(|column| &column.data_type))?;
        let is_wanted = reader.stored_columns().next().is_some();
        if reader.options.flag("wholetext")? {
            let text = reads_whole_file(split).then(|| whole_text(reader, &split.file));
            let rows = text.map(|text| text.map(|text| rows_of(&[&text], is_wanted)));
            return Ok(Box::new(rows.into_iter()));
        }
        let layout = LineLayout {
            separator: line_separator(&reader.options)?,
            ..LineLayout::default()
        };
        read_lines(split, &layout, &reader.progress, move |lines| {
            Ok(rows_of(lines, is_wanted))
        })
    }

    fn option_names(&self) -> Vec<&'static str> {
        vec!["wholetext", "lineSep", COMPRESSION]
    }

    fn ignores_option(&self, name: &str, value: &str) -> bool {
        name.eq_ignore_ascii_case("encoding") && value.eq_ignore_ascii_case("UTF-8")
    }

    fn check_options(&self, options: &Options) -> Result<()> {
        options.flag("wholetext")?;
        line_separator(options).map(drop)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_splittable: true,
            ..Capabilities::default()
        }
    }

    fn split_offsets(&self, file: &DataFile) -> Result<Vec<u64>> {
        Ok(block_offsets(file))
    }

    fn check_writable(&self, columns: &[ColumnDefinition], options: &Options) -> Result<()> {
        TextCodec::of(options)?;
        require_one_string(columns.iter().map(|column| &column.data_type))
    }

    fn extension(&self, options: &Options) -> Result<String> {
        Ok(TextCodec::of(options)?.extension_after("txt"))
    }

    fn writer(
        &self,
        file: File,
        _: &[ColumnDefinition],
        options: &Options,
        _: Zone,
    ) -> Result<Box<dyn FileWriter>, WriteError> {
        Ok(Box::new(PlainWriter {
            file: TextOutput::new(file, TextCodec::of(options)?),
            separator: line_separator(options)?.unwrap_or_else(|| b"\n".to_vec()),
        }))
    }
}

struct PlainWriter {
    file: TextOutput,
    separator: Vec<u8>,
}

impl FileWriter for PlainWriter {
    /// As in Spark, NULL is an empty line, and a string may hold several lines.
    fn append(&mut self, arrays: &[ArrayRef]) -> Result<(), WriteError> {
        for text in arrays[0].as_string_view() {
            self.file.write_all(text.unwrap_or_default().as_bytes())?;
            self.file.write_all(&self.separator)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<File, WriteError> {
        Ok(self.file.finish()?)
    }
}
