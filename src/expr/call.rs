//! Calls of scalar functions, as data.
//!
//! A [`Function`] is a static description: the properties that rules ask for, and a way to build
//! a kernel. A [`Call`] names a function and holds every value that its kernel depends on. So a
//! call can be compared, hashed and sent to another process, and has a kernel only once its
//! expression is compiled.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Expr;
use super::kernel::{Kernel, with_null_on_error};
use crate::base::error::{Error, Result};
use crate::base::schema::Properties;
use crate::base::types::interval::Unit;
use crate::base::types::time::Zone;
use crate::base::types::{Length, Type};
use crate::functions::function_with_id;

/// Builds a call's kernel. It may read nothing but the call, and runs each time that the call is
/// compiled, so it must be quick. Faults of the statement are for the binder to report.
pub type BuildKernel = fn(&Call) -> Result<Kernel>;

/// How a call is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Notation {
    /// `name(a, b)`
    Call,
    /// `(a name b)`
    Infix,
    /// `name(a as type)`
    Cast,
    /// The call is printed as its first operand.
    Hidden,
}

/// Whether some operands make a function raise an error.
#[derive(Clone, Copy, PartialEq)]
pub enum Failure {
    Never,
    /// It fails only on values that nobody writes a guard against, such as a date after the year
    /// 262,000. Rules take it for a function that never fails.
    Negligible,
    /// It fails only where the result does not fit its type.
    OnOverflow,
    Possible,
}

/// A scalar function: what rules may assume of it, and how to compute it.
#[derive(Clone, Copy)]
pub struct Function {
    /// The identity, which no other function has. A function is serialized as this.
    pub id: &'static str,
    /// The name that is printed, unless a call was written with another.
    pub name: &'static str,
    pub notation: Notation,
    pub failure: Failure,
    /// Whether any NULL operand gives NULL.
    pub is_strict: bool,
    /// Whether two evaluations on one row may differ.
    pub is_volatile: bool,
    /// Whether its two operands may be swapped.
    pub is_commutative: bool,
    /// Whether the last operand is evaluated first, as a divisor is in Spark.
    pub evaluates_last_first: bool,
    /// Whether the kernel itself gives the NULLs of [`Mode::Try`]. Any other has its errors caught.
    pub reads_mode: bool,
    /// Whether the kernel does no work for each row, as when it picks a field of a struct.
    pub is_free: bool,
    pub build_kernel: BuildKernel,
    /// For a cast that keeps order and loses nothing, the way back. Its kernel may give NULL.
    pub build_inverse: Option<BuildKernel>,
}

impl Function {
    /// Starts the description of a strict function that never fails.
    pub const fn new(id: &'static str) -> Self {
        Self {
            id,
            name: id,
            notation: Notation::Call,
            failure: Failure::Never,
            is_strict: true,
            is_volatile: false,
            is_commutative: false,
            evaluates_last_first: false,
            reads_mode: false,
            is_free: false,
            build_kernel: missing_kernel,
            build_inverse: None,
        }
    }

    pub const fn kernel(mut self, build: BuildKernel) -> Self {
        self.build_kernel = build;
        self
    }

    pub const fn inverse(mut self, build: BuildKernel) -> Self {
        self.build_inverse = Some(build);
        self
    }

    pub const fn printed_as(mut self, name: &'static str) -> Self {
        self.name = name;
        self
    }

    pub const fn notation(mut self, notation: Notation) -> Self {
        self.notation = notation;
        self
    }

    pub const fn failure(mut self, failure: Failure) -> Self {
        self.failure = failure;
        self
    }

    pub const fn can_fail(self) -> Self {
        self.failure(Failure::Possible)
    }

    /// Marks a function that is not strict: its kernel decides what a NULL operand gives.
    pub const fn handles_nulls(mut self) -> Self {
        self.is_strict = false;
        self
    }

    pub const fn commutative(mut self) -> Self {
        self.is_commutative = true;
        self
    }

    pub const fn evaluates_last_first(mut self) -> Self {
        self.evaluates_last_first = true;
        self
    }

    pub const fn reads_mode(mut self) -> Self {
        self.reads_mode = true;
        self
    }

    pub const fn free(mut self) -> Self {
        self.is_free = true;
        self
    }

    /// A call that depends on no time zone and no constant.
    pub fn call(&'static self, operands: Vec<Expr>, returns: Type) -> Expr {
        Call::new(self, &operands, returns).into_expr(operands)
    }
}

fn missing_kernel(call: &Call) -> Result<Kernel> {
    Err(Error::internal(format_args!(
        "The function {} has no kernel",
        call.function.id
    )))
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl Serialize for Function {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.id.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for &'static Function {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let id = String::deserialize(deserializer)?;
        function_with_id(&id)
            .ok_or_else(|| serde::de::Error::custom(format_args!("there is no function {id}")))
    }
}

/// What a call does with a row that it cannot compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    /// The statement fails.
    Ansi,
    /// The result is NULL, as in `try_add`. The errors of the operands still count.
    Try,
    /// The result is Spark's outside ANSI mode, such as an integer that has wrapped around. Only a
    /// kernel that looks at [`Call::mode`] gives one.
    Legacy,
}

impl Mode {
    /// The result for a row that has no value: the error in ANSI mode, and otherwise NULL.
    #[inline]
    pub fn no_value<T>(self, error: impl FnOnce() -> Error) -> Result<Option<T>> {
        match self {
            Mode::Ansi => Err(error()),
            Mode::Try | Mode::Legacy => Ok(None),
        }
    }
}

/// A value that was settled while binding, and that the kernel needs.
///
/// A kernel is never built from a literal operand, since rules may replace operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Constant {
    /// For example, the digits that `round` keeps.
    Integer(i64),
    /// For example, the name of a collation.
    Text(String),
    /// The value of an operand that is a regular expression or a date pattern, kept so that the
    /// kernel compiles it only once. The call computes the same without it.
    Pattern(String),
    /// A span of time, whose `size` counts months or microseconds.
    TimeUnit { unit: Unit, size: i64 },
    /// The options of a function such as `from_json`, as they were written.
    Options(Properties),
    /// The length to which a CHAR is padded.
    Length(Length),
    /// A lambda's body, which reads the parameters and the captured columns by position.
    Lambda {
        body: Expr,
        parameters: usize,
        /// The position of the first captured value among the call's operands.
        first_captured: usize,
    },
    /// A sequence of random values. The `id` tells apart two calls with one seed.
    Random {
        id: u64,
        seed: i64,
        /// Whether each row must get the same value in every run, as with a seed of the user's.
        is_repeatable: bool,
    },
}

/// A scalar function as it was bound in one place. Equal calls compute the same from the same
/// operands.
///
/// What the binder merely learned from a literal operand, [`Call::can_fail`] and a
/// [`Constant::Pattern`], is not compared. So `x % y` equals `x % 2` once a rule has put 2 for `y`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub function: &'static Function,
    /// The name that is printed. It never decides what is computed.
    pub name: Cow<'static, str>,
    pub notation: Notation,
    pub mode: Mode,
    pub operand_types: Vec<Type>,
    pub returns: Type,
    /// The time zone in which the call was bound: the session's, or that of a view.
    pub zone: Zone,
    pub constant: Option<Constant>,
    /// Whether some row could make it raise an error. The binder may know that a call of a
    /// function that can fail is safe, as `x / 2` is.
    pub can_fail: bool,
}

/// The parts of a [`Call`] that are compared and hashed.
#[derive(PartialEq, Hash)]
struct CallIdentity<'a> {
    function: &'a Function,
    name: &'a str,
    notation: Notation,
    mode: Mode,
    operand_types: &'a [Type],
    returns: &'a Type,
    zone: Zone,
    constant: Option<&'a Constant>,
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Call {}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl Call {
    fn identity(&self) -> CallIdentity<'_> {
        let Call {
            function,
            name,
            notation,
            mode,
            operand_types,
            returns,
            zone,
            constant,
            can_fail: _,
        } = self;
        CallIdentity {
            function,
            name,
            notation: *notation,
            mode: *mode,
            operand_types,
            returns,
            zone: *zone,
            constant: match constant {
                Some(Constant::Pattern(_)) => None,
                other => other.as_ref(),
            },
        }
    }

    /// A call in ANSI mode and in UTC.
    pub fn new(function: &'static Function, operands: &[Expr], returns: Type) -> Self {
        debug_assert!(
            function_with_id(function.id).is_some(),
            "{function:?} is not registered, so it cannot be sent to a worker"
        );
        Self {
            function,
            name: Cow::Borrowed(function.name),
            notation: function.notation,
            mode: Mode::Ansi,
            operand_types: operands.iter().map(Expr::data_type).collect(),
            returns,
            zone: Zone::UTC,
            constant: None,
            can_fail: matches!(function.failure, Failure::OnOverflow | Failure::Possible),
        }
    }

    pub fn with_constant(mut self, constant: Constant) -> Self {
        self.constant = Some(constant);
        self
    }

    pub fn into_expr(self, operands: Vec<Expr>) -> Expr {
        Expr::Call(Arc::new(self), operands)
    }

    /// Builds the kernel. That of a volatile function starts its sequence afresh.
    pub fn kernel(&self) -> Result<Kernel> {
        let kernel = (self.function.build_kernel)(self)?;
        if self.mode == Mode::Try && !self.function.reads_mode {
            return Ok(with_null_on_error(kernel, self.returns.clone()));
        }
        Ok(kernel)
    }

    /// Whether it can fail for another reason than an overflow.
    pub fn can_fail_without_overflow(&self) -> bool {
        self.can_fail && self.function.failure != Failure::OnOverflow
    }

    /// The constant of a function that binds an integer.
    pub fn integer(&self) -> Result<i64> {
        match self.constant {
            Some(Constant::Integer(value)) => Ok(value),
            _ => Err(self.missing_constant()),
        }
    }

    /// The constant, if it is a text or a pattern.
    pub fn text(&self) -> Option<&str> {
        match &self.constant {
            Some(Constant::Text(text) | Constant::Pattern(text)) => Some(text),
            _ => None,
        }
    }

    /// The error for a call that lacks the constant that its function's binder gives it.
    pub fn missing_constant(&self) -> Error {
        Error::internal(format_args!(
            "A call of {} has lost its constant",
            self.function.id
        ))
    }
}
