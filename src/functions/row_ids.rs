//! The functions that tell where a row is in Spark's partitions, and which file it comes from.
//!
//! A query that asks for partitions runs as a single one, on one thread. So its ids are unique, and
//! follow the order of the rows. The binder finds the file, and a call is bound here only to its
//! value for a row that has none.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use datafusion::arrow::array::{Int32Array, Int64Array};

use super::random::new_sequence;
use super::{Definition, Role};
use crate::base::types::Type;
use crate::expr::file_facts::FileFact;
use crate::expr::kernel::per_batch;
use crate::expr::{Constant, Expr};

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["monotonically_increasing_id"])
        .usage("(): a number that is unique to the row, and rises from row to row")
        .example("SELECT monotonically_increasing_id() FROM range(2)", "0\n1")
        .bind(|call| {
            call.takes(&[])?
                .with_constant(new_sequence(Some(0)))
                .returns(Type::BigInt)
        })
        .volatile()
        .kernel(|_| {
            let next_id = AtomicI64::new(0);
            per_batch(move |_, rows| {
                let first = next_id.fetch_add(rows as i64, Ordering::Relaxed);
                Ok(Arc::new(Int64Array::from_iter_values(
                    first..first + rows as i64,
                )))
            })
        }),
    Definition::named(&["spark_partition_id"])
        .usage("(): 0, since a query that calls it runs as one partition")
        .example("spark_partition_id()", "0")
        .bind(|call| {
            call.takes(&[])?
                .with_constant(PARTITION_IDS)
                .returns(Type::Int)
        })
        .volatile()
        .kernel(|_| per_batch(|_, rows| Ok(Arc::new(Int32Array::from_value(0, rows))))),
    Definition::named(&["input_file_name"])
        .usage("(): the URL of the file that the row is read from, or '' without one")
        .example("input_file_name() = ''", "true")
        .role(Role::ReadsFile(FileFact::Url))
        .bind(|call| call.takes(&[]).map(|_| Expr::string(""))),
    Definition::named(&["input_file_block_start"])
        .usage("(): 0, since a file counts as one block, or -1 without a file")
        .example("input_file_block_start()", "-1")
        .role(Role::ReadsFile(FileFact::BlockStart))
        .bind(|call| call.takes(&[]).map(|_| Expr::bigint(-1))),
    Definition::named(&["input_file_block_length"])
        .usage("(): the size of the file that the row is read from, or -1 without one")
        .example("input_file_block_length()", "-1")
        .role(Role::ReadsFile(FileFact::Size))
        .bind(|call| call.takes(&[]).map(|_| Expr::bigint(-1))),
];

/// All calls share it, so that one in the select list matches one in GROUP BY.
const PARTITION_IDS: Constant = Constant::Random {
    id: u64::MAX,
    seed: 0,
    is_repeatable: true,
};
