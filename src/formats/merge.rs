//! Merges the columns of several files, for the option `mergeSchema`.

use super::DataFile;
use super::conform::{can_conform, index_of_name};
use crate::base::error::{Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;
use crate::functions::coercion::common_type;

/// Merges the `file_columns` of `file` into the `columns` of the files before it.
pub fn merge_file(
    columns: &mut Vec<ColumnDefinition>,
    file_columns: Vec<ColumnDefinition>,
    file: &DataFile,
) -> Result<()> {
    // Two columns of one file stay apart, even if their names differ only in case.
    let earlier_count = columns.len();
    for column in file_columns {
        let earlier_names = columns[..earlier_count].iter().map(|earlier| &earlier.name);
        match index_of_name(earlier_names, &column.name)? {
            Some(index) => merge_column(&mut columns[index], &column, file)?,
            None => columns.push(column),
        }
    }
    Ok(())
}

/// Widens the `earlier` files' column so that it also holds the `later` one, which is in `file`.
fn merge_column(
    earlier: &mut ColumnDefinition,
    later: &ColumnDefinition,
    file: &DataFile,
) -> Result<()> {
    let collations_agree = earlier.collation == later.collation || later.data_type == Type::Null;
    let merged = match merge_types(&earlier.data_type, &later.data_type) {
        Some(merged) if collations_agree => merged,
        _ => bail!(
            "CANNOT_MERGE_SCHEMAS",
            "`{}` is {} in {}, but {} in an earlier file.",
            earlier.name,
            type_with_collation(later),
            file.location,
            type_with_collation(earlier)
        ),
    };
    if merged != earlier.data_type {
        earlier.length = None;
    }
    earlier.data_type = merged;
    Ok(())
}

fn type_with_collation(column: &ColumnDefinition) -> String {
    match &column.collation {
        Some(collation) => format!("{} COLLATE {collation}", column.data_type.sql()),
        None => column.data_type.sql(),
    }
}

/// A type that holds the values of both, if there is one. A struct gets the members of either, in
/// the order of their first use.
fn merge_types(earlier: &Type, later: &Type) -> Option<Type> {
    match (earlier, later) {
        (Type::Array(earlier), Type::Array(later)) => {
            Some(Type::array_of(merge_types(earlier, later)?))
        }
        (Type::Map(earlier_key, earlier_value), Type::Map(later_key, later_value)) => {
            let key = merge_types(earlier_key, later_key)?;
            let value = merge_types(earlier_value, later_value)?;
            Some(Type::Map(key.into(), value.into()))
        }
        (Type::Struct(earlier), Type::Struct(later)) => {
            let mut members = earlier.to_vec();
            for (name, later_type) in later.iter() {
                let earlier_names = earlier.iter().map(|(name, _)| name);
                match index_of_name(earlier_names, name).ok()? {
                    Some(index) => {
                        let (_, member_type) = &mut members[index];
                        *member_type = merge_types(member_type, later_type)?;
                    }
                    None => members.push((name.clone(), later_type.clone())),
                }
            }
            Some(Type::Struct(members.into()))
        }
        _ => {
            let common = common_type(earlier, later)?;
            let holds_both = can_conform(earlier, &common) && can_conform(later, &common);
            holds_both.then_some(common)
        }
    }
}
