//! The grammar of UPDATE, DELETE and MERGE.

use datafusion::sql::sqlparser::ast::{Expr, Ident, TableFactor, TableWithJoins};
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Span, Token};

use super::Write;
use super::grammar::Grammar;
use crate::fault::{Fault, Result};

#[derive(Debug)]
pub struct Target {
    pub table: Ident,
    pub alias: Option<Ident>,
}

/// The rows that an UPDATE or a DELETE names.
#[derive(Debug)]
pub struct Change {
    pub target: Target,
    pub others: Vec<TableWithJoins>,
    pub filter: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub qualifier: Option<Ident>,
    pub column: Ident,
    pub value: Expr,
}

#[derive(Debug)]
pub struct Merge {
    pub target: Target,
    pub source: TableFactor,
    pub join: Join,
    pub clauses: Vec<Clause>,
}

/// How a MERGE pairs rows.
#[derive(Debug)]
pub enum Join {
    On(Box<Expr>),
    /// By columns that both sides have.
    Using(Vec<Ident>),
}

#[derive(Debug)]
pub struct Clause {
    pub span: Span,
    pub side: Side,
    pub condition: Option<Expr>,
    pub action: Action,
}

/// Where the rows of a MERGE clause are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Both,
    SourceOnly,
    TargetOnly,
}

#[derive(Debug)]
pub enum Action {
    Nothing,
    Delete,
    Update(Vec<Assignment>),
    Insert {
        columns: Vec<Ident>,
        values: Vec<Expr>,
    },
    /// Updates or inserts with the source's columns.
    Copy(Matching),
}

/// Which column of the source goes to which of the target.
#[derive(Clone, Copy, Debug)]
pub enum Matching {
    /// `UPDATE SET *` and `INSERT *`: each column of the target takes its namesake.
    AllByName,
    /// Each column of the source goes to its namesake.
    ByName,
    ByPosition,
}

impl Grammar {
    pub fn update(&mut self) -> Result<Write> {
        let target = self.target()?;
        self.expect(&[SET])?;
        let assignments = self.list(Self::assignment)?;
        Ok(Write::Update(self.change(target, FROM)?, assignments))
    }

    pub fn delete(&mut self) -> Result<Write> {
        self.expect(&[FROM])?;
        let target = self.target()?;
        Ok(Write::Delete(self.change(target, USING)?))
    }

    pub fn truncate(&mut self) -> Result<Write> {
        self.skip(&[TABLE]);
        let target = Target { table: self.name()?, alias: None };
        Ok(Write::Delete(Change { target, others: Vec::new(), filter: None }))
    }

    pub fn merge(&mut self) -> Result<Write> {
        self.skip(&[INTO]);
        let target = self.target()?;
        self.expect(&[USING])?;
        let source = self.checked(Parser::parse_table_factor)?;
        let join = match self.parser.expect_one_of_keywords(&[ON, USING])? {
            ON => Join::On(Box::new(self.expr()?)),
            _ => Join::Using(self.bracketed(Self::name)?),
        };
        let mut clauses: Vec<Clause> = Vec::new();
        while clauses.is_empty() || self.parser.peek_keyword(WHEN) {
            let clause = self.clause()?;
            if clauses.iter().any(|before| before.side == clause.side && before.condition.is_none()) {
                let problem = "this clause can never apply: an earlier one of its kind has no condition";
                return Err(Fault::invalid(clause.span, problem));
            }
            clauses.push(clause);
        }
        Ok(Write::Merge(Box::new(Merge { target, source, join, clauses })))
    }

    fn clause(&mut self) -> Result<Clause> {
        let span = self.here();
        self.expect(&[WHEN])?;
        let matched = !self.accept(&[NOT]);
        self.expect(&[MATCHED])?;
        let side = if matched {
            Side::Both
        } else if self.accept(&[BY]) && self.parser.expect_one_of_keywords(&[SOURCE, TARGET])? == SOURCE {
            Side::TargetOnly
        } else {
            Side::SourceOnly
        };
        let condition = self.expr_after(AND)?;
        self.expect(&[THEN])?;
        Ok(Clause { span, side, condition, action: self.action(side)? })
    }

    fn action(&mut self, side: Side) -> Result<Action> {
        if self.accept(&[DO, NOTHING]) {
            return Ok(Action::Nothing);
        }
        if side == Side::SourceOnly {
            self.expect(&[INSERT])?;
            if self.parser.consume_token(&Token::Mul) {
                return Ok(Action::Copy(Matching::AllByName));
            }
            if let Some(matching) = self.matching()? {
                return Ok(Action::Copy(matching));
            }
            let columns = if self.at_bracket() { self.bracketed(Self::name)? } else { Vec::new() };
            self.expect(&[VALUES])?;
            return Ok(Action::Insert { columns, values: self.bracketed(Self::expr)? });
        }
        if self.parser.expect_one_of_keywords(&[UPDATE, DELETE])? == DELETE {
            return Ok(Action::Delete);
        }
        if side == Side::Both
            && let Some(matching) = self.matching()?
        {
            return Ok(Action::Copy(matching));
        }
        self.expect(&[SET])?;
        if side == Side::Both && self.parser.consume_token(&Token::Mul) {
            return Ok(Action::Copy(Matching::AllByName));
        }
        Ok(Action::Update(self.list(Self::assignment)?))
    }

    /// `BY NAME`, `BY POSITION`, or the end of the clause, which means the latter.
    fn matching(&mut self) -> Result<Option<Matching>> {
        if self.accept(&[BY]) {
            let by_name = self.parser.expect_one_of_keywords(&[NAME, POSITION])? == NAME;
            return Ok(Some(if by_name { Matching::ByName } else { Matching::ByPosition }));
        }
        let ends = self.parser.peek_keyword(WHEN) || self.parser.peek_token_ref().token == Token::EOF;
        Ok(ends.then_some(Matching::ByPosition))
    }

    fn target(&mut self) -> Result<Target> {
        let table = self.name()?;
        // A stray last word is no alias, or `DELETE FROM t CASCADE` would empty the table.
        let is_clause = |ahead| {
            matches!(&self.parser.peek_nth_token_ref(ahead).token,
                Token::Word(word) if matches!(word.keyword, SET | USING | WHERE))
        };
        let bare = !is_clause(0) && is_clause(1);
        let alias = if self.accept(&[AS]) || bare { Some(self.name()?) } else { None };
        Ok(Target { table, alias })
    }

    fn change(&mut self, target: Target, before_others: Keyword) -> Result<Change> {
        let mut others = Vec::new();
        if self.accept(&[before_others]) {
            others = self.list(|grammar| grammar.checked(Parser::parse_table_and_joins))?;
        }
        Ok(Change { target, others, filter: self.expr_after(WHERE)? })
    }

    pub fn assignment(&mut self) -> Result<Assignment> {
        let mut qualifier = None;
        if self.parser.peek_nth_token_ref(1).token == Token::Period {
            qualifier = Some(self.parser.parse_identifier()?);
            self.parser.next_token();
        }
        let column = self.name()?;
        self.parser.expect_token(&Token::Eq)?;
        Ok(Assignment { qualifier, column, value: self.expr()? })
    }

    pub fn expr_after(&mut self, keyword: Keyword) -> Result<Option<Expr>> {
        self.accept(&[keyword]).then(|| self.expr()).transpose()
    }
}
