//! Looks a row up in a long list of constant tuples, in a time that does not grow with the list.
//!
//! Such a list is written in two ways, which differ in what a NULL means:
//!
//! | Written | For `a` = 1 and `b` NULL |
//! |---|---|
//! | `(a, b) IN ((1, 2), (3, 4))` | False. These are structs, in which NULL is a value like any other. |
//! | `a = 1 AND b = 2 OR a = 3 AND b = 4` | NULL, since the first term might hold. |
//!
//! The constants of each column are numbered from 1, and NULL is 0. A tuple's numbers are the digits
//! of its *code*. The set maps the code of each tuple to true. For the second form, it also maps to
//! NULL the codes that a tuple has when some of its digits are 0.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type, Schema};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::scalar::ScalarValue;
use foldhash::fast::FixedState;
use indexmap::IndexMap;
use itertools::Itertools;

use super::compile::{Compiled, compile};
use super::ordering::sortable;
use super::physical::Operation;
use super::terms::{Connective, Reach};
use super::{Column, Comparison, Expr};
use crate::base::error::Result;
use crate::base::types::Type;

/// Fewer tuples are compared one by one. A lookup takes about as long as this many comparisons.
const MIN_TUPLES: usize = 8;
/// The most equalities in a term. Each doubles the codes that are kept for rows with NULLs.
const MAX_EQUALITIES: usize = 6;

const NULL_DIGIT: u32 = 0;
/// The digit of a value that is none of its column's constants.
const ABSENT: u32 = u32::MAX;

/// Whether all of a disjunction's terms are tuples, and are enough for a lookup.
pub fn is_list_of_tuples(terms: &[Expr]) -> bool {
    terms.len() >= MIN_TUPLES && terms.iter().all(|term| as_tuple(term).is_some())
}

/// Compiles a disjunction, if enough of its terms compare the same operands with constants.
pub fn compile_lookups(terms: &[Expr], input: &[Column]) -> Result<Option<Compiled>> {
    if terms.len() < MIN_TUPLES {
        return Ok(None);
    }
    let mut lists: IndexMap<Vec<&Expr>, Vec<&Expr>> = IndexMap::new();
    for term in terms {
        let operands = as_tuple(term).map(|(operands, _)| operands);
        let list = lists.entry(operands.unwrap_or_default()).or_default();
        list.push(term);
    }
    // Terms and equalities guard those after them, so only a lone operand may be one that can fail.
    // They also decide which rows draw a random value.
    let needs_order = |term: &Expr| term.can_fail() || term.is_volatile();
    let has_one_operand = lists.len() == 1 && lists.keys().all(|operands| operands.len() == 1);
    if !has_one_operand && terms.iter().any(needs_order) {
        return Ok(None);
    }

    let mut tests: Vec<Compiled> = Vec::new();
    let mut other_terms = Vec::new();
    for (operands, list) in lists {
        let Some(set) = TupleSet::of(&operands, &list)? else {
            other_terms.extend(list);
            continue;
        };
        let operands = operands.iter().map(|operand| compile(operand, input));
        tests.push(Arc::new(Lookup {
            set: Arc::new(set),
            operands: operands.try_collect()?,
        }));
    }
    if tests.is_empty() {
        return Ok(None);
    }
    let mut reaches = vec![Reach::Cheap; tests.len()];
    for term in other_terms {
        tests.push(compile(term, input)?);
        reaches.push(Reach::of(term));
    }
    let any = Operation::Connect(Connective::Or, reaches.into());
    Ok(Some(any.with_operands(tests)))
}

/// The operands of a term and the constants that it says they equal, if it says nothing else.
fn as_tuple(term: &Expr) -> Option<(Vec<&Expr>, Vec<&ScalarValue>)> {
    let equalities = match term {
        Expr::And(equalities) => &equalities[..],
        _ => std::slice::from_ref(term),
    };
    let mut tuple = (Vec::new(), Vec::new());
    for equality in equalities {
        let Expr::Compare(Comparison::Eq, operand, constant) = equality else {
            return None;
        };
        let value = constant.as_literal().filter(|value| !value.is_null())?;
        let data_type = operand.data_type();
        if data_type != constant.data_type() || operand.is_volatile() {
            return None;
        }
        tuple.0.push(&**operand);
        tuple.1.push(value);
    }
    (equalities.len() <= MAX_EQUALITIES).then_some(tuple)
}

/// The numbers of one column's constants.
#[derive(Debug, Default)]
struct Digits {
    of_integers: HashMap<i64, u32, FixedState>,
    of_bytes: HashMap<Box<[u8]>, u32, FixedState>,
}

/// A value that is not NULL, in the form in which it is looked up.
enum Value<'a> {
    Integer(i64),
    Bytes(&'a [u8]),
}

/// What `digit_of` gives for each value of an array, and [`NULL_DIGIT`] for each NULL.
fn map_values(array: &ArrayRef, mut digit_of: impl FnMut(Value) -> u32) -> Result<Vec<u32>> {
    let mut digit_of = |value: Option<Value>| value.map_or(NULL_DIGIT, &mut digit_of);
    let data_type = array.data_type();
    if data_type.is_signed_integer() || *data_type == DataType::Date32 {
        let integers = cast(array, &DataType::Int64)?;
        let values = integers.as_primitive::<Int64Type>().iter();
        let digits = values.map(|value| digit_of(value.map(Value::Integer)));
        return Ok(digits.collect());
    }
    if let Some(texts) = array.as_string_view_opt() {
        let values = texts
            .iter()
            .map(|text| Some(Value::Bytes(text?.as_bytes())));
        return Ok(values.map(digit_of).collect());
    }
    let rows = sortable(std::slice::from_ref(array))?;
    let value_at = |row| array.is_valid(row).then(|| rows.row(row).data());
    let digits = (0..array.len()).map(|row| digit_of(value_at(row).map(Value::Bytes)));
    Ok(digits.collect())
}

impl Digits {
    /// One more than the highest digit.
    fn base(&self) -> u32 {
        (1 + self.of_integers.len() + self.of_bytes.len()) as u32
    }

    fn assign(&mut self, constants: &ArrayRef) -> Result<Vec<u32>> {
        map_values(constants, |value| {
            let next = self.base();
            match value {
                Value::Integer(value) => *self.of_integers.entry(value).or_insert(next),
                Value::Bytes(value) => *self.of_bytes.entry(value.into()).or_insert(next),
            }
        })
    }

    fn find(&self, values: &ArrayRef) -> Result<Vec<u32>> {
        map_values(values, |value| {
            let digit = match value {
                Value::Integer(value) => self.of_integers.get(&value),
                Value::Bytes(value) => self.of_bytes.get(value),
            };
            digit.copied().unwrap_or(ABSENT)
        })
    }
}

#[derive(Debug)]
struct TupleSet {
    /// Whether there is one operand, a struct, whose fields are the columns.
    is_of_structs: bool,
    columns: Vec<Digits>,
    /// The result for each code that does not give false. `None` is NULL.
    results: HashMap<u128, Option<bool>, FixedState>,
}

impl TupleSet {
    /// The set for some terms over the same `operands`, unless they are too few, or their codes too
    /// long.
    fn of(operands: &[&Expr], terms: &[&Expr]) -> Result<Option<TupleSet>> {
        if operands.is_empty() || terms.len() < MIN_TUPLES {
            return Ok(None);
        }
        let tuples = terms.iter().filter_map(|term| as_tuple(term)).collect_vec();
        let mut constants = Vec::new();
        for position in 0..operands.len() {
            let values = tuples.iter().map(|(_, values)| values[position].clone());
            constants.push(ScalarValue::iter_to_array(values)?);
        }
        let mut set = TupleSet {
            is_of_structs: matches!(operands, [only] if matches!(only.data_type(), Type::Struct(_))),
            columns: Vec::new(),
            results: HashMap::default(),
        };

        let mut digits = Vec::new();
        for constants in set.columns_of(&constants).to_vec() {
            let mut column = Digits::default();
            digits.push(column.assign(&constants)?);
            set.columns.push(column);
        }
        let mut bases = set.columns.iter().map(|column| u128::from(column.base()));
        if bases.try_fold(1, u128::checked_mul).is_none() {
            return Ok(None);
        }

        // Each pattern has a bit for each operand that is NULL.
        let patterns = if set.is_of_structs {
            1
        } else {
            1 << operands.len()
        };
        for (tuple, pattern) in (0..tuples.len()).cartesian_product(0..patterns) {
            let is_null = |column: usize| pattern > 0 && (pattern >> column) & 1 == 1_usize;
            let code = set.code(|column| match is_null(column) {
                true => NULL_DIGIT,
                false => digits[column][tuple],
            });
            let result = (pattern == 0).then_some(true);
            set.results.extend(code.map(|code| (code, result)));
        }
        Ok(Some(set))
    }

    fn columns_of<'a>(&self, operands: &'a [ArrayRef]) -> &'a [ArrayRef] {
        if self.is_of_structs {
            operands[0].as_struct().columns()
        } else {
            operands
        }
    }

    /// The code of the tuple with these digits, unless one of them is [`ABSENT`].
    fn code(&self, digit_in: impl Fn(usize) -> u32) -> Option<u128> {
        let mut code = 0;
        for (position, column) in self.columns.iter().enumerate() {
            let digit = Some(digit_in(position)).filter(|digit| *digit != ABSENT)?;
            code = code * u128::from(column.base()) + u128::from(digit);
        }
        Some(code)
    }

    fn look_up(&self, operands: &[ArrayRef]) -> Result<BooleanArray> {
        let columns = self.columns.iter().zip(self.columns_of(operands));
        let digits: Vec<_> = columns
            .map(|(column, values)| column.find(values))
            .try_collect()?;
        let result_at = |row: usize| {
            let code = self.code(|column| digits[column][row]);
            let result = code.and_then(|code| self.results.get(&code));
            result.copied().unwrap_or(Some(false))
        };
        let rows = operands[0].len();
        let results = (0..rows).map(result_at).collect_vec();

        let values = BooleanBuffer::collect_bool(rows, |row| results[row] == Some(true));
        let nulls = if self.is_of_structs {
            operands[0].nulls().cloned()
        } else {
            let is_known = BooleanBuffer::collect_bool(rows, |row| results[row].is_some());
            Some(NullBuffer::new(is_known)).filter(|nulls| nulls.null_count() > 0)
        };
        Ok(BooleanArray::new(values, nulls))
    }
}

#[derive(Debug)]
struct Lookup {
    set: Arc<TupleSet>,
    operands: Vec<Compiled>,
}

impl PartialEq for Lookup {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.set, &other.set) && self.operands == other.operands
    }
}

impl Eq for Lookup {}

impl Hash for Lookup {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.operands.hash(state);
    }
}

impl PhysicalExpr for Lookup {
    fn data_type(&self, _: &Schema) -> EngineResult<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> EngineResult<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> EngineResult<ColumnarValue> {
        let mut operands = Vec::new();
        for operand in &self.operands {
            operands.push(operand.evaluate(batch)?.into_array(batch.num_rows())?);
        }
        Ok(ColumnarValue::Array(Arc::new(self.set.look_up(&operands)?)))
    }

    fn children(&self) -> Vec<&Compiled> {
        self.operands.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, operands: Vec<Compiled>) -> EngineResult<Compiled> {
        let set = self.set.clone();
        Ok(Arc::new(Lookup { set, operands }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("lookup")
    }
}
