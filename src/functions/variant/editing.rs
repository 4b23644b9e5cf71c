//! The functions that give a changed copy of a VARIANT.
//!
//! An edit follows its path, and copies all that lies beside it. The edits differ in what they do
//! at the path's end, and where the path leads to nothing:
//!
//! ```text
//!          at the end                      a missing key or index    another kind of value
//! insert   adds a member, or shifts        is made                   is an error
//! set      replaces                        is made, unless told not  is an error
//! append   adds to the array there         changes nothing           is an error
//! delete   removes                         changes nothing           changes nothing
//! ```

use std::iter::repeat_n;

use datafusion::arrow::array::Array;
use datafusion::scalar::ScalarValue;

use super::path::{PathParser, Step};
use super::{takes_exactly, variant_in};
use crate::base::error::{Error, Result, error};
use crate::base::types::Type;
use crate::base::types::variant::{
    Content, MAX_BYTES, Variant, VariantArrayBuilder, VariantBuilder, collect_variants, too_large,
};
use crate::expr::Expr;
use crate::expr::kernel::{Kernel, Operand, Row, nulls_of, per_batch};
use crate::functions::cast::OnFailure;
use crate::functions::{Definition, Invocation};

const PATH_TYPE_MISMATCH: &str = "VARIANT_PATH_TYPE_MISMATCH";

/// The errors for which the `try_` forms give NULL.
const CAUGHT_CLASSES: [&str; 2] = [PATH_TYPE_MISMATCH, "VARIANT_DUPLICATE_KEY"];

/// What a `null` takes in a large array, with its offset.
const PADDING_BYTES: usize = 5;

const SET_PARAMETERS: &[&str] = &["v", "path", "val", "create_if_missing"];

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["variant_insert"])
        .usage("(variant, path, value): with a new member or element at the path")
        .example("variant_insert(parse_json('[4, 7]'), '$[1]', 5)", "[4,5,7]")
        .bind(bind_with_value)
        .can_fail()
        .kernel(|_| edit_kernel(insertion, OnFailure::Fail)),
    Definition::named(&["try_variant_insert"])
        .usage("(variant, path, value): as variant_insert, but NULL where the path does not fit")
        .example("try_variant_insert(parse_json('[4]'), '$.a', 5)", "NULL")
        .bind(bind_with_value)
        .can_fail()
        .kernel(|_| edit_kernel(insertion, OnFailure::Null)),
    Definition::named(&["variant_set"])
        .usage("(variant, path, value[, create_if_missing]): with the value at the path")
        .example("variant_set(parse_json('[4, 7]'), '$[1]', 5)", "[4,5]")
        .parameters_with_defaults(SET_PARAMETERS, true_by_default)
        .bind(bind_set)
        .can_fail()
        .kernel(|_| edit_kernel(setting, OnFailure::Fail)),
    Definition::named(&["try_variant_set"])
        .usage("(variant, path, value[, create_if_missing]): NULL where variant_set does not fit")
        .example("try_variant_set(parse_json('[4]'), '$.a', 5)", "NULL")
        .parameters_with_defaults(SET_PARAMETERS, true_by_default)
        .bind(bind_set)
        .can_fail()
        .kernel(|_| edit_kernel(setting, OnFailure::Null)),
    Definition::named(&["variant_array_append"])
        .usage("(variant, path, value): with the value at the end of the array at the path")
        .example("variant_array_append(parse_json('[4]'), '$', 7)", "[4,7]")
        .bind(bind_with_value)
        .can_fail()
        .kernel(|_| edit_kernel(appending, OnFailure::Fail)),
    Definition::named(&["try_variant_array_append"])
        .usage("(variant, path, value): as variant_array_append, but NULL where no array is")
        .example("try_variant_array_append(parse_json('4'), '$', 7)", "NULL")
        .bind(bind_with_value)
        .can_fail()
        .kernel(|_| edit_kernel(appending, OnFailure::Null)),
    Definition::named(&["variant_delete"])
        .usage("(variant, path, ...): without what is at each path in turn")
        .example("variant_delete(parse_json('[4, 7]'), '$[0]')", "[7]")
        .bind(bind_delete)
        .can_fail()
        .handles_nulls()
        .kernel(|_| delete_kernel()),
    Definition::named(&["variant_strip_nulls"])
        .usage("(variant[, include_arrays]): without the members and elements that are null")
        .example("variant_strip_nulls(parse_json('[4, null]'))", "[4]")
        .parameters_with_defaults(&["v", "include_arrays"], true_by_default)
        .bind(bind_strip_nulls)
        .can_fail()
        .kernel(|_| strip_nulls_kernel()),
];

fn true_by_default() -> Vec<Expr> {
    let literal = Expr::Literal(ScalarValue::Boolean(Some(true)), Type::Boolean);
    vec![literal]
}

/// Casts the new value, which is the third operand.
fn with_variant_value(mut call: Invocation) -> Result<Invocation> {
    call.operands[2] = call.environment.cast(call.operand(2), &Type::Variant)?;
    Ok(call)
}

fn bind_with_value(call: Invocation) -> Result<Expr> {
    let call = with_variant_value(call.arity(3..=3)?)?;
    takes_exactly(call, &[Type::Variant, Type::String, Type::Variant])?.returns(Type::Variant)
}

fn bind_set(call: Invocation) -> Result<Expr> {
    let call = with_variant_value(call.defaults(3, &true_by_default())?)?;
    let types = [Type::Variant, Type::String, Type::Variant, Type::Boolean];
    let call = takes_exactly(call, &types)?;
    call.constant(3)?;
    call.returns(Type::Variant)
}

fn bind_delete(call: Invocation) -> Result<Expr> {
    let call = call.arity(2..=usize::MAX)?;
    let mut types = vec![Type::Variant];
    types.resize(call.operands.len(), Type::String);
    takes_exactly(call, &types)?.returns(Type::Variant)
}

fn bind_strip_nulls(call: Invocation) -> Result<Expr> {
    let call = call.defaults(1, &true_by_default())?;
    let call = takes_exactly(call, &[Type::Variant, Type::Boolean])?;
    call.constant(1)?;
    call.returns(Type::Variant)
}

#[derive(Clone, Copy)]
enum Edit<'a> {
    Insert(Variant<'a>),
    Set { value: Variant<'a>, creates: bool },
    Append(Variant<'a>),
    Delete,
}

fn insertion<'a>(row: &Row<'a>) -> Edit<'a> {
    Edit::Insert(variant_in(row, 2))
}

fn setting<'a>(row: &Row<'a>) -> Edit<'a> {
    Edit::Set {
        value: variant_in(row, 2),
        creates: row.boolean(3),
    }
}

fn appending<'a>(row: &Row<'a>) -> Edit<'a> {
    Edit::Append(variant_in(row, 2))
}

/// The kernel of the edit that `edit_of` reads from a row.
fn edit_kernel(edit_of: for<'a> fn(&Row<'a>) -> Edit<'a>, on_failure: OnFailure) -> Result<Kernel> {
    let is_caught = move |error: &Error| {
        on_failure == OnFailure::Null && CAUGHT_CLASSES.contains(&error.class())
    };
    per_batch(move |operands, rows| {
        let nulls = nulls_of(operands, rows);
        let mut row = Row::new(operands);
        let mut parser = PathParser::default();
        let mut edited = VariantArrayBuilder::default();
        for index in 0..rows {
            row.index = index;
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(index)) {
                edited.append_null();
                continue;
            }
            let edit = edit_of(&row);
            let steps = edit.steps(&mut parser, row.text(1))?;
            match edited.append(|builder| edit.write(builder, Some(variant_in(&row, 0)), steps)) {
                Err(error) if is_caught(&error) => edited.append_null(),
                other => other?,
            }
        }
        Ok(edited.finish())
    })
}

/// Makes a pass for each path. A path that is NULL deletes nothing.
fn delete_kernel() -> Result<Kernel> {
    per_batch(|operands, rows| {
        let mut variants = operands[0].expanded(rows)?;
        for paths in &operands[1..] {
            let pair = [Operand::varying(variants.clone()), paths.clone()];
            let mut row = Row::new(&pair);
            let mut parser = PathParser::default();
            let valid_rows = (0..rows).map(|index| pair[0].array.is_valid(index).then_some(index));
            variants = collect_variants(valid_rows, |builder, index| {
                row.index = index;
                if row.is_null(1) {
                    return builder.copy(variant_in(&row, 0));
                }
                let steps = Edit::Delete.steps(&mut parser, row.text(1))?;
                Edit::Delete.write(builder, Some(variant_in(&row, 0)), steps)
            })?;
        }
        Ok(variants)
    })
}

/// A value of a container that is being edited.
#[derive(Clone, Copy)]
enum Part<'a> {
    Kept(Variant<'a>),
    /// The one that the path goes on in, with what was there.
    OnPath(Option<Variant<'a>>),
}

impl Edit<'_> {
    /// Parses a path. Only an append may be to the whole value.
    fn steps<'p, 't>(
        self,
        parser: &'p mut PathParser<'t>,
        path: &'t str,
    ) -> Result<&'p [Step<'t>]> {
        let is_allowed = |steps: &&[Step]| !steps.is_empty() || matches!(self, Edit::Append(_));
        parser.parse(path).filter(is_allowed).ok_or_else(|| {
            error!(
                "INVALID_VARIANT_PATH",
                "'{path}' is not a path to a member or an element, such as $.a[0]['b c']."
            )
        })
    }

    fn creates(self) -> bool {
        matches!(self, Edit::Insert(_) | Edit::Set { creates: true, .. })
    }

    /// Writes `current` with the edit made at the end of `steps`. Where the path is being made,
    /// there is no current value.
    fn write(
        self,
        builder: &mut VariantBuilder,
        current: Option<Variant>,
        steps: &[Step],
    ) -> Result<()> {
        let content = current.map(Variant::content).transpose()?;
        match (steps, content, self) {
            ([], _, Edit::Insert(value) | Edit::Set { value, .. }) => builder.copy(value),
            ([], Some(Content::Array(array)), Edit::Append(value)) => {
                let elements = array.elements()?.into_iter().chain([value]);
                builder.array(elements, VariantBuilder::copy)
            }
            ([Step::Key(key), rest @ ..], Some(Content::Object(object)), _) => {
                self.write_object(builder, object.members()?, key, rest)
            }
            ([Step::Key(key), rest @ ..], None, _) => {
                self.write_object(builder, Vec::new(), key, rest)
            }
            ([Step::Index(index), rest @ ..], Some(Content::Array(array)), _) => {
                self.write_array(builder, array.elements()?, *index, rest)
            }
            ([Step::Index(index), rest @ ..], None, _) => {
                self.write_array(builder, Vec::new(), *index, rest)
            }
            (_, _, Edit::Delete) if let Some(current) = current => builder.copy(current),
            _ => Err(path_mismatch(steps)),
        }
    }

    fn write_object<'a>(
        self,
        builder: &mut VariantBuilder,
        members: Vec<(&'a str, Variant<'a>)>,
        key: &'a str,
        rest: &[Step],
    ) -> Result<()> {
        let mut parts = Vec::with_capacity(members.len() + 1);
        let mut found = None;
        for (own_key, member) in members {
            if own_key == key {
                found = Some(member);
            }
            // An insertion keeps a member of its key, so that the builder refuses the two.
            if own_key != key || self.inserts_here(rest) {
                parts.push((own_key, Part::Kept(member)));
            }
        }
        parts.extend(self.part_on_path(found, rest).map(|part| (key, part)));
        builder.object(parts, |builder, part| self.write_part(builder, part, rest))
    }

    /// An element beyond the end comes after as many `null`s as it takes.
    fn write_array(
        self,
        builder: &mut VariantBuilder,
        elements: Vec<Variant>,
        index: usize,
        rest: &[Step],
    ) -> Result<()> {
        let (before, mut after) = elements.split_at(index.min(elements.len()));
        let found = after.first().copied();
        if found.is_some() && !self.inserts_here(rest) {
            after = &after[1..];
        }
        let on_path = self.part_on_path(found, rest);
        let padding = on_path.map_or(0, |_| index - before.len());
        if padding * PADDING_BYTES > MAX_BYTES {
            return Err(too_large());
        }

        let padded = before.iter().chain(repeat_n(&Variant::NULL, padding));
        let parts = padded.copied().map(Part::Kept).chain(on_path);
        let parts = parts.chain(after.iter().copied().map(Part::Kept));
        builder.array(parts, |builder, part| self.write_part(builder, part, rest))
    }

    fn inserts_here(self, rest: &[Step]) -> bool {
        rest.is_empty() && matches!(self, Edit::Insert(_))
    }

    /// What a container gets where the path enters it, given what was `found` there.
    fn part_on_path<'a>(self, found: Option<Variant<'a>>, rest: &[Step]) -> Option<Part<'a>> {
        let is_deleted = rest.is_empty() && matches!(self, Edit::Delete);
        let has_part = !is_deleted && (found.is_some() || self.creates());
        has_part.then_some(Part::OnPath(found))
    }

    fn write_part(self, builder: &mut VariantBuilder, part: Part, rest: &[Step]) -> Result<()> {
        match part {
            Part::Kept(value) => builder.copy(value),
            Part::OnPath(current) => self.write(builder, current, rest),
        }
    }
}

/// The error for a value in which `steps` cannot go on.
fn path_mismatch(steps: &[Step]) -> Error {
    let needed = match steps.first() {
        Some(Step::Key(key)) => format!("an object for the key `{key}`"),
        Some(Step::Index(index)) => format!("an array for the index {index}"),
        None => "an array at its end".to_owned(),
    };
    error!(
        PATH_TYPE_MISMATCH,
        "The path needs {needed}, and the VARIANT has another kind of value there. The \
         function's `try_` form gives NULL instead."
    )
}

fn strip_nulls_kernel() -> Result<Kernel> {
    per_batch(|operands, rows| {
        let nulls = nulls_of(operands, rows);
        let is_valid = |index: &usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*index));
        let valid_rows = (0..rows).map(|index| Some(index).filter(is_valid));
        let mut row = Row::new(operands);
        collect_variants(valid_rows, |builder, index| {
            row.index = index;
            write_without_nulls(builder, variant_in(&row, 0), row.boolean(1))
        })
    })
}

fn write_without_nulls(
    builder: &mut VariantBuilder,
    variant: Variant,
    strips_arrays: bool,
) -> Result<()> {
    let write = |builder: &mut VariantBuilder, inner: Variant| {
        write_without_nulls(builder, inner, strips_arrays)
    };
    match variant.content()? {
        Content::Scalar(scalar) => builder.scalar(scalar),
        Content::Array(array) => {
            let mut elements = array.elements()?;
            elements.retain(|element| !strips_arrays || !element.is_null());
            builder.array(elements, write)
        }
        Content::Object(object) => {
            let mut members = object.members()?;
            members.retain(|(_, member)| !member.is_null());
            builder.object(members, write)
        }
    }
}
