//! Reads values that were written under one schema as a wanted type.
//!
//! The two are matched once, into a tree of [`Step`]s. Fields are matched by name, those that are
//! not wanted are skipped, and those that the writer lacked are NULL. An *evolved* schema, which is
//! a later version of the writer's, can add defaults for those, and aliases for renamed fields.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{Decimal128Type, DecimalType};
use itertools::Itertools;

use super::Schema;
use super::binary::{Cursor, malformed};
use super::columns::ColumnBuilder;
use super::defaults::encode_default;
use super::schema::{Field, member_name};
use crate::base::error::{Error, Result, bail};
use crate::base::types::{Type, same_name};
use crate::functions::cast::{in_range, is_lossless};

pub struct Decoder {
    step: Step,
    column: ColumnBuilder,
}

impl Decoder {
    /// Fails if what was `written` cannot be read as `wanted`.
    pub fn new(written: &Schema, evolved: Option<&Schema>, wanted: &Type) -> Result<Decoder> {
        Ok(Decoder {
            step: Step::new(written, evolved, wanted, "the value")?,
            column: ColumnBuilder::new(wanted),
        })
    }

    /// Reads one value. If that fails, nothing is added.
    pub fn read(&mut self, cursor: &mut Cursor) -> Result<()> {
        let count = self.count();
        let outcome = self.step.read(cursor, &mut self.column);
        outcome.inspect_err(|_| self.column.truncate(count))
    }

    pub fn push_null(&mut self) {
        self.column.push_null();
    }

    /// Adds what Spark gives for a malformed value, which for a struct is one of NULLs.
    pub fn push_malformed(&mut self) {
        if !matches!(self.column.data_type, Type::Struct(_)) {
            return self.push_null();
        }
        self.column
            .children
            .iter_mut()
            .for_each(ColumnBuilder::push_null);
        self.column.end_value();
    }

    /// The number of values since the last [`finish`](Self::finish).
    pub fn count(&self) -> usize {
        self.column.count()
    }

    pub fn finish(&mut self) -> Result<ArrayRef> {
        self.column.finish()
    }
}

/// How one encoded value is added to a column. A `factor` converts it to the column's units.
enum Step {
    Null,
    Boolean,
    Integer {
        factor: i64,
    },
    IntegerAsDouble,
    Float,
    Double,
    Decimal {
        size: Option<usize>,
        factor: i128,
        precision: u8,
    },
    Bytes {
        size: Option<usize>,
        is_text: bool,
    },
    Enum(Vec<String>),
    Array(Box<Step>),
    Map(Box<Step>, Box<Step>),
    Struct(Vec<MemberStep>),
    Union(Vec<Step>),
}

/// One part of reading a struct. A number is the index of a member.
enum MemberStep {
    Read(usize, Step),
    Skip(Schema),
    /// The member is read from these bytes, in place of the input.
    Default(usize, Step, Vec<u8>),
}

impl Step {
    /// `place` says in an error what was being matched.
    fn new(written: &Schema, evolved: Option<&Schema>, wanted: &Type, place: &str) -> Result<Step> {
        let evolved = evolved.and_then(Schema::widest);
        let is_text = *wanted == Type::String;
        Ok(match (written, wanted) {
            (Schema::Null, _) => Step::Null,
            (Schema::Union(branches), Type::Struct(members)) if written.widest().is_none() => {
                union_as_struct(branches, members, place)?
            }
            (Schema::Union(branches), _) => {
                let steps = branches
                    .iter()
                    .map(|branch| Step::new(branch, evolved, wanted, place));
                Step::Union(steps.try_collect()?)
            }
            (Schema::Boolean, Type::Boolean) => Step::Boolean,
            _ if let Some(factor) = written.units_of(wanted) => Step::Integer { factor },
            (Schema::Integer(Type::Int | Type::BigInt), Type::Float | Type::Double) => {
                Step::IntegerAsDouble
            }
            (Schema::Float, Type::Float | Type::Double) => Step::Float,
            (Schema::Double, Type::Double) => Step::Double,
            (Schema::Decimal(_, written_scale, size), Type::Decimal(precision, scale))
                if is_lossless(&written.data_type(), wanted) =>
            {
                Step::Decimal {
                    size: *size,
                    factor: 10_i128.pow((scale - written_scale).into()),
                    precision: *precision,
                }
            }
            (Schema::String, Type::String | Type::Binary) => Step::Bytes {
                size: None,
                is_text,
            },
            (&Schema::Bytes(size), Type::String | Type::Binary) => Step::Bytes { size, is_text },
            (Schema::Enum { symbols, .. }, Type::String) => {
                Step::Enum(evolve_symbols(symbols, evolved))
            }
            (Schema::Array(items), Type::Array(element)) => {
                Step::Array(Step::new(items, contents(evolved), element, place)?.into())
            }
            (Schema::Map(values), Type::Map(key, value)) => Step::Map(
                Step::new(&Schema::String, None, key, place)?.into(),
                Step::new(values, contents(evolved), value, place)?.into(),
            ),
            (Schema::Record(fields), Type::Struct(members)) => record(fields, evolved, members)?,
            _ => bail!(
                "AVRO_INCOMPATIBLE_READ_TYPE",
                "Avro's {} in {place} cannot be read as {}.",
                written.data_type().sql(),
                wanted.sql()
            ),
        })
    }

    fn read(&self, cursor: &mut Cursor, column: &mut ColumnBuilder) -> Result<()> {
        match self {
            Step::Null => {
                column.push_null();
                return Ok(());
            }
            Step::Union(branches) => return cursor.choice(branches)?.read(cursor, column),
            Step::Boolean => column
                .integers
                .push(u8::from_le_bytes(cursor.fixed()?).into()),
            Step::Integer { factor } => {
                let value = i128::from(cursor.long()?) * i128::from(*factor);
                let fitted = in_range(value, &column.data_type);
                column
                    .integers
                    .push(fitted.ok_or_else(|| too_large(&column.data_type))?);
            }
            Step::IntegerAsDouble => column.doubles.push(cursor.long()? as f64),
            Step::Float => column
                .doubles
                .push(f32::from_le_bytes(cursor.fixed()?).into()),
            Step::Double => column.doubles.push(f64::from_le_bytes(cursor.fixed()?)),
            Step::Decimal {
                size,
                factor,
                precision,
            } => {
                let value = from_twos_complement(cursor.bytes(*size)?)
                    .and_then(|value| value.checked_mul(*factor))
                    .filter(|value| Decimal128Type::is_valid_decimal_precision(*value, *precision));
                column
                    .decimals
                    .push(value.ok_or_else(|| too_large(&column.data_type))?);
            }
            Step::Bytes { size, is_text } => {
                let bytes = cursor.bytes(*size)?;
                if *is_text && str::from_utf8(bytes).is_err() {
                    return Err(malformed("a string is not UTF-8"));
                }
                push_bytes(column, bytes);
            }
            Step::Enum(symbols) => push_bytes(column, cursor.choice(symbols)?.as_bytes()),
            Step::Array(element) => {
                cursor.items(|cursor| element.read(cursor, &mut column.children[0]))?;
                column.ends.push(column.children[0].count());
            }
            Step::Map(key, value) => {
                cursor.items(|cursor| {
                    key.read(cursor, &mut column.children[0])?;
                    value.read(cursor, &mut column.children[1])
                })?;
                column.ends.push(column.children[0].count());
            }
            Step::Struct(steps) => {
                for step in steps {
                    step.read(cursor, &mut column.children)?;
                }
            }
        }
        column.end_value();
        Ok(())
    }
}

impl MemberStep {
    fn read(&self, cursor: &mut Cursor, members: &mut [ColumnBuilder]) -> Result<()> {
        match self {
            MemberStep::Read(index, step) => step.read(cursor, &mut members[*index]),
            MemberStep::Skip(schema) => cursor.skip(schema),
            MemberStep::Default(index, step, bytes) => {
                step.read(&mut Cursor::new(bytes), &mut members[*index])
            }
        }
    }
}

fn too_large(data_type: &Type) -> Error {
    malformed(format_args!("a number does not fit {}", data_type.sql()))
}

fn push_bytes(column: &mut ColumnBuilder, bytes: &[u8]) {
    column.bytes.extend_from_slice(bytes);
    column.ends.push(column.bytes.len());
}

/// The number whose bytes these are, with the highest first, if it fits.
fn from_twos_complement(bytes: &[u8]) -> Option<i128> {
    let (first, rest) = bytes.split_first()?;
    rest.iter()
        .try_fold(i128::from(*first as i8), |number, byte| {
            Some(number.checked_mul(256)? + i128::from(*byte))
        })
}

/// The schema of an array's items or of a map's values.
fn contents(collection: Option<&Schema>) -> Option<&Schema> {
    match collection? {
        Schema::Array(contents) | Schema::Map(contents) => Some(contents),
        _ => None,
    }
}

/// What each written symbol is read as.
fn evolve_symbols(written: &[String], evolved: Option<&Schema>) -> Vec<String> {
    let Some(Schema::Enum {
        symbols,
        default: Some(default),
    }) = evolved
    else {
        return written.to_vec();
    };
    let evolve = |symbol| {
        if symbols.contains(symbol) {
            symbol
        } else {
            default
        }
    };
    written.iter().map(evolve).cloned().collect()
}

/// The index of the field `name`. Letter case counts only where it must tell several apart.
pub(super) fn find_field(fields: &[Field], name: &str) -> Result<Option<usize>> {
    if let Some(index) = fields.iter().position(|field| field.name == name) {
        return Ok(Some(index));
    }
    match fields
        .iter()
        .positions(|field| same_name(&field.name, name))
        .at_most_one()
    {
        Ok(found) => Ok(found),
        Err(_) => bail!(
            "AMBIGUOUS_REFERENCE",
            "`{name}` could be any of several fields of an Avro record."
        ),
    }
}

fn record(fields: &[Field], evolved: Option<&Schema>, members: &[(String, Type)]) -> Result<Step> {
    let evolved_fields = match evolved {
        Some(Schema::Record(fields)) => &fields[..],
        _ => &[],
    };
    let skip = |field: &Field| MemberStep::Skip(field.schema.clone());
    let mut steps = fields.iter().map(skip).collect_vec();
    for (index, (name, wanted)) in members.iter().enumerate() {
        let place = format!("the field `{name}`");
        let evolved_field = find_field(evolved_fields, name)?.map(|found| &evolved_fields[found]);
        let has_alias =
            |field: &Field| evolved_field.is_some_and(|it| it.aliases.contains(&field.name));
        let position = find_field(fields, name)?.or_else(|| fields.iter().position(has_alias));

        match (position, evolved_field) {
            (Some(position), _) if matches!(steps[position], MemberStep::Read(..)) => bail!(
                "AMBIGUOUS_REFERENCE",
                "The Avro field `{}` is wanted under two names.",
                fields[position].name
            ),
            (Some(position), _) => {
                let evolved = evolved_field.map(|field| &field.schema);
                let step = Step::new(&fields[position].schema, evolved, wanted, &place)?;
                steps[position] = MemberStep::Read(index, step);
            }
            (
                None,
                Some(
                    field @ Field {
                        default: Some(default),
                        ..
                    },
                ),
            ) if !default.is_null() => {
                let step = Step::new(&field.schema, None, wanted, &place)?;
                steps.push(MemberStep::Default(
                    index,
                    step,
                    encode_default(field, default)?,
                ));
            }
            (None, _) => steps.push(MemberStep::Read(index, Step::Null)),
        }
    }
    Ok(Step::Struct(steps))
}

/// Reads each branch as a record whose only field is named after the branch.
fn union_as_struct(branches: &[Schema], members: &[(String, Type)], place: &str) -> Result<Step> {
    let names = (0..branches.len()).map(member_name).collect_vec();
    let is_branch = |member: &String| names.iter().any(|name| same_name(name, member));
    if let Some((stranger, _)) = members.iter().find(|(member, _)| !is_branch(member)) {
        bail!(
            "AVRO_INCOMPATIBLE_READ_TYPE",
            "The union in {place} has no `{stranger}`. It is read as a struct of member0, member1 \
             and so on."
        );
    }

    let mut names = names.into_iter();
    let mut steps = Vec::new();
    for branch in branches {
        if *branch == Schema::Null {
            steps.push(Step::Null);
            continue;
        }
        let field = Field {
            name: names.next().unwrap_or_default(),
            aliases: Vec::new(),
            schema: branch.clone(),
            default: None,
            doc: None,
        };
        steps.push(record(&[field], None, members)?);
    }
    Ok(Step::Union(steps))
}
