//! Aggregates that build and combine Spark's bitmaps, which have 32,768 bits each.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryArray};
use datafusion::scalar::ScalarValue;
use serde::{Deserialize, Serialize};

use super::folds::FoldState;
use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::kernel::Row;
use crate::expr::{AggregateCall, AggregateFunction, BitmapOperation, Expr, Fold};
use crate::functions::{Definition, Emit, Invocation};

const BITMAP_BYTES: usize = 4096;
const BITMAP_BITS: i64 = 8 * BITMAP_BYTES as i64;

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["bitmap_construct_agg"])
        .usage("(position): a bitmap in which the bits at these positions are set")
        .example(
            "SELECT left(hex(bitmap_construct_agg(id)), 4) FROM range(3)",
            "0700",
        )
        .bind_aggregate(|call, emit| bind(call, emit, BitmapOperation::Set)),
    Definition::named(&["bitmap_or_agg"])
        .usage("(bitmap): a bitmap of the bits that are set in any")
        .example(
            "SELECT left(hex(bitmap_or_agg(x)), 2) FROM VALUES (X'03'), (X'06') AS t(x)",
            "07",
        )
        .bind_aggregate(|call, emit| bind(call, emit, BitmapOperation::Or)),
    Definition::named(&["bitmap_and_agg"])
        .usage("(bitmap): a bitmap of the bits that are set in all")
        .example(
            "SELECT left(hex(bitmap_and_agg(x)), 2) FROM VALUES (X'03'), (X'06') AS t(x)",
            "02",
        )
        .bind_aggregate(|call, emit| bind(call, emit, BitmapOperation::And)),
];

fn bind(call: Invocation, emit: Emit, operation: BitmapOperation) -> Result<Expr> {
    let call = match operation {
        BitmapOperation::Set => call.takes(&[Type::BigInt])?,
        BitmapOperation::Or | BitmapOperation::And => call.takes(&[Type::Binary])?,
    };
    let function = AggregateFunction::Fold(Fold::Bitmap(operation));
    let folded = AggregateCall::new(call.name, function, call.operands, Type::Binary);
    let over_no_rows = ScalarValue::Binary(Some(neutral_bytes(operation)));
    Ok(emit(folded).or_else(Expr::Literal(over_no_rows, Type::Binary)))
}

/// The bitmap that leaves any other as it is.
fn neutral_bytes(operation: BitmapOperation) -> Vec<u8> {
    match operation {
        BitmapOperation::Set | BitmapOperation::Or => vec![0; BITMAP_BYTES],
        BitmapOperation::And => vec![u8::MAX; BITMAP_BYTES],
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Bitmap {
    operation: BitmapOperation,
    /// Empty until the first value, since beside a DISTINCT call most groups get none.
    bytes: Vec<u8>,
}

impl Bitmap {
    pub fn new(operation: BitmapOperation) -> Self {
        let bytes = Vec::new();
        Self { operation, bytes }
    }

    fn allocate(&mut self) {
        if self.bytes.is_empty() {
            self.bytes = neutral_bytes(self.operation);
        }
    }

    /// A shorter bitmap goes on with zeros, and the rest of a longer one is ignored.
    fn combine(&mut self, other: &[u8]) {
        let other_bytes = other.iter().chain(std::iter::repeat(&0));
        for (byte, other_byte) in self.bytes.iter_mut().zip(other_bytes) {
            match self.operation {
                BitmapOperation::Set | BitmapOperation::Or => *byte |= other_byte,
                BitmapOperation::And => *byte &= other_byte,
            }
        }
    }

    fn set(&mut self, position: i64) -> Result<()> {
        if !(0..BITMAP_BITS).contains(&position) {
            bail!(
                "INVALID_BITMAP_POSITION",
                "A bitmap has {BITMAP_BITS} bits from position 0, and none at {position}."
            );
        }
        self.bytes[position as usize / 8] |= 1 << (position % 8);
        Ok(())
    }
}

impl FoldState for Bitmap {
    fn add(&mut self, row: &Row) -> Result<()> {
        self.allocate();
        match self.operation {
            BitmapOperation::Set => self.set(row.int(0))?,
            BitmapOperation::Or | BitmapOperation::And => self.combine(row.bytes(0)),
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        if !other.bytes.is_empty() {
            self.allocate();
            self.combine(&other.bytes);
        }
        Ok(())
    }

    fn result(&self, _: &Type) -> Result<Option<ArrayRef>> {
        if self.bytes.is_empty() {
            return Ok(None);
        }
        Ok(Some(Arc::new(BinaryArray::from_iter_values([&self.bytes]))))
    }

    fn heap_size(&self) -> usize {
        self.bytes.capacity()
    }
}
