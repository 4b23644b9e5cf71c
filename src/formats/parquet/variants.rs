//! A VARIANT in a Parquet schema: a group of two required binaries, annotated as one. Its Arrow
//! type is an ordinary struct, so the `parquet` crate neither reads nor writes the annotation.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::parquet::arrow::ArrowSchemaConverter;
use datafusion::parquet::basic::{LogicalType, Repetition};
use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::schema::types::{SchemaDescriptor, Type as Node};
use itertools::Itertools;

use crate::base::types::Type;
use crate::formats::shredding::may_hold_variant;

/// The version of the encoding that an annotation names.
const SPECIFICATION: i8 = 1;

/// The `stored` type of `node`, with VARIANT for each struct that is annotated as one. The node's
/// lists and maps have the standard layout.
pub fn with_annotated_variants(stored: &Type, node: &Node) -> Type {
    let annotation = node.get_basic_info().logical_type_ref();
    let within_repeated = |index: usize, inner: &Type| {
        let repeated = fields_of(node).first();
        match repeated.and_then(|repeated| fields_of(repeated).get(index)) {
            Some(field) => Arc::new(with_annotated_variants(inner, field)),
            None => Arc::new(inner.clone()),
        }
    };
    match stored {
        Type::Struct(members)
            if matches!(annotation, Some(LogicalType::Variant(_))) && may_hold_variant(members) =>
        {
            Type::Variant
        }
        Type::Struct(members) if members.len() == fields_of(node).len() => {
            let pairs = members.iter().zip(fields_of(node));
            let members = pairs.map(|((name, member), field)| {
                (name.clone(), with_annotated_variants(member, field))
            });
            Type::Struct(members.collect())
        }
        Type::Array(element) => Type::Array(within_repeated(0, element)),
        Type::Map(key, value) => Type::Map(key.clone(), within_repeated(1, value)),
        other => other.clone(),
    }
}

fn fields_of(node: &Node) -> &[Arc<Node>] {
    if node.is_group() {
        node.get_fields()
    } else {
        &[]
    }
}

/// The Arrow type in which a variant is written. Its two parts allow no NULL.
pub fn written_variant() -> DataType {
    let required = |part: &FieldRef| Field::new(part.name(), DataType::Binary, false);
    DataType::Struct(Type::variant_fields().iter().map(required).collect())
}

/// The Parquet schema for fields whose variants have the type [`written_variant`].
pub fn annotated_schema(schema: &Schema) -> Result<SchemaDescriptor, ParquetError> {
    let plain = ArrowSchemaConverter::new().convert(schema)?;
    Ok(SchemaDescriptor::new(annotate(&plain.root_schema_ptr())?))
}

fn annotate(node: &Arc<Node>) -> Result<Arc<Node>, ParquetError> {
    if node.is_primitive() {
        return Ok(node.clone());
    }
    let info = node.get_basic_info();
    // The members of any other struct are optional, and so is a map's value.
    let is_required =
        |field: &Arc<Node>| field.get_basic_info().repetition() == Repetition::REQUIRED;
    let annotation = match node.get_fields() {
        [value, metadata] if is_required(value) && is_required(metadata) => {
            Some(LogicalType::variant(Some(SPECIFICATION)))
        }
        _ => info.logical_type_ref().cloned(),
    };
    let mut group = Node::group_type_builder(node.name())
        .with_logical_type(annotation)
        .with_fields(node.get_fields().iter().map(annotate).try_collect()?);
    if info.has_repetition() {
        group = group.with_repetition(info.repetition());
    }
    group.build().map(Arc::new)
}
