//! The select list: expressions with their names, `*`, and generators.

use std::slice;

use super::Binder;
use super::deferred::Deferred;
use super::generators::BoundGenerator;
use super::naming::result_name;
use super::scope::{Clause, NamedExpr, Scope};
use crate::base::error::{Error, Result, bail};
use crate::base::types::same_name;
use crate::expr::{Column, Expr};
use crate::frontend::nodes::Star;
use crate::frontend::sql::ast::{self, Ident, SelectItem};

impl Binder<'_> {
    /// Binds the select list into the scope's outputs, and returns its generators.
    pub(super) fn bind_select_list(
        &mut self,
        select: &ast::Select,
        scope: &mut Scope,
    ) -> Result<Vec<BoundGenerator>> {
        scope.clause = Clause::Select;
        let mut generators = Vec::new();
        for item in &select.projection {
            generators.extend(self.bind_select_item(item, scope)?);
        }

        if scope.outputs.is_empty() && select.distinct.is_some() {
            return Err(Error::unsupported("DISTINCT of no columns"));
        }
        Ok(generators)
    }

    /// Adds the outputs of one item to the scope. If the item is a generator, it is returned.
    fn bind_select_item(
        &mut self,
        item: &SelectItem,
        scope: &mut Scope,
    ) -> Result<Option<BoundGenerator>> {
        let (syntax, aliases) = match item {
            SelectItem::UnnamedExpr(expr) if let Some(star) = Star::of(expr) => {
                let columns = self.bind_star(&star, scope)?;
                scope.outputs.extend(columns);
                return Ok(None);
            }
            SelectItem::UnnamedExpr(expr) => (expr, [].as_slice()),
            SelectItem::ExprWithAlias { expr, alias } => (expr, slice::from_ref(alias)),
            SelectItem::ExprWithAliases { expr, aliases } => (expr, aliases.as_slice()),
            SelectItem::Wildcard(_) => {
                let columns = self.expand_star(&[], scope)?;
                scope.outputs.extend(columns);
                return Ok(None);
            }
            SelectItem::QualifiedWildcard(..) => return Err(Error::unsupported(item)),
        };

        if let Some(generator) = self.bind_generator(syntax, aliases, scope)? {
            scope
                .outputs
                .extend(generator.fields.iter().map(NamedExpr::for_field));
            return Ok(Some(generator));
        }

        let expr = self.bind_expr(syntax, scope)?;
        if aliases.len() > 1 {
            bail!(
                "MULTI_ALIAS_WITHOUT_GENERATOR",
                "Only a generator such as `explode` takes several aliases."
            );
        }
        self.add_item(syntax, aliases.first(), expr, scope);
        Ok(None)
    }

    /// Appends `expr`, which `syntax` was bound to, to the scope's outputs.
    pub(super) fn add_item(
        &mut self,
        syntax: &ast::Expr,
        alias: Option<&Ident>,
        expr: Expr,
        scope: &mut Scope,
    ) {
        let name = match alias {
            Some(alias) => alias.value.clone(),
            None => self.name_result(syntax, scope),
        };
        let mut earlier = scope.outputs.iter();
        if alias.is_some() {
            scope.implicit_names.remove(&name.to_lowercase());
        } else if !earlier.any(|output| same_name(&output.name, &name)) {
            scope.implicit_names.insert(name.to_lowercase());
        }
        scope.add_output(name, expr);
    }

    /// The name of a select item that has no alias.
    fn name_result(&mut self, syntax: &ast::Expr, scope: &Scope) -> String {
        let name = result_name(&self.spelled_out(syntax), &scope.fields);
        let is_reference = match syntax {
            // A word such as `current_date` is a call, and is named as one.
            ast::Expr::Identifier(word) => word.value.eq_ignore_ascii_case(&name),
            other => matches!(other, ast::Expr::CompoundIdentifier(_)),
        };
        if !is_reference {
            self.generated_names.insert(name.clone());
        }
        name
    }
}

impl Scope {
    /// Appends an item to the select list. Whatever names its alias gets a copy of the expression,
    /// unless that is random or large.
    fn add_output(&mut self, name: String, mut expr: Expr) {
        if !expr.may_be_copied() && !self.large_items.contains_key(&expr) {
            let placeholder = Column::new(name.as_str(), expr.data_type());
            self.defer(placeholder.clone(), Deferred::Value(expr.clone()));
            if expr.is_volatile() {
                // The item itself must show the value that its readers see.
                expr = placeholder.expr();
            } else {
                // The item stays as written, since GROUP BY must be able to match it.
                self.large_items.insert(expr.clone(), placeholder);
            }
        }
        self.outputs.push(NamedExpr { name, expr });
    }
}
