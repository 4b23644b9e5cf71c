//! A parsed SQL script, `BEGIN ... END`.
//!
//! Its plain statements and its expressions are kept as text, and are parsed each time that they
//! run: an IDENTIFIER clause in one reads the variables as they are by then.

/// `[label:] BEGIN declarations statements END`
pub struct Block {
    pub label: Option<String>,
    pub handlers: Vec<Handler>,
    pub steps: Vec<Step>,
}

/// One statement of a script. Labels are in lower case.
pub enum Step {
    /// A statement that could also stand outside a script.
    Plain(String),
    Block(Block),
    /// IF, or a CASE whose branches have conditions.
    If {
        branches: Vec<(Condition, Vec<Step>)>,
        otherwise: Vec<Step>,
    },
    /// A CASE that compares one value with others.
    Case {
        /// A query for the index of the branch that is taken, or NULL.
        choice: String,
        branches: Vec<Vec<Step>>,
        otherwise: Vec<Step>,
    },
    Loop {
        label: Option<String>,
        rounds: Rounds,
        body: Vec<Step>,
    },
    Leave(String),
    Iterate(String),
}

/// A query whose one value must be a BOOLEAN.
pub struct Condition(pub String);

/// How often a loop's body runs.
pub enum Rounds {
    Endless,
    While(Condition),
    Until(Condition),
    /// Once for each row of a query, whose columns are variables that `row` may qualify.
    For {
        row: Option<String>,
        query: String,
    },
}

/// `DECLARE EXIT HANDLER FOR errors action`, for one of its errors or more.
pub struct Handler {
    pub errors: Vec<Caught>,
    pub action: Step,
}

#[derive(PartialEq)]
pub enum Caught {
    /// SQLEXCEPTION.
    Any,
    /// An error class in upper case, with or without its subclass.
    Class(String),
}
