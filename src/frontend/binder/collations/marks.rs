//! Keeps in the plan what the pass that follows collations must see.

use itertools::Itertools;

use crate::base::error::Result;
use crate::base::types::Type;
use crate::catalog::Resolved;
use crate::expr::Expr;
use crate::frontend::binder::calls::CallSite;
use crate::frontend::binder::scope::Scope;
use crate::frontend::binder::{Binder, name_parts};
use crate::frontend::sql::ast;
use crate::functions::Role;
use crate::functions::collation::{UNCOLLATED, explicit_collation};
use crate::functions::internal::type_name;

impl Binder<'_> {
    /// Whether a COLLATE has been bound so far, or a table that has a column with a collation.
    pub(super) fn reads_collations(&self) -> bool {
        self.has_collate
            || self.resolved.iter().any(|resolved| match resolved {
                Resolved::Files(source) => source
                    .table()
                    .definition
                    .columns
                    .iter()
                    .any(|column| column.collation.is_some()),
                _ => false,
            })
    }

    /// Marks the operand of a cast as having lost its collation. A cast from STRING to STRING would
    /// otherwise leave no trace in the plan.
    pub(in crate::frontend::binder) fn drop_collation(&self, operand: Expr) -> Expr {
        let may_be_collated = self.reads_collations()
            && (operand.as_column().is_some() || explicit_collation(&operand).is_some())
            && operand.data_type() == Type::String;
        if may_be_collated {
            UNCOLLATED.call(vec![operand], Type::String)
        } else {
            operand
        }
    }

    /// Calls a scalar function. `string` and `typeof` would be folded away, so they are kept in the
    /// plan if their operand may have a collation.
    pub(in crate::frontend::binder) fn call_tracking_collations(
        &mut self,
        call: CallSite,
        operands: Vec<Expr>,
    ) -> Result<Expr> {
        match (call.definition.role, &operands[..]) {
            (Role::CastToString, [operand]) => self
                .environment
                .call(call.name, vec![self.drop_collation(operand.clone())]),
            (Role::TypeOf, [operand]) if self.reads_collations() => Ok(type_name(operand.clone())),
            _ => {
                let bound = self.environment.call(call.name, operands)?;
                self.has_collate |= explicit_collation(&bound).is_some();
                Ok(bound)
            }
        }
    }

    /// Binds `text COLLATE name`.
    pub(in crate::frontend::binder) fn bind_collate(
        &mut self,
        text: &ast::Expr,
        name: &ast::ObjectName,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let text = self.bind_expr(text, scope)?;
        let name = Expr::string(name_parts(name).iter().map(|part| &part.value).join("."));
        self.has_collate = true;
        self.environment.call("collate", vec![text, name])
    }
}
