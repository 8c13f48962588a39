//! The statements that write nothing, and the parts that all statements share.

use std::ops::ControlFlow;

use bergy::Isolation;
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, VisitMut, With};
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::clauses::{Clauses, check_with};
use super::tokens::{self, Travel};
use super::{Command, Read, Write};
use crate::fault::{Fault, Result};

pub struct Grammar {
    pub parser: Parser<'static>,
    pub warnings: Vec<String>,
    /// Whether the first half of the next token, a `>>`, has been read.
    pub is_inside_shift: bool,
    travels: Vec<Travel>,
}

impl Grammar {
    /// Gives the statement, the number of its parameters, and its warnings.
    pub fn parse(mut tokens: Vec<TokenWithSpan>) -> Result<(Command, usize, Vec<String>)> {
        tokens::check_depth(&tokens)?;
        let parameters = tokens::number_parameters(&mut tokens)?;
        tokens::bracket_list_parameters(&mut tokens);
        let warnings = tokens::plain_numbers(&mut tokens);
        tokens::mark_on_conflict(&mut tokens);
        let (tokens, travels) = tokens::lift_travel(tokens)?;
        let mut grammar = Self { parser: tokens::parser(tokens), warnings, is_inside_shift: false, travels };
        let command = grammar.command()?;
        if grammar.parser.peek_token_ref().token != Token::EOF {
            let problem = "the statement should end here: what follows is mistyped, or is not supported";
            return Err(Fault::invalid(grammar.here(), problem));
        }
        if let Some(travel) = grammar.travels.first() {
            return Err(Fault::invalid(
                travel.span,
                "AS OF must follow the name of a table that is only read",
            ));
        }
        Ok((command, parameters, grammar.warnings))
    }

    fn command(&mut self) -> Result<Command> {
        if let Ok(with) = self.parser.try_parse(with_before_change) {
            let with = self.checked(|_| check_with(&with).break_value().map_or(Ok(with), Err))?;
            let Command::Write(change) = self.command()? else { return self.expected("a change") };
            return Ok(Command::Write(Box::new(Write::With(with, change))));
        }
        if self.starts_query() {
            return Ok(Command::Read(Read::Query(self.query()?)));
        }
        let write = |write: Write| Command::Write(Box::new(write));
        let first = self.parser.next_token();
        let keyword = if let Token::Word(word) = &first.token { word.keyword } else { NoKeyword };
        Ok(match keyword {
            INSERT => write(self.insert()?),
            UPDATE => write(self.update()?),
            DELETE => write(self.delete()?),
            TRUNCATE => write(self.truncate()?),
            MERGE => write(self.merge()?),
            CREATE => write(self.create()?),
            ALTER => write(self.alter()?),
            DROP => write(self.drop()?),
            BEGIN | START => self.begin()?,
            COMMIT | END => self.ending(Command::Commit),
            ROLLBACK | ABORT => self.ending(Command::Rollback),
            EXPLAIN => Command::Read(self.explain()?),
            DESCRIBE | DESC => Command::Read(self.describe()?),
            SHOW => self.expect(&[TABLES]).map(|()| Command::Read(Read::Tables))?,
            _ => {
                let statements = "SELECT, INSERT, UPDATE, DELETE, MERGE, CREATE TABLE, ALTER TABLE, \
                                  DROP TABLE, CREATE INDEX, DROP INDEX, BEGIN, COMMIT, ROLLBACK, DESCRIBE, EXPLAIN or SHOW TABLES";
                self.parser.expected(statements, first)?
            }
        })
    }

    fn begin(&mut self) -> Result<Command> {
        self.skip(&[TRANSACTION, WORK]);
        let (mut isolation, mut read_only) = (None, None);
        loop {
            if isolation.is_none() && self.accept(&[ISOLATION, LEVEL]) {
                isolation = Some(if self.accept(&[SERIALIZABLE]) {
                    Isolation::Serializable
                } else if self.accept(&[SNAPSHOT]) || self.accept(&[REPEATABLE, READ]) {
                    Isolation::Snapshot
                } else {
                    return self.expected("SERIALIZABLE or SNAPSHOT");
                });
            } else if read_only.is_none() && self.accept(&[READ]) {
                read_only = Some(self.parser.expect_one_of_keywords(&[ONLY, WRITE])? == ONLY);
            } else {
                let isolation = isolation.unwrap_or(Isolation::Serializable);
                return Ok(Command::Begin { isolation, read_only: read_only.unwrap_or(false) });
            }
            let _ = self.parser.consume_token(&Token::Comma);
        }
    }

    fn ending(&mut self, command: Command) -> Command {
        self.skip(&[TRANSACTION, WORK]);
        command
    }

    fn explain(&mut self) -> Result<Read> {
        let analyze = self.accept(&[ANALYZE]);
        if !self.starts_query() {
            return self.expected("a query");
        }
        Ok(Read::Explain { analyze, query: self.query()? })
    }

    fn describe(&mut self) -> Result<Read> {
        // A table may itself be called "history".
        if self.parser.peek_nth_token_ref(1).token != Token::EOF {
            if self.accept(&[HISTORY]) {
                return Ok(Read::History(self.name()?));
            }
            self.skip(&[TABLE]);
        }
        Ok(Read::Describe(self.name()?))
    }

    pub fn starts_query(&self) -> bool {
        let mut ahead = (0..).map(|n| &self.parser.peek_nth_token_ref(n).token);
        matches!(ahead.find(|token| **token != Token::LParen),
            Some(Token::Word(word)) if matches!(word.keyword, SELECT | WITH | VALUES | FROM))
    }

    pub fn query(&mut self) -> Result<Box<Query>> {
        self.checked(Parser::parse_query)
    }

    pub fn expr(&mut self) -> Result<Expr> {
        self.checked(Parser::parse_expr)
    }

    /// Lets sqlparser read a part, and refuses the clauses in it that DataFusion would pass over.
    pub fn checked<T: VisitMut, E: Into<Fault>>(
        &mut self,
        parse: impl FnOnce(&mut Parser<'static>) -> std::result::Result<T, E>,
    ) -> Result<T> {
        let mut part = parse(&mut self.parser).map_err(Into::into)?;
        match part.visit(&mut Clauses { travels: &mut self.travels, warnings: &mut self.warnings }) {
            ControlFlow::Continue(()) => Ok(part),
            ControlFlow::Break(fault) => Err(fault),
        }
    }

    pub fn name(&mut self) -> Result<Ident> {
        if !matches!(self.parser.peek_token_ref().token, Token::Word(_)) {
            return self.expected("a name");
        }
        let name = self.parser.parse_identifier()?;
        if self.parser.peek_token_ref().token == Token::Period {
            return Err(Fault::invalid(
                name.span,
                "this name has one part. Put a name with a dot in double quotes",
            ));
        }
        Ok(name)
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.parser.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn bracketed<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parser.expect_token(&Token::LParen)?;
        let items = self.list(item)?;
        self.parser.expect_token(&Token::RParen)?;
        Ok(items)
    }

    pub fn at_bracket(&self) -> bool {
        self.parser.peek_token_ref().token == Token::LParen
    }

    pub fn accept(&mut self, keywords: &[Keyword]) -> bool {
        self.parser.parse_keywords(keywords)
    }

    /// Passes one of these words, which mean nothing.
    pub fn skip(&mut self, keywords: &[Keyword]) {
        let _ = self.parser.parse_one_of_keywords(keywords);
    }

    pub fn expect(&mut self, keywords: &[Keyword]) -> Result<()> {
        Ok(self.parser.expect_keywords(keywords)?)
    }

    pub fn expected<T>(&self, what: &str) -> Result<T> {
        Ok(self.parser.expected_ref(what, self.parser.peek_token_ref())?)
    }

    pub fn here(&self) -> Span {
        self.parser.peek_token_ref().span
    }
}

/// A WITH clause, if an INSERT, an UPDATE, a DELETE or a MERGE follows it.
fn with_before_change(parser: &mut Parser) -> std::result::Result<With, ParserError> {
    let with_token = AttachedToken(parser.expect_keyword(WITH)?);
    let recursive = parser.parse_keyword(RECURSIVE);
    let cte_tables = parser.parse_comma_separated(Parser::parse_cte)?;
    parser.expect_one_of_keywords(&[INSERT, UPDATE, DELETE, MERGE])?;
    parser.prev_token();
    Ok(With { with_token, recursive, cte_tables })
}
