//! The expression nodes that DataFusion lacks: calls of our kernels, and nodes that keep an operand
//! from failing on rows that Spark would never evaluate it for.
//!
//! Such an operand is first tried on the whole batch, which is fastest. Only if it fails there is
//! it evaluated again, on just the rows that reach it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, BooleanArray, RecordBatch, new_empty_array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::datum::apply_cmp;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::scalar::ScalarValue;

use super::case::evaluate_case;
use super::kernel::{Kernel, Operand};
use super::repeats::PerDistinctValue;
use super::shared::CompiledList;
use super::terms::{Connective, Reach};
use super::{Call, FailureFlag, Function, Guard, Parameter};
use crate::base::error::Error;
use crate::base::footprint;
use crate::base::types::Type;

pub type Compiled = Arc<dyn PhysicalExpr>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Call(Arc<CompiledCall>),
    Parameter(Parameter),
    /// AND or OR, with the reach of each term.
    Connect(Connective, Arc<[Reach]>),
    /// A CASE that is computed for all rows until its flag is raised.
    Case(FailureFlag, Type),
    /// An expression of one column, which is the operand.
    PerDistinctValue(Unique<PerDistinctValue>),
    /// A list of one expression, whose repeated parts are computed once. The operand is that
    /// expression as it was written, and only shows DataFusion which columns are read.
    Shared(Unique<CompiledList>, Type),
    Guarded(Guard, FailureFlag),
    /// A comparison whose right side can fail.
    Compare(Operator),
    Let(Unique<LetBody>),
}

/// A part of an operation that equals only itself.
#[derive(Debug)]
pub struct Unique<T>(Arc<T>);

impl<T> From<T> for Unique<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Clone for Unique<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> PartialEq for Unique<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for Unique<T> {}

impl<T> Hash for Unique<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// A call with its kernel.
pub struct CompiledCall {
    pub call: Arc<Call>,
    pub kernel: Kernel,
}

impl fmt::Debug for CompiledCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.call.name)
    }
}

/// Each kernel of a volatile function draws its own sequence, so it equals only itself.
impl PartialEq for CompiledCall {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || (self.call == other.call && !self.call.function.is_volatile)
    }
}

impl Eq for CompiledCall {}

impl Hash for CompiledCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.call.function.hash(state);
    }
}

/// What a `Let` computes from a batch of its operands.
#[derive(Debug)]
pub struct LetBody {
    pub compiled: Compiled,
    pub schema: SchemaRef,
    pub returns: Type,
}

/// The rows in which none of `values` is NULL, unless that is all of them.
fn rows_without_null(values: &[ColumnarValue], rows: usize) -> Option<BooleanArray> {
    let mut nulls = None;
    for value in values {
        match value {
            ColumnarValue::Scalar(value) if value.is_null() => {
                nulls = Some(NullBuffer::new_null(rows))
            }
            ColumnarValue::Scalar(_) => {}
            ColumnarValue::Array(array) => {
                nulls = NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref())
            }
        }
    }
    let nulls = nulls.filter(|nulls| nulls.null_count() > 0)?;
    Some(BooleanArray::new(nulls.into_inner(), None))
}

/// Evaluates the operands of a strict operation. As in Spark, one cannot fail in a row where an
/// earlier one is NULL.
fn evaluate_strictly<'a>(
    operands: impl Iterator<Item = &'a Compiled>,
    batch: &RecordBatch,
) -> EngineResult<Vec<ColumnarValue>> {
    let mut values = Vec::new();
    for operand in operands {
        let value = match operand.evaluate(batch) {
            Ok(value) => value,
            Err(error) => {
                let reached = rows_without_null(&values, batch.num_rows()).ok_or(error)?;
                operand.evaluate_selection(batch, &reached)?
            }
        };
        values.push(value);
    }
    Ok(values)
}

pub fn to_operand(value: ColumnarValue) -> EngineResult<Operand> {
    match value {
        ColumnarValue::Array(array) => Ok(Operand::varying(array)),
        ColumnarValue::Scalar(value) => Ok(Operand {
            array: value.to_array()?,
            constant: true,
        }),
    }
}

fn parameter_value(parameter: &Parameter) -> EngineResult<ColumnarValue> {
    let Some(value) = parameter.value.get() else {
        return Err(Error::internal("A subquery's value was read before it was computed").into());
    };
    Ok(ColumnarValue::Scalar(value.clone()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct OperationExpr {
    operation: Operation,
    operands: Vec<Compiled>,
}

impl Operation {
    pub fn with_operands(self, operands: Vec<Compiled>) -> Compiled {
        Arc::new(OperationExpr {
            operation: self,
            operands,
        })
    }
}

impl OperationExpr {
    fn result_type(&self) -> DataType {
        match &self.operation {
            Operation::Call(compiled) => compiled.call.returns.to_arrow(),
            Operation::Parameter(parameter) => parameter.data_type.to_arrow(),
            Operation::Let(body) => body.0.returns.to_arrow(),
            Operation::PerDistinctValue(body) => body.0.returns.to_arrow(),
            Operation::Case(_, returns) | Operation::Shared(_, returns) => returns.to_arrow(),
            _ => DataType::Boolean,
        }
    }

    /// The values of a call's operands, evaluated in the order that its function asks for.
    fn operand_values(
        &self,
        function: &Function,
        batch: &RecordBatch,
    ) -> EngineResult<Vec<ColumnarValue>> {
        let operands = self.operands.iter();
        if !function.is_strict {
            return operands.map(|operand| operand.evaluate(batch)).collect();
        }
        if !function.evaluates_last_first {
            return evaluate_strictly(operands, batch);
        }
        let mut values = evaluate_strictly(operands.rev(), batch)?;
        values.reverse();
        Ok(values)
    }

    fn evaluate_call(
        &self,
        compiled: &CompiledCall,
        batch: &RecordBatch,
    ) -> EngineResult<ColumnarValue> {
        let CompiledCall { call, kernel } = compiled;
        let values = self.operand_values(call.function, batch)?;
        let operands: Vec<Operand> = values
            .into_iter()
            .map(to_operand)
            .collect::<Result<_, _>>()?;
        if !call.function.is_volatile && operands.iter().all(|operand| operand.constant) {
            let result = ScalarValue::try_from_array(&kernel(&operands, 1)?, 0)?;
            return Ok(ColumnarValue::Scalar(result));
        }
        let result = kernel(&operands, batch.num_rows())?;
        let varying = operands.iter().filter(|operand| !operand.constant);
        for array in varying.map(|operand| &operand.array).chain([&result]) {
            footprint::note(array.as_ref());
        }
        Ok(ColumnarValue::Array(result))
    }

    fn evaluate_guarded(
        &self,
        guard: Guard,
        flag: &FailureFlag,
        batch: &RecordBatch,
    ) -> EngineResult<ColumnarValue> {
        let condition = &self.operands[0];
        match guard {
            Guard::Tentative => match condition.evaluate(batch) {
                Ok(value) => return Ok(value),
                Err(_) => flag.raise(),
            },
            Guard::Recheck if flag.is_raised() => return condition.evaluate(batch),
            Guard::Recheck => {}
        }
        // All rows pass, since the other half of the guard decides on them.
        Ok(ColumnarValue::Scalar(true.into()))
    }

    fn evaluate_let(&self, body: &LetBody, batch: &RecordBatch) -> EngineResult<ColumnarValue> {
        let mut arrays = Vec::with_capacity(self.operands.len());
        for operand in &self.operands {
            arrays.push(operand.evaluate(batch)?.into_array(batch.num_rows())?);
        }
        let body_input = RecordBatch::try_new(body.schema.clone(), arrays)?;
        body.compiled.evaluate(&body_input)
    }
}

impl PhysicalExpr for OperationExpr {
    fn data_type(&self, _: &Schema) -> EngineResult<DataType> {
        Ok(self.result_type())
    }

    fn nullable(&self, _: &Schema) -> EngineResult<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> EngineResult<ColumnarValue> {
        // Even a constant that fails must not be evaluated for no rows.
        if batch.num_rows() == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.result_type())));
        }
        match &self.operation {
            Operation::Call(compiled) => self.evaluate_call(compiled, batch),
            Operation::Parameter(parameter) => parameter_value(parameter),
            Operation::Connect(connective, reaches) => {
                connective.evaluate(&self.operands, reaches, batch)
            }
            Operation::Case(has_failed, _) => evaluate_case(&self.operands, has_failed, batch),
            Operation::PerDistinctValue(body) => {
                let column = self.operands[0].evaluate(batch)?;
                body.0.evaluate(column.into_array(batch.num_rows())?)
            }
            Operation::Shared(list, _) => Ok(list.0.evaluate(batch)?.remove(0).into()),
            Operation::Guarded(guard, flag) => self.evaluate_guarded(*guard, flag, batch),
            Operation::Compare(operator) => {
                let sides = evaluate_strictly(self.operands.iter(), batch)?;
                apply_cmp(*operator, &sides[0], &sides[1])
            }
            Operation::Let(body) => self.evaluate_let(&body.0, batch),
        }
    }

    fn children(&self) -> Vec<&Compiled> {
        self.operands.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, operands: Vec<Compiled>) -> EngineResult<Compiled> {
        Ok(self.operation.clone().with_operands(operands))
    }

    fn is_volatile_node(&self) -> bool {
        match &self.operation {
            Operation::Call(compiled) => compiled.call.function.is_volatile,
            Operation::Let(body) => is_volatile(&body.0.compiled),
            _ => false,
        }
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for OperationExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.operation {
            Operation::Call(compiled) => f.write_str(&compiled.call.name),
            _ => f.write_str("condition"),
        }
    }
}
