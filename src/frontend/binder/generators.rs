//! Generators, the functions that make a row for each element of a collection, and `range`.
//!
//! A generator may stand in a select list, in LATERAL VIEW, or as a table of FROM.

use itertools::Itertools;

use super::calls::{CallSite, argument_list, reject_aggregate_clauses};
use super::relation::{Field, Relation};
use super::scope::{Clause, Scope};
use super::{Binder, name_parts};
use crate::base::error::{Error, Result, bail};
use crate::base::types::Type;
use crate::expr::{Column, Expr};
use crate::frontend::sql::ast::{self, Ident};
use crate::functions::collections::structs::member_at;
use crate::functions::{self, Definition, Generator, Invocation, Kind};
use crate::plan::{Node, Plan};

/// A bound call of a generator, which is not in the plan yet.
pub struct BoundGenerator {
    /// The array or the map.
    pub collection: Expr,
    /// Whether a row with an empty or NULL collection is kept, with NULLs for the new columns.
    outer: bool,
    /// The columns that the operator adds: the position, then the element or the key and the value.
    generated: Vec<Column>,
    /// The columns that are computed from those, which are the fields of an inlined struct.
    members: Vec<(Column, Expr)>,
    /// The names of the columns that the function returns.
    pub fields: Vec<Field>,
}

impl BoundGenerator {
    fn explode(call: Invocation, has_position: bool, outer: bool) -> Result<Self> {
        let call = call.arity(1..=1)?;
        let mut generated = vec![Column::new("pos", Type::Int)];
        match call.type_of(0) {
            Type::Array(element) => generated.push(Column::new("col", (*element).clone())),
            Type::Map(key, value) => {
                generated.push(Column::new("key", (*key).clone()));
                generated.push(Column::new("value", (*value).clone()));
            }
            _ => return Err(call.wrong_type(0, "an ARRAY or a MAP")),
        }
        let returned = generated.iter().skip(usize::from(!has_position));
        Ok(Self {
            collection: call.operand(0),
            outer,
            fields: returned.map(Field::for_column).collect(),
            generated,
            members: Vec::new(),
        })
    }

    /// The call's one operand is an array of structs.
    fn inline(call: Invocation, outer: bool) -> Result<Self> {
        let environment = call.environment;
        let mut generator = Self::explode(call, false, outer)?;
        let element = generator.fields.remove(0).column;
        let Type::Struct(members) = &element.data_type else {
            unreachable!("the definition gives an array of structs")
        };
        for (position, member) in members.iter().enumerate() {
            let value = member_at(environment, element.expr(), position, member.clone())?;
            let column = Column::new(member.0.as_str(), value.data_type());
            generator.fields.push(Field::for_column(&column));
            generator.members.push((column, value));
        }
        Ok(generator)
    }

    fn rename(&mut self, function: &str, aliases: &[Ident]) -> Result<()> {
        if !aliases.is_empty() && aliases.len() != self.fields.len() {
            bail!(
                "UDTF_ALIAS_NUMBER_MISMATCH",
                "`{function}` gives {} columns, but {} are named.",
                self.fields.len(),
                aliases.len()
            );
        }
        for (field, alias) in self.fields.iter_mut().zip(aliases) {
            field.name = alias.value.clone();
        }
        Ok(())
    }

    /// All the columns that it adds to a plan.
    pub fn columns(&self) -> impl Iterator<Item = Column> {
        let members = self.members.iter().map(|(column, _)| column);
        self.generated.iter().chain(members).cloned()
    }

    /// Puts the operator on top of `plan`, which must already compute what the collection reads.
    fn apply(self, plan: Plan) -> Plan {
        let node = Node::Generate {
            collection: self.collection,
            outer: self.outer,
        };
        let plan = plan.extended(node, self.generated);
        plan.with_columns(self.members)
    }
}

impl Binder<'_> {
    /// Binds `syntax` if it is a call of a generator. `aliases` name the generator's columns.
    pub(super) fn bind_generator(
        &mut self,
        mut syntax: &ast::Expr,
        aliases: &[Ident],
        scope: &mut Scope,
    ) -> Result<Option<BoundGenerator>> {
        while let ast::Expr::Nested(inner) = syntax {
            syntax = inner;
        }
        let ast::Expr::Function(call) = syntax else {
            return Ok(None);
        };
        let Some(mut generator) =
            self.bind_generator_call(&call.name, argument_list(call), scope)?
        else {
            return Ok(None);
        };
        if let Some((name, definition)) = find_function(&call.name) {
            reject_aggregate_clauses(CallSite {
                syntax: call,
                name,
                definition,
            })?;
            generator.rename(name, aliases)?;
        }
        Ok(Some(generator))
    }

    /// Binds a call of the function `name`, if that makes rows of a collection.
    fn bind_generator_call(
        &mut self,
        name: &ast::ObjectName,
        arguments: &[ast::FunctionArg],
        scope: &mut Scope,
    ) -> Result<Option<BoundGenerator>> {
        let Some((name, definition)) = find_function(name) else {
            return Ok(None);
        };
        let environment = &self.environment.clone();
        let invocation = |operands| definition.invocation(name, operands, environment);
        match definition.kind {
            Kind::Generator(Generator::Explode {
                has_position,
                is_outer,
            }) => {
                let operands = self.bind_call_arguments(name, definition, arguments, scope)?;
                BoundGenerator::explode(invocation(operands), has_position, is_outer).map(Some)
            }
            Kind::Generator(Generator::Inline {
                bind_rows,
                is_outer,
            }) => {
                let operands = self.bind_call_arguments(name, definition, arguments, scope)?;
                let rows = bind_rows(invocation(operands))?;
                BoundGenerator::inline(invocation(vec![rows]), is_outer).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Adds `generator` to `plan`, after the deferred parts of its collection.
    pub(super) fn plan_generator(
        &mut self,
        plan: Plan,
        generator: BoundGenerator,
        scope: &mut Scope,
    ) -> Result<Plan> {
        let plan = self.plan_deferred(plan, [&generator.collection], scope)?;
        Ok(generator.apply(plan))
    }

    /// Binds `LATERAL VIEW [OUTER] explode(...) name AS columns` over `input`.
    pub(super) fn bind_lateral_view(
        &mut self,
        input: Relation,
        view: &ast::LateralView,
    ) -> Result<Relation> {
        let Relation {
            plan,
            mut fields,
            hint,
        } = input;
        let mut scope = Scope::new(&fields, Clause::From);
        let call = &view.lateral_view;
        let Some(mut generator) = self.bind_generator(call, &view.lateral_col_alias, &mut scope)?
        else {
            bail!(
                "UNSUPPORTED_GENERATOR.NOT_GENERATOR",
                "LATERAL VIEW needs a generator such as `explode`."
            );
        };
        generator.outer |= view.outer;

        let qualifier = name_parts(&view.lateral_view_name)
            .into_iter()
            .map(|part| part.value)
            .collect_vec();
        for field in &generator.fields {
            fields.push(Field {
                qualifier: qualifier.clone(),
                ..field.clone()
            });
        }
        let plan = self.plan_generator(plan, generator, &mut scope)?;
        Ok(Relation { plan, fields, hint })
    }

    /// Binds `range`, a SQL function, or a generator over each row of `input`. The result has only
    /// the function's own fields. If `is_outer`, it keeps the rows of `input` for which nothing is
    /// generated.
    pub(super) fn bind_table_function(
        &mut self,
        name: &ast::ObjectName,
        arguments: &[ast::FunctionArg],
        input: Relation,
        is_outer: bool,
    ) -> Result<Relation> {
        if let Some(function) = self.find_sql_function(name)? {
            return self.inline_table_function(&function, arguments);
        }
        let mut scope = Scope::new(&input.fields, Clause::From);
        if is_range(name) {
            let operands = self.bind_arguments(arguments, &mut scope)?;
            return self.bind_range(operands);
        }
        let Some(mut generator) = self.bind_generator_call(name, arguments, &mut scope)? else {
            if name.to_string().eq_ignore_ascii_case("read_files") {
                return Err(Error::unsupported(
                    "Databricks' `read_files`. Use CREATE TEMPORARY VIEW ... USING, or a name such as csv.`path`",
                ));
            }
            bail!(
                "UNRESOLVABLE_TABLE_VALUED_FUNCTION",
                "`{name}` is not a table function, as `range`, `explode` and `inline` are."
            );
        };
        generator.outer |= is_outer;
        Ok(Relation {
            fields: generator.fields.clone(),
            plan: self.plan_generator(input.plan, generator, &mut scope)?,
            hint: input.hint,
        })
    }

    /// Binds `range([start,] end [, step [, partitions]])`. The partitions are ignored.
    fn bind_range(&self, operands: Vec<Expr>) -> Result<Relation> {
        let mut numbers = Vec::new();
        for operand in operands {
            let operand = self.environment.cast(operand, &Type::BigInt)?.simplified();
            let Some(number) = operand.as_integer() else {
                bail!(
                    "UNEXPECTED_INPUT_TYPE",
                    "The arguments of `range` must be constant integers."
                );
            };
            numbers.push(number);
        }
        let (start, end, step) = match numbers[..] {
            [end] => (0, end, 1),
            [start, end] => (start, end, 1),
            [_, _, 0, ..] => bail!(
                "INVALID_PARAMETER_VALUE",
                "The step of `range` cannot be 0."
            ),
            [start, end, step] | [start, end, step, _] => (start, end, step),
            _ => bail!(
                "WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
                "`range` takes 1 to 4 arguments."
            ),
        };

        let steps_toward_end = (end > start) == (step > 0);
        let rows = if steps_toward_end {
            end.abs_diff(start).div_ceil(step.unsigned_abs())
        } else {
            0
        };
        let id = Column::new("id", Type::BigInt);
        let plan = Plan::new(Node::Range { start, step, rows }, Vec::new(), vec![id]);
        Ok(Relation::from_plan(plan))
    }
}

/// Whether a table function makes its rows from each input row, as `range` and a SQL function do not.
pub fn reads_input(name: &ast::ObjectName) -> bool {
    generator_kind(name).is_some() && !is_range(name)
}

fn is_range(name: &ast::ObjectName) -> bool {
    matches!(generator_kind(name), Some(Generator::Range))
}

pub fn generator_kind(name: &ast::ObjectName) -> Option<Generator> {
    let (_, definition) = find_function(name)?;
    match definition.kind {
        Kind::Generator(kind) => Some(kind),
        _ => None,
    }
}

fn find_function(name: &ast::ObjectName) -> Option<(&'static str, &'static Definition)> {
    functions::find(&name.to_string().replace('`', "")).ok()
}
