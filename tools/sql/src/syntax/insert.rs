//! The grammar of INSERT.

use datafusion::sql::sqlparser::ast::{Expr, Ident, Query};
use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::tokenizer::Span;

use super::Write;
use super::change::{Assignment, Target};
use super::grammar::Grammar;
use super::tokens::BEFORE_ON_CONFLICT;
use crate::fault::{Fault, Result};

#[derive(Debug)]
pub struct Insert {
    pub target: Target,
    pub overwrite: bool,
    pub columns: Columns,
    /// `None` for `DEFAULT VALUES`.
    pub rows: Option<Box<Query>>,
    pub conflict: Option<Conflict>,
}

/// The table's columns that those of the query go to.
#[derive(Debug)]
pub enum Columns {
    /// These, in order. Empty for all of them.
    Listed(Vec<Ident>),
    ByName,
}

/// What an INSERT does with a row whose key the table has.
#[derive(Debug)]
pub struct Conflict {
    pub span: Span,
    /// Empty if the statement does not name it.
    pub key: Vec<Ident>,
    pub resolution: Resolution,
}

#[derive(Debug)]
pub enum Resolution {
    Ignore,
    /// Sets the columns that the statement gives.
    Replace,
    Update {
        assignments: Vec<Assignment>,
        condition: Option<Box<Expr>>,
    },
}

impl Grammar {
    pub fn insert(&mut self) -> Result<Write> {
        let mut conflict = self.or_clause()?;
        let overwrite = self.parser.expect_one_of_keywords(&[INTO, OVERWRITE])? == OVERWRITE;
        if overwrite {
            self.skip(&[INTO]);
        }
        self.skip(&[TABLE]);
        let table = self.name()?;
        let alias = self.accept(&[AS]).then(|| self.name()).transpose()?;
        let columns = self.columns()?;
        let may_default = matches!(&columns, Columns::Listed(names) if names.is_empty());
        let rows = if self.starts_query() {
            Some(self.query()?)
        } else if may_default && self.accept(&[DEFAULT, VALUES]) {
            None
        } else {
            return self.expected("VALUES or a query");
        };
        if let Some(clause) = self.on_conflict()? {
            if conflict.is_some() {
                return Err(Fault::invalid(
                    clause.span,
                    "write OR REPLACE, OR IGNORE or ON CONFLICT, not two",
                ));
            }
            conflict = Some(clause);
        }
        if let Some(conflict) = conflict.as_ref().filter(|_| overwrite) {
            return Err(Fault::unsupported(conflict.span, "a rule for conflicts in INSERT OVERWRITE"));
        }
        Ok(Write::Insert(Box::new(Insert {
            target: Target { table, alias },
            overwrite,
            columns,
            rows,
            conflict,
        })))
    }

    fn or_clause(&mut self) -> Result<Option<Conflict>> {
        let span = self.here();
        if !self.accept(&[OR]) {
            return Ok(None);
        }
        let resolution = match self.parser.expect_one_of_keywords(&[REPLACE, IGNORE])? {
            REPLACE => Resolution::Replace,
            _ => Resolution::Ignore,
        };
        Ok(Some(Conflict { span, key: Vec::new(), resolution }))
    }

    fn columns(&mut self) -> Result<Columns> {
        if self.accept(&[BY]) && self.parser.expect_one_of_keywords(&[NAME, POSITION])? == NAME {
            return Ok(Columns::ByName);
        }
        let listed = self.at_bracket() && !self.starts_query();
        Ok(Columns::Listed(if listed { self.bracketed(Self::name)? } else { Vec::new() }))
    }

    fn on_conflict(&mut self) -> Result<Option<Conflict>> {
        if !self.parser.consume_token(&BEFORE_ON_CONFLICT) {
            return Ok(None);
        }
        let span = self.here();
        self.expect(&[ON, CONFLICT])?;
        let key = if self.at_bracket() { self.bracketed(Self::name)? } else { Vec::new() };
        self.expect(&[DO])?;
        let resolution = if self.parser.expect_one_of_keywords(&[NOTHING, UPDATE])? == NOTHING {
            Resolution::Ignore
        } else {
            self.expect(&[SET])?;
            let assignments = self.list(Self::assignment)?;
            Resolution::Update { assignments, condition: self.expr_after(WHERE)?.map(Box::new) }
        };
        Ok(Some(Conflict { span, key, resolution }))
    }
}
