//! `from_json`, which reads a value of a given type from JSON, and `schema_of_json`, which infers
//! that type from a sample.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::buffer::NullBuffer;
use itertools::Itertools;

use super::columns::{ColumnBuilder, Conversion, Slot};
use super::shapes::{Inference, Shape, ShapeMerger};
use super::syntax::{Dialect, Extensions, parse};
use super::{JsonNode, Kind, OPTION_NAMES, Value};
use crate::base::error::{Result, bail};
use crate::base::options::Options;
use crate::base::types::Type;
use crate::base::types::time::Zone;
use crate::expr::kernel::{Kernel, per_batch};
use crate::expr::{Call, Expr};
use crate::functions::Invocation;
use crate::functions::records::options::{kept_options, take_options};
use crate::functions::records::parsed::MalformedPolicy;
use crate::functions::records::sample_record;
use crate::functions::records::schema::take_schema;
use crate::functions::records::values::ValueSyntax;

/// With this option, all of a record goes into the one VARIANT member of a struct.
const SINGLE_VARIANT_COLUMN: &str = "singleVariantColumn";

pub fn bind(call: Invocation) -> Result<Expr> {
    let option_names = [OPTION_NAMES, &[SINGLE_VARIANT_COLUMN]].concat();
    let (mut call, options) = take_options(call.arity(2..=3)?, 2, &option_names)?;
    let schema = take_schema(&mut call)?;
    if !schema.is_nested() && schema != Type::Variant {
        bail!(
            "DATATYPE_MISMATCH.INVALID_JSON_SCHEMA",
            "The schema of `from_json` must be a struct, an array, a map or VARIANT, not {}.",
            schema.sql()
        );
    }
    if schema.contains(&|inner| matches!(inner, Type::Map(key, _) if **key != Type::String)) {
        bail!(
            "DATATYPE_MISMATCH.INVALID_JSON_MAP_KEY_TYPE",
            "The keys of JSON are strings, so `from_json` cannot make {}.",
            schema.sql()
        );
    }
    if !matches!(call.type_of(0), Type::String | Type::Null) {
        return Err(call.wrong_type(0, "STRING"));
    }

    let reader = JsonReader::new(&options, &schema, call.environment.zone)?;
    call.takes(&[Type::String])?
        .safe_if(!reader.policy.fails)
        .returns(schema)
}

pub fn kernel(call: &Call) -> Result<Kernel> {
    let reader = JsonReader::new(&kept_options(call)?, &call.returns, call.zone)?;
    per_batch(move |operands, rows| reader.read(operands[0].expanded(rows)?.as_string_view()))
}

struct JsonReader {
    schema: Type,
    /// Whether all of a record becomes one VARIANT.
    reads_whole: bool,
    dialect: Dialect,
    conversion: Conversion,
    policy: MalformedPolicy,
}

impl JsonReader {
    fn new(options: &Options, schema: &Type, zone: Zone) -> Result<JsonReader> {
        let extensions = Extensions::from_options(options)?;
        let policy = MalformedPolicy::new(options, schema)?;
        let fills_one_member =
            matches!(schema, Type::Struct(_)) && options.text(SINGLE_VARIANT_COLUMN).is_some();
        if fills_one_member && !matches!(policy.data_members()[..], [(_, Type::Variant)]) {
            bail!(
                "INVALID_SINGLE_VARIANT_COLUMN",
                "With the option `{SINGLE_VARIANT_COLUMN}`, a struct has one VARIANT member, and at \
                 most a corrupt record column besides."
            );
        }
        Ok(JsonReader {
            schema: schema.clone(),
            reads_whole: fills_one_member || *schema == Type::Variant,
            dialect: Dialect::Chosen(extensions),
            conversion: Conversion {
                syntax: ValueSyntax::of_function(options, zone)?,
                is_case_sensitive: true,
                accepts_non_finite: extensions.non_finite_numbers,
                compacts_strings: true,
            },
            policy,
        })
    }

    fn read(&self, records: &StringViewArray) -> Result<ArrayRef> {
        // As in Spark, a blank record is NULL and not malformed.
        let is_blank = |record: &&str| record.trim_matches([' ', '\t', '\n', '\r']).is_empty();
        let texts = records
            .iter()
            .map(|record| record.filter(|record| !is_blank(record)))
            .collect_vec();
        let mut nodes = Vec::new();
        let node_ranges = texts
            .iter()
            .map(|text| self.parse_record(text.unwrap_or_default(), &mut nodes))
            .collect_vec();

        let mut slots = Vec::with_capacity(records.len());
        let mut is_malformed = Vec::with_capacity(records.len());
        for (row, (text, range)) in texts.iter().zip(node_ranges).enumerate() {
            let value = text.and_then(|text| Value::new(text, &nodes[range]));
            let empty = Slot::empty(row);
            let slot = value.map_or(empty, |value| empty.holding(value));
            let usable = if self.reads_whole {
                slot.written
            } else {
                slot.value
            };
            is_malformed.push(text.is_some() && usable.is_none());
            slots.push(slot);
        }

        let mut builder = ColumnBuilder::new(&self.conversion);
        let values = match &self.schema {
            _ if self.reads_whole => builder.build(&slots, &Type::Variant)?,
            Type::Struct(_) => {
                builder.build(&slots, &Type::Struct(self.policy.data_members().into()))?
            }
            other => builder.build_root(&slots, other)?,
        };
        for mismatch in builder.mismatches {
            is_malformed[mismatch.document] = true;
        }
        self.policy.check(records, &is_malformed)?;

        if !matches!(self.schema, Type::Struct(_)) {
            return Ok(values);
        }
        // A malformed record is a struct of NULLs, and not NULL itself.
        let nulls: NullBuffer = texts.iter().map(Option::is_some).collect();
        let members = if self.reads_whole {
            vec![values]
        } else {
            values.as_struct().columns().to_vec()
        };
        self.policy
            .structs(members, Some(nulls), records, &is_malformed)
    }

    /// Adds the nodes of the value that `text` starts with, and returns where they are. There are
    /// none if it is not JSON. Spark does not look at what follows the value.
    fn parse_record(&self, text: &str, nodes: &mut Vec<JsonNode>) -> Range<usize> {
        let first_node = nodes.len();
        if parse(text.as_bytes(), self.dialect, nodes).is_err() {
            nodes.truncate(first_node);
        }
        first_node..nodes.len()
    }
}

pub fn bind_schema_of(call: Invocation) -> Result<Expr> {
    let (call, options) = take_options(call.arity(1..=2)?, 1, OPTION_NAMES)?;
    let text = sample_record(&call)?;
    if text.trim().is_empty() {
        return Ok(Expr::string(Type::String.sql()));
    }
    let mut nodes = Vec::new();
    let dialect = Dialect::Chosen(Extensions::from_options(&options)?);
    if let Err(error) = parse(text.as_bytes(), dialect, &mut nodes) {
        bail!(
            "MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION",
            "The sample of `schema_of_json` is not JSON: {}.",
            error.problem
        );
    }

    let inference = Inference {
        primitives_as_string: options.flag("primitivesAsString")?,
        prefers_decimal: options.flag("prefersDecimal")?,
        drops_null_fields: options.flag("dropFieldIfAllNull")?,
        ..Inference::default()
    };
    let mut merger = ShapeMerger::new(inference);
    let mut shape = Shape::default();
    let mut kind = Kind::Null;
    if let Some(value) = Value::new(&text, &nodes) {
        merger.merge_value(&mut shape, value, 0);
        kind = value.kind();
    }

    // An object without members is left out of its parent, but the root has none.
    let no_members = Type::Struct([].into());
    let fallback = match &shape {
        Shape::Array(element) if matches!(**element, Shape::Object(_)) => {
            Type::array_of(no_members)
        }
        _ if kind == Kind::Object => no_members,
        _ => Type::String,
    };
    let data_type = merger.type_of(shape).unwrap_or(fallback);
    Ok(Expr::string(data_type.sql()))
}
