//! The expression nodes that DataFusion lacks: calls of our kernels, and nodes that keep an operand
//! from failing on rows that Spark would never evaluate it for.
//!
//! Such an operand is first tried on the whole batch, which is fastest. Only if it fails there is
//! it evaluated again, on just the rows that reach it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, BooleanArray, RecordBatch, new_empty_array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{and_kleene, or_kleene};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::datum::apply_cmp;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::scalar::ScalarValue;

use super::kernel::{Kernel, Operand};
use super::{Call, FailureFlag, Function, Guard, Parameter};
use crate::base::error::Error;
use crate::base::footprint;
use crate::base::types::Type;

pub type Compiled = Arc<dyn PhysicalExpr>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Call(Arc<CompiledCall>),
    Parameter(Parameter),
    /// AND or OR over terms that can fail.
    Connect(Connective),
    Guarded(Guard, FailureFlag),
    /// A comparison whose right side can fail.
    Compare(Operator),
    Let(Arc<LetBody>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Connective {
    And,
    Or,
    /// The AND of a filter's conditions, which drops a row for a NULL as it does for false.
    Filter,
}

impl Connective {
    /// The rows whose result is still open, when the terms so far have given `result`.
    fn undecided_rows(self, result: &BooleanArray) -> BooleanArray {
        let open = match self {
            Connective::And | Connective::Filter => result.values().clone(),
            Connective::Or => !result.values(),
        };
        let undecided = match result.nulls() {
            None => open,
            Some(nulls) if self == Connective::Filter => &open & nulls.inner(),
            Some(nulls) => &open | &!nulls.inner(),
        };
        BooleanArray::new(undecided, None)
    }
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
#[derive(Debug, Eq)]
pub struct LetBody {
    pub compiled: Compiled,
    pub schema: SchemaRef,
    pub returns: Type,
}

impl PartialEq for LetBody {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Hash for LetBody {
    fn hash<H: Hasher>(&self, _: &mut H) {}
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

fn to_operand(value: ColumnarValue) -> EngineResult<Operand> {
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
            Operation::Let(body) => body.returns.to_arrow(),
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

    fn evaluate_terms(
        &self,
        connective: Connective,
        batch: &RecordBatch,
    ) -> EngineResult<ColumnarValue> {
        let rows = batch.num_rows();
        let first = self.operands[0].evaluate(batch)?.into_array(rows)?;
        let mut result = first.as_boolean().clone();
        for term in &self.operands[1..] {
            let value = match term.evaluate(batch) {
                Ok(value) => value,
                Err(_) => term.evaluate_selection(batch, &connective.undecided_rows(&result))?,
            };
            let value = value.into_array(rows)?;
            result = match connective {
                Connective::And | Connective::Filter => and_kleene(&result, value.as_boolean())?,
                Connective::Or => or_kleene(&result, value.as_boolean())?,
            };
        }
        Ok(ColumnarValue::Array(Arc::new(result)))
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
            Operation::Connect(connective) => self.evaluate_terms(*connective, batch),
            Operation::Guarded(guard, flag) => self.evaluate_guarded(*guard, flag, batch),
            Operation::Compare(operator) => {
                let sides = evaluate_strictly(self.operands.iter(), batch)?;
                apply_cmp(*operator, &sides[0], &sides[1])
            }
            Operation::Let(body) => self.evaluate_let(body, batch),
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
            Operation::Let(body) => is_volatile(&body.compiled),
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
