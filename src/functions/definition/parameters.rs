//! Named arguments, as in `mask(card, digitChar => '#')`.

use itertools::Itertools;

use super::Definition;
use crate::base::error::{Error, Result, bail, error};
use crate::base::types::same_name;
use crate::expr::Expr;

impl Definition {
    /// The operands of a call in the order of the parameters, with defaults for those left out.
    /// `function` is the name that the call uses.
    pub fn arrange_arguments(
        &self,
        function: &str,
        positional: Vec<Expr>,
        named: Vec<(&str, Expr)>,
    ) -> Result<Vec<Expr>> {
        if self.parameters.is_empty() {
            bail!(
                "NAMED_PARAMETERS_NOT_SUPPORTED",
                "`{function}` takes no named arguments."
            );
        }
        let slots = Self::place_arguments(function, self.parameters, positional, named)?;
        let defaults = (self.parameter_defaults)();
        let required = self.parameters.len() - defaults.len();
        let mut operands = Vec::new();
        for (position, slot) in slots.into_iter().enumerate() {
            operands.push(match slot {
                Some(value) => value,
                None if position >= required => defaults[position - required].clone(),
                None => bail!(
                    "REQUIRED_PARAMETER_NOT_FOUND",
                    "`{function}` needs a value for `{}`.",
                    self.parameters[position]
                ),
            });
        }
        Ok(operands)
    }

    /// The argument for each of the `parameters` of any `function`, where the call gives one.
    pub fn place_arguments(
        function: &str,
        parameters: &[&str],
        positional: Vec<Expr>,
        named: Vec<(&str, Expr)>,
    ) -> Result<Vec<Option<Expr>>> {
        let positional_count = positional.len();
        let mut slots = positional.into_iter().map(Some).collect_vec();
        slots.resize(parameters.len(), None);
        for (name, value) in named {
            let Some(position) = parameters.iter().position(|known| same_name(known, name)) else {
                bail!(
                    "UNRECOGNIZED_PARAMETER_NAME",
                    "`{function}` has no parameter `{name}`. It has `{}`.",
                    parameters.join("`, `")
                );
            };
            if slots[position].replace(value).is_some() {
                return Err(given_twice(function, name, position < positional_count));
            }
        }
        Ok(slots)
    }
}

fn given_twice(function: &str, parameter: &str, was_positional: bool) -> Error {
    let class = if was_positional {
        "DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT.BOTH_POSITIONAL_AND_NAMED"
    } else {
        "DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT.DOUBLE_NAMED_ARGUMENT_REFERENCE"
    };
    error!(class, "`{function}` is given `{parameter}` twice.")
}
