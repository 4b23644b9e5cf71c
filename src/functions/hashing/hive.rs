//! The hash by which Spark puts the rows of a Hive table in buckets. It is that of Hive 1 and 2,
//! which is mostly Java's `hashCode`.

use datafusion::arrow::array::{ArrayRef, AsArray};

use super::normalize;
use crate::base::error::Result;
use crate::base::types::Type;
use crate::base::types::time::MICROS_PER_SECOND;
use crate::expr::kernel::{Kernel, Operand, Row, map_rows_except, per_batch};
use crate::expr::{Call, Expr, Function};
use crate::functions::{Environment, Invocation};

pub static HIVE_HASH: Function = Function::new("hive_hash").handles_nulls().kernel(kernel);

/// The hash of `keys` without its sign bit.
pub fn hive_hash(keys: Vec<Expr>, environment: &Environment) -> Result<Expr> {
    Invocation::new(&HIVE_HASH, keys, environment).returns(Type::Int)
}

fn kernel(call: &Call) -> Result<Kernel> {
    let types = call.operand_types.clone();
    per_batch(move |operands, rows| {
        map_rows_except(None, operands, rows, &Type::Int, |row| {
            let keys = types.iter().enumerate();
            let hash = combine(keys.map(|(position, data_type)| hash_of(row, position, data_type)));
            i64::from(hash & i32::MAX)
        })
    })
}

fn combine(hashes: impl Iterator<Item = i32>) -> i32 {
    hashes.fold(0, |all, next| all.wrapping_mul(31).wrapping_add(next))
}

fn hash_long(value: i64) -> i32 {
    (value ^ (value >> 32)) as i32
}

fn hash_of(row: &Row, position: usize, data_type: &Type) -> i32 {
    if row.is_null(position) {
        return 0;
    }
    match data_type {
        Type::String | Type::Binary => combine(
            row.bytes(position)
                .iter()
                .map(|byte| i32::from(*byte as i8)),
        ),
        Type::Float => (normalize(row.double(position)) as f32).to_bits() as i32,
        Type::Double => hash_long(normalize(row.double(position)).to_bits() as i64),
        Type::Decimal(_, scale) => hash_decimal(row.decimal(position), *scale),
        Type::Timestamp | Type::TimestampNtz => {
            let micros = row.int(position);
            let nanos = micros % MICROS_PER_SECOND * 1000;
            hash_long(((micros / MICROS_PER_SECOND) << 30) | nanos)
        }
        Type::Array(element) => {
            let (arrays, index) = row.array_and_index(position);
            hash_all(arrays.as_list::<i32>().value(index), element)
        }
        Type::Struct(fields) => {
            let (structs, index) = row.array_and_index(position);
            let members = structs.as_struct().columns().iter().zip(fields.iter());
            combine(members.map(|(member, (_, field))| hash_all(member.slice(index, 1), field)))
        }
        // Spark holds every other type as a Java int or long.
        _ if data_type.default_size() <= 4 => row.int(position) as i32,
        _ => hash_long(row.int(position)),
    }
}

fn hash_all(values: ArrayRef, data_type: &Type) -> i32 {
    let count = values.len();
    let operands = [Operand::varying(values)];
    let mut row = Row::new(&operands);
    combine((0..count).map(|index| {
        row.index = index;
        hash_of(&row, 0, data_type)
    }))
}

/// The hash of a `BigDecimal` without the zeros at the end of its fraction.
fn hash_decimal(mut unscaled: i128, mut scale: u8) -> i32 {
    while scale > 0 && unscaled % 10 == 0 {
        unscaled /= 10;
        scale -= 1;
    }
    let magnitude = unscaled.unsigned_abs();
    let words = (0..4).rev().map(|word| (magnitude >> (32 * word)) as i32);
    let digits = combine(words).wrapping_mul(unscaled.signum() as i32);
    combine([digits, scale.into()].into_iter())
}
