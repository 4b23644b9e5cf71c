//! What is built reads back the same, and damaged bytes give an error and never a panic.

use datafusion::arrow::array::{ArrayRef, AsArray};
use proptest::prelude::*;
use serde_json::Value as Json;

use super::{Scalar, Variant, VariantBuilder, collect_variants};
use crate::base::error::Result;
use crate::base::types::time::Zone;

/// Some strings and arrays are long enough for the wider headers and offsets.
fn documents() -> impl Strategy<Value = Json> {
    let scalar = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        (any::<i64>(), 0..64).prop_map(|(number, shift)| Json::from(number >> shift)),
        "[a-c\"\n😀]{0,80}".prop_map(Json::from),
        (250..260usize).prop_map(|length| Json::from(vec![7; length])),
    ];
    scalar.prop_recursive(4, 40, 6, |inner| {
        let members = prop::collection::vec(("[ab😀\u{ffff}]{0,3}", inner.clone()), 0..6);
        prop_oneof![
            prop::collection::vec(inner, 0..6).prop_map(Json::from),
            members.prop_map(Json::from_iter),
        ]
    })
}

fn write(builder: &mut VariantBuilder, json: &Json) -> Result<()> {
    match json {
        Json::Null => builder.scalar(Scalar::Null),
        Json::Bool(value) => builder.scalar(Scalar::Boolean(*value)),
        Json::Number(number) => builder.scalar(Scalar::Integer(number.as_i64().unwrap())),
        Json::String(text) => builder.scalar(Scalar::String(text)),
        Json::Array(elements) => builder.array(elements, write),
        Json::Object(members) => builder.object(members, write),
    }
}

fn encoded(json: &Json) -> ArrayRef {
    collect_variants([Some(json)], write).unwrap()
}

proptest! {
    #![proptest_config(crate::seeded_cases(200))]

    #[test]
    fn a_variant_and_its_copy_hold_what_was_written(json in documents()) {
        let built = encoded(&json);
        let copied = collect_variants([Some(Variant::at(&built, 0))], VariantBuilder::copy).unwrap();
        for array in [built, copied] {
            let text = Variant::at(&array, 0).to_json(Zone::UTC).unwrap();
            prop_assert_eq!(&serde_json::from_str::<Json>(&text).unwrap(), &json);
        }
    }

    #[test]
    fn damaged_bytes_are_valid_or_an_error(
        json in documents(),
        changes in prop::collection::vec((0..2usize, any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let built = encoded(&json);
        let part = |index| built.as_struct().column(index).as_binary::<i32>().value(0).to_vec();
        let mut parts = [part(0), part(1)];
        for (index, position, byte) in changes {
            *position.get_mut(&mut parts[index]) = byte;
        }
        let damaged = Variant::new(&parts[0], &parts[1]);
        let json = damaged.to_json(Zone::UTC);
        prop_assert!(damaged.validate().is_ok() || json.is_err());
    }
}

#[test]
fn members_may_not_share_their_bytes() {
    let metadata = [1, 2, 0, 1, 2, b'a', b'b'];
    let separate = [2, 2, 0, 1, 1, 0, 2, 0, 0];
    let shared = [2, 2, 0, 1, 0, 0, 1, 0];
    assert!(Variant::new(&separate, &metadata).validate().is_ok());
    assert!(Variant::new(&shared, &metadata).validate().is_err());
}
