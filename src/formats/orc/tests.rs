//! What the fixtures cannot show: writers in other zones, and any sequence of integers.

use std::io::Write;
use std::sync::Arc;

use proptest::prelude::*;

use super::rle::{Encoding, IntegerReader, Sign};
use super::stream::{Compression, Positions, Stream};
use super::timestamps::Clock;
use super::write::encoding::write_integers;
use crate::base::types::time::{Zone, timestamp_text};
use crate::formats::blocks::Codec;
use crate::storage::Handle;

fn decode(bytes: &[u8], encoding: Encoding, count: usize) -> Vec<i64> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let compression = Compression {
        codec: Codec::None,
        chunk_bytes: 0,
    };
    let stream = Stream::new(
        &Handle::Local(Arc::new(file)),
        compression,
        0..bytes.len() as u64,
    );
    let reader = IntegerReader::new(
        stream,
        encoding,
        Sign::Signed,
        &mut Positions::StartOfStripe,
    );
    reader.unwrap().read(count).unwrap()
}

proptest! {
    #![proptest_config(crate::seeded_cases(64))]

    #[test]
    fn runs_of_any_step_and_length_read_back(
        runs in prop::collection::vec(
            (prop_oneof![any::<i64>(), Just(i64::MAX - 5)], -130..130i64, 1..300i64),
            0..8,
        ),
    ) {
        let mut values = Vec::new();
        for (first, step, length) in runs {
            values.extend((0..length).map(|index| first.wrapping_add(index * step)));
        }
        let mut bytes = Vec::new();
        write_integers(&values, Sign::Signed, &mut bytes);
        prop_assert_eq!(decode(&bytes, Encoding::Version1, values.len()), values);
    }
}

/// What the reader's clocks show for a time that is stored as `seconds`.
fn shown(writer: Option<&str>, reader: &str, seconds: i64) -> String {
    let reader = Zone::parse(reader).unwrap();
    let clock = Clock::new(writer, reader, true).unwrap();
    timestamp_text(reader.local(clock.decode(seconds, 0).unwrap()).unwrap())
}

#[test]
fn a_timestamp_shows_what_the_writers_clocks_did() {
    const HALF_A_YEAR: i64 = 181 * 86_400;
    for reader in ["UTC", "Asia/Tokyo", "America/Los_Angeles"] {
        // Los Angeles has put its clocks forward by July.
        assert_eq!(
            shown(Some("US/Pacific"), reader, HALF_A_YEAR),
            "2015-07-01 01:00:00"
        );
        assert_eq!(shown(Some("PST"), reader, 0), "2015-01-01 00:00:00");
        assert_eq!(
            shown(Some("GMT+08:00"), reader, HALF_A_YEAR),
            "2015-07-01 00:00:00"
        );
        assert_eq!(shown(None, reader, 0), "2015-01-01 00:00:00");
        // Java knows no local mean time.
        let to_1850 = -60_265 * 86_400;
        assert_eq!(
            shown(Some("US/Pacific"), reader, to_1850),
            "1850-01-01 00:00:00"
        );
    }
    assert_eq!(
        shown(Some("Etc/UTC"), "Asia/Tokyo", 0),
        "2015-01-01 09:00:00"
    );
}
