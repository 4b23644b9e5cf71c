//! Infers the names and types of the columns of JSON files, from all their documents.

use itertools::Itertools;

use super::documents::{DocumentReader, row_objects};
use crate::base::error::{Result, bail};
use crate::base::progress::Progress;
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;
use crate::formats::text::line_buffer::LineBuffer;
use crate::formats::text::options::{ParseMode, TextOptions};
use crate::formats::{DataFile, Inferred};
use crate::functions::json::shapes::{Inference, MemberShapes, Shape, ShapeMerger};

/// Returns the columns of `files`, and a notice if a key will not be read.
pub fn infer(files: &[DataFile], options: &TextOptions) -> Result<Inferred> {
    if let Some(name) = &options.single_variant_column {
        return Ok(Inferred {
            columns: vec![ColumnDefinition::new(name, Type::Variant)],
            notice: None,
        });
    }
    let mut merger = ShapeMerger::new(Inference {
        ignores_case: !options.is_case_sensitive,
        ..Inference::default()
    });
    let mut shapes = MemberShapes::new();
    for file in files {
        merge_file(&mut merger, &mut shapes, file, options)?;
    }

    let members = merger.member_types(shapes);
    check_names(&members)?;
    let columns = members
        .into_iter()
        .map(|(name, data_type)| ColumnDefinition::new(name, data_type))
        .collect();
    let notice = merger.unread_key.map(|key| {
        format!(
            "The key `{key}` is not read: as in Spark, a column takes only the key in its own \
             case. To read it, add OPTIONS (readerCaseSensitive 'false')."
        )
    });
    Ok(Inferred { columns, notice })
}

fn merge_file(
    merger: &mut ShapeMerger,
    columns: &mut MemberShapes,
    file: &DataFile,
    options: &TextOptions,
) -> Result<()> {
    let input = LineBuffer::open(file, options, Progress::default())?;
    let mut reader = DocumentReader::new(input, options);
    while let Some(batch) = reader.read_batch()? {
        for document in &batch.documents {
            if let Some(value) = batch.value(document) {
                for row in row_objects(value) {
                    merger.merge_object(columns, row, 0);
                }
            } else if options.mode == ParseMode::Permissive {
                let corrupt_column = options.corrupt_column.clone();
                columns.insert(corrupt_column, Shape::Scalar(Type::String));
            }
        }
    }
    Ok(())
}

/// Fails if two names of one object, at any depth, differ only in case.
fn check_names(members: &[(String, Type)]) -> Result<()> {
    for (_, member_type) in members {
        let mut innermost = member_type;
        while let Type::Array(element) = innermost {
            innermost = element;
        }
        if let Type::Struct(inner_members) = innermost {
            check_names(inner_members)?;
        }
    }

    let names = members.iter().map(|(name, _)| name);
    if let Some(name) = names.duplicates_by(|name| name.to_lowercase()).next() {
        bail!(
            "COLUMN_ALREADY_EXISTS",
            "The JSON has the key `{name}` in two cases, which would be one name. List the \
             columns in CREATE TABLE."
        );
    }
    Ok(())
}
