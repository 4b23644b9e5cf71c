//! Runs a SQL script, `BEGIN ... END`. Each plain statement in it is a statement of its own, which
//! sees what the earlier ones did and is not undone if a later one fails.

use datafusion::arrow::array::RecordBatch;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::{Command, Reply, Shape, quote_statement, require_distinct_names};
use crate::base::error::{Error, ErrorClass, Result, bail, catch_panic, error};
use crate::base::schema::ColumnDefinition;
use crate::base::types::Type;
use crate::catalog::{LocalScope, Variable};
use crate::expr::Expr;
use crate::frontend::sql::{Block, Caught, Condition, Handler, Rounds, Step};

/// The errors that no handler catches. They tell of costql or of the user, and not of the job: a
/// script that took one for a fault in its data would go on as it never would in Spark.
const UNCAUGHT_CLASSES: [&str; 3] = [
    "INTERNAL_ERROR",
    "OPERATION_CANCELED",
    "UNSUPPORTED_FEATURE",
];

/// The whole result of a query.
struct Rows {
    columns: Vec<(String, Type)>,
    batches: Vec<RecordBatch>,
}

/// Where a script goes on after a statement.
#[derive(PartialEq)]
enum Flow<'s> {
    Next,
    Leave(&'s str),
    Iterate(&'s str),
}

struct Interpreter<'c, 'a> {
    command: &'c mut Command<'a>,
    /// The result of the last query so far, which will be the script's.
    result: Option<Rows>,
}

impl Command<'_> {
    pub(super) fn run_script(&mut self, script: &Step) -> Result<Reply> {
        let mut interpreter = Interpreter {
            command: self,
            result: None,
        };
        let flow = interpreter.step(script);
        let result = interpreter.result;
        flow.map_err(as_error_of_script)?;
        Ok(match result {
            Some(Rows { columns, batches }) => Reply {
                shape: Shape::Rows,
                ..Reply::new(columns, batches.into_iter().map(Ok))
            },
            None => Reply::nothing(),
        })
    }

    /// Runs a statement of a script to its end. Only a query gives rows.
    fn run_in_script(&mut self, text: &str) -> Result<Option<Rows>> {
        self.state.interrupt.check()?;
        self.state.resolver.end();
        self.state.resolver.begin()?;
        self.state.resolver.sources.configure(&self.state.settings);
        self.environment = self.state.environment();

        let reply = self.retry_after_worker_loss(|command| {
            let statement = command.parse(text)?;
            command.dispatch(statement)
        });
        let reply = reply.map_err(|error| quote_statement(error, text))?;
        let rows = Rows {
            columns: reply.columns,
            batches: reply.batches.try_collect()?,
        };
        Ok((reply.shape == Shape::Rows).then_some(rows))
    }
}

/// Unlike another statement, a script that is stopped has changed something, and must not be run
/// again from its start.
fn as_error_of_script(error: Error) -> Error {
    let note = "What the script's earlier statements changed stays so.";
    if error.is(ErrorClass::WorkerLost) {
        error!("SCRIPT_STOPPED", "{} {note}", error.message())
    } else if error.is(ErrorClass::OperationCanceled) {
        error.with_message(format!("The script was interrupted. {note}"))
    } else {
        error
    }
}

impl Interpreter<'_, '_> {
    fn steps<'s>(&mut self, steps: &'s [Step]) -> Result<Flow<'s>> {
        for step in steps {
            let flow = self.step(step)?;
            if flow != Flow::Next {
                return Ok(flow);
            }
        }
        Ok(Flow::Next)
    }

    fn step<'s>(&mut self, step: &'s Step) -> Result<Flow<'s>> {
        match step {
            Step::Plain(text) => {
                if let Some(rows) = self.command.run_in_script(text)? {
                    self.result = Some(rows);
                }
                Ok(Flow::Next)
            }
            Step::Block(block) => {
                let scope = LocalScope::named(block.label.clone());
                let flow = self.within(scope, |interpreter| interpreter.block(block))?;
                Ok(flow.after(&block.label))
            }
            Step::If {
                branches,
                otherwise,
            } => {
                for (condition, steps) in branches {
                    if self.holds(condition)? {
                        return self.steps(steps);
                    }
                }
                self.steps(otherwise)
            }
            Step::Case {
                choice,
                branches,
                otherwise,
            } => match self.value(choice)? {
                ScalarValue::Int32(Some(index)) => self.steps(&branches[index as usize]),
                _ => self.steps(otherwise),
            },
            Step::Loop {
                label,
                rounds,
                body,
            } => {
                let flow = match rounds {
                    Rounds::For { row, query } => self.for_each_row(label, row, query, body),
                    _ => self.repeat(label, rounds, body),
                };
                Ok(flow?.after(label))
            }
            Step::Leave(label) => Ok(Flow::Leave(label)),
            Step::Iterate(label) => Ok(Flow::Iterate(label)),
        }
    }

    /// Runs `work` with a scope of variables, which ends with it however it ends.
    fn within<T>(
        &mut self,
        scope: LocalScope,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.command.state.resolver.variables.scopes.push(scope);
        let result = catch_panic(|| work(self));
        self.command.state.resolver.variables.scopes.pop();
        result
    }

    fn block<'s>(&mut self, block: &'s Block) -> Result<Flow<'s>> {
        self.steps(&block.steps)
            .or_else(|error| match handler_for(&error, &block.handlers) {
                Some(handler) => self.step(&handler.action),
                None => Err(error),
            })
    }

    fn repeat<'s>(
        &mut self,
        label: &Option<String>,
        rounds: &Rounds,
        body: &'s [Step],
    ) -> Result<Flow<'s>> {
        loop {
            self.command.state.interrupt.check()?;
            if let Rounds::While(condition) = rounds
                && !self.holds(condition)?
            {
                return Ok(Flow::Next);
            }
            let flow = self.steps(body)?;
            if !flow.stays_in_loop(label) {
                return Ok(flow);
            }
            if let Rounds::Until(condition) = rounds
                && self.holds(condition)?
            {
                return Ok(Flow::Next);
            }
        }
    }

    fn for_each_row<'s>(
        &mut self,
        label: &Option<String>,
        row_name: &Option<String>,
        query: &str,
        body: &'s [Step],
    ) -> Result<Flow<'s>> {
        let Rows { columns, batches } = self.rows(query)?;
        require_distinct_names(columns.iter().map(|(name, _)| name))?;
        for batch in batches {
            for row in 0..batch.num_rows() {
                self.command.state.interrupt.check()?;
                let mut scope = LocalScope::named(row_name.clone());
                for ((name, data_type), array) in columns.iter().zip(batch.columns()) {
                    let name = name.to_lowercase();
                    let scalar = ScalarValue::try_from_array(array, row)?.compacted();
                    let variable = Variable {
                        column: ColumnDefinition::new(&name, data_type.clone()),
                        default: None,
                        value: Expr::Literal(scalar, data_type.clone()),
                    };
                    scope.declared.insert(name, variable);
                }
                let flow = self.within(scope, |interpreter| interpreter.steps(body))?;
                if !flow.stays_in_loop(label) {
                    return Ok(flow);
                }
            }
        }
        Ok(Flow::Next)
    }

    fn holds(&mut self, Condition(query): &Condition) -> Result<bool> {
        match self.value(query)? {
            ScalarValue::Boolean(holds) => Ok(holds.unwrap_or(false)),
            _ => bail!(
                "INVALID_BOOLEAN_STATEMENT",
                "A script's condition must be a BOOLEAN."
            ),
        }
    }

    /// Runs a query that has one column, and should have one row.
    fn value(&mut self, query: &str) -> Result<ScalarValue> {
        let Rows { batches, .. } = self.rows(query)?;
        let filled = batches.iter().filter(|batch| batch.num_rows() > 0);
        match filled.exactly_one() {
            Ok(batch) if batch.num_rows() == 1 => {
                Ok(ScalarValue::try_from_array(batch.column(0), 0)?)
            }
            _ => bail!(
                "INVALID_BOOLEAN_STATEMENT",
                "A script's condition must give one value."
            ),
        }
    }

    fn rows(&mut self, query: &str) -> Result<Rows> {
        let rows = self.command.run_in_script(query)?;
        rows.ok_or_else(|| error!("PARSE_SYNTAX_ERROR", "FOR needs a query."))
    }
}

impl<'s> Flow<'s> {
    /// The flow after the statement with this label, which it has come out of.
    fn after(self, label: &Option<String>) -> Flow<'s> {
        match self {
            Flow::Leave(left) if Some(left) == label.as_deref() => Flow::Next,
            other => other,
        }
    }

    fn stays_in_loop(&self, label: &Option<String>) -> bool {
        match self {
            Flow::Next => true,
            Flow::Leave(_) => false,
            Flow::Iterate(target) => Some(*target) == label.as_deref(),
        }
    }
}

/// The handler that names an error most exactly.
fn handler_for<'s>(error: &Error, handlers: &'s [Handler]) -> Option<&'s Handler> {
    let class = error.class();
    let main_class = class.split('.').next().unwrap_or(class);
    if UNCAUGHT_CLASSES.contains(&main_class) {
        return None;
    }
    let names = [
        Caught::Class(class.to_owned()),
        Caught::Class(main_class.to_owned()),
        Caught::Any,
    ];
    let handler_of = |name| {
        handlers
            .iter()
            .find(|handler| handler.errors.contains(name))
    };
    names.iter().find_map(handler_of)
}
