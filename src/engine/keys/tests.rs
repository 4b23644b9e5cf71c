use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int16Array, Int64Array, ListArray,
    StringViewArray,
};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::scalar::ScalarValue;

use super::*;

const KINDS: u64 = 8;

/// Repeatable random numbers below a limit.
struct Random(usize);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 += 1;
        (slots::multiplier(self.0) >> 1) % limit
    }
}

/// An array of one of several types, in which equal numbers give equal values.
fn array_of(kind: u64, numbers: Vec<Option<i64>>) -> ArrayRef {
    fn mapped<T, A: FromIterator<Option<T>>>(numbers: Vec<Option<i64>>, value: fn(i64) -> T) -> A {
        numbers.into_iter().map(|n| n.map(value)).collect()
    }
    let text = |n: i64| "é".repeat(n.unsigned_abs() as usize % 12) + &n.to_string()[1..];
    let wide = |n: i64| i128::from(n) * i128::from(n.abs() | 1);
    match kind {
        0 => Arc::new(Int64Array::from(numbers)),
        1 => Arc::new(mapped::<_, Int16Array>(numbers, |n| n as i16)),
        2 => Arc::new(mapped::<_, BooleanArray>(numbers, |n| n % 2 == 0)),
        3 => Arc::new(mapped::<_, Float64Array>(numbers, |n| n as f64)),
        4 => Arc::new(mapped::<_, Decimal128Array>(numbers, wide)),
        5 => Arc::new(mapped::<_, StringViewArray>(numbers, text)),
        6 => Arc::new(mapped::<_, BinaryArray>(numbers, i64::to_le_bytes)),
        _ => {
            let lists = numbers.into_iter().map(|n| n.map(|n| [Some(n), None]));
            Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists))
        }
    }
}

/// A batch whose values lie around some centre, so that later batches widen the lanes.
fn batch(kinds: &[u64], random: &mut Random) -> Vec<ArrayRef> {
    let rows = [0, 1, 30, 700][random.below(4) as usize];
    let column = |kind: &u64| {
        let centres = [0, 0, 0, 50, -50, 1 << 20, -1 << 40, i64::MAX - 2_000];
        let centre = centres[random.below(8) as usize];
        let span = [1, 5, 1_000][random.below(3) as usize];
        let null_tenths = [0, 0, 2, 10][random.below(4) as usize];
        let mut number = |_| {
            let value = centre + random.below(span) as i64;
            (random.below(10) >= null_tenths).then_some(value)
        };
        array_of(*kind, (0..=rows).map(&mut number).collect()).slice(1, rows)
    };
    kinds.iter().map(column).collect()
}

fn rows_of(arrays: &[ArrayRef]) -> Vec<Vec<ScalarValue>> {
    let row = |row| {
        let value = |array: &ArrayRef| ScalarValue::try_from_array(array, row).unwrap();
        arrays.iter().map(value).collect()
    };
    (0..arrays[0].len()).map(row).collect()
}

#[test]
fn ids_are_those_that_a_map_of_whole_keys_gives() {
    let mut random = Random(0);
    let mut used_indexes = [0; 3];
    for _ in 0..150 {
        let kinds: Vec<u64> = (0..=random.below(3)).map(|_| random.below(KINDS)).collect();
        let type_of = |kind: &u64| array_of(*kind, Vec::new()).data_type().clone();
        let mut table = KeyTable::new(&kinds.iter().map(type_of).collect::<Vec<_>>()).unwrap();
        let mut known = HashMap::new();
        let mut in_order = Vec::new();
        let mut ids = Vec::new();

        for _ in 0..random.below(7) {
            let sought = batch(&kinds, &mut random);
            table.find(&sought, &mut ids).unwrap();
            let id_of = |key| known.get(&key).copied().unwrap_or(ABSENT);
            let expected: Vec<u32> = rows_of(&sought).into_iter().map(id_of).collect();
            assert_eq!(ids, expected, "{kinds:?}");

            let added = batch(&kinds, &mut random);
            table.intern(&added, &mut ids).unwrap();
            let id_of = |key: Vec<ScalarValue>| {
                *known.entry(key.clone()).or_insert_with(|| {
                    in_order.push(key);
                    in_order.len() as u32 - 1
                })
            };
            let expected: Vec<u32> = rows_of(&added).into_iter().map(id_of).collect();
            assert_eq!(ids, expected, "{kinds:?}");
            table.find(&added, &mut ids).unwrap();
            assert_eq!(ids, expected, "{kinds:?}");
        }

        used_indexes[match table.index {
            Index::Array(..) => 0,
            Index::Packed(..) => 1,
            Index::Hashed(_) => 2,
        }] += 1;
        let second_half = table.len() / 2..table.len();
        let keys = table.finish().unwrap().arrays(second_half.clone()).unwrap();
        assert_eq!(rows_of(&keys), in_order[second_half]);
    }
    assert!(
        used_indexes.iter().all(|uses| *uses > 10),
        "{used_indexes:?}"
    );
}
