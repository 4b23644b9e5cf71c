//! Dictionary encoding of a key: each of its known values gets a small number, its *code*.
//!
//! Joins and distinct counts then work on arrays that are indexed by code, and never compare
//! values. With the most common values `a` and `b` and the sample `b, x, NULL, b, y`:
//!
//! ```text
//! code            0      1    2      3    4
//! value           NULL   a    b      x    y
//!                        common      rare
//! sample_counts   1      0    2      1    1        row_codes = [2, 3, 0, 2, 4]
//! ```
//!
//! Values are told apart by 64-bit hashes. A collision would only make an estimate a little worse.

use std::ops::Range;
use std::rc::Rc;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use datafusion::arrow::compute::{concat, take};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use foldhash::HashMap;
use itertools::Itertools;

use super::attribute::{Attribute, AttributeId, MostCommonValues, StoredSample};
use super::profile::Profile;
use crate::expr::Expr;

/// The code of a key that holds a NULL, and so matches nothing. A key that a dictionary lacks is
/// given this code too.
pub const NULL_CODE: usize = 0;

/// How a key with a NULL in it is treated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nulls {
    /// It is no value at all, as for `=` and `count(DISTINCT)`.
    Excluded,
    /// It is a value like any other, as for `<=>` and GROUP BY.
    Included,
}

/// The values of a key that are known in a population: its most common values and those in its
/// sample. A key of several columns has no most common values.
#[derive(Default)]
pub struct KeyDictionary {
    /// Tells this dictionary from every other in the process.
    pub id: u64,
    /// The code of each sampled row. It is empty if the key was not sampled.
    pub row_codes: Vec<u32>,
    /// For each code, the hash of its value.
    pub hashes: Vec<u64>,
    /// For each code, the number of sampled rows that have it.
    pub sample_counts: Vec<u32>,
    /// For each column of the key, its value for each code.
    pub values: Vec<ArrayRef>,
    /// For the code of each common value, its share of the population. It starts with a 0 for
    /// [`NULL_CODE`].
    pub common_shares: Vec<f64>,
    /// The number of sampled rows that have a rare value.
    pub rare_sample_rows: f64,
    /// The number of codes that any sampled row has.
    pub sampled_code_count: usize,
    codes_by_hash: HashMap<u64, u32>,
}

/// A dictionary that is kept with the first attribute of its key.
pub struct CachedDictionary {
    attributes: Vec<AttributeId>,
    nulls: Nulls,
    dictionary: Arc<KeyDictionary>,
}

impl Profile {
    /// The dictionary of the key that `exprs` make up. One of a stored sample is cached for later
    /// queries, and any other for as long as its first attribute lives.
    pub fn dictionary(&self, exprs: &[Expr], nulls: Nulls) -> Arc<KeyDictionary> {
        let attributes = exprs.iter().map(|expr| self.attribute(expr)).collect_vec();
        self.dictionary_of(&attributes, nulls)
    }

    pub fn dictionary_of(&self, attributes: &[Rc<Attribute>], nulls: Nulls) -> Arc<KeyDictionary> {
        let build = || self.build_dictionary(attributes, nulls);
        let Some(first) = attributes.first() else {
            return Arc::new(build());
        };

        let stored: Option<Vec<&StoredSample>> = attributes
            .iter()
            .map(|attribute| attribute.stored.as_ref())
            .collect();
        if let Some(stored) = stored {
            let names = stored.iter().map(|column| &column.name).collect_vec();
            let cache_key = format!("dictionary {nulls:?} {names:?}");
            return stored[0].sketches.derived(cache_key, build);
        }

        let ids = attributes
            .iter()
            .map(|attribute| attribute.id)
            .collect_vec();
        for cached in first.dictionaries.borrow().iter() {
            if cached.nulls == nulls && cached.attributes == ids {
                return cached.dictionary.clone();
            }
        }
        let dictionary = Arc::new(build());
        first.dictionaries.borrow_mut().push(CachedDictionary {
            attributes: ids,
            nulls,
            dictionary: dictionary.clone(),
        });
        dictionary
    }

    fn build_dictionary(&self, attributes: &[Rc<Attribute>], nulls: Nulls) -> KeyDictionary {
        let common = match attributes {
            [only] => only.common_values.as_ref(),
            _ => None,
        };
        let sample: Option<Vec<ArrayRef>> = attributes
            .iter()
            .map(|attribute| attribute.sample.clone())
            .collect();
        match sample {
            Some(sample) if self.sample_size > 0 => KeyDictionary::new(common, &sample, nulls),
            _ => KeyDictionary::new(common, &[], nulls),
        }
    }
}

impl KeyDictionary {
    /// `sample` has an array for each column of the key, or none if the key was not sampled.
    fn new(common: Option<&MostCommonValues>, sample: &[ArrayRef], nulls: Nulls) -> KeyDictionary {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let mut dictionary = KeyDictionary {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            hashes: vec![0],
            common_shares: vec![0.0],
            ..KeyDictionary::default()
        };

        if let Some(common) = common {
            dictionary.add_common_values(common);
        }
        let first_rows = dictionary.encode_sample(sample, nulls);
        dictionary.count_sampled_rows();

        let common_values = common.map(|common| &common.values);
        for position in 0..sample.len().max(1) {
            let rare_values = sample
                .get(position)
                .and_then(|array| take(array, &first_rows, None).ok());
            dictionary
                .values
                .extend(values_by_code(common_values, rare_values.as_ref()));
        }
        dictionary
    }

    fn add_common_values(&mut self, common: &MostCommonValues) {
        self.hashes
            .extend(hash_rows(slice::from_ref(&common.values)));
        self.common_shares.extend(&common.shares);
        self.codes_by_hash = self
            .non_null_codes()
            .map(|code| (self.hashes[code], code as u32))
            .collect();
    }

    /// Finds the code of each sampled row, adding one for each rare value. Returns the first row
    /// that has each added code.
    fn encode_sample(&mut self, sample: &[ArrayRef], nulls: Nulls) -> UInt32Array {
        let null_masks = match nulls {
            Nulls::Excluded => sample
                .iter()
                .filter_map(|array| array.logical_nulls())
                .collect(),
            Nulls::Included => Vec::new(),
        };
        let row_hashes = hash_rows(sample);
        self.row_codes.reserve(row_hashes.len());

        let mut first_rows = Vec::new();
        for (row, hash) in row_hashes.into_iter().enumerate() {
            if null_masks.iter().any(|mask| mask.is_null(row)) {
                self.row_codes.push(NULL_CODE as u32);
                continue;
            }
            let code = *self.codes_by_hash.entry(hash).or_insert_with(|| {
                first_rows.push(row as u32);
                self.hashes.push(hash);
                self.hashes.len() as u32 - 1
            });
            self.row_codes.push(code);
        }
        UInt32Array::from(first_rows)
    }

    fn count_sampled_rows(&mut self) {
        self.sample_counts = vec![0; self.code_count()];
        for code in &self.row_codes {
            self.sample_counts[*code as usize] += 1;
        }

        let rare_counts = &self.sample_counts[self.rare_codes()];
        self.rare_sample_rows = rare_counts.iter().map(|count| f64::from(*count)).sum();
        self.sampled_code_count = self
            .sample_counts
            .iter()
            .filter(|count| **count > 0)
            .count();
    }

    pub fn has_sample(&self) -> bool {
        !self.row_codes.is_empty()
    }

    /// The number of codes, including [`NULL_CODE`].
    pub fn code_count(&self) -> usize {
        self.hashes.len()
    }

    /// The code of the value with this hash, or [`NULL_CODE`] if the dictionary lacks it.
    pub fn code_of(&self, hash: u64) -> usize {
        self.codes_by_hash
            .get(&hash)
            .map_or(NULL_CODE, |code| *code as usize)
    }

    pub fn is_common(&self, code: usize) -> bool {
        code != NULL_CODE && code < self.common_shares.len()
    }

    pub fn is_rare(&self, code: usize) -> bool {
        code >= self.common_shares.len()
    }

    pub fn non_null_codes(&self) -> Range<usize> {
        1..self.code_count()
    }

    pub fn common_codes(&self) -> Range<usize> {
        1..self.common_shares.len()
    }

    pub fn rare_codes(&self) -> Range<usize> {
        self.common_shares.len()..self.code_count()
    }
}

/// The hash of each row of some arrays.
pub fn hash_rows(arrays: &[ArrayRef]) -> Vec<u64> {
    let mut hashes = vec![0; arrays.first().map_or(0, |array| array.len())];
    // A type that cannot be hashed leaves all its rows with one value.
    _ = create_hashes(arrays, &RandomState::default(), &mut hashes);
    hashes
}

/// One column's values in the order of their codes: a NULL, the common values, the rare values.
fn values_by_code(common: Option<&ArrayRef>, rare: Option<&ArrayRef>) -> Option<ArrayRef> {
    let null = new_null_array(common.or(rare)?.data_type(), 1);
    let parts: Vec<&dyn Array> = [Some(&null), common, rare]
        .into_iter()
        .flatten()
        .map(AsRef::as_ref)
        .collect();
    concat(&parts).ok()
}
