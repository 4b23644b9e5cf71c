//! Keeps the links of one child, which a search joins to many weightings of few populations.

use std::cell::RefCell;
use std::rc::Rc;

use itertools::Itertools;

use super::{Edge, Link};
use crate::expr::{Column, Expr};
use crate::optimizer::estimate::attribute::AttributeId;
use crate::optimizer::estimate::profile::Profile;
use crate::plan::JoinKey;

/// The links that one join has made, each with what it read of its parent.
#[derive(Default)]
pub struct Links(RefCell<Vec<(ParentKey, Rc<Link>)>>);

/// An attribute belongs to one population, so these tell the parent's too.
#[derive(PartialEq)]
struct ParentKey {
    attributes: Vec<AttributeId>,
    constraints: Vec<Expr>,
}

impl Links {
    /// The link by which `child` hangs from `parent`. The left side of each key reads the parent.
    pub(super) fn between(
        &self,
        parent: &Profile,
        child: &Rc<Profile>,
        keys: &[JoinKey],
    ) -> Rc<Link> {
        let columns = keys.iter().flat_map(|key| key.left.columns()).collect_vec();
        let id_of = |column: &Column| parent.attribute(&column.expr()).id;
        let constraints = parent.constraints.iter();
        let constraints = constraints.filter(|constraint| constraint.reads_any(&columns));
        let key = ParentKey {
            attributes: columns.iter().map(id_of).collect(),
            constraints: constraints.cloned().collect(),
        };
        if let Some((_, link)) = self.0.borrow().iter().find(|(known, _)| *known == key) {
            return link.clone();
        }

        let edge = Edge::between(parent, child, keys);
        let link = Rc::new(Link::new(edge, parent, child.clone(), keys));
        self.0.borrow_mut().push((key, link.clone()));
        link
    }
}
