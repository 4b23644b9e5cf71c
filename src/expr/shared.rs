//! Computes once what the expressions of one operator have in common.
//!
//! In `sum(price * (1 - discount)), sum(price * (1 - discount) * (1 + tax))`, the first product
//! becomes a *step*: a column that is added to the batch, and that both operands read.
//!
//! A step runs for all rows, where the original may have been guarded. So if anything fails, the
//! expressions are evaluated as they were written, and only their errors count.

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use foldhash::HashMap;

use super::compile::{batch_of, compile, schema_of};
use super::physical::{Compiled, Operation};
use super::{Column, Expr, FailureFlag};
use crate::base::error::Result;

type Compile = fn(&Expr, &[Column]) -> Result<Compiled>;

/// Expressions that are evaluated together, on the same batches.
#[derive(Debug)]
pub struct CompiledList {
    as_written: Vec<Compiled>,
    factored: Option<Factored>,
}

#[derive(Debug)]
struct Factored {
    input_width: usize,
    /// Each step, with the schema of the batch that has gained its column.
    steps: Vec<(Compiled, SchemaRef)>,
    results: Vec<Compiled>,
    has_failed: FailureFlag,
}

impl CompiledList {
    pub fn new(exprs: &[Expr], input: &[Column]) -> Result<Self> {
        Self::compiled_by(compile, exprs, input)
    }

    fn compiled_by(compile_result: Compile, exprs: &[Expr], input: &[Column]) -> Result<Self> {
        let as_written = exprs.iter().map(|expr| compile_result(expr, input));
        Ok(Self {
            as_written: as_written.collect::<Result<_>>()?,
            factored: Factored::new(compile_result, exprs, input)?,
        })
    }

    /// An array for each expression.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        if let Some(factored) = &self.factored
            && !factored.has_failed.is_raised()
        {
            match factored.evaluate(batch) {
                Ok(arrays) => return Ok(arrays),
                Err(_) => factored.has_failed.raise(),
            }
        }
        evaluate_all(&self.as_written, batch)
    }
}

impl Factored {
    fn new(compile_result: Compile, exprs: &[Expr], input: &[Column]) -> Result<Option<Self>> {
        let Some(mut factoring) = Factoring::of(exprs) else {
            return Ok(None);
        };
        let results: Vec<Expr> = exprs.iter().map(|expr| factoring.rewrite(expr)).collect();

        let mut columns = input.to_vec();
        let mut steps = Vec::new();
        for (column, value) in factoring.steps {
            let compiled = compile(&value, &columns)?;
            columns.push(column);
            steps.push((compiled, schema_of(&columns)));
        }
        let results = results.iter().map(|expr| compile_result(expr, &columns));
        Ok(Some(Self {
            input_width: input.len(),
            steps,
            results: results.collect::<Result<_>>()?,
            has_failed: FailureFlag::unique(),
        }))
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let rows = batch.num_rows();
        let mut arrays = batch.columns().to_vec();
        arrays.truncate(self.input_width);
        let mut batch = batch.clone();
        for (step, schema) in &self.steps {
            arrays.push(step.evaluate(&batch)?.into_array(rows)?);
            batch = batch_of(schema.clone(), arrays.clone(), rows)?;
        }
        evaluate_all(&self.results, &batch)
    }
}

fn evaluate_all(exprs: &[Compiled], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let evaluate = |expr: &Compiled| Ok(expr.evaluate(batch)?.into_array(batch.num_rows())?);
    exprs.iter().map(evaluate).collect()
}

/// Compiles `expr` by `compile_result`, so that what it repeats is computed once.
pub fn compile_sharing(compile_result: Compile, expr: &Expr, input: &[Column]) -> Result<Compiled> {
    let list = CompiledList::compiled_by(compile_result, std::slice::from_ref(expr), input)?;
    let as_written = list.as_written[0].clone();
    if list.factored.is_none() {
        return Ok(as_written);
    }
    let operation = Operation::Shared(list.into(), expr.data_type());
    Ok(operation.with_operands(vec![as_written]))
}

/// Whether any part of `exprs` would be computed once for several uses.
pub fn have_shared_part(exprs: &[Expr]) -> bool {
    Factoring::of(exprs).is_some()
}

/// How a subexpression is used.
#[derive(Default)]
struct Uses {
    count: usize,
    /// Whether some use is evaluated for every row anyway.
    is_unconditional: bool,
    /// The column of its step, once it has one.
    column: Option<Column>,
}

impl Uses {
    fn is_shared(&self) -> bool {
        self.count > 1 && self.is_unconditional
    }
}

#[derive(Default)]
struct Factoring<'a> {
    uses: HashMap<&'a Expr, Uses>,
    /// Each step reads only the input and the steps before it.
    steps: Vec<(Column, Expr)>,
}

/// Whether a node is taken whole. The body of a `Let` reads a value that only it has.
fn is_closed(expr: &Expr) -> bool {
    matches!(expr, Expr::Let(..) | Expr::Guarded(..))
}

/// Whether a node is worth a step.
fn is_candidate(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::Call(..) | Expr::Case(..) | Expr::In(..) | Expr::Let(..)
    )
}

impl<'a> Factoring<'a> {
    /// Random values are never shared, and must not be drawn again after a failure.
    fn of(exprs: &'a [Expr]) -> Option<Self> {
        if exprs.iter().any(Expr::is_volatile) {
            return None;
        }
        let mut factoring = Self::default();
        for expr in exprs {
            factoring.count(expr, true);
        }
        let shares_any = factoring.uses.values().any(Uses::is_shared);
        shares_any.then_some(factoring)
    }

    /// The parts of a repeated subexpression are counted only once, as they will be computed.
    fn count(&mut self, expr: &'a Expr, is_unconditional: bool) {
        if is_candidate(expr) {
            let uses = self.uses.entry(expr).or_default();
            uses.count += 1;
            uses.is_unconditional |= is_unconditional;
            if uses.count > 1 {
                return;
            }
        }
        if is_closed(expr) {
            return;
        }
        let is_lazy = matches!(expr, Expr::Case(..) | Expr::And(_) | Expr::Or(_));
        for (position, child) in expr.children().into_iter().enumerate() {
            self.count(child, is_unconditional && (position == 0 || !is_lazy));
        }
    }

    fn rewrite(&mut self, expr: &'a Expr) -> Expr {
        let mut copy = expr.clone();
        self.rewrite_copy(expr, &mut copy);
        copy
    }

    /// Makes `copy`, which equals `expr`, read the steps.
    fn rewrite_copy(&mut self, expr: &'a Expr, copy: &mut Expr) {
        let uses = is_candidate(expr).then(|| self.uses.get(expr)).flatten();
        if let Some(column) = uses.and_then(|uses| uses.column.as_ref()) {
            *copy = column.expr();
            return;
        }
        let is_shared = uses.is_some_and(Uses::is_shared);
        if !is_closed(expr) {
            for (child, child_copy) in expr.children().into_iter().zip(copy.children_mut()) {
                self.rewrite_copy(child, child_copy);
            }
        }
        if is_shared {
            let column = Column::new("shared", expr.data_type());
            let value = std::mem::replace(copy, column.expr());
            self.uses.entry(expr).or_default().column = Some(column.clone());
            self.steps.push((column, value));
        }
    }
}
