//! The names that are defined by a query: views and common table expressions (CTEs).
//!
//! Each use binds the defining query anew, so that it can be filtered and joined in its own way.
//! But all uses must see the same rows. If separate runs of the query could differ, the parts that
//! could become [shared plans](crate::plan::SharedPlans), and the later uses copy the first.

use std::cell::RefCell;
use std::rc::Rc;

use super::Binder;
use super::from::apply_alias;
use super::recursion::SelfReference;
use super::relation::Relation;
use crate::base::error::{Error, Result, bail};
use crate::base::schema::Name;
use crate::base::types::same_name;
use crate::catalog::{Table, View};
use crate::expr::{Column, Expr};
use crate::frontend::sql::{ast, parse_query_with_names};
use crate::plan::Plan;

/// A common table expression that is in scope.
pub struct Cte {
    pub syntax: ast::Cte,
    /// Whether it is defined by WITH RECURSIVE, and so is in scope in its own query.
    is_recursive: bool,
    pub self_reference: RefCell<SelfReference>,
    reuse: RefCell<Reuse>,
}

impl Cte {
    pub fn new(syntax: &ast::Cte, is_recursive: bool) -> Rc<Self> {
        Rc::new(Self {
            syntax: syntax.clone(),
            is_recursive,
            self_reference: RefCell::default(),
            reuse: RefCell::default(),
        })
    }

    pub fn name(&self) -> &str {
        &self.syntax.alias.name.value
    }

    /// The number after MAX RECURSION LEVEL.
    pub fn max_recursion_level(&self) -> Option<usize> {
        self.syntax.from.as_ref()?.value.parse().ok()
    }
}

/// How the uses of one CTE or view come to see the same rows. The first use decides it.
#[derive(Clone, Default)]
pub enum Reuse {
    #[default]
    Undecided,
    /// Each use keeps the plan that was bound for it.
    Independent,
    /// Each use is a copy of this plan, which reads shared plans.
    CopyOf(Box<Plan>),
}

impl Binder<'_> {
    /// Binds the CTE that `name` refers to, if it refers to one.
    pub(super) fn bind_cte(&mut self, name: &str) -> Result<Option<Relation>> {
        let has_name = |cte: &Rc<Cte>| same_name(cte.name(), name);
        let Some(index) = self.ctes.iter().rposition(has_name) else {
            return Ok(None);
        };
        let cte = self.ctes[index].clone();
        if let Some(previous_round) = self.bind_self_reference(&cte)? {
            return apply_alias(previous_round, Some(&cte.syntax.alias)).map(Some);
        }
        let first_subquery = self.subqueries.len();

        // A CTE sees only those that were defined before it, and itself if it is recursive.
        let invisible = self.ctes.split_off(index + usize::from(cte.is_recursive));
        let relation = if cte.is_recursive {
            self.bind_recursive_cte(&cte)
        } else {
            self.bind_query(&cte.syntax.query)
        };
        self.ctes.extend(invisible);
        let mut relation = relation?;

        let mut reuse = cte.reuse.borrow_mut();
        if matches!(*reuse, Reuse::Independent) && relation.plan.contains(&mut draws_random_values)
        {
            return Err(Error::unsupported(format_args!(
                "a second use of `{name}`, a CTE with random values that reads columns of an outer \
                 query"
            )));
        }
        relation.plan = self.agree_with_other_uses(relation.plan, &mut reuse, first_subquery);
        apply_alias(relation, Some(&cte.syntax.alias)).map(Some)
    }

    /// Makes `plan`, which was just bound for one use of a CTE or a view, give the same rows as the
    /// other uses. Its scalar subqueries are those from the index `first_subquery` on.
    fn agree_with_other_uses(
        &mut self,
        plan: Plan,
        reuse: &mut Reuse,
        first_subquery: usize,
    ) -> Plan {
        match reuse {
            Reuse::Independent => plan,
            Reuse::CopyOf(first_use) => {
                // Of the new plan only the columns are kept, since the fields refer to them.
                self.subqueries.truncate(first_subquery);
                let copy = first_use.with_new_columns();
                let values = copy.columns.iter().map(Column::expr);
                let outputs = plan.columns.into_iter().zip(values).collect();
                copy.project(outputs)
            }
            Reuse::Undecided => {
                let may_differ = self
                    .with_subqueries(&plan, first_subquery)
                    .any(Plan::may_differ);
                if !may_differ || !plan.is_self_contained() {
                    *reuse = Reuse::Independent;
                    return plan;
                }
                let plan = self.shared.make_repeatable(plan);
                *reuse = Reuse::CopyOf(Box::new(plan.clone()));
                plan
            }
        }
    }

    /// The plans of the scalar subqueries from the index `first_subquery` on, and then `plan`.
    fn with_subqueries<'p>(
        &'p self,
        plan: &'p Plan,
        first_subquery: usize,
    ) -> impl Iterator<Item = &'p Plan> {
        let subqueries = self.subqueries[first_subquery..].iter();
        subqueries.map(|(_, subquery)| subquery).chain([plan])
    }

    /// Qualifies a name in a view's query, so that it stands for a temporary view only if it did
    /// when the view was made.
    pub(super) fn name_in_view(&self, mut name: Name) -> Name {
        if let (Some(view), [only]) = (&self.view, &name.0[..])
            && !view
                .temporary
                .iter()
                .any(|temporary| same_name(temporary, only))
        {
            name.0.insert(0, view.database.name.clone());
            name.0.insert(0, view.database.catalog.clone());
        }
        name
    }

    pub(super) fn bind_view(&mut self, table: &Table, view: &View) -> Result<Relation> {
        let name = table.qualified_name();
        if self.view_stack.contains(&name) {
            bail!("RECURSIVE_VIEW", "The view {name} would read itself.");
        }
        let first_subquery = self.subqueries.len();
        let mut relation = self.bind_view_query(&name, view).map_err(|error| {
            error
                .with_statement(&view.text)
                .with_note(format_args!("This is in the view {name}."))
        })?;

        // As in Spark, each use of a view draws its own random values.
        let is_random = self
            .with_subqueries(&relation.plan, first_subquery)
            .any(|plan| self.shared.reaches(plan, draws_random_values));
        if !is_random {
            let mut reuse = self.view_reuse.remove(&name).unwrap_or_default();
            relation.plan = self.agree_with_other_uses(relation.plan, &mut reuse, first_subquery);
            self.view_reuse.insert(name, reuse);
        }
        self.conform_to_view_schema(relation, table, view)
    }

    fn bind_view_query(&mut self, name: &str, view: &View) -> Result<Relation> {
        self.view_stack.push(name.to_owned());
        let relation = self.within_stored(view, |binder| {
            let query = parse_query_with_names(&view.text, &mut |name| binder.evaluate_name(name))?;
            binder.bind_query(&query)
        });
        self.view_stack.pop();
        relation
    }
}

/// Whether the top node of `plan` draws random values.
fn draws_random_values(plan: &Plan) -> bool {
    plan.node.exprs().into_iter().any(Expr::is_volatile)
}
