//! The grammar of SQL scripting: `BEGIN ... END`, and the statements that stand only within it.

use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use super::cursor::Cursor;
use super::statement::{Block, Caught, Condition, Handler, Rounds, Step};
use crate::base::error::{Error, ErrorClass, Result, bail};

/// How deep a script's statements may nest.
const MAX_NESTING: usize = 100;

/// The words that end a list of statements.
const LIST_ENDS: &[&str] = &["END", "ELSE", "ELSEIF", "WHEN", "UNTIL"];

/// The statements of scripts that are refused by name.
const UNSUPPORTED_STEPS: &[&str] = &[
    "CLOSE",
    "DECLARE CONTINUE HANDLER",
    "DROP TEMPORARY VAR",
    "DROP TEMPORARY VARIABLE",
    "FETCH",
    "GET DIAGNOSTICS",
    "OPEN",
    "RESIGNAL",
    "SIGNAL",
];

/// The label of a statement that is being parsed.
struct Label {
    name: String,
    is_loop: bool,
}

struct ScriptParser<'c, 'a> {
    cursor: &'c mut Cursor<'a>,
    /// The labels around the next statement, from the outermost.
    labels: Vec<Label>,
    nesting: usize,
}

/// `[label:] BEGIN [NOT ATOMIC] ... END [label]`
pub fn script(cursor: &mut Cursor) -> Result<Step> {
    let mut parser = ScriptParser {
        cursor,
        labels: Vec::new(),
        nesting: 0,
    };
    parser.step()
}

impl ScriptParser<'_, '_> {
    /// `statement; ...`
    fn steps(&mut self) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        while self.cursor.sees_one_of(LIST_ENDS).is_none() || self.sees_label() {
            if self.cursor.sees(Token::EOF) {
                return self.cursor.expected("END");
            }
            steps.push(self.step()?);
            self.cursor.parser.expect_token(&Token::SemiColon)?;
        }
        Ok(steps)
    }

    fn step(&mut self) -> Result<Step> {
        if self.nesting == MAX_NESTING {
            bail!(
                ErrorClass::QueryTooComplex,
                "A script's statements may nest at most {MAX_NESTING} deep."
            );
        }
        self.nesting += 1;
        let sees_body = self
            .cursor
            .sees_one_of(&["BEGIN", "FOR", "LOOP", "REPEAT", "WHILE"]);
        let step = if self.sees_label() || sees_body.is_some() {
            self.labeled_step()
        } else {
            self.unlabeled_step()
        };
        self.nesting -= 1;
        step
    }

    fn sees_label(&self) -> bool {
        matches!(self.cursor.peek(0), Token::Word(_)) && *self.cursor.peek(1) == Token::Colon
    }

    /// A block or a loop, which may have its label before it, and then also after it.
    fn labeled_step(&mut self) -> Result<Step> {
        let label = self.sees_label().then(|| self.open_label()).transpose()?;
        let step = if self.cursor.take_words("BEGIN") {
            Step::Block(self.block(label.clone())?)
        } else {
            self.any_loop(label.clone())?
        };
        if label.is_some() {
            self.labels.pop();
        }

        if !self.cursor.sees_end() {
            let closing = self.cursor.identifier()?.to_lowercase();
            match label {
                Some(label) if label == closing => {}
                Some(label) => bail!(
                    "LABELS_MISMATCH",
                    "The END of `{label}` has the label `{closing}`."
                ),
                None => bail!(
                    "END_LABEL_WITHOUT_BEGIN_LABEL",
                    "`{closing}` follows the END of a statement that has no label. Is a `;` missing?"
                ),
            }
        }
        Ok(step)
    }

    /// `label:`
    fn open_label(&mut self) -> Result<String> {
        let name = self.cursor.identifier()?.to_lowercase();
        self.cursor.take(Token::Colon);
        self.check_qualifier(&name)?;
        self.labels.push(Label {
            name: name.clone(),
            is_loop: !self.cursor.sees_words("BEGIN"),
        });
        Ok(name)
    }

    /// A label or the row of a FOR qualifies variables, so it must not hide another qualifier.
    fn check_qualifier(&self, name: &str) -> Result<()> {
        if ["session", "system"].contains(&name) {
            bail!(
                "LABEL_OR_FOR_VARIABLE_NAME_FORBIDDEN",
                "`{name}` qualifies the session's variables, so choose another name."
            );
        }
        if self.labels.iter().any(|label| label.name == name) {
            bail!(
                "LABEL_OR_FOR_VARIABLE_ALREADY_EXISTS",
                "`{name}` is already the label of a statement around this one."
            );
        }
        Ok(())
    }

    /// `BEGIN [NOT ATOMIC] [declaration; ...] [statement; ...] END`, after BEGIN
    fn block(&mut self, label: Option<String>) -> Result<Block> {
        if self.cursor.sees_end() || self.cursor.take_one_of(&["ATOMIC", "TRANSACTION"]) {
            return Err(Error::unsupported("transactions"));
        }
        self.cursor.take_words("NOT ATOMIC");
        let mut handlers = Vec::new();
        let mut steps = Vec::new();
        while self.cursor.sees_words("DECLARE") {
            if self.cursor.take_words("DECLARE EXIT HANDLER FOR") {
                handlers.push(self.handler(&handlers)?);
            } else {
                steps.push(self.declaration()?);
            }
            self.cursor.parser.expect_token(&Token::SemiColon)?;
        }
        steps.extend(self.steps()?);
        self.cursor.expect_words("END")?;
        Ok(Block {
            label,
            handlers,
            steps,
        })
    }

    fn declaration(&mut self) -> Result<Step> {
        let kind = self.cursor.peek_word(2).unwrap_or_default();
        let kind = kind.to_ascii_uppercase();
        let names_variable = self
            .cursor
            .sees_one_of(&["DECLARE VAR", "DECLARE VARIABLE"]);
        if names_variable.is_none() && ["CONDITION", "CURSOR"].contains(&kind.as_str()) {
            return Err(Error::unsupported(format_args!("DECLARE ... {kind}")));
        }
        self.plain_step()
    }

    /// `{SQLEXCEPTION | class}, ... statement`, after `DECLARE EXIT HANDLER FOR`
    fn handler(&mut self, earlier: &[Handler]) -> Result<Handler> {
        let errors = self.cursor.list(|cursor| {
            if let Some(phrase) = cursor.sees_one_of(&["SQLSTATE", "NOT FOUND"]) {
                let refusal = format!("a handler for {phrase}. Name the error's class");
                Err(Error::unsupported(refusal))
            } else if cursor.take_words("SQLEXCEPTION") {
                Ok(Caught::Any)
            } else {
                Ok(Caught::Class(cursor.name()?.0.join(".").to_uppercase()))
            }
        })?;
        let mut handled = earlier.iter().flat_map(|handler| &handler.errors);
        if handled.any(|error| errors.contains(error)) {
            bail!(
                "DUPLICATE_EXCEPTION_HANDLER.CONDITION",
                "A block has two handlers for one error."
            );
        }
        // A handler cannot jump to the statements around it.
        let outer_labels = std::mem::take(&mut self.labels);
        let action = self.step()?;
        self.labels = outer_labels;
        Ok(Handler { errors, action })
    }

    /// `LOOP ... END LOOP`, `WHILE condition DO ... END WHILE`,
    /// `REPEAT ... UNTIL condition END REPEAT` or `FOR [row AS] query DO ... END FOR`
    fn any_loop(&mut self, label: Option<String>) -> Result<Step> {
        let Some(kind) = self.cursor.sees_one_of(&["FOR", "LOOP", "REPEAT", "WHILE"]) else {
            return self.cursor.expected("BEGIN or a loop after a label");
        };
        self.cursor.take_words(kind);
        let mut rounds = match kind {
            "FOR" => self.rows()?,
            "WHILE" => Rounds::While(self.condition("DO")?),
            _ => Rounds::Endless,
        };
        let body = self.steps()?;
        if kind == "REPEAT" {
            self.cursor.expect_words("UNTIL")?;
            rounds = Rounds::Until(self.condition("END")?);
        } else {
            self.cursor.expect_words("END")?;
        }
        self.cursor.expect_words(kind)?;
        Ok(Step::Loop {
            label,
            rounds,
            body,
        })
    }

    /// `[row AS] query DO`
    fn rows(&mut self) -> Result<Rounds> {
        let mut row = None;
        let second_word = self.cursor.peek_word(1);
        if second_word.is_some_and(|word| word.eq_ignore_ascii_case("AS")) {
            let name = self.cursor.identifier()?.to_lowercase();
            self.check_qualifier(&name)?;
            self.cursor.take_words("AS");
            row = Some(name);
        }
        if !self.cursor.sees_query() && !self.cursor.sees_words("TABLE") {
            return self.cursor.expected("a query");
        }
        let query = self.text_through("DO")?;
        check_syntax(&query)?;
        Ok(Rounds::For { row, query })
    }

    fn unlabeled_step(&mut self) -> Result<Step> {
        if self.cursor.take_words("IF") {
            self.conditional("ELSEIF", "END IF")
        } else if self.cursor.take_words("CASE WHEN") {
            self.conditional("WHEN", "END CASE")
        } else if self.cursor.take_words("CASE") {
            self.simple_case()
        } else if self.cursor.take_words("LEAVE") {
            Ok(Step::Leave(self.target()?.name.clone()))
        } else if self.cursor.take_words("ITERATE") {
            let Label { name, is_loop } = self.target()?;
            if !is_loop {
                bail!(
                    "INVALID_LABEL_USAGE.ITERATE_IN_COMPOUND",
                    "ITERATE needs a loop, and `{name}` is a block."
                );
            }
            Ok(Step::Iterate(name.clone()))
        } else if self.cursor.sees_words("DECLARE") {
            bail!(
                "INVALID_VARIABLE_DECLARATION.ONLY_AT_BEGINNING",
                "In a script, DECLARE may only stand at the start of a BEGIN ... END."
            )
        } else {
            self.plain_step()
        }
    }

    /// The label that a LEAVE or an ITERATE names.
    fn target(&mut self) -> Result<&Label> {
        let name = self.cursor.identifier()?.to_lowercase();
        match self.labels.iter().find(|label| label.name == name) {
            Some(label) => Ok(label),
            None => bail!(
                "INVALID_LABEL_USAGE.DOES_NOT_EXIST",
                "No statement around this one has the label `{name}`."
            ),
        }
    }

    /// `condition THEN ... [separator condition THEN ...] [ELSE ...] end`
    fn conditional(&mut self, separator: &str, end: &str) -> Result<Step> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.cursor.take_words(separator) {
            branches.push((self.condition("THEN")?, self.steps()?));
        }
        Ok(Step::If {
            branches,
            otherwise: self.otherwise(end)?,
        })
    }

    /// `CASE value WHEN value THEN ... [ELSE ...] END CASE`, after CASE
    fn simple_case(&mut self) -> Result<Step> {
        let subject = self.text_through("WHEN")?;
        let mut values = Vec::new();
        let mut branches = Vec::new();
        while branches.is_empty() || self.cursor.take_words("WHEN") {
            values.push(self.text_through("THEN")?);
            branches.push(self.steps()?);
        }
        let numbered = values.iter().enumerate();
        let mut arms = numbered.map(|(index, value)| format!("WHEN ({value}\n) THEN {index}"));
        let choice = format!("SELECT CASE ({subject}\n) {} END", arms.join(" "));
        check_syntax(&choice)?;
        Ok(Step::Case {
            choice,
            branches,
            otherwise: self.otherwise("END CASE")?,
        })
    }

    /// `[ELSE ...] end`
    fn otherwise(&mut self, end: &str) -> Result<Vec<Step>> {
        let has_else = self.cursor.take_words("ELSE");
        let steps = has_else.then(|| self.steps()).transpose()?;
        self.cursor.expect_words(end)?;
        Ok(steps.unwrap_or_default())
    }

    fn condition(&mut self, end: &str) -> Result<Condition> {
        // The line break ends any comment.
        let query = format!("SELECT ({}\n)", self.text_through(end)?);
        check_syntax(&query)?;
        Ok(Condition(query))
    }

    /// The text before the word `end`, which is consumed too. Within parentheses or a CASE
    /// expression, that word does not count.
    fn text_through(&mut self, end: &str) -> Result<String> {
        let ((), text) = self.cursor.with_text(|cursor| {
            let mut depth = 0_usize;
            while !cursor.sees_end() && (depth > 0 || !cursor.sees_words(end)) {
                if cursor.sees(Token::LParen) || cursor.sees_words("CASE") {
                    depth += 1;
                } else if cursor.sees(Token::RParen) || cursor.sees_words("END") {
                    depth = depth.saturating_sub(1);
                } else if cursor.sees(Token::Period) {
                    // A field may have any name.
                    cursor.parser.advance_token();
                }
                cursor.parser.advance_token();
            }
            Ok(())
        })?;
        self.cursor.expect_words(end)?;
        Ok(text)
    }

    fn plain_step(&mut self) -> Result<Step> {
        if let Some(phrase) = self.cursor.sees_one_of(UNSUPPORTED_STEPS) {
            return Err(Error::unsupported(format_args!("{phrase} in a script")));
        }
        // In a script, a bare SET assigns to variables, one of which may be called `var`.
        let is_spelled_out = self.cursor.sees_one_of(&["SET VAR", "SET VARIABLE"]);
        let is_spelled_out = is_spelled_out.is_some() && *self.cursor.peek(2) != Token::Eq;
        let is_bare_set = !is_spelled_out && self.cursor.take_words("SET");

        let ((), mut text) = self.cursor.with_text(|cursor| {
            while !cursor.sees_end() {
                cursor.parser.advance_token();
            }
            Ok(())
        })?;
        if is_bare_set {
            text.insert_str(0, "SET VARIABLE ");
        }
        check_syntax(&text)?;
        Ok(Step::Plain(text))
    }
}

/// Finds a mistake before the script has changed anything. A statement with an IDENTIFIER clause
/// can be parsed only when its turn comes.
fn check_syntax(statement: &str) -> Result<()> {
    let mut has_computed_name = false;
    let parsed = super::parse_with_names(statement, &mut |_| {
        has_computed_name = true;
        Err(Error::unsupported("IDENTIFIER() here"))
    });
    match parsed {
        Err(error) if !has_computed_name => Err(error.with_statement(statement)),
        _ => Ok(()),
    }
}
