//! The weights of a sample's rows, and how a filter or a join multiplies them.
//!
//! A relation's cardinality is kept apart from its weights. The weights say only how that
//! cardinality is spread over the sampled rows. This lets the cardinality come from exact counts
//! or from a formula where the sample is too thin to give it.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::buffer::BooleanBuffer;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::evidence::Evidence;
use super::guesses::{DRAWN_WEIGHTS_SPREAD, INDEPENDENCE_SPREAD};
use super::random::uniform;
use crate::plan::{Source, Spread};

/// Cardinalities multiply across joins, and are capped here so that they stay finite.
pub const MAX_ROWS: f64 = 1e300;

/// The number of sample sizes whose starting weights are kept.
const MAX_CACHED_SIZES: u64 = 32;

/// The starting weights for each size of sample, which every scan of a table shares.
static EVEN_WEIGHTS: LazyLock<Cache<usize, Arc<[WeightedRow]>>> = LazyLock::new(|| {
    Cache::builder()
        .max_capacity(MAX_CACHED_SIZES)
        .eviction_policy(EvictionPolicy::lru())
        .build()
});

/// How the rows of a relation are spread over the rows of a sample.
#[derive(Clone)]
pub struct Weights {
    /// The sampled rows that have any weight, in order. Only the weights' proportions matter.
    pub entries: Arc<[WeightedRow]>,
    /// The cardinality of the relation.
    pub total: f64,
    /// How far the true cardinality may be from that.
    pub spread: Spread,
    /// Whether some step found no sampled row to go by, and so kept its prior.
    pub is_assumed: bool,
    /// Whether they follow from the drawn results of groups or windows. A trial has then corrected
    /// the total, but not which rows make it up.
    pub are_drawn: bool,
}

#[derive(Clone, Copy, Default)]
pub struct WeightedRow {
    /// The row's index in the sample.
    pub row: u32,
    pub weight: f32,
}

/// Sorts rows by their `codes`, which are below `code_count`, with a counting sort. Also returns the
/// position of each code's first row, and one more entry that marks the end.
pub fn sort_by_code(
    entries: &[WeightedRow],
    codes: &[u32],
    code_count: usize,
) -> (Vec<WeightedRow>, Vec<usize>) {
    let code_of = |entry: &WeightedRow| codes[entry.row as usize] as usize;
    let mut starts = vec![0; code_count + 1];
    for entry in entries {
        starts[code_of(entry) + 1] += 1;
    }
    for code in 1..starts.len() {
        starts[code] += starts[code - 1];
    }

    let mut sorted = vec![WeightedRow::default(); entries.len()];
    let mut next_positions = starts.clone();
    for entry in entries {
        let position = &mut next_positions[code_of(entry)];
        sorted[*position] = *entry;
        *position += 1;
    }
    (sorted, starts)
}

/// The sum of some weights, and the sum of their squares.
#[derive(Clone, Copy)]
pub struct Moments {
    pub sum: f64,
    pub squares: f64,
}

/// What is known of a factor that each row is multiplied by, before any weights are considered.
/// A filter's factor is 0 or 1, and a join's is the row's number of partners.
#[derive(Clone, Copy)]
pub struct FactorStatistics {
    /// The best estimate of the factor's mean over the whole population.
    pub population_mean: f64,
    /// The factor's mean and variance over the unweighted sample, which has `sample_size` rows.
    pub sample_mean: f64,
    pub sample_variance: f64,
    pub sample_size: f64,
}

/// A sample's weights, each multiplied by a factor.
struct Products {
    entries: Vec<WeightedRow>,
    moments: Moments,
    /// The sum over the rows of the new weight times the old.
    cross_sum: f64,
}

impl Weights {
    /// Spreads `total` rows evenly over a sample.
    pub fn even(sample_size: usize, total: f64) -> Weights {
        let entries = EVEN_WEIGHTS.get_with(sample_size, || {
            (0..sample_size as u32)
                .map(|row| WeightedRow { row, weight: 1.0 })
                .collect()
        });
        Weights::new(entries, total)
    }

    /// Weights whose cardinality is certain.
    pub fn new(entries: Arc<[WeightedRow]>, total: f64) -> Weights {
        Weights {
            entries,
            total,
            spread: Spread::NONE,
            is_assumed: false,
            are_drawn: false,
        }
    }

    /// The same proportions with another cardinality.
    pub fn with_total(&self, total: f64) -> Weights {
        Weights {
            total,
            ..self.clone()
        }
    }

    /// The best source that the cardinality can have, however good the statistics are.
    pub fn best_source(&self) -> Source {
        if self.is_assumed {
            Source::Summary
        } else {
            Source::Exact
        }
    }

    pub fn sum(&self) -> f64 {
        self.moments().sum
    }

    pub fn moments(&self) -> Moments {
        moments(&self.entries)
    }

    /// Multiplies the weight of each row by its `factor`, and estimates the new cardinality.
    ///
    /// The prior is the old cardinality times the factor's mean, as if the factor were independent
    /// of the weights. It is corrected by as much of their correlation as the sample proves.
    pub fn multiplied(
        &self,
        factor: impl Fn(usize) -> f32,
        statistics: FactorStatistics,
        unsampled_share: f64,
    ) -> Weights {
        self.judged(
            self.moments(),
            self.products(factor),
            statistics,
            unsampled_share,
        )
    }

    /// Like [`multiplied`](Self::multiplied), for a factor that is 1 in the `passing` rows and 0 in
    /// the others.
    pub fn selected(
        &self,
        passing: &BooleanBuffer,
        statistics: FactorStatistics,
        unsampled_share: f64,
    ) -> Weights {
        // A table's first filter meets even weights, and need only look at the rows that pass.
        let uneven_rows = self.entries.iter().filter(|entry| entry.weight != 1.0);
        if self.entries.len() != passing.len() || uneven_rows.count() > 0 {
            let factor = |row: usize| f32::from(u8::from(passing.value(row)));
            return self.multiplied(factor, statistics, unsampled_share);
        }
        let of_even = |rows: usize| Moments {
            sum: rows as f64,
            squares: rows as f64,
        };
        let rows = passing.set_indices_u32();
        let entries: Vec<_> = rows.map(|row| WeightedRow { row, weight: 1.0 }).collect();
        let products = Products {
            moments: of_even(entries.len()),
            cross_sum: entries.len() as f64,
            entries,
        };
        self.judged(
            of_even(passing.len()),
            products,
            statistics,
            unsampled_share,
        )
    }

    /// Makes weights of the `products` of these, whose moments are `before`.
    fn judged(
        &self,
        before: Moments,
        products: Products,
        statistics: FactorStatistics,
        unsampled_share: f64,
    ) -> Weights {
        // A sample that holds the whole population needs no prior.
        if unsampled_share <= 0.0 && before.sum > 0.0 {
            let total = self.total * (products.moments.sum / before.sum);
            return self.replaced_by(products, total);
        }

        let evidence = correlation(before, &products, statistics, unsampled_share);
        let total = self.total * statistics.population_mean * evidence.correction();
        let spread = self.correlation_spread(before, statistics, evidence);
        Weights {
            spread: self.spread.and(spread),
            ..self.replaced_by(products, total)
        }
    }

    /// How far a step may be off because its factor is correlated with the weights.
    fn correlation_spread(
        &self,
        weights: Moments,
        factor: FactorStatistics,
        evidence: Evidence,
    ) -> Spread {
        // A correlation needs both to vary. If half of the rows have any weight, or half have any
        // factor, it can at most double the cardinality.
        let of_factor = 1.0 + factor.sample_variance / factor.sample_mean.powi(2);
        if self.is_assumed {
            return Spread::within(of_factor.min(INDEPENDENCE_SPREAD));
        }
        let of_weights = factor.sample_size * weights.squares / weights.sum.powi(2);
        let mut measured = evidence.spread();
        if self.are_drawn {
            measured = measured.and(Spread::within(DRAWN_WEIGHTS_SPREAD));
        }
        measured.narrowed_by(Spread::within(of_weights.min(of_factor)))
    }

    /// Multiplies the weight of each row by its `factor`, where the new cardinality is known.
    pub fn reweighted(&self, factor: impl Fn(usize) -> f32, total: f64) -> Weights {
        // The old rows are kept if none is left, whatever the new cardinality.
        Weights {
            total,
            is_assumed: self.is_assumed,
            ..self.replaced_by(self.products(factor), self.total)
        }
    }

    /// Multiplies each weight by its row's factor, and drops the rows that are left with none. It
    /// works in blocks and without branches, since much of planning is spent here.
    fn products(&self, factor: impl Fn(usize) -> f32) -> Products {
        const BLOCK_SIZE: usize = 256;

        let mut entries = Vec::with_capacity(self.entries.len());
        let mut cross_sum = 0.0;
        for block in self.entries.chunks(BLOCK_SIZE) {
            let mut kept = [WeightedRow::default(); BLOCK_SIZE];
            let mut kept_count = 0;
            for entry in block {
                let weight = (entry.weight * factor(entry.row as usize)).max(0.0);
                // A row without weight is written too, and then overwritten by the next. The
                // remainder only spares a bounds check.
                kept[kept_count % BLOCK_SIZE] = WeightedRow {
                    row: entry.row,
                    weight,
                };
                kept_count += usize::from(weight > 0.0);
                cross_sum += f64::from(weight) * f64::from(entry.weight);
            }
            entries.extend_from_slice(&kept[..kept_count]);
        }
        Products {
            moments: moments(&entries),
            entries,
            cross_sum,
        }
    }

    /// Makes weights of `products`. They are scaled to a mean of 1, so that they stay within the
    /// range of an `f32` over many joins.
    fn replaced_by(&self, products: Products, total: f64) -> Weights {
        // With no row left, the old rows still say more about what follows than none would.
        if products.entries.is_empty() && total > 0.0 {
            return Weights {
                is_assumed: true,
                ..self.with_total(total.min(MAX_ROWS))
            };
        }

        let scale = (products.entries.len() as f64 / products.moments.sum) as f32;
        let scaled = |entry: &WeightedRow| WeightedRow {
            row: entry.row,
            weight: entry.weight * scale,
        };
        Weights {
            entries: products.entries.iter().map(scaled).collect(),
            total: total.min(MAX_ROWS),
            ..*self
        }
    }

    /// Draws `count` sampled rows, each as often as its weight deserves, in a shuffled order. It
    /// gives none if no row has any weight.
    pub fn draw(&self, count: usize, salt: u64) -> Vec<u32> {
        // Systematic sampling: lay the weights end to end, and take a row at even steps.
        let step = self.sum() / count as f64;
        let mut cumulative_weight = 0.0;
        let mut drawn = Vec::with_capacity(count);
        for entry in self.entries.iter() {
            cumulative_weight += f64::from(entry.weight);
            while drawn.len() < count && (drawn.len() as f64 + 0.5) * step < cumulative_weight {
                drawn.push(entry.row);
            }
        }

        for last in (1..drawn.len()).rev() {
            let other = (uniform(last, salt) * (last + 1) as f64) as usize;
            drawn.swap(last, other);
        }
        drawn
    }

    /// The sum of the weights for each code, where `codes` gives the code of each sampled row.
    pub fn sum_by_code(&self, codes: &[u32], code_count: usize) -> Vec<f32> {
        let mut sums = vec![0.0; code_count];
        for entry in self.entries.iter() {
            sums[codes[entry.row as usize] as usize] += entry.weight;
        }
        sums
    }
}

/// Compares a factor's mean over the weighted rows with its mean over all sampled rows. The two
/// differ by more than chance if the factor is correlated with the weights.
fn correlation(
    weights: Moments,
    products: &Products,
    factor: FactorStatistics,
    unsampled_share: f64,
) -> Evidence {
    let Moments { sum, squares } = weights;
    let product_sum = products.moments.sum;
    let weighted_mean = product_sum / sum;

    // The variance of the difference between the two means, if there is no correlation. A weighted
    // mean is as precise as a plain one of sum² / squares rows, and the unevenness is 1 over that
    // number, less 1 over the sample's size. It is 0 for even weights, and grows as the weight
    // gathers on fewer rows.
    let unevenness = (squares / (sum * sum) - 1.0 / factor.sample_size).max(0.0);
    let chance_variance = factor.sample_variance * unevenness * unsampled_share;

    // The variance of `product_sum`, from the sum of (weight × (factor - weighted_mean))². The
    // square is multiplied out, so that the sums at hand give it without another pass.
    let squared_deviations = products.moments.squares - 2.0 * weighted_mean * products.cross_sum
        + weighted_mean * weighted_mean * squares;
    let observed_variance = squared_deviations.max(0.0) * unsampled_share;

    // Effective hits are a mean's square divided by its variance.
    Evidence {
        ratio: weighted_mean / factor.sample_mean,
        expected_hits: factor.sample_mean * factor.sample_mean / chance_variance,
        observed_hits: product_sum * product_sum / observed_variance,
    }
}

fn moments(entries: &[WeightedRow]) -> Moments {
    /// Separate sums let the processor overlap the additions.
    const LANES: usize = 8;

    let mut sums = [0.0; LANES];
    let mut squares = [0.0; LANES];
    let mut add = |entries: &[WeightedRow]| {
        for (lane, entry) in entries.iter().enumerate() {
            sums[lane] += f64::from(entry.weight);
            squares[lane] += f64::from(entry.weight).powi(2);
        }
    };

    let (chunks, remainder) = entries.as_chunks::<LANES>();
    for chunk in chunks {
        add(chunk);
    }
    add(remainder);
    Moments {
        sum: sums.iter().sum(),
        squares: squares.iter().sum(),
    }
}
