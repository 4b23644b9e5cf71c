//! Maps ORC's types to ours, and finds a table's columns among those of a file.

use std::sync::Arc;

use itertools::Itertools;
use orc_rust::proto::{self, r#type::Kind};

use super::damaged;
use super::footer::Footer;
use crate::base::error::{Error, Result, bail};
use crate::base::schema::ColumnDefinition;
use crate::base::types::syntax::parse_stored_type;
use crate::base::types::{Length, MAX_PRECISION, Type};
use crate::formats::conform::can_conform;

/// The number of the column that is the whole row.
pub const ROOT: usize = 0;

/// Spark stores the types that ORC lacks as integers, and names them in this attribute.
pub const SPARK_TYPE_KEY: &str = "spark.sql.catalyst.type";

/// Java reads the decimals of Hive 0.11, which have no precision, as this.
const UNBOUNDED_DECIMAL: Type = Type::Decimal(MAX_PRECISION, 10);

/// The kind of integer that Spark stores a type as, if ORC lacks the type.
pub fn substitute_kind(data_type: &Type) -> Option<Kind> {
    match data_type {
        Type::YearMonth(..) => Some(Kind::Int),
        Type::TimestampNtz | Type::DayTime(..) | Type::Time(_) => Some(Kind::Long),
        _ => None,
    }
}

/// The columns of a table over one file.
pub fn define_columns(footer: &Footer) -> Result<Vec<ColumnDefinition>> {
    let root = &footer.types[ROOT];
    let mut columns = Vec::new();
    for (name, id) in root.field_names.iter().zip(children(root)) {
        columns.push(ColumnDefinition {
            length: length_of(footer, id),
            ..ColumnDefinition::new(name, stored_type(footer, id)?)
        });
    }
    Ok(columns)
}

fn children(node: &proto::Type) -> impl Iterator<Item = usize> {
    node.subtypes.iter().map(|id| *id as usize)
}

/// The type of the column `id`.
fn stored_type(footer: &Footer, id: usize) -> Result<Type> {
    let node = &footer.types[id];
    if let Some(declared) = declared_type(node) {
        return Ok(declared);
    }
    let child_types: Vec<Type> = children(node)
        .map(|child| stored_type(footer, child))
        .try_collect()?;
    Ok(match node.kind() {
        Kind::Boolean => Type::Boolean,
        Kind::Byte => Type::TinyInt,
        Kind::Short => Type::SmallInt,
        Kind::Int => Type::Int,
        Kind::Long => Type::BigInt,
        Kind::Float => Type::Float,
        Kind::Double => Type::Double,
        Kind::Decimal => decimal_type(node)?,
        Kind::String | Kind::Varchar | Kind::Char => Type::String,
        Kind::Binary => Type::Binary,
        Kind::Date => Type::Date,
        Kind::Timestamp | Kind::TimestampInstant => Type::Timestamp,
        Kind::List => Type::array_of(child_types[0].clone()),
        Kind::Map => Type::Map(child_types[0].clone().into(), child_types[1].clone().into()),
        Kind::Struct => Type::Struct(node.field_names.iter().cloned().zip(child_types).collect()),
        Kind::Union => return Err(Error::unsupported("ORC's type uniontype")),
    })
}

/// The type that Spark declared of a column, where that fits how it is stored.
fn declared_type(node: &proto::Type) -> Option<Type> {
    let mut attributes = node.attributes.iter();
    let attribute = attributes.find(|attribute| attribute.key() == SPARK_TYPE_KEY)?;
    let (declared, _) = parse_stored_type(attribute.value())?;
    (substitute_kind(&declared) == Some(node.kind())).then_some(declared)
}

fn decimal_type(node: &proto::Type) -> Result<Type> {
    if node.precision() == 0 {
        return Ok(UNBOUNDED_DECIMAL);
    }
    if node.precision() > MAX_PRECISION.into() || node.scale() > node.precision() {
        return Err(damaged("a decimal has too many digits"));
    }
    Ok(Type::Decimal(node.precision() as u8, node.scale() as u8))
}

/// The lengths of the CHARs and VARCHARs in the column `id`.
fn length_of(footer: &Footer, id: usize) -> Option<Length> {
    let node = &footer.types[id];
    let length = node.maximum_length.filter(|length| *length > 0);
    match node.kind() {
        Kind::Char => Some(Length::Char(length? as usize)),
        Kind::Varchar => Some(Length::Varchar(length? as usize)),
        _ => Length::of_members(children(node).map(|id| length_of(footer, id)).collect()),
    }
}

/// The number of the column that holds a table's column, which has this `position` and `name`.
///
/// Hive before version 2 named the columns of every file `_col0`, `_col1` and so on. They are then
/// found by position.
pub fn find_column(
    footer: &Footer,
    position: usize,
    name: &str,
    by_position: bool,
) -> Result<Option<usize>> {
    let root = &footer.types[ROOT];
    if by_position || root.field_names.iter().all(|name| name.starts_with("_col")) {
        return Ok(children(root).nth(position));
    }
    footer.member_named(ROOT, name)
}

/// A column of a file with the type that it is read as, and so the parts of it that are read.
pub struct Projection {
    pub id: usize,
    pub kind: Kind,
    pub wanted: Type,
    pub parts: Parts,
}

pub enum Parts {
    /// The column has no children. It is decoded as this type, and then conformed.
    Leaf(Type),
    List(Box<Projection>),
    Map(Box<Projection>, Box<Projection>),
    /// The wanted members, and for each its projection, unless the file lacks it.
    Struct(Arc<[(String, Type)]>, Vec<Option<Projection>>),
}

impl Projection {
    /// Fails if the column `id` cannot be converted to the `wanted` type without changing a value.
    pub fn new(footer: &Footer, id: usize, wanted: &Type) -> Result<Projection> {
        let node = &footer.types[id];
        let child = |index: usize, wanted: &Type| {
            Projection::new(footer, node.subtypes[index] as usize, wanted).map(Box::new)
        };
        let parts = match (node.kind(), wanted) {
            (Kind::List, Type::Array(element)) => Parts::List(child(0, element)?),
            (Kind::Map, Type::Map(key, value)) => Parts::Map(child(0, key)?, child(1, value)?),
            (Kind::Struct, Type::Struct(members)) => {
                let mut projections = Vec::new();
                for (name, wanted) in members.iter() {
                    let found = footer.member_named(id, name)?;
                    let projection = found.map(|id| Projection::new(footer, id, wanted));
                    projections.push(projection.transpose()?);
                }
                Parts::Struct(members.clone(), projections)
            }
            _ => {
                let stored = stored_type(footer, id)?;
                if !can_conform(&stored, wanted) {
                    bail!(
                        "FAILED_READ_FILE.ORC_COLUMN_DATA_TYPE_MISMATCH",
                        "The table has {} where a file has {}.",
                        wanted.sql(),
                        stored.sql()
                    );
                }
                Parts::Leaf(stored)
            }
        };
        Ok(Projection {
            id,
            kind: node.kind(),
            wanted: wanted.clone(),
            parts,
        })
    }

    /// The numbers of all the columns that are read.
    pub fn ids(&self) -> Vec<usize> {
        let children = match &self.parts {
            Parts::Leaf(_) => Vec::new(),
            Parts::List(element) => vec![&**element],
            Parts::Map(key, value) => vec![&**key, &**value],
            Parts::Struct(_, members) => members.iter().flatten().collect(),
        };
        let below = children.into_iter().flat_map(Projection::ids);
        std::iter::once(self.id).chain(below).collect()
    }
}
