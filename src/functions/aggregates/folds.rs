//! Aggregates that fold rows into a state of their own: bitmaps, vectors, histograms, the top
//! values and the schemas of VARIANTs.
//!
//! A partial result is the serialized state. Over no values the result is NULL.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::bitmaps::Bitmap;
use super::histogram::Histogram;
use super::top::TopValues;
use super::vectors::VectorTotal;
use crate::base::error::Result;
use crate::base::types::Type;
use crate::base::wire;
use crate::expr::Fold;
use crate::expr::kernel::{Operand, Row};
use crate::functions::variant::schema::Schema;

/// What a fold keeps for one group.
pub trait FoldState: Debug + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Takes in a row whose one operand is not NULL.
    fn add(&mut self, row: &Row) -> Result<()>;

    /// Takes in the state of later rows.
    fn merge(&mut self, other: Self) -> Result<()>;

    /// The result as an array of one row, or nothing if no value has counted.
    fn result(&self, returns: &Type) -> Result<Option<ArrayRef>>;

    /// The bytes that it holds on the heap.
    fn heap_size(&self) -> usize;
}

pub fn fold_function(fold: Fold, returns: Type) -> Arc<AggregateUDF> {
    let function = FoldFunction {
        fold,
        returns,
        signature: Signature::any(1, Volatility::Immutable),
    };
    Arc::new(function.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FoldFunction {
    fold: Fold,
    returns: Type,
    signature: Signature,
}

impl FoldFunction {
    fn starting_at(&self, state: impl FoldState) -> Box<dyn Accumulator> {
        let returns = self.returns.clone();
        Box::new(Folder { state, returns })
    }
}

impl AggregateUDFImpl for FoldFunction {
    fn name(&self) -> &str {
        "fold"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> EngineResult<DataType> {
        Ok(self.returns.to_arrow())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> EngineResult<Vec<FieldRef>> {
        let field = Type::Binary.field(format!("{}[state]", args.name));
        Ok(vec![Arc::new(field)])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> EngineResult<Box<dyn Accumulator>> {
        Ok(match self.fold {
            Fold::Bitmap(operation) => self.starting_at(Bitmap::new(operation)),
            Fold::Vector { is_mean } => self.starting_at(VectorTotal::new(is_mean)),
            Fold::VariantSchema => self.starting_at(Schema::default()),
            Fold::Top { count, is_greatest } => {
                self.starting_at(TopValues::new(count, is_greatest))
            }
            Fold::Histogram { bins } => self.starting_at(Histogram::new(bins)),
        })
    }
}

#[derive(Debug)]
struct Folder<State> {
    state: State,
    returns: Type,
}

impl<State: FoldState> Accumulator for Folder<State> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> EngineResult<()> {
        let operands = [Operand::varying(values[0].clone())];
        let mut row = Row::new(&operands);
        for index in (0..values[0].len()).filter(|index| values[0].is_valid(*index)) {
            row.index = index;
            self.state.add(&row)?;
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> EngineResult<()> {
        for bytes in states[0].as_binary::<i32>().iter().flatten() {
            self.state.merge(wire::unpack(bytes)?)?;
        }
        Ok(())
    }

    fn evaluate(&mut self) -> EngineResult<ScalarValue> {
        match self.state.result(&self.returns)? {
            Some(result) => ScalarValue::try_from_array(&result, 0),
            None => ScalarValue::try_new_null(&self.returns.to_arrow()),
        }
    }

    fn state(&mut self) -> EngineResult<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::Binary(Some(wire::pack(&self.state)?))])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.state.heap_size()
    }
}
