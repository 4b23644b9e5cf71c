//! Random files, written by the `parquet` crate in every layout, must give back what went in.

use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::compute::{cast, concat, filter};
use datafusion::arrow::datatypes::DataType;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Encoding;
use datafusion::parquet::file::properties::{WriterProperties, WriterVersion};
use itertools::Itertools;
use proptest::prelude::*;
use tempfile::NamedTempFile;

use super::rle;
use crate::base::types::Type;
use crate::base::types::time::Zone;
use crate::expr::compile::Frame;
use crate::expr::{Column, Comparison, Expr};
use crate::formats::{DataFile, Options, Reader, Rows, Split};
use crate::storage::Location;

/// Generates runs of one value and of NULLs, among values whose indices need any bit width.
fn numbers() -> impl Strategy<Value = Vec<Option<i32>>> {
    let value = (1..5000i32).prop_flat_map(|most| prop::option::weighted(0.8, -most..most));
    let run_length = prop_oneof![8 => 1..2usize, 2 => 2..20usize, 1 => 20..200usize];
    prop::collection::vec((value, run_length), 1..700).prop_map(|runs| {
        runs.into_iter()
            .flat_map(|(value, length)| vec![value; length])
            .collect()
    })
}

prop_compose! {
    fn writer_properties()(
        version in prop_oneof![Just(WriterVersion::PARQUET_1_0), Just(WriterVersion::PARQUET_2_0)],
        dictionary_bytes in prop_oneof![Just(0), 1..2000usize, Just(1 << 20)],
        page_rows in 1..3000usize,
        row_group_rows in 500..20_000usize,
        is_plain in any::<bool>(),
    ) -> WriterProperties {
        let mut builder = WriterProperties::builder()
            .set_writer_version(version)
            .set_dictionary_enabled(dictionary_bytes > 0)
            .set_dictionary_page_size_limit(dictionary_bytes)
            .set_data_page_row_count_limit(page_rows)
            .set_write_batch_size(page_rows)
            .set_max_row_group_row_count(Some(row_group_rows));
        if is_plain {
            builder = builder.set_encoding(Encoding::PLAIN);
        }
        builder.build()
    }
}

// These are the indices, among `test_arrays`, of the columns that predicates read.
const INTEGERS: usize = 0;
const SHORT_STRINGS: usize = 6;
const LONG_STRINGS: usize = 10;
const ROW_NUMBERS: usize = 11;

/// Makes `numbers` into an array of each type, and adds long strings, row numbers and only NULLs.
fn test_arrays(numbers: &[Option<i32>]) -> Vec<ArrayRef> {
    let types = [
        Type::Int,
        Type::SmallInt,
        Type::Float,
        Type::Double,
        Type::Date,
        Type::Boolean,
        Type::String,
        Type::Decimal(9, 2),
        Type::Decimal(18, 2),
        Type::Decimal(30, 20),
    ];
    let integers = Int32Array::from(numbers.to_vec());
    let mut arrays = types
        .iter()
        .map(|target| cast(&integers, &target.to_arrow()).unwrap())
        .collect_vec();

    let long_string = |number: i32| {
        "é, longer than a view ".repeat(number.rem_euclid(9) as usize) + &number.to_string()
    };
    let long_strings = numbers.iter().rev().map(|number| number.map(long_string));
    let row_numbers = Int64Array::from_iter_values(0..numbers.len() as i64);
    arrays.push(Arc::new(long_strings.collect::<StringViewArray>()));
    arrays.push(Arc::new(row_numbers));
    arrays.push(new_null_array(&DataType::Int32, numbers.len()));
    arrays
}

fn columns_for(arrays: &[ArrayRef]) -> Vec<Column> {
    let mut columns = Vec::new();
    for (index, array) in arrays.iter().enumerate() {
        let data_type = Type::from_arrow(array.data_type()).unwrap();
        columns.push(Column::new(format!("c{index}"), data_type));
    }
    columns
}

fn candidate_predicates(columns: &[Column], bound: i32) -> [Expr; 5] {
    let column = |index: usize| columns[index].expr();
    [
        column(INTEGERS).compare(Comparison::Gt, Expr::int(bound)),
        column(LONG_STRINGS).missing(),
        column(LONG_STRINGS).compare(Comparison::Gt, column(SHORT_STRINGS)),
        column(ROW_NUMBERS).compare(Comparison::Gt, Expr::bigint(bound.into())),
        Expr::Or(vec![
            column(SHORT_STRINGS).missing(),
            column(SHORT_STRINGS).compare(Comparison::Lt, Expr::string("2")),
        ]),
    ]
}

fn write_file(
    columns: &[Column],
    arrays: &[ArrayRef],
    properties: WriterProperties,
) -> NamedTempFile {
    let names = columns.iter().map(|column| &column.name);
    let batch = RecordBatch::try_from_iter(names.zip(arrays.to_vec())).unwrap();
    let file = NamedTempFile::new().unwrap();
    let mut writer =
        ArrowWriter::try_new(file.as_file(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    file
}

/// Reads all columns of the rows that meet `predicates`.
fn scan(file: &NamedTempFile, columns: Vec<Column>, predicates: Vec<Expr>) -> Vec<Rows> {
    let count = columns.len();
    let mut reader = Reader::new(
        &super::Parquet,
        Options::default(),
        Zone::UTC,
        columns.into(),
        count,
        (0..count).collect(),
    );
    reader.predicates = predicates;

    let size = file.as_file().metadata().unwrap().len();
    let data_file = DataFile::new(Location::local(file.path()), size);
    let whole_file = Split::new(&data_file, 0..u64::MAX);
    let batches = Arc::new(reader).read(&whole_file).unwrap();
    batches.try_collect().unwrap()
}

proptest! {
    #![proptest_config(crate::seeded_cases(48))]

    #[test]
    fn a_scan_gives_the_rows_that_were_written_and_pass(
        numbers in numbers(),
        properties in writer_properties(),
        bound in -3000..3000,
        chosen in prop::collection::vec(0..5usize, 0..3),
    ) {
        let arrays = test_arrays(&numbers);
        let columns = columns_for(&arrays);
        let file = write_file(&columns, &arrays, properties);

        let candidates = candidate_predicates(&columns, bound);
        let predicates = chosen.iter().map(|index| candidates[*index].clone()).collect_vec();
        let frame = Frame::new(columns.clone(), arrays.clone(), numbers.len()).unwrap();
        let passing = frame.passing(&predicates).unwrap();

        let batches = scan(&file, columns, predicates);
        for (index, written) in arrays.iter().enumerate() {
            let parts = batches.iter().map(|batch| &*batch.arrays[index]).collect_vec();
            prop_assert_eq!(&concat(&parts).unwrap(), &filter(written, &passing).unwrap());
        }
    }

    #[test]
    fn no_bytes_make_the_decoders_panic(
        bytes in prop::collection::vec(0..40u8, 0..80),
        bit_width in 0..=rle::MAX_BIT_WIDTH,
        count in 0..300usize,
    ) {
        let indices = rle::decode(&bytes, bit_width, count);
        prop_assert!(indices.as_ref().is_none_or(|indices| indices.len() == count));

        let mut picked = (0..count as u32).step_by(7).collect_vec();
        let outcome = rle::decode_at(&bytes, bit_width, count, &mut Default::default(), &mut picked);
        if let Some(indices) = indices {
            let answers = (0..1000).map(|entry| entry % 3 == 0).collect_vec();
            if let Some(bits) = rle::look_up(&bytes, bit_width, count, &answers) {
                prop_assert!(bits.iter().eq(indices.iter().map(|index| answers[*index as usize])));
            }
            prop_assert_eq!(outcome, Some(()));
            prop_assert_eq!(picked, indices.into_iter().step_by(7).collect_vec());
        }

        let levels = rle::decode_validity(&bytes, u16::from(bit_width) + 1, count);
        prop_assert!(levels.is_none_or(|levels| levels.len() == count));
    }
}
