//! SQL text: where statements end, and how an error points into it.

use std::sync::Arc;

use bergy::Error;
use bergy::unstable::Lexicon;
use datafusion::sql::sqlparser::tokenizer::{
    Location, Span, Token, TokenWithSpan, Tokenizer, TokenizerError,
};

use super::Statement;
use super::grammar::Grammar;
use crate::fault::{Fault, Place};

/// How much of the text an error quotes.
const EXCERPT_CHARS: usize = 32;

/// Gathers lines into statements, for input that arrives bit by bit.
#[derive(Debug, Default)]
pub struct Script {
    text: String,
    lines_before: u64,
}

impl Script {
    /// Adds a line, without its line end. If it ends with a semicolon outside quotes and comments,
    /// the statements gathered so far are returned and forgotten, as they are after an error.
    pub fn push(&mut self, line: &str) -> bergy::Result<Vec<Statement>> {
        self.text.push_str(line);
        self.text.push('\n');
        // The cheap test keeps a statement of many lines from being read again at each.
        let may_end = line
            .split(';')
            .skip(1)
            .map(str::trim)
            .any(|rest| rest.is_empty() || rest.starts_with("--") || rest.starts_with("/*"));
        if may_end && !Self::is_unfinished(&self.text) { self.finish() } else { Ok(Vec::new()) }
    }

    /// At the end of the input: the statements that no semicolon ended.
    pub fn finish(&mut self) -> bergy::Result<Vec<Statement>> {
        let source = Source::new(std::mem::take(&mut self.text), self.lines_before);
        self.lines_before += source.text.lines().count() as u64;
        source.parse()
    }

    /// Whether `text` stops inside a statement, a quote or a comment.
    pub fn is_unfinished(text: &str) -> bool {
        match tokenize(text) {
            Ok(tokens) => tokens.last().is_some_and(|last| last.token != Token::SemiColon),
            Err(error) => ["Unterminated", "EOF"].iter().any(|sign| error.message.contains(sign)),
        }
    }
}

fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>, TokenizerError> {
    let mut tokens = Tokenizer::new(&Lexicon, text).tokenize_with_location()?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(tokens)
}

#[derive(Debug)]
pub struct Source {
    text: String,
    lines_before: u64,
}

impl Source {
    pub fn new(mut text: String, lines_before: u64) -> Self {
        // Editors on Windows start a file with a byte order mark.
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        Self { text, lines_before }
    }

    pub fn parse(self) -> bergy::Result<Vec<Statement>> {
        let source = Arc::new(self);
        let tokens = tokenize(&source.text).map_err(|error| source.explain(error.into(), Span::empty()))?;
        let statement = |tokens: &[TokenWithSpan]| {
            let span = Span::union_iter(tokens.iter().map(|token| token.span));
            let parsed = Grammar::parse(tokens.to_vec()).map_err(|fault| source.explain(fault, span))?;
            let (command, parameters, warnings) = parsed;
            Ok(Statement { command, parameters, warnings, span, source: source.clone() })
        };
        tokens
            .split(|token| token.token == Token::SemiColon)
            .filter(|part| !part.is_empty())
            .map(statement)
            .collect()
    }

    /// Puts the place of a fault of the statement at `statement` before its message.
    pub fn explain(&self, fault: Fault, statement: Span) -> Error {
        let whole = || {
            let line = statement.start.line + self.lines_before;
            format!("line {line}, in `{}`", self.excerpt(statement.start))
        };
        let place = match &fault.place {
            Place::Nowhere => return fault.error,
            Place::Statement => whole(),
            Place::Name(name) => self.find(name, statement).map_or_else(whole, |at| self.point(at)),
            Place::At(at) => self.point(*at),
            Place::End => format!("{}, at the end", self.position(statement.end)),
        };
        Error::new(fault.error.kind(), format!("{place}: {}", fault.error))
    }

    fn find(&self, name: &str, statement: Span) -> Option<Location> {
        let tokens = tokenize(&self.text).ok()?;
        let is_it =
            |token: &Token| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(name));
        let found = tokens.iter().find(|token| token.span.start >= statement.start && is_it(&token.token))?;
        (found.span.start < statement.end).then_some(found.span.start)
    }

    fn position(&self, at: Location) -> String {
        format!("line {}, column {}", at.line + self.lines_before, at.column)
    }

    fn point(&self, at: Location) -> String {
        format!("{}, at `{}`", self.position(at), self.excerpt(at))
    }

    fn excerpt(&self, at: Location) -> String {
        let line = self.text.lines().nth((at.line as usize).saturating_sub(1)).unwrap_or_default();
        let mut rest = line.chars().skip((at.column as usize).saturating_sub(1));
        let shown: String = rest.by_ref().take(EXCERPT_CHARS).collect();
        shown.trim_end().to_owned() + if rest.next().is_some() { "…" } else { "" }
    }
}
