//! Turns expressions into DataFusion's, which evaluate over Arrow batches.

use std::sync::Arc;

use datafusion::arrow::array::*;
use datafusion::arrow::compute::{SortOptions, prep_null_mask_filter};
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type, Schema, SchemaRef};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::{
    self as engine, BinaryExpr, InListExpr, IsNotNullExpr, IsNullExpr, NotExpr,
};
use datafusion::scalar::ScalarValue;

use super::case::{is_eager, lazy_case};
use super::kernel::per_batch;
pub use super::physical::Compiled;
use super::physical::{CompiledCall, LetBody, Operation};
use super::repeats::{PerDistinctValue, repeating_input};
use super::shared::compile_sharing;
use super::terms::{Connective, Reach};
use super::tuple_set::compile_lookups;
use super::{Column, Comparison, Expr, FailureFlag, Function, Notation, SortKey};
use crate::base::error::{Error, Result};
use crate::base::footprint::{self, MAX_SAMPLE_BYTES, used_bytes_of};
use crate::base::types::Type;

/// The schema of batches that hold `columns`, in order.
pub fn schema_of(columns: &[Column]) -> SchemaRef {
    let fields: Vec<_> = columns
        .iter()
        .map(|column| column.data_type.field(column.field_name()))
        .collect();
    Arc::new(Schema::new(fields))
}

/// A batch that has `rows` rows even if it has no columns.
pub fn batch_of(schema: SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, arrays, &options)?)
}

/// Makes floats compare as in Spark. Arrow orders them by their bits, so that to it -0.0 is less
/// than 0.0, and there are many NaNs, some below every number.
pub fn normalize_floats(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Float32 | DataType::Float64 => with_one_nan(array, 0.0),
        DataType::List(_) => {
            let (field, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            let values = normalize_floats(&values);
            Arc::new(ListArray::new(field, offsets, values, nulls))
        }
        DataType::Struct(fields) if !fields.is_empty() => {
            let (fields, members, nulls) = array.as_struct().clone().into_parts();
            let members = members.iter().map(normalize_floats).collect();
            Arc::new(StructArray::new(fields, members, nulls))
        }
        _ => array.clone(),
    }
}

/// Puts all NaNs above every number, and adds `zero` to the numbers. Adding 0.0 merges the two
/// zeros, and adding -0.0 keeps them apart.
pub fn with_one_nan(array: &ArrayRef, zero: f32) -> ArrayRef {
    if let Some(floats) = array.as_primitive_opt::<Float32Type>() {
        let normalize = |x: f32| if x.is_nan() { f32::NAN } else { x + zero };
        return Arc::new(floats.unary::<_, Float32Type>(normalize));
    }
    if let Some(doubles) = array.as_primitive_opt::<Float64Type>() {
        let zero = f64::from(zero);
        let normalize = |x: f64| if x.is_nan() { f64::NAN } else { x + zero };
        return Arc::new(doubles.unary::<_, Float64Type>(normalize));
    }
    array.clone()
}

/// `expr` in the form in which it can be compared, hashed and sorted.
pub fn normalized(expr: &Expr) -> Expr {
    let data_type = expr.data_type();
    if !data_type.contains(&Type::is_floating) {
        return expr.clone();
    }
    NORMALIZE.call(vec![expr.clone()], data_type)
}

pub static NORMALIZE: Function = Function::new("normalize")
    .notation(Notation::Hidden)
    .kernel(|_| per_batch(|operands, _| Ok(normalize_floats(&operands[0].array))));

/// DataFusion's operator for a comparison.
pub fn operator(comparison: Comparison) -> Operator {
    match comparison {
        Comparison::Eq => Operator::Eq,
        Comparison::NotEq => Operator::NotEq,
        Comparison::Lt => Operator::Lt,
        Comparison::LtEq => Operator::LtEq,
        Comparison::Gt => Operator::Gt,
        Comparison::GtEq => Operator::GtEq,
        Comparison::NullSafeEq => Operator::IsNotDistinctFrom,
    }
}

/// Compiles an expression for batches that hold `input`, in order.
pub fn compile(expr: &Expr, input: &[Column]) -> Result<Compiled> {
    Compiler::new(input).compile(expr)
}

#[derive(Clone, Copy)]
struct Compiler<'a> {
    input: &'a [Column],
    /// Whether an enclosing node has removed the repeats from the batch, if it had any.
    is_deduplicated: bool,
}

impl<'a> Compiler<'a> {
    fn new(input: &'a [Column]) -> Self {
        Self {
            input,
            is_deduplicated: false,
        }
    }

    fn compile(self, expr: &Expr) -> Result<Compiled> {
        if !self.is_deduplicated
            && let Some(column) = repeating_input(expr)
        {
            return self.per_distinct_value(expr, column);
        }
        Ok(match expr {
            Expr::Column(column) => compile_column(column, self.input)?,
            Expr::Literal(value, _) => Arc::new(engine::Literal::new(value.clone())),
            Expr::Parameter(parameter) => {
                Operation::Parameter(parameter.clone()).with_operands(Vec::new())
            }
            Expr::Compare(comparison, left, right) => self.comparison(*comparison, left, right)?,
            Expr::In(operand, values) => self.in_list(operand, values)?,
            Expr::IsNull(operand) => Arc::new(IsNullExpr::new(self.compile(operand)?)),
            Expr::Not(negated) if let Expr::IsNull(operand) = &**negated => {
                Arc::new(IsNotNullExpr::new(self.compile(operand)?))
            }
            Expr::Not(negated) => Arc::new(NotExpr::new(self.compile(negated)?)),
            Expr::And(terms) => self.terms(Connective::And, terms)?,
            Expr::Or(terms) if let Some(lookups) = compile_lookups(terms, self.input)? => lookups,
            Expr::Or(terms) => self.terms(Connective::Or, terms)?,
            Expr::Case(..) => self.case(expr)?,
            Expr::Call(call, operands) => {
                let compiled = CompiledCall {
                    call: call.clone(),
                    kernel: call.kernel()?,
                };
                Operation::Call(Arc::new(compiled)).with_operands(self.compile_all(operands)?)
            }
            Expr::Guarded(guard, flag, condition) => {
                let condition = self.compile(condition)?;
                Operation::Guarded(*guard, flag.clone()).with_operands(vec![condition])
            }
            Expr::Let(number, value, body) => self.let_in(*number, value, body)?,
            Expr::Local(..) => {
                return Err(Error::internal(
                    "An operand was read outside its expression",
                ));
            }
        })
    }

    fn compile_all<'e>(self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Compiled>> {
        exprs.into_iter().map(|expr| self.compile(expr)).collect()
    }

    fn key(self, expr: &Expr) -> Result<Compiled> {
        self.compile(&normalized(expr))
    }

    fn per_distinct_value(self, expr: &Expr, column: Column) -> Result<Compiled> {
        let operand = compile_column(&column, self.input)?;
        let input = [column];
        let inner = Compiler {
            input: &input,
            is_deduplicated: true,
        };
        let body = PerDistinctValue::new(inner.compile(expr)?, schema_of(&input), expr.data_type());
        Ok(Operation::PerDistinctValue(body.into()).with_operands(vec![operand]))
    }

    fn comparison(self, comparison: Comparison, left: &Expr, right: &Expr) -> Result<Compiled> {
        // As in Spark, the right side must not fail in a row where the left is NULL.
        let needs_guard = comparison != Comparison::NullSafeEq && right.can_fail();
        let left = self.key(left)?;
        let right = self.key(right)?;
        if needs_guard {
            return Ok(Operation::Compare(operator(comparison)).with_operands(vec![left, right]));
        }
        Ok(Arc::new(BinaryExpr::new(left, operator(comparison), right)))
    }

    fn in_list(self, operand: &Expr, values: &[ScalarValue]) -> Result<Compiled> {
        let values = normalize_floats(&ScalarValue::iter_to_array(values.iter().cloned())?);
        let operand = self.key(operand)?;
        let is_negated = false;
        let schema = schema_of(self.input);
        let list = InListExpr::try_new_from_array(operand, values, is_negated, &schema)?;
        Ok(Arc::new(list))
    }

    /// Each term is guarded by those before it.
    fn terms(self, connective: Connective, terms: &[Expr]) -> Result<Compiled> {
        match terms {
            [] => return self.compile(&Expr::boolean(connective != Connective::Or)),
            [only] => return self.compile(only),
            _ => {}
        }
        let reaches = terms.iter().map(Reach::of).collect();
        Ok(Operation::Connect(connective, reaches).with_operands(self.compile_all(terms)?))
    }

    fn case(self, case: &Expr) -> Result<Compiled> {
        let parts = self.compile_all(case.children())?;
        if !is_eager(case) {
            return Ok(Arc::new(lazy_case(&parts)?));
        }
        Ok(Operation::Case(FailureFlag::unique(), case.data_type()).with_operands(parts))
    }

    /// The body runs on a batch of its own, which holds the value and the columns that it reads.
    fn let_in(self, number: u32, value: &Expr, body: &Expr) -> Result<Compiled> {
        let captured = body.columns();
        let mut operands = vec![self.compile(value)?];
        for column in &captured {
            operands.push(compile_column(column, self.input)?);
        }

        let local = Column::new("local", value.data_type());
        let mut body = body.clone();
        body.fill_local(number, &local.expr());
        let columns = [vec![local], captured].concat();
        let body = LetBody {
            compiled: compile(&body, &columns)?,
            schema: schema_of(&columns),
            returns: body.data_type(),
        };
        Ok(Operation::Let(body.into()).with_operands(operands))
    }
}

fn compile_column(column: &Column, input: &[Column]) -> Result<Compiled> {
    let Some(position) = input.iter().position(|candidate| candidate == column) else {
        return Err(Error::internal(format_args!(
            "The plan lost the column {column}"
        )));
    };
    Ok(Arc::new(engine::Column::new(
        &column.field_name(),
        position,
    )))
}

/// Compiles a value that is compared, hashed or sorted.
pub fn compile_key(expr: &Expr, input: &[Column]) -> Result<Compiled> {
    compile(&normalized(expr), input)
}

/// Compiles a key whose `sort_value` is in `column`.
pub fn compile_sort_key(
    key: &SortKey,
    column: &Column,
    input: &[Column],
) -> Result<PhysicalSortExpr> {
    let options = SortOptions {
        descending: key.descending,
        nulls_first: key.nulls_first,
    };
    let value = compile_column(column, input)?;
    Ok(PhysicalSortExpr::new(value, options))
}

/// Compiles conditions that a row must all pass, each guarded by those before it.
pub fn compile_filter(conditions: &[Expr], input: &[Column]) -> Result<Compiled> {
    compile_sharing(compile_conditions, &Expr::And(conditions.to_vec()), input)
}

fn compile_conditions(conditions: &Expr, input: &[Column]) -> Result<Compiled> {
    match conditions {
        Expr::And(terms) => Compiler::new(input).terms(Connective::Filter, terms),
        other => compile(other, input),
    }
}

/// Columns with their values, for evaluating expressions outside a running plan.
pub struct Frame {
    columns: Vec<Column>,
    batch: RecordBatch,
    is_sample: bool,
}

impl Frame {
    pub fn new(columns: Vec<Column>, arrays: Vec<ArrayRef>, rows: usize) -> Result<Self> {
        let batch = batch_of(schema_of(&columns), arrays, rows)?;
        let is_sample = false;
        Ok(Self {
            columns,
            batch,
            is_sample,
        })
    }

    /// The same rows, on which an expression fails if its values would take too much memory. An
    /// estimate can do without them.
    pub fn into_sample(self) -> Self {
        let is_sample = true;
        Self { is_sample, ..self }
    }

    pub fn evaluate(&self, expr: &Expr) -> Result<ArrayRef> {
        self.run(&compile(expr, &self.columns)?, std::slice::from_ref(expr))
    }

    /// Which rows pass all of `conditions`. The result has no NULLs.
    pub fn passing(&self, conditions: &[Expr]) -> Result<BooleanArray> {
        let results = self.run(&compile_filter(conditions, &self.columns)?, conditions)?;
        if results.nulls().is_some() {
            return Ok(prep_null_mask_filter(results.as_boolean()));
        }
        Ok(results.as_boolean().clone())
    }

    /// Evaluates what `exprs` were `compiled` to.
    fn run(&self, compiled: &Compiled, exprs: &[Expr]) -> Result<ArrayRef> {
        if self.is_sample && exprs.iter().any(Expr::may_make_large_values) {
            self.check_size(compiled)?;
        }
        values_for(compiled, &self.batch)
    }

    /// Tries an expression on one row and then on a few, and fails if all would take too much.
    fn check_size(&self, compiled: &Compiled) -> Result<()> {
        let all_rows = self.batch.num_rows();
        for rows in [1, 16].into_iter().filter(|rows| *rows < all_rows) {
            let tried = footprint::spread_rows(&self.batch, rows)?;
            let mut result_bytes = 0;
            let largest_bytes = footprint::largest_noted(|| {
                let result = values_for(compiled, &tried);
                result_bytes = result.map_or(0, |array| used_bytes_of(array.as_ref()));
            });
            if largest_bytes.max(result_bytes) / rows * all_rows > MAX_SAMPLE_BYTES {
                return Err(Error::unsupported("sampling values of this size"));
            }
        }
        Ok(())
    }
}

fn values_for(compiled: &Compiled, batch: &RecordBatch) -> Result<ArrayRef> {
    Ok(compiled.evaluate(batch)?.into_array(batch.num_rows())?)
}

/// The value of an expression that reads no column.
pub fn evaluate_constant(expr: &Expr) -> Result<ScalarValue> {
    if let Expr::Literal(value, _) = expr {
        return Ok(value.clone());
    }
    let one_row = Frame::new(Vec::new(), Vec::new(), 1)?;
    Ok(ScalarValue::try_from_array(&one_row.evaluate(expr)?, 0)?)
}
