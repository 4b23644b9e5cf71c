//! The names of a table's registered partitions, as far as a statement has asked for them.

use std::sync::Arc;

use crate::base::error::Result;
use crate::formats::PartitionValues;
use crate::tables::Partition;

/// A catalog's list of one table's partitions.
pub trait PartitionRegistry: Send + Sync {
    /// Whether the catalog is sure to find all partitions that have this value in the partition
    /// column at `index`. Only such values are ever in a pattern.
    fn can_match(&self, index: usize, value: &str) -> bool;

    /// The names of the partitions that match a pattern, and perhaps of others.
    fn names_matching(&self, pattern: &NamePattern) -> Result<Vec<PartitionName>>;

    /// The partitions with these names, but for any that have been dropped meanwhile.
    fn partitions(&self, names: &[&PartitionName]) -> Result<Vec<Partition>>;
}

pub struct PartitionName {
    /// What the catalog calls it, such as `month=01`.
    pub text: String,
    /// Several names can have the same values, as `month=01` and `month=1` do.
    pub values: PartitionValues,
}

/// The values that some partition columns must have, each with its column's index. The default
/// matches every partition.
#[derive(Clone, Default)]
pub struct NamePattern(pub Vec<(usize, String)>);

impl NamePattern {
    pub fn matches_all(&self) -> bool {
        self.0.is_empty()
    }

    fn matches(&self, name: &PartitionName) -> bool {
        let mut demands = self.0.iter();
        demands.all(|(index, value)| name.values[*index].as_ref() == Some(value))
    }

    /// Whether it matches all that `other` does.
    fn covers(&self, other: &NamePattern) -> bool {
        self.0.iter().all(|demand| other.0.contains(demand))
    }
}

#[derive(Default)]
pub(super) struct KnownNames {
    pub names: Vec<Arc<PartitionName>>,
    asked: Vec<NamePattern>,
}

impl KnownNames {
    /// The names that match a pattern. Whether a partition exists is settled by the first answer
    /// that could have named it, whatever later ones say.
    pub fn matching(
        &mut self,
        pattern: &NamePattern,
        registry: &dyn PartitionRegistry,
    ) -> Result<Vec<Arc<PartitionName>>> {
        if !self.asked.iter().any(|asked| asked.covers(pattern)) {
            for name in registry.names_matching(pattern)? {
                let is_settled = self.asked.iter().any(|asked| asked.matches(&name));
                if pattern.matches(&name) && !is_settled {
                    self.names.push(Arc::new(name));
                }
            }
            self.asked.push(pattern.clone());
        }
        let names = self.names.iter().filter(|name| pattern.matches(name));
        Ok(names.cloned().collect())
    }

    /// The number of the table's partitions, if all have been asked for.
    pub fn total(&self) -> Option<usize> {
        let knows_all = self.asked.iter().any(NamePattern::matches_all);
        knows_all.then_some(self.names.len())
    }
}
