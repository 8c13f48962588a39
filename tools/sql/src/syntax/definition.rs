//! The grammar of CREATE TABLE, ALTER TABLE and DROP TABLE.

use bergy::{Field, Type};
use datafusion::sql::sqlparser::ast::{Expr, Ident, Query};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::grammar::Grammar;
use super::{Constraint, Write};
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
    /// Those of its columns too, in the order written.
    pub constraints: Vec<Constraint>,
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
    pub is_auto_id: bool,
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
    MakeRequired(Ident),
    SetDefault(Ident, Option<Box<Expr>>),
    AddConstraint(Constraint),
    CreateIndex { index: Constraint, if_not_exists: bool },
    DropConstraint { name: Ident, if_exists: bool },
    PartitionBy(Vec<Term>),
    SortBy(Vec<Term>),
}

impl Grammar {
    pub fn create(&mut self) -> Result<Write> {
        let unique = self.accept(&[UNIQUE, INDEX]);
        if unique || self.accept(&[INDEX]) {
            return self.create_index(unique);
        }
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
            constraints: Vec::new(),
            partition_by: Vec::new(),
            sort_by: Vec::new(),
            rows: None,
        };
        if self.at_bracket() {
            self.bracketed(|grammar| grammar.element(&mut create))?;
        }
        loop {
            if self.at_constraint() {
                create.constraints.push(self.constraint(None)?);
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
        if self.at_constraint() {
            create.constraints.push(self.constraint(None)?);
            return Ok(());
        }
        let column = self.column(&mut create.constraints)?;
        if column.is_auto_id && create.columns.iter().any(|other| other.is_auto_id) {
            return Err(Fault::invalid(column.name.span, "a table has one column of automatic ids"));
        }
        create.columns.push(column);
        Ok(())
    }

    /// The column's constraints are added to `constraints`.
    fn column(&mut self, constraints: &mut Vec<Constraint>) -> Result<ColumnDefinition> {
        let name = self.name()?;
        let ty = self.column_type()?;
        let mut required = None;
        let mut is_auto_id = false;
        let mut default = None;
        let earlier = constraints.len();
        loop {
            let is_key = constraints[earlier..].iter().any(|it| matches!(it, Constraint::PrimaryKey(_)));
            let may_be_key = !is_key && required != Some(false);
            let next = self.parser.peek_one_of_keywords(&[CONSTRAINT, PRIMARY, UNIQUE, CHECK, REFERENCES]);
            if required.is_none() && self.accept(&[NOT, NULL]) {
                required = Some(true);
            } else if required.is_none() && !is_key && self.accept(&[NULL]) {
                required = Some(false);
            } else if next.is_some_and(|word| word != PRIMARY || may_be_key) {
                constraints.push(self.constraint(Some(&name))?);
            } else if self.accept(&[GENERATED, BY, DEFAULT, AS, IDENTITY]) || self.accept(&[AUTOINCREMENT]) {
                is_auto_id = true;
            } else if default.is_none() && self.accept(&[DEFAULT]) {
                // Binding tighter than IS keeps the NOT NULL that may follow out of the expression.
                let precedence = GenericDialect.prec_value(Precedence::Eq);
                default = Some(self.checked(|parser| parser.parse_subexpr(precedence))?);
            } else if matches!(self.parser.peek_token_ref().token, Token::Word(_)) {
                return self.expected(
                    "NOT NULL, DEFAULT, PRIMARY KEY, UNIQUE, CHECK, AUTOINCREMENT or the end of the column",
                );
            } else {
                return Ok(ColumnDefinition {
                    name,
                    ty,
                    required: required.unwrap_or(false),
                    is_auto_id,
                    default,
                });
            }
        }
    }

    pub fn alter(&mut self) -> Result<Write> {
        self.expect(&[TABLE])?;
        let table = self.name()?;
        let alteration = match self.parser.expect_one_of_keywords(&[ADD, DROP, RENAME, ALTER, SET])? {
            ADD if self.at_constraint() => Alteration::AddConstraint(self.constraint(None)?),
            // A column may itself be called "constraint".
            DROP if self.parser.peek_nth_token_ref(1).token != Token::EOF && self.accept(&[CONSTRAINT]) => {
                Alteration::DropConstraint { if_exists: self.accept(&[IF, EXISTS]), name: self.name()? }
            }
            ADD => {
                self.skip(&[COLUMN]);
                let if_not_exists = self.accept(&[IF, NOT, EXISTS]);
                let mut constraints = Vec::new();
                let column = Box::new(self.column(&mut constraints)?);
                if column.required || column.is_auto_id || !constraints.is_empty() {
                    return Err(Fault::unsupported(
                        column.name.span,
                        "NOT NULL, automatic ids or a constraint on an added column",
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
                } else if self.accept(&[SET, NOT, NULL]) {
                    Alteration::MakeRequired(column)
                } else if self.accept(&[SET, DEFAULT]) {
                    Alteration::SetDefault(column, Some(Box::new(self.expr()?)))
                } else if self.accept(&[DROP, DEFAULT]) {
                    Alteration::SetDefault(column, None)
                } else {
                    return self.expected("TYPE, SET NOT NULL, DROP NOT NULL, SET DEFAULT or DROP DEFAULT");
                }
            }
            _ if self.accept(&[PARTITIONED, BY]) => Alteration::PartitionBy(self.terms()?),
            _ if self.accept(&[SORTED, BY]) => Alteration::SortBy(self.terms()?),
            _ => return self.expected("PARTITIONED BY or SORTED BY"),
        };
        Ok(Write::Alter(table, alteration))
    }

    pub fn drop(&mut self) -> Result<Write> {
        if self.accept(&[INDEX]) {
            return self.drop_index();
        }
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
        let ty = self.nested_type(0)?;
        if self.is_inside_shift { self.expected("one > less") } else { Ok(ty) }
    }

    /// A `>>` closes two types. It stays the next token until the second, so that nothing after it is taken for
    /// a part of that type.
    fn close_angle(&mut self) -> Result<()> {
        if self.parser.peek_token_ref().token == Token::ShiftRight {
            if self.is_inside_shift {
                self.parser.advance_token();
            }
            self.is_inside_shift = !self.is_inside_shift;
        } else if !self.parser.consume_token(&Token::Gt) {
            return self.expected(">");
        }
        Ok(())
    }

    fn nested_type(&mut self, depth: usize) -> Result<Type> {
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
                let inner = |grammar: &mut Self| grammar.nested_type(depth + 1);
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
                if angled {
                    self.close_angle()?;
                } else {
                    self.parser.expect_token(&Token::RParen)?;
                }
                ty
            }
        };
        while self.parser.consume_tokens(&[Token::LBracket, Token::RBracket]) {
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
