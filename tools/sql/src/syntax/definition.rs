//! The grammar of CREATE TABLE, ALTER TABLE and DROP TABLE.

use bergy::{Field, Type};
use datafusion::sql::sqlparser::ast::{Expr, Ident, Query};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::Write;
use super::grammar::Grammar;
use crate::fault::{Fault, Result};

/// Bounds the recursion. The engine's own limit is lower.
const MAX_NESTING: usize = 32;

#[derive(Debug)]
pub struct Create {
    pub table: Ident,
    pub if_not_exists: bool,
    pub or_replace: bool,
    /// Empty if they are the query's.
    pub columns: Vec<ColumnDefinition>,
    pub primary_key: Vec<Ident>,
    pub partition_by: Vec<Term>,
    pub sort_by: Vec<Term>,
    pub rows: Option<Box<Query>>,
}

/// A term of a partitioning or a sort order, in the engine's spelling, with its place.
pub type Term = Ident;

#[derive(Debug)]
pub struct ColumnDefinition {
    pub name: Ident,
    pub ty: Type,
    pub required: bool,
    pub is_key: bool,
    pub default: Option<Expr>,
}

#[derive(Debug)]
pub enum Alteration {
    Rename(Ident),
    AddColumn { column: Box<ColumnDefinition>, if_not_exists: bool },
    DropColumn { column: Ident, if_exists: bool },
    RenameColumn(Ident, Ident),
    ChangeType { column: Ident, ty: Type, using: Option<Box<Expr>> },
    MakeOptional(Ident),
    PartitionBy(Vec<Term>),
    SortBy(Vec<Term>),
}

impl Grammar {
    pub fn create(&mut self) -> Result<Write> {
        let or_replace = self.accept(&[OR, REPLACE]);
        self.expect(&[TABLE])?;
        let start = self.here();
        let if_not_exists = self.accept(&[IF, NOT, EXISTS]);
        if or_replace && if_not_exists {
            return Err(Fault::invalid(start, "write OR REPLACE or IF NOT EXISTS, not both"));
        }
        let mut create = Create {
            if_not_exists,
            or_replace,
            table: self.name()?,
            columns: Vec::new(),
            primary_key: Vec::new(),
            partition_by: Vec::new(),
            sort_by: Vec::new(),
            rows: None,
        };
        if self.at_bracket() {
            self.bracketed(|grammar| grammar.element(&mut create))?;
        }
        loop {
            if self.accept(&[PRIMARY, KEY]) {
                create.set_key(self.bracketed(Self::name)?)?;
            } else if create.partition_by.is_empty() && self.accept(&[PARTITIONED, BY]) {
                create.partition_by = self.terms()?;
            } else if create.sort_by.is_empty() && self.accept(&[SORTED, BY]) {
                create.sort_by = self.terms()?;
            } else {
                break;
            }
        }
        if self.accept(&[AS]) {
            create.rows = Some(self.query()?);
        } else if create.columns.is_empty() {
            return self.expected("a list of columns, or AS and a query");
        }
        Ok(Write::Create(create))
    }

    fn element(&mut self, create: &mut Create) -> Result<()> {
        if self.accept(&[PRIMARY, KEY]) {
            return create.set_key(self.bracketed(Self::name)?);
        }
        if self.parser.peek_one_of_keywords(&[CONSTRAINT, UNIQUE, CHECK, FOREIGN]).is_some() {
            return Err(Fault::unsupported(self.here(), "a constraint other than a plain PRIMARY KEY (…)"));
        }
        let column = self.column()?;
        if column.is_key {
            create.set_key(vec![column.name.clone()])?;
        }
        create.columns.push(column);
        Ok(())
    }

    fn column(&mut self) -> Result<ColumnDefinition> {
        let (name, ty) = (self.name()?, self.column_type()?);
        let (mut required, mut is_key, mut default) = (None, false, None);
        loop {
            if required.is_none() && self.accept(&[NOT, NULL]) {
                required = Some(true);
            } else if required.is_none() && !is_key && self.accept(&[NULL]) {
                required = Some(false);
            } else if !is_key && required != Some(false) && self.accept(&[PRIMARY, KEY]) {
                is_key = true;
            } else if default.is_none() && self.accept(&[DEFAULT]) {
                // Binding tighter than IS keeps the NOT NULL that may follow out of the expression.
                let precedence = GenericDialect.prec_value(Precedence::Eq);
                default = Some(self.checked(|parser| parser.parse_subexpr(precedence))?);
            } else if matches!(self.parser.peek_token_ref().token, Token::Word(_)) {
                return self.expected("NOT NULL, DEFAULT, PRIMARY KEY or the end of the column");
            } else {
                return Ok(ColumnDefinition {
                    name,
                    ty,
                    required: required.unwrap_or(false),
                    is_key,
                    default,
                });
            }
        }
    }

    pub fn alter(&mut self) -> Result<Write> {
        self.expect(&[TABLE])?;
        let table = self.name()?;
        let alteration = match self.parser.expect_one_of_keywords(&[ADD, DROP, RENAME, ALTER, SET])? {
            ADD => {
                self.skip(&[COLUMN]);
                let if_not_exists = self.accept(&[IF, NOT, EXISTS]);
                let column = Box::new(self.column()?);
                if column.required || column.is_key {
                    return Err(Fault::unsupported(
                        column.name.span,
                        "NOT NULL or PRIMARY KEY on an added column",
                    ));
                }
                Alteration::AddColumn { column, if_not_exists }
            }
            DROP => {
                self.skip(&[COLUMN]);
                Alteration::DropColumn { if_exists: self.accept(&[IF, EXISTS]), column: self.name()? }
            }
            RENAME if self.accept(&[TO]) => Alteration::Rename(self.name()?),
            RENAME => {
                self.skip(&[COLUMN]);
                let old = self.name()?;
                self.expect(&[TO])?;
                Alteration::RenameColumn(old, self.name()?)
            }
            ALTER => {
                self.skip(&[COLUMN]);
                let column = self.name()?;
                if self.accept(&[TYPE]) || self.accept(&[SET, DATA, TYPE]) {
                    let ty = self.column_type()?;
                    let using = self
                        .accept(&[USING])
                        .then(|| self.checked(|parser| parser.parse_expr()))
                        .transpose()?;
                    Alteration::ChangeType { column, ty, using: using.map(Box::new) }
                } else if self.accept(&[DROP, NOT, NULL]) {
                    Alteration::MakeOptional(column)
                } else {
                    return self.expected("TYPE or DROP NOT NULL");
                }
            }
            _ if self.accept(&[PARTITIONED, BY]) => Alteration::PartitionBy(self.terms()?),
            _ if self.accept(&[SORTED, BY]) => Alteration::SortBy(self.terms()?),
            _ => return self.expected("PARTITIONED BY or SORTED BY"),
        };
        Ok(Write::Alter(table, alteration))
    }

    pub fn drop(&mut self) -> Result<Write> {
        self.expect(&[TABLE])?;
        Ok(Write::Drop { if_exists: self.accept(&[IF, EXISTS]), table: self.name()? })
    }

    /// `(a DESC, bucket(16, b))`, or `()`. The engine reads each term.
    fn terms(&mut self) -> Result<Vec<Term>> {
        if self.parser.consume_tokens(&[Token::LParen, Token::RParen]) {
            return Ok(Vec::new());
        }
        self.bracketed(|grammar| {
            let first = grammar.name()?;
            let mut text = first.to_string();
            if grammar.at_bracket() {
                text += &format!("({})", grammar.bracketed(Self::argument)?.join(", "));
            }
            if let Some(direction) = grammar.parser.parse_one_of_keywords(&[ASC, DESC]) {
                text += if direction == ASC { " ASC" } else { " DESC" };
            }
            Ok(Ident::with_span(first.span, text))
        })
    }

    fn argument(&mut self) -> Result<String> {
        match self.parser.peek_token_ref().token {
            Token::Number(..) => Ok(self.parser.parse_literal_uint()?.to_string()),
            _ => Ok(self.name()?.to_string()),
        }
    }

    fn column_type(&mut self) -> Result<Type> {
        let mut closed_twice = false;
        let ty = self.nested_type(0, &mut closed_twice)?;
        if closed_twice { self.expected("one > less") } else { Ok(ty) }
    }

    /// `closed_twice` is set by a `>>`, whose second half belongs to the enclosing type.
    fn nested_type(&mut self, depth: usize, closed_twice: &mut bool) -> Result<Type> {
        if depth > MAX_NESTING {
            return Err(Fault::invalid(self.here(), "the type is nested too deeply"));
        }
        let list = |element| Type::List(Box::new(Field::new("element", element)));
        let mut ty = match self.parser.parse_one_of_keywords(&[LIST, ARRAY, MAP, STRUCT]) {
            None => self.simple_type()?,
            Some(kind) => {
                let angled = self.parser.consume_token(&Token::Lt);
                if !angled {
                    self.parser.expect_token(&Token::LParen)?;
                }
                let mut inner = |grammar: &mut Self| grammar.nested_type(depth + 1, closed_twice);
                let ty = match kind {
                    STRUCT => Type::Struct(self.list(|grammar| {
                        let name = grammar.name()?.value;
                        let _ = grammar.parser.consume_token(&Token::Colon);
                        Ok(Field::new(name, inner(grammar)?))
                    })?),
                    MAP => {
                        let mut key = Field::new("key", inner(self)?);
                        key.required = true;
                        self.parser.expect_token(&Token::Comma)?;
                        Type::Map(Box::new(key), Box::new(Field::new("value", inner(self)?)))
                    }
                    _ => list(inner(self)?),
                };
                if !angled {
                    self.parser.expect_token(&Token::RParen)?;
                } else if !std::mem::take(closed_twice) && !self.parser.consume_token(&Token::Gt) {
                    *closed_twice = self.parser.consume_token(&Token::ShiftRight);
                    if !*closed_twice {
                        return self.expected(">");
                    }
                }
                ty
            }
        };
        while !*closed_twice && self.parser.consume_tokens(&[Token::LBracket, Token::RBracket]) {
            ty = list(ty);
        }
        Ok(ty)
    }

    fn simple_type(&mut self) -> Result<Type> {
        let word = self.name()?;
        let mut name = word.value.to_ascii_lowercase();
        let _ =
            name == "double" && self.accept(&[PRECISION]) || name == "character" && self.accept(&[VARYING]);
        let arguments =
            if self.at_bracket() { self.bracketed(Self::argument)?.join(",") } else { String::new() };
        if name == "timestamp" && self.accept(&[WITH, TIME, ZONE]) {
            name += "tz";
        } else if name == "timestamp" {
            self.accept(&[WITHOUT, TIME, ZONE]);
        }
        let text = if arguments.is_empty() { name } else { format!("{name}({arguments})") };
        let ty = text.parse().map_err(|error| Fault::invalid(word.span, error))?;
        if ty == Type::String && !arguments.is_empty() {
            self.warnings.push(format!("{word}({arguments}) is stored as text of any length"));
        }
        Ok(ty)
    }
}

impl Create {
    fn set_key(&mut self, columns: Vec<Ident>) -> Result<()> {
        if let (Some(second), false) = (columns.first(), self.primary_key.is_empty()) {
            return Err(Fault::invalid(second.span, "a table has one primary key. Write PRIMARY KEY (a, b)"));
        }
        self.primary_key = columns;
        Ok(())
    }
}
