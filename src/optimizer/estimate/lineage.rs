//! Where a relation's columns came from: the operator that made its population, the joins that have
//! added to it, and the expressions that its projections computed.
//!
//! A sample shows rows, and says little of how many values it lacks. The lineage leads back to the
//! relations that know better. It is also all that the estimator has for functional dependencies, and
//! it only suggests them. Those that a rewrite may rely on are in `plan/keys.rs`.
//!
//! Columns are recognized by their attributes, which keep their identity when a projection renames
//! them, and which two columns share once a join has made them equal.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;

use super::attribute::{
    Attribute, AttributeId, MAX_TRACED_NODES, RowMapping, without_lossless_casts,
};
use super::dictionary::Nulls;
use super::guesses::FEW_KEYS_LOST;
use super::join::Edge;
use super::profile::Profile;
use super::random::{salt, uniform};
use super::sourced::Sourced;
use crate::base::constraint::Rule;
use crate::base::types::same_name;
use crate::expr::{Column, Expr};
use crate::plan::{JoinKey, Scan};

#[derive(Clone, Default)]
pub struct Lineage {
    pub population: Population,
    /// The joins whose parent this relation was, from the first to the last.
    pub joins: Vec<Rc<Joined>>,
    /// The columns that projections have computed.
    computed: Rc<Vec<Term>>,
}

/// What a population consists of.
#[derive(Clone, Default)]
pub enum Population {
    #[default]
    Unknown,
    Table(Rc<TableColumns>),
    /// The groups of a relation, whose keys are the upstream columns.
    Groups(Rc<Upstream>),
    Union(Rc<[Branch]>),
}

pub struct TableColumns {
    columns: Vec<AttributeId>,
    /// The columns of each PRIMARY KEY and UNIQUE constraint. Nothing enforces them.
    declared_keys: Vec<Vec<AttributeId>>,
}

/// One input of a union.
pub struct Branch {
    pub input: Upstream,
    /// The number of its rows in the union's sample, where they follow those of the earlier inputs.
    pub sampled_rows: usize,
}

/// An earlier relation, which some columns of a later one came from.
pub struct Upstream {
    pub profile: Rc<Profile>,
    /// Each such column's attribute in the later relation, and its expression in this one.
    pub columns: Vec<(AttributeId, Expr)>,
    counts: RefCell<Vec<(Vec<Expr>, Nulls, Sourced)>>,
}

/// A join, as its parent remembers it.
pub struct Joined {
    pub child: Upstream,
    /// It is `None` if the join has no keys, or if it also gives the child's unmatched rows.
    pub lookup: Option<Lookup>,
    /// The share of the join's rows in which the child's columns are padded with NULLs.
    pub padded_share: f64,
    /// Whether every row that is left has a partner.
    pub drops_unmatched: bool,
}

/// How the parent's rows find their partners.
pub struct Lookup {
    pub edge: Arc<Edge>,
    pub parent_keys: Vec<Term>,
    pub child_keys: Vec<Expr>,
    /// The partner that was drawn for each sampled row. A semi or anti join draws none.
    pub partners: Option<RowMapping>,
    /// For each of the parent's codes, the chance that the join keeps the rows that have it. A
    /// number above 1 counts as 1. It is empty for an outer join, which keeps them all.
    pub keep_chances: Vec<f32>,
    kept_codes: OnceCell<Option<Vec<bool>>>,
}

/// One expression of a key, traced back through the projections that computed its columns.
#[derive(Clone)]
pub struct Term {
    pub attribute: Rc<Attribute>,
    /// The expression over `inputs`.
    pub definition: Expr,
    pub inputs: Vec<(Column, Rc<Attribute>)>,
}

impl Term {
    /// The attribute of the column that this term is, perhaps under casts that lose nothing.
    pub fn plain_column(&self) -> Option<AttributeId> {
        without_lossless_casts(&self.definition).as_column()?;
        self.inputs.first().map(|(_, input)| input.id)
    }

    /// Whether the two have the same values, or at least the same groups.
    pub fn is_same_as(&self, other: &Term) -> bool {
        match (self.plain_column(), other.plain_column()) {
            (Some(a), Some(b)) => a == b,
            (None, None) => {
                self.definition == other.definition
                    && !self.definition.is_volatile()
                    && self.input_ids().eq(other.input_ids())
            }
            _ => false,
        }
    }

    /// Whether it is a function of some columns and of nothing else.
    pub fn follows_from(&self, columns: &[AttributeId]) -> bool {
        self.input_ids().all(|id| columns.contains(&id)) && !self.definition.is_volatile()
    }

    fn input_ids(&self) -> impl Iterator<Item = AttributeId> {
        self.inputs.iter().map(|(_, input)| input.id)
    }
}

impl TableColumns {
    pub fn holds(&self, term: &Term) -> bool {
        term.follows_from(&self.columns)
    }

    /// Whether some of the terms are declared to be a key.
    pub fn declares_unique(&self, terms: &[Term]) -> bool {
        let columns = terms.iter().filter_map(Term::plain_column).collect_vec();
        let is_covered = |key: &Vec<AttributeId>| key.iter().all(|id| columns.contains(id));
        self.declared_keys.iter().any(is_covered)
    }
}

impl Upstream {
    pub fn new(profile: Rc<Profile>, columns: Vec<(AttributeId, Expr)>) -> Upstream {
        Upstream {
            profile,
            columns,
            counts: RefCell::default(),
        }
    }

    /// A join's child, whose columns have these attributes in the join's output.
    pub fn child(profile: &Rc<Profile>, attributes: &[(Column, Rc<Attribute>)]) -> Upstream {
        let columns = attributes
            .iter()
            .map(|(column, attribute)| (attribute.id, column.expr()));
        Upstream::new(profile.clone(), columns.collect())
    }

    /// A term as an expression over this relation, if all that it reads came from here.
    pub fn trace(&self, term: &Term) -> Option<Expr> {
        if term.inputs.is_empty() || term.definition.is_volatile() {
            return None;
        }
        let mut columns = Vec::new();
        let mut values = Vec::new();
        for (column, input) in &term.inputs {
            let (_, value) = self.columns.iter().find(|(id, _)| *id == input.id)?;
            columns.push(column.clone());
            values.push(value.clone());
        }
        let traced = term.definition.substituted(&columns, &values);
        (traced.size() <= MAX_TRACED_NODES).then_some(traced)
    }

    pub fn trace_all(&self, terms: &[Term]) -> Option<Vec<Expr>> {
        terms.iter().map(|term| self.trace(term)).collect()
    }

    /// The distinct count of a key in this relation. Counts are kept, since every later operator
    /// may ask again.
    pub fn count(&self, exprs: &[Expr], nulls: Nulls) -> Sourced {
        for (known_exprs, known_nulls, count) in self.counts.borrow().iter() {
            if known_exprs == exprs && *known_nulls == nulls {
                return *count;
            }
        }
        let count = self.profile.count_distinct(exprs, nulls);
        self.counts
            .borrow_mut()
            .push((exprs.to_vec(), nulls, count));
        count
    }
}

impl Joined {
    /// A join of which only the child is known.
    pub fn without_keys(child: Upstream) -> Rc<Joined> {
        Rc::new(Joined {
            child,
            lookup: None,
            padded_share: 0.0,
            drops_unmatched: false,
        })
    }
}

impl Lookup {
    /// The left side of each key reads the parent.
    pub fn new(
        edge: &Arc<Edge>,
        parent: &Profile,
        keys: &[JoinKey],
        partners: Option<RowMapping>,
        keep_chances: Vec<f32>,
    ) -> Lookup {
        Lookup {
            edge: edge.clone(),
            parent_keys: keys.iter().map(|key| parent.term(&key.left)).collect(),
            child_keys: keys.iter().map(|key| key.right.clone()).collect(),
            partners,
            keep_chances,
            kept_codes: OnceCell::new(),
        }
    }

    /// The code of the key in each sampled row of a profile, if that is still the parent's sample.
    pub fn parent_codes(&self, profile: &Profile) -> Option<&[u32]> {
        let codes = &self.edge.parent.dictionary.row_codes[..];
        (!codes.is_empty() && codes.len() == profile.sample_size).then_some(codes)
    }

    /// Decides by lot, for each of the parent's codes, whether the join keeps its rows. It is
    /// `None` if there is little left to decide. Each of a relation's joins has its own `number`.
    pub fn kept_codes(&self, number: usize) -> Option<&[bool]> {
        let decide = || {
            let chances = || self.keep_chances.iter().map(|chance| f64::from(*chance));
            let possible = chances().filter(|chance| *chance > 0.0).count() as f64;
            let expected: f64 = chances().map(|chance| chance.min(1.0)).sum();
            if expected >= (1.0 - FEW_KEYS_LOST) * possible {
                return None;
            }
            let salt = salt::KEPT_KEY + number as u64;
            let is_kept = |(code, chance): (usize, f64)| uniform(code, salt) < chance;
            Some(chances().enumerate().map(is_kept).collect())
        };
        self.kept_codes.get_or_init(decide).as_deref()
    }
}

impl Profile {
    pub fn term(&self, expr: &Expr) -> Term {
        self.term_with(expr, self.attribute(expr))
    }

    fn term_with(&self, expr: &Expr, attribute: Rc<Attribute>) -> Term {
        let columns = expr.columns();
        let mut read = Vec::new();
        let mut values = Vec::new();
        let mut inputs = Vec::new();
        for column in &columns {
            let input = self.attribute(&column.expr());
            match self.computed_term(&input) {
                Some(computed) => {
                    values.push(computed.definition.clone());
                    inputs.extend(computed.inputs.iter().cloned());
                }
                None => {
                    values.push(column.expr());
                    inputs.push((column.clone(), input.clone()));
                }
            }
            read.push((column.clone(), input));
        }

        let mut definition = expr.substituted(&columns, &values);
        if definition.size() > MAX_TRACED_NODES {
            definition = expr.clone();
            inputs = read;
        }
        let inputs = inputs.into_iter().unique_by(|(column, _)| column.clone());
        Term {
            attribute,
            definition,
            inputs: inputs.collect(),
        }
    }

    fn computed_term(&self, attribute: &Attribute) -> Option<&Term> {
        let mut computed = self.lineage.computed.iter();
        computed.find(|term| term.attribute.id == attribute.id)
    }

    /// The lineage of a projection of this relation, which gives `exprs` these attributes.
    pub fn projected_lineage(&self, exprs: &[Expr], attributes: &[Rc<Attribute>]) -> Lineage {
        let computed = exprs
            .iter()
            .zip(attributes)
            .filter_map(|(expr, attribute)| match expr {
                Expr::Column(_) => self.computed_term(attribute).cloned(),
                _ => Some(self.term_with(expr, attribute.clone())),
            });
        Lineage {
            computed: Rc::new(computed.collect()),
            ..self.lineage.clone()
        }
    }

    pub fn after_join(mut self, join: Rc<Joined>) -> Profile {
        self.lineage.joins.push(join);
        self
    }

    /// Notes that this is the profile of a scan.
    pub fn of_table(mut self, scan: &Scan) -> Profile {
        let id_of = |column: &Column| self.attributes.get(column).map(|attribute| attribute.id);
        let id_named = |name: &String| {
            let mut columns = scan.table_columns.iter();
            id_of(columns.find(|column| same_name(&column.name, name))?)
        };
        let constraints = scan.source.table().definition.constraints.iter();
        let declared_keys = constraints.filter_map(|constraint| match &constraint.rule {
            Rule::PrimaryKey(names) | Rule::Unique(names) => names.iter().map(id_named).collect(),
            _ => None,
        });
        let table = TableColumns {
            columns: scan.table_columns.iter().filter_map(id_of).collect(),
            declared_keys: declared_keys.collect(),
        };
        self.lineage.population = Population::Table(Rc::new(table));
        self
    }

    /// Notes that this is the profile of an aggregate, whose first `columns` hold its keys.
    pub fn grouped_from(mut self, input: &Rc<Profile>, keys: &[Expr], columns: &[Column]) -> Self {
        let input = self.upstream(input, keys, columns);
        self.lineage.population = Population::Groups(Rc::new(input));
        self
    }

    /// An input of this relation, in which `exprs` give its `columns`.
    pub fn upstream(&self, input: &Rc<Profile>, exprs: &[Expr], columns: &[Column]) -> Upstream {
        let ids = columns
            .iter()
            .map(|column| self.attribute(&column.expr()).id);
        Upstream::new(input.clone(), ids.zip(exprs.iter().cloned()).collect())
    }
}
