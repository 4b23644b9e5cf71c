//! What is known of one column of a population, or of an expression over its columns.
//!
//! A query decides by few of its columns, so each part of an attribute is loaded or computed when
//! it is first read.

use std::cell::{LazyCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use itertools::Itertools;

use super::dictionary::CachedDictionary;
use super::nested::reads_nested_column;
use super::parameters::with_expected_values;
use super::profile::Profile;
use super::summary::Summary;
use crate::base::footprint::{MAX_SAMPLE_BYTES, add_copy_bytes};
use crate::base::types::Type;
use crate::expr::compile::Frame;
use crate::expr::{Column, Expr, Notation};
use crate::statistics::nested::Omissions;
use crate::statistics::sketches::Sketches;

/// An expression is traced back to a table's columns while it has at most this many nodes, and
/// its text this many bytes. Each projection can double both.
pub const MAX_TRACED_NODES: usize = 500;
const MAX_TRACED_TEXT: usize = 10_000;

pub type Lazy<T> = LazyCell<T, Box<dyn FnOnce() -> T>>;

pub fn lazy<T>(compute: impl FnOnce() -> T + 'static) -> Lazy<T> {
    LazyCell::new(Box::new(compute))
}

/// For each sampled row of one population, the index of a sampled row of another, or NULL for
/// none. It is `None` if there are no rows to choose from.
pub type RowMapping = Rc<Lazy<Option<UInt32Array>>>;

/// The statistics of one column of a population.
pub struct Attribute {
    pub id: AttributeId,
    /// The column's value in each sampled row.
    pub sample: Lazy<Option<ArrayRef>>,
    pub common_values: Lazy<Option<MostCommonValues>>,
    pub summary: Lazy<Summary>,
    /// The mean size of a value in bytes.
    pub width: f64,
    /// Set if `sample` follows from a table's stored sample alone.
    pub stored: Option<StoredSample>,
    /// Set if the column came from a join's child, and its `sample` holds the values of partners
    /// that were drawn at random. Distinct values are then counted in the child instead.
    pub origin: Option<Origin>,
    /// Set if `sample` is not a stored one, but has only rows of that.
    pub drawn_from: Option<StoredSample>,
    /// What `sample` lacks, if it comes from a nested column.
    pub omissions: Lazy<Omissions>,
    /// The dictionaries of the keys that start with this attribute.
    pub dictionaries: RefCell<Vec<CachedDictionary>>,
}

/// Tells an attribute from every other in the process.
#[derive(Clone, Copy, PartialEq)]
pub struct AttributeId(u64);

/// The most common values of a column.
#[derive(Clone)]
pub struct MostCommonValues {
    pub values: ArrayRef,
    /// For each value, the share of the population that has it.
    pub shares: Vec<f64>,
    /// The largest share that a value outside the list can have. It is 0 if there is none.
    pub max_rare_share: f64,
}

/// Names some values in a table's stored sample. What is derived from them is the same in every
/// query, and can be cached with the table's sketches.
#[derive(Clone)]
pub struct StoredSample {
    pub sketches: Arc<Sketches>,
    /// A column's name, or a description of an expression over columns.
    pub name: String,
}

/// The relation that a column came from, and the expression that gives the column there.
#[derive(Clone)]
pub struct Origin {
    pub profile: Rc<Profile>,
    pub expr: Expr,
}

impl StoredSample {
    pub fn is_same_as(&self, other: &StoredSample) -> bool {
        Arc::ptr_eq(&self.sketches, &other.sketches) && self.name == other.name
    }
}

impl Origin {
    pub fn is_same_relation(&self, other: &Origin) -> bool {
        Rc::ptr_eq(&self.profile, &other.profile)
    }
}

/// The width of a value of which only the type is known.
pub fn default_width(data_type: &Type) -> f64 {
    data_type.default_size() as f64
}

/// The operand under casts that lose nothing and conversions that change nothing.
pub fn without_lossless_casts(expr: &Expr) -> &Expr {
    match expr.unwidened() {
        // A hidden call, which plans print as its bare operand, is taken to be a conversion.
        Expr::Call(function, operands)
            if matches!(function.notation, Notation::Hidden)
                && operands[0].data_type() == function.returns =>
        {
            without_lossless_casts(&operands[0])
        }
        other => other,
    }
}

impl Attribute {
    pub fn new(
        width: f64,
        summary: impl FnOnce() -> Summary + 'static,
        sample: impl FnOnce() -> Option<ArrayRef> + 'static,
    ) -> Attribute {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Attribute {
            id: AttributeId(NEXT_ID.fetch_add(1, Ordering::Relaxed)),
            sample: lazy(sample),
            common_values: lazy(|| None),
            summary: lazy(summary),
            width,
            stored: None,
            origin: None,
            drawn_from: None,
            omissions: lazy(Omissions::default),
            dictionaries: RefCell::default(),
        }
    }

    /// The attribute of a column that has a summary and no sample.
    pub fn unsampled(column: &Column, summary: impl FnOnce() -> Summary + 'static) -> Attribute {
        Attribute::new(default_width(&column.data_type), summary, || None)
    }

    /// The attribute of a column of which nothing is known.
    pub fn unknown(column: &Column) -> Attribute {
        Attribute::unsampled(column, Summary::default)
    }

    /// The sampled values at some of the sampled rows.
    pub fn sample_at(&self, rows: &UInt32Array) -> Option<ArrayRef> {
        take_sampled(self.sample.as_ref()?, rows)
    }
}

/// The `values` at `rows`, unless they are large and are repeated so often that they take too much.
pub fn take_sampled(values: &ArrayRef, rows: &UInt32Array) -> Option<ArrayRef> {
    if values.data_type().is_nested() || *values.data_type() == DataType::Binary {
        let mut bytes = vec![0; values.len()];
        add_copy_bytes(values.as_ref(), &mut bytes);
        let taken = rows.iter().flatten().map(|row| bytes[row as usize]);
        if taken.sum::<usize>() > MAX_SAMPLE_BYTES {
            return None;
        }
    }
    take(values, rows, None).ok()
}

impl Profile {
    /// The attribute of a column, or of an expression over the columns.
    pub fn attribute(&self, expr: &Expr) -> Rc<Attribute> {
        let Some(column) = expr.as_column() else {
            return match with_expected_values(expr) {
                Some(assumed) => self.attribute(&assumed),
                None => Rc::new(self.computed_attribute(expr)),
            };
        };
        match self.attributes.get(column) {
            Some(attribute) => attribute.clone(),
            None => Rc::new(Attribute::unknown(column)),
        }
    }

    /// An expression's value in each sampled row.
    pub fn sample_of(&self, expr: &Expr) -> Option<ArrayRef> {
        self.attribute(expr).sample.clone()
    }

    /// The attribute of an expression, whose sample is got by evaluating it on the sampled rows.
    fn computed_attribute(&self, expr: &Expr) -> Attribute {
        let columns = expr.columns();
        let inputs = columns
            .iter()
            .map(|column| self.attribute(&column.expr()))
            .collect_vec();
        let is_cast_column = without_lossless_casts(expr).as_column().is_some();

        let summary = {
            let expr = expr.clone();
            let inputs = inputs.clone();
            move || {
                if is_cast_column {
                    inputs[0].summary.clone()
                } else {
                    Summary::of_computed(&expr, &inputs)
                }
            }
        };
        let sample = {
            let expr = expr.clone();
            let profile = self.clone();
            move || profile.evaluated_on_sample(&expr)
        };

        let mut attribute = Attribute::new(default_width(&expr.data_type()), summary, sample);
        attribute.stored = computed_stored_sample(expr, &inputs);
        attribute.origin = computed_origin(expr, &columns, &inputs);
        if is_cast_column && let [input] = &inputs[..] {
            let cast = expr.clone();
            let input = input.clone();
            attribute.common_values = lazy(move || cast_common_values(&cast, columns, &input));
        }
        if reads_nested_column(expr) {
            return self.nested_attribute(expr, attribute);
        }
        attribute
    }

    /// Makes an expression over this relation's output into a column of another population,
    /// whose sampled rows are those that `rows` picks from this one's.
    pub fn resampled_attribute(self: &Rc<Self>, expr: &Expr, rows: &RowMapping) -> Attribute {
        let attribute = self.attribute(expr);
        let omissions = {
            let attribute = attribute.clone();
            let rows = rows.clone();
            move || {
                if attribute.omissions.is_empty() {
                    return Omissions::default();
                }
                let rows = LazyCell::force(&rows).as_ref();
                rows.map(|rows| attribute.omissions.at(rows))
                    .unwrap_or_default()
            }
        };
        let profile = self.clone();
        let expr = expr.clone();
        let rows = rows.clone();
        let mut resampled = Attribute::new(
            attribute.width,
            move || profile.output_summary(&expr),
            move || {
                // The mapping is costly, and is not computed for a column without a sample.
                let sample = attribute.sample.as_ref()?;
                take_sampled(sample, LazyCell::force(&rows).as_ref()?)
            },
        );
        resampled.omissions = lazy(omissions);
        resampled
    }
}

/// Names the values of an expression, if they follow from a stored sample and nothing else.
fn computed_stored_sample(expr: &Expr, inputs: &[Rc<Attribute>]) -> Option<StoredSample> {
    let stored: Vec<&StoredSample> = inputs
        .iter()
        .map(|input| input.stored.as_ref())
        .collect::<Option<_>>()?;
    let sketches = stored.first()?.sketches.clone();
    if expr.is_volatile() || expr.has_parameter() {
        return None;
    }

    let input_names = stored.iter().map(|input| &input.name).collect_vec();
    let name = format!("{expr} as {} of {input_names:?}", expr.data_type());
    (name.len() <= MAX_TRACED_TEXT).then_some(StoredSample { sketches, name })
}

/// The origin of an expression, if all the columns that it reads came from one relation.
fn computed_origin(expr: &Expr, columns: &[Column], inputs: &[Rc<Attribute>]) -> Option<Origin> {
    let origins: Vec<&Origin> = inputs
        .iter()
        .map(|input| input.origin.as_ref())
        .collect::<Option<_>>()?;
    let first = origins.first()?;
    if !origins.iter().all(|origin| origin.is_same_relation(first)) {
        return None;
    }

    let definitions = origins
        .iter()
        .map(|origin| origin.expr.clone())
        .collect_vec();
    let traced = expr.substituted(columns, &definitions);
    if traced.size() > MAX_TRACED_NODES {
        return None;
    }
    Some(Origin {
        profile: first.profile.clone(),
        expr: traced,
    })
}

/// The most common values of a lossless cast of one column. They keep their shares.
fn cast_common_values(
    cast: &Expr,
    columns: Vec<Column>,
    input: &Attribute,
) -> Option<MostCommonValues> {
    let common = input.common_values.clone()?;
    let frame = Frame::new(columns, vec![common.values.clone()], common.shares.len()).ok()?;
    Some(MostCommonValues {
        values: frame.evaluate(cast).ok()?,
        ..common
    })
}
