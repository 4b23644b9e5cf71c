//! The entry by which SQL can call a function: its names, its help, how a call is bound, and for a
//! scalar function its properties and its kernel.

mod parameters;

use super::lambdas::BindWithLambda;
use super::time_windows::TimeWindow;
use super::{Environment, Invocation};
use crate::base::error::{Error, Result};
use crate::base::types::Type;
use crate::expr::file_facts::FileFact;
use crate::expr::{AggregateCall, BuildKernel, Expr, Failure, Function};

/// Takes a call over many rows, and returns the column that will hold its result.
pub type Emit<'a> = &'a mut dyn FnMut(AggregateCall) -> Expr;

pub type BindScalar = fn(Invocation) -> Result<Expr>;
pub type BindOverRows = fn(Invocation, Emit) -> Result<Expr>;
pub type BindTimeWindow = fn(Invocation) -> Result<TimeWindow>;

/// The kind of a function, with the way to bind a call of it.
#[derive(Clone, Copy)]
pub enum Kind {
    Scalar(BindScalar),
    WithLambda(BindWithLambda),
    /// An expression over one or more plain aggregates: `avg` is a sum over a count.
    Aggregate(BindOverRows),
    /// A function that needs an OVER clause.
    Window(BindOverRows),
    /// A function that tells grouping sets apart, in a result of this type. The binder plans it.
    Grouping(fn() -> Type),
    /// A function that makes rows. The binder plans it.
    Generator(Generator),
}

#[derive(Clone, Copy)]
pub enum Generator {
    /// A row for each element of an array or a map.
    Explode {
        /// Whether the element's position is a column too.
        has_position: bool,
        /// Whether an empty collection gives a row of NULLs.
        is_outer: bool,
    },
    /// A row for each struct of an array, with a column for each field.
    Inline {
        /// Gives that array for a call.
        bind_rows: BindScalar,
        is_outer: bool,
    },
    Range,
    /// A row for each window of time that holds the input row.
    TimeWindow(BindTimeWindow),
}

/// What the binder must know of a function, because it shows only in the syntax of a call or in
/// what the binder knows of the operands.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Plain,
    /// Its arguments name the fields of a struct.
    Struct,
    /// Its arguments that have names name the fields of the structs that it zips them into.
    Zip,
    /// With three arguments, the first is a bare word such as DAY, and the call is one of the
    /// function of this name.
    TakesUnit(&'static str),
    /// Its operands are typed as an arithmetic operator's are.
    Arithmetic,
    /// It compares its operands, so CHARs are padded alike.
    Comparison,
    /// It is a cast to the type of its name, other than STRING.
    Cast,
    /// It is a cast to STRING, which drops a collation.
    CastToString,
    /// It reads only the type of its operand.
    TypeOf,
    /// It gives a fact of the file that a row comes from, and is bound to its value without one.
    ReadsFile(FileFact),
    /// With `*` for an argument, it counts rows.
    Count,
    /// It is a window function that reads the frame, where the others read the whole partition.
    ReadsFrame,
    /// It is an aggregate that may be given an order by WITHIN GROUP.
    WithinGroup {
        /// Whether a window may then have an order or a frame as well.
        takes_frame: bool,
    },
}

/// A call and its result, for a function's help. A test runs each one.
#[derive(Clone, Copy)]
struct Example {
    call: &'static str,
    result: &'static str,
}

pub struct Definition {
    /// The name, then its aliases.
    pub names: &'static [&'static str],
    /// The parameters, then what the function gives.
    usage: &'static str,
    example: Option<Example>,
    /// The names by which a call may give its arguments. Most functions have none.
    parameters: &'static [&'static str],
    /// The values of the last parameters, for a call with named arguments that leaves them out.
    parameter_defaults: fn() -> Vec<Expr>,
    pub kind: Kind,
    pub role: Role,
    /// What [`Invocation::returns`] calls. It has no kernel if every call is bound to others.
    pub(super) function: Function,
    /// The functions without a definition of their own to which a call may be bound.
    pub(super) helpers: &'static [&'static Function],
}

impl Definition {
    /// Starts a definition. Unless it says otherwise, a scalar function is strict and never fails.
    pub const fn named(names: &'static [&'static str]) -> Self {
        Self {
            names,
            usage: "",
            example: None,
            parameters: &[],
            parameter_defaults: Vec::new,
            kind: Kind::Scalar(missing_binder),
            role: Role::Plain,
            function: Function::new(names[0]),
            helpers: &[],
        }
    }

    /// Whether Spark has a function of this name, even one that costql lacks.
    pub fn is_built_in(name: &str) -> bool {
        let mut known = super::all();
        known.any(|(known, _)| known.eq_ignore_ascii_case(name))
            || super::missing::refusal(name).is_some()
    }

    pub const fn usage(mut self, usage: &'static str) -> Self {
        self.usage = usage;
        self
    }

    /// Sets the example. `call` is an expression, or a whole query that starts with SELECT.
    /// `result` is what `--format raw` prints: a line for each row, and tabs between the values.
    pub const fn example(mut self, call: &'static str, result: &'static str) -> Self {
        self.example = Some(Example { call, result });
        self
    }

    /// Lets calls name their arguments, as in `f(a => 1)`.
    pub const fn parameters(self, names: &'static [&'static str]) -> Self {
        self.parameters_with_defaults(names, Vec::new)
    }

    /// As [`Self::parameters`], where the last ones are optional and have these `defaults`.
    pub const fn parameters_with_defaults(
        mut self,
        names: &'static [&'static str],
        defaults: fn() -> Vec<Expr>,
    ) -> Self {
        self.parameters = names;
        self.parameter_defaults = defaults;
        self
    }

    pub const fn kind(mut self, kind: Kind) -> Self {
        self.kind = kind;
        self
    }

    /// Sets how a call of a scalar function has its operands checked and its result typed.
    pub const fn bind(self, bind: BindScalar) -> Self {
        self.kind(Kind::Scalar(bind))
    }

    pub const fn bind_with_lambda(self, bind: BindWithLambda) -> Self {
        self.kind(Kind::WithLambda(bind))
    }

    pub const fn bind_aggregate(self, bind: BindOverRows) -> Self {
        self.kind(Kind::Aggregate(bind))
    }

    pub const fn bind_window(self, bind: BindOverRows) -> Self {
        self.kind(Kind::Window(bind))
    }

    pub const fn role(mut self, role: Role) -> Self {
        self.role = role;
        self
    }

    /// Registers the functions without a definition of their own to which a call may be bound.
    pub const fn helpers(mut self, helpers: &'static [&'static Function]) -> Self {
        self.helpers = helpers;
        self
    }

    pub const fn kernel(mut self, build: BuildKernel) -> Self {
        self.function.build_kernel = build;
        self
    }

    pub const fn failure(mut self, failure: Failure) -> Self {
        self.function.failure = failure;
        self
    }

    pub const fn can_fail(self) -> Self {
        self.failure(Failure::Possible)
    }

    /// Marks a function that is not strict: its kernel decides what a NULL operand gives.
    pub const fn handles_nulls(mut self) -> Self {
        self.function.is_strict = false;
        self
    }

    /// Marks a function whose values differ from one evaluation to the next.
    pub const fn volatile(mut self) -> Self {
        self.function.is_volatile = true;
        self
    }

    /// The lines of the help on the function, as it is called by `name`.
    pub fn help(&self, name: &str) -> Vec<String> {
        let mut lines = vec![format!("Usage: {name}{}", self.usage)];
        if let Some(Example { call, result }) = self.example {
            let selected = call.strip_prefix("SELECT ").unwrap_or(call);
            lines.push(format!("Example: SELECT {selected};"));
            lines.extend(result.split('\n').map(|row| format!("Result: {row}")));
        }
        lines
    }

    /// Starts to bind a call that was written with `name`, one of the definition's.
    pub fn invocation<'a>(
        &'static self,
        name: &'static str,
        operands: Vec<Expr>,
        environment: &'a Environment,
    ) -> Invocation<'a> {
        let mut invocation = Invocation::new(&self.function, operands, environment);
        invocation.name = name;
        invocation
    }
}

fn missing_binder(call: Invocation) -> Result<Expr> {
    Err(Error::internal(format_args!(
        "The definition of {} does not say how to bind a call",
        call.name
    )))
}
