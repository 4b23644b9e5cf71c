//! Digests, and Spark's two hashes of whole rows.
//!
//! `hash` and `xxhash64` must give Spark's very numbers. Both hash each value's bytes as Spark
//! holds them, with the hash of the values before it as the seed. A NULL leaves the hash as it was.

pub mod hive;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion_spark::function::hash;
use twox_hash::XxHash64;

use super::{Definition, Invocation};
use crate::base::error::{Result, bail};
use crate::base::types::MAX_LONG_PRECISION;
use crate::base::types::Type::{self, Binary, String as Text};
use crate::expr::Call;
use crate::expr::kernel::{Kernel, Operand, Row, from_datafusion, map_rows_except, per_batch};

/// The seed of the first value, which Spark fixes.
const SEED: u64 = 42;

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["md5"])
        .usage("(binary): its MD5 digest, in hexadecimal")
        .example("md5('hi')", "49f68a5c8493ec2c0bf489821c21fc3b")
        .bind(|call| call.takes(&[Binary])?.returns(Text))
        .kernel(|call| from_datafusion(call, datafusion::functions::crypto::md5())),
    Definition::named(&["sha1", "sha"])
        .usage("(binary): its SHA-1 digest, in hexadecimal")
        .example("sha1('hi')", "c22b5f9178342609428d6f51b2c5af4c0bde6a42")
        .bind(|call| call.takes(&[Binary])?.returns(Text))
        .kernel(|call| from_datafusion(call, hash::sha1())),
    Definition::named(&["sha2"])
        .usage("(binary, bits): its SHA-2 digest, in hexadecimal")
        .example("left(sha2('hi', 256), 16)", "8f434346648f6b96")
        .bind(|call| call.takes(&[Binary, Type::Int])?.returns(Text))
        .kernel(|call| from_datafusion(call, hash::sha2())),
    Definition::named(&["crc32"])
        .usage("(binary): its CRC-32 checksum")
        .example("crc32('hi')", "3633523372")
        .bind(|call| call.takes(&[Binary])?.returns(Type::BigInt))
        .kernel(|call| from_datafusion(call, hash::crc32())),
    Definition::named(&["hash"])
        .usage("(value, ...): Spark's 32-bit Murmur3 hash")
        .example("hash(4, 'hi')", "2146523149")
        .bind(|call| takes_hashable(call)?.returns(Type::Int))
        .handles_nulls()
        .kernel(|call| hash_kernel(call, murmur3)),
    Definition::named(&["xxhash64"])
        .usage("(value, ...): Spark's 64-bit xxHash")
        .example("xxhash64(4, 'hi')", "-4920620755212975226")
        .bind(|call| takes_hashable(call)?.returns(Type::BigInt))
        .handles_nulls()
        .kernel(|call| hash_kernel(call, XxHash64::oneshot)),
];

/// Hashes bytes with a seed.
type Hasher = fn(u64, &[u8]) -> u64;

/// Spark's variant of the 32-bit Murmur3. Unlike the original, it mixes each trailing byte,
/// extended by its sign, as a block of its own.
pub fn murmur3(seed: u64, bytes: &[u8]) -> u64 {
    let (blocks, trailing) = bytes.as_chunks::<4>();
    let mut hash = seed as u32;
    for block in blocks {
        hash = mix_murmur3_block(hash, u32::from_le_bytes(*block));
    }
    for byte in trailing {
        hash = mix_murmur3_block(hash, *byte as i8 as u32);
    }

    hash ^= bytes.len() as u32;
    hash = (hash ^ (hash >> 16)).wrapping_mul(0x85ebca6b);
    hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2ae35);
    (hash ^ (hash >> 16)).into()
}

fn mix_murmur3_block(hash: u32, block: u32) -> u32 {
    let scrambled = block
        .wrapping_mul(0xcc9e2d51)
        .rotate_left(15)
        .wrapping_mul(0x1b873593);
    (hash ^ scrambled)
        .rotate_left(13)
        .wrapping_mul(5)
        .wrapping_add(0xe6546b64)
}

/// Spark refuses to hash a map, because equal maps may hold their entries in different orders.
/// Equal VARIANTs may differ in their bytes too.
fn takes_hashable(call: Invocation) -> Result<Invocation> {
    let call = call.arity(1..=usize::MAX)?;
    for operand in &call.operands {
        if operand.data_type().contains_map() {
            bail!(
                "DATATYPE_MISMATCH.HASH_MAP_TYPE",
                "`{}` cannot hash a map.",
                call.name
            );
        }
        if operand.data_type().contains_variant() {
            bail!(
                "DATATYPE_MISMATCH.HASH_VARIANT_TYPE",
                "`{}` cannot hash a VARIANT.",
                call.name
            );
        }
    }
    Ok(call)
}

fn hash_kernel(call: &Call, hasher: Hasher) -> Result<Kernel> {
    let types = call.operand_types.clone();
    let returns = call.returns.clone();
    per_batch(move |operands, rows| {
        map_rows_except(None, operands, rows, &returns, |row| {
            let mut hash = SEED;
            for (position, data_type) in types.iter().enumerate() {
                hash = hash_operand(hash, row, position, data_type, hasher);
            }
            hash as i64
        })
    })
}

fn hash_operand(seed: u64, row: &Row, position: usize, data_type: &Type, hasher: Hasher) -> u64 {
    if row.is_null(position) {
        return seed;
    }
    match data_type {
        Type::String | Type::Binary => hasher(seed, row.bytes(position)),
        Type::Float => hasher(
            seed,
            &(normalize(row.double(position)) as f32).to_le_bytes(),
        ),
        Type::Double => hasher(seed, &normalize(row.double(position)).to_le_bytes()),
        Type::Decimal(precision, _) if *precision > MAX_LONG_PRECISION => {
            hash_big_integer(seed, row.decimal(position), hasher)
        }
        Type::Array(element_type) => {
            let (arrays, index) = row.array_and_index(position);
            hash_all(
                seed,
                arrays.as_list::<i32>().value(index),
                element_type,
                hasher,
            )
        }
        Type::Struct(fields) => {
            let (structs, index) = row.array_and_index(position);
            let mut hash = seed;
            for (column, (_, field_type)) in structs.as_struct().columns().iter().zip(fields.iter())
            {
                hash = hash_all(hash, column.slice(index, 1), field_type, hasher);
            }
            hash
        }
        Type::CalendarInterval => {
            let interval = row.calendar_interval(position);
            let hash = hasher(seed, &interval.micros.to_le_bytes());
            let hash = hasher(hash, &interval.days.to_le_bytes());
            hasher(hash, &interval.months.to_le_bytes())
        }
        // Spark holds every other type as a Java int or long.
        _ if data_type.default_size() <= 4 => {
            hasher(seed, &(row.int(position) as i32).to_le_bytes())
        }
        _ => hasher(seed, &(row.decimal(position) as i64).to_le_bytes()),
    }
}

/// Hashes all of `values`, one after another.
fn hash_all(seed: u64, values: ArrayRef, data_type: &Type, hasher: Hasher) -> u64 {
    let count = values.len();
    let operands = [Operand::varying(values)];
    let mut row = Row::new(&operands);
    let mut hash = seed;
    for index in 0..count {
        row.index = index;
        hash = hash_operand(hash, &row, 0, data_type, hasher);
    }
    hash
}

/// Hashes the bytes of Java's `BigInteger`, which are the fewest that hold the value and its sign.
fn hash_big_integer(seed: u64, value: i128, hasher: Hasher) -> u64 {
    let sign_bits = if value < 0 {
        value.leading_ones()
    } else {
        value.leading_zeros()
    };
    let redundant_bytes = (sign_bits as usize - 1) / 8;
    hasher(seed, &value.to_be_bytes()[redundant_bytes..])
}

/// Gives equal floats equal bits. There is then one NaN, and adding zero turns -0.0 into 0.0.
fn normalize(value: f64) -> f64 {
    if value.is_nan() {
        f64::NAN
    } else {
        value + 0.0
    }
}
