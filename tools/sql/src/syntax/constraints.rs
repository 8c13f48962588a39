//! The grammar of constraints, CREATE INDEX and DROP INDEX.

use datafusion::sql::sqlparser::ast::{Expr, Ident};
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::grammar::Grammar;
use super::{Alteration, Write};
use crate::fault::{Fault, Result};

#[derive(Debug)]
pub enum Constraint {
    PrimaryKey(Vec<Ident>),
    Index { name: Option<Ident>, columns: Vec<Ident>, unique: bool },
    Check { name: Option<Ident>, condition: Box<Expr> },
}

impl Grammar {
    fn is_ahead(&self, distance: usize, keywords: &[Keyword]) -> bool {
        matches!(&self.parser.peek_nth_token_ref(distance).token, Token::Word(word) if keywords.contains(&word.keyword))
    }

    /// Whether a constraint of the table comes next, and not a column that is named like the start of one.
    pub fn at_constraint(&self) -> bool {
        self.is_ahead(0, &[PRIMARY, FOREIGN]) && self.is_ahead(1, &[KEY])
            || self.is_ahead(0, &[UNIQUE, CHECK]) && self.parser.peek_nth_token_ref(1).token == Token::LParen
            || self.is_ahead(0, &[CONSTRAINT]) && self.is_ahead(2, &[PRIMARY, FOREIGN, UNIQUE, CHECK])
    }

    /// A constraint of the table, or one that follows the type of `column`.
    pub fn constraint(&mut self, column: Option<&Ident>) -> Result<Constraint> {
        let name = self.accept(&[CONSTRAINT]).then(|| self.name()).transpose()?;
        let columns = |grammar: &mut Self| match column {
            Some(column) => Ok(vec![column.clone()]),
            None => grammar.bracketed(Self::name),
        };
        if self.accept(&[PRIMARY, KEY]) {
            Ok(Constraint::PrimaryKey(columns(self)?))
        } else if self.accept(&[UNIQUE]) {
            Ok(Constraint::Index { name, columns: columns(self)?, unique: true })
        } else if self.accept(&[CHECK]) {
            self.parser.expect_token(&Token::LParen)?;
            let condition = Box::new(self.expr()?);
            self.parser.expect_token(&Token::RParen)?;
            Ok(Constraint::Check { name, condition })
        } else {
            Err(Fault::unsupported(self.here(), "a constraint other than PRIMARY KEY, UNIQUE or CHECK"))
        }
    }

    /// What follows `CREATE [UNIQUE] INDEX`.
    pub fn create_index(&mut self, unique: bool) -> Result<Write> {
        let if_not_exists = self.accept(&[IF, NOT, EXISTS]);
        let name = (!self.is_ahead(0, &[ON])).then(|| self.name()).transpose()?;
        self.expect(&[ON])?;
        let table = self.name()?;
        let columns = self.bracketed(|grammar| {
            let column = grammar.name()?;
            if grammar.parser.parse_one_of_keywords(&[ASC, DESC]).is_some() {
                grammar
                    .warnings
                    .push(format!("an index has no order, so the one given for {column} has no effect"));
            }
            Ok(column)
        })?;
        let index = Constraint::Index { name, columns, unique };
        Ok(Write::Alter(table, Alteration::CreateIndex { index, if_not_exists }))
    }

    /// What follows `DROP INDEX`.
    pub fn drop_index(&mut self) -> Result<Write> {
        let if_exists = self.accept(&[IF, EXISTS]);
        let name = self.name()?;
        let table = self.accept(&[ON]).then(|| self.name()).transpose()?;
        Ok(Write::DropIndex { name, table, if_exists })
    }
}
