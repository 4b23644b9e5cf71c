//! The small rules from which the grammar of commands is built.
//!
//! The methods are named by what they do to the input. Those that start with `sees` only look
//! ahead. Those with `take` consume something if it comes next, and say whether it did. The others
//! consume what they are named after, and fail if it is not there.

use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::comments::blank_comments;
use super::dialect::SparkDialect;
use super::markers::BoundMarker;
use super::query::parse_query;
use super::statement::WrittenExpr;
use super::tokens::byte_offset;
use crate::base::error::{Error, Result};
use crate::base::schema::Name;
use crate::base::types::syntax::peek_word;

/// How deep parentheses, subqueries and calls may nest.
pub const MAX_DEPTH: usize = 600;

/// The words with which a query can start.
const QUERY_STARTS: [&str; 4] = ["SELECT", "WITH", "VALUES", "FROM"];

/// A position among the tokens of one statement.
pub struct Cursor<'a> {
    pub parser: Parser<'a>,
    text: &'a str,
    /// The markers in the text that have got values, in order.
    pub markers: Vec<BoundMarker>,
}

/// Whether a query starts `ahead` tokens from here, perhaps inside parentheses.
fn sees_query(parser: &Parser, ahead: usize) -> bool {
    let parentheses = (ahead..ahead + MAX_DEPTH)
        .take_while(|index| parser.peek_nth_token_ref(*index).token == Token::LParen)
        .count();
    if parentheses == MAX_DEPTH {
        // Whatever follows, parsing it as a query reports that it is too deep.
        return true;
    }
    let Some(word) = peek_word(parser, ahead + parentheses) else {
        return false;
    };
    QUERY_STARTS
        .iter()
        .any(|start| start.eq_ignore_ascii_case(word))
}

pub fn new_parser(dialect: &SparkDialect, tokens: Vec<TokenWithSpan>) -> Parser<'_> {
    Parser::new(dialect)
        .with_recursion_limit(MAX_DEPTH)
        .with_tokens_with_locations(tokens)
}

impl<'a> Cursor<'a> {
    /// A cursor at the first of the `tokens` of `text`.
    pub fn new(dialect: &'a SparkDialect, text: &'a str, tokens: Vec<TokenWithSpan>) -> Self {
        let parser = new_parser(dialect, tokens);
        Self {
            parser,
            text,
            markers: Vec::new(),
        }
    }

    /// Checks that nothing but semicolons is left.
    pub fn finish(&mut self) -> Result<()> {
        while self.take(Token::SemiColon) {}
        if self.sees(Token::EOF) {
            Ok(())
        } else {
            self.expected("the end of the statement")
        }
    }

    /// Fails with a syntax error at the next token, which says what was `wanted` there.
    pub fn expected<T>(&self, wanted: &str) -> Result<T> {
        Ok(self
            .parser
            .expected_ref(wanted, self.parser.peek_token_ref())?)
    }

    /// The token `ahead` places after the next one.
    pub fn peek(&self, ahead: usize) -> &Token {
        &self.parser.peek_nth_token_ref(ahead).token
    }

    /// The token `ahead` places after the next one, if it is a word without quotes.
    pub fn peek_word(&self, ahead: usize) -> Option<&str> {
        peek_word(&self.parser, ahead)
    }

    pub fn sees(&self, token: Token) -> bool {
        *self.peek(0) == token
    }

    pub fn sees_end(&self) -> bool {
        self.sees(Token::EOF) || self.sees(Token::SemiColon)
    }

    /// Whether the `,` or `)` after an item of a list comes next.
    pub fn sees_end_of_item(&self) -> bool {
        self.sees(Token::Comma) || self.sees(Token::RParen)
    }

    pub fn sees_query(&self) -> bool {
        sees_query(&self.parser, 0)
    }

    /// Whether the space-separated words of `phrase` come next, in any letter case.
    pub fn sees_words(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(ahead, word)| {
            self.peek_word(ahead)
                .is_some_and(|next| next.eq_ignore_ascii_case(word))
        })
    }

    /// The first of `phrases` that comes next.
    pub fn sees_one_of<'p>(&self, phrases: &[&'p str]) -> Option<&'p str> {
        phrases
            .iter()
            .copied()
            .find(|phrase| self.sees_words(phrase))
    }

    pub fn take(&mut self, token: Token) -> bool {
        self.parser.consume_token(&token)
    }

    pub fn take_words(&mut self, phrase: &str) -> bool {
        if !self.sees_words(phrase) {
            return false;
        }
        for _ in phrase.split(' ') {
            self.parser.advance_token();
        }
        true
    }

    /// Consumes the first of `phrases` that comes next.
    pub fn take_one_of(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.take_words(phrase))
    }

    /// If `phrase` comes next, consumes it and parses what follows it with `rule`.
    pub fn take_clause<T>(
        &mut self,
        phrase: &str,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.take_words(phrase) {
            rule(self).map(Some)
        } else {
            Ok(None)
        }
    }

    pub fn take_string(&mut self) -> Option<String> {
        let Token::SingleQuotedString(text) = self.peek(0).clone() else {
            return None;
        };
        self.parser.advance_token();
        Some(text)
    }

    pub fn expect_words(&mut self, phrase: &str) -> Result<()> {
        if self.take_words(phrase) {
            Ok(())
        } else {
            self.expected(phrase)
        }
    }

    pub fn string(&mut self) -> Result<String> {
        match self.take_string() {
            Some(text) => Ok(text),
            None => self.expected("a quoted string"),
        }
    }

    /// Any word, keywords included, with or without backticks.
    pub fn identifier(&mut self) -> Result<String> {
        let Token::Word(word) = self.peek(0).clone() else {
            return self.expected("a name");
        };
        self.parser.advance_token();
        Ok(word.value)
    }

    /// `identifier [. identifier ...]`
    pub fn name(&mut self) -> Result<Name> {
        let mut parts = vec![self.identifier()?];
        while self.take(Token::Period) {
            parts.push(self.identifier()?);
        }
        Ok(Name(parts))
    }

    /// `item [, item ...]`
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `(item [, item ...])`
    pub fn parenthesized<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parser.expect_token(&Token::LParen)?;
        let items = self.list(item)?;
        self.parser.expect_token(&Token::RParen)?;
        Ok(items)
    }

    pub fn query(&mut self) -> Result<Box<ast::Query>> {
        Ok(parse_query(&mut self.parser)?)
    }

    /// `[{DEFAULT | =} expression]`
    pub fn take_default(&mut self) -> Result<Option<WrittenExpr>> {
        if !self.take_words("DEFAULT") && !self.take(Token::Eq) {
            return Ok(None);
        }
        let (syntax, text) = self.with_text(|cursor| Ok(cursor.parser.parse_expr()?))?;
        Ok(Some(WrittenExpr { syntax, text }))
    }

    /// Parses the rest of the statement with `rule`, or consumes nothing if that does not fit it.
    pub fn take_rest<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        // The parser can step back only to a token that is not blank.
        self.parser.advance_token();
        self.parser.prev_token();
        let start = self.parser.index();
        let parsed = rule(self).ok().filter(|_| self.sees_end());
        while parsed.is_none() && self.parser.index() > start {
            self.parser.prev_token();
        }
        parsed
    }

    /// A query, and its text as it was typed.
    pub fn query_with_text(&mut self) -> Result<(Box<ast::Query>, String)> {
        self.with_text(Self::query)
    }

    /// What `rule` parses, and its text as it was typed, with a literal in place of each marker.
    pub fn with_text<T>(
        &mut self,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, String)> {
        let mut start = self.next_token_offset();
        let parsed = rule(self)?;
        let end = if self.sees(Token::EOF) {
            self.text.len()
        } else {
            self.next_token_offset()
        };

        let mut pieces = Vec::new();
        for BoundMarker { span, sql } in &self.markers {
            let marker_start = byte_offset(self.text, span.start);
            if (start..end).contains(&marker_start) {
                let refusal = "a BINARY, a VARIANT or a nested value for a marker in a definition";
                pieces.push(self.text[start..marker_start].trim_matches(' '));
                pieces.push(sql.as_ref().ok_or_else(|| Error::unsupported(refusal))?);
                start = byte_offset(self.text, span.end);
            }
        }
        pieces.push(self.text[start..end].trim_matches(' '));
        Ok((parsed, pieces.join(" ").trim().to_owned()))
    }

    /// The text of an expression, without its comments. It ends with its item of a list, or before
    /// one of the phrases `ends`, which the grammar of expressions might take for its own.
    pub fn expression_text(&mut self, ends: &[&str]) -> Result<String> {
        let start = self.next_token_offset();
        let mut depth = 0_usize;
        let mut may_end = false;
        while !self.sees_end() {
            let sees_phrase = may_end && self.sees_one_of(ends).is_some();
            if depth == 0 && (self.sees_end_of_item() || sees_phrase) {
                break;
            }
            match self.peek(0) {
                Token::LParen => depth += 1,
                Token::RParen => depth -= 1,
                _ => {}
            }
            may_end = !self.sees_words("IS");
            self.parser.advance_token();
        }
        let end = if self.sees(Token::EOF) {
            self.text.len()
        } else {
            self.next_token_offset()
        };
        let text = blank_comments(&self.text[start..end]).trim().to_owned();
        super::parse_expr(&text).map_err(|error| error.with_statement(&text))?;
        Ok(text)
    }

    fn next_token_offset(&self) -> usize {
        byte_offset(self.text, self.parser.peek_token_ref().span.start)
    }
}
