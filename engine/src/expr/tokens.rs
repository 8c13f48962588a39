//! SQL text to the parser's syntax tree, within limits that keep hostile text from exhausting the stack.

use std::fmt;

use sqlparser::ast::Expr as Sql;
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};

use super::{Lexicon, MAX_DEPTH};
use crate::error::excerpt;
use crate::{Error, Result};

const MAX_TEXT_BYTES: usize = 1 << 20;
/// The parser's tree is as deep as a chain of operators is long, and is dropped by recursion.
const MAX_OPERATORS: usize = 4096;

pub(super) fn too_large() -> Error {
    Error::invalid(format!(
        "the expression is past a limit: {MAX_DEPTH} levels deep, {MAX_OPERATORS} operators, or 1 MiB of text. \
         Use IN for a long list of values"
    ))
}

pub(super) fn unreadable(text: &str, why: impl fmt::Display) -> Error {
    let why = why.to_string();
    let why = why.trim_start_matches("sql parser error: ");
    Error::invalid(format!("cannot read {:?}: {}", excerpt(text), excerpt(why)))
}

/// In the tree, the placeholders are named `?0`, `?1` and so on. There must be `parameters` of them.
pub(super) fn syntax_tree(text: &str, parameters: usize) -> Result<Sql> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(too_large());
    }
    let mut tokens: Vec<TokenWithSpan> = Vec::new();
    let mut operators = 0;
    let mut placeholders = 0;
    let all = Tokenizer::new(&Lexicon, text).tokenize_with_location();
    for mut token in all.map_err(|error| unreadable(text, error))? {
        let previous = tokens.last().map(|last| &last.token);
        match &mut token.token {
            // MySQL runs the inside of such a comment, so its writer may have meant either.
            Token::Whitespace(Whitespace::MultiLineComment(inside)) if inside.starts_with('!') => {
                return Err(unreadable(text, "a comment cannot start with /*!"));
            }
            Token::Whitespace(_) => continue,
            Token::Number(digits, _) => digits.retain(|digit| digit != '_'),
            Token::Placeholder(name) if name == "?" => {
                *name = format!("?{placeholders}");
                placeholders += 1;
                // The parser wants brackets after IN.
                if previous.map(keyword) == Some(Keyword::IN) {
                    let bracket = |bracket| TokenWithSpan::new(bracket, token.span);
                    tokens.extend([bracket(Token::LParen), token.clone(), bracket(Token::RParen)]);
                    continue;
                }
            }
            Token::Placeholder(name) => {
                return Err(unreadable(text, format!("write a parameter as ?, not as {name}")));
            }
            // Subqueries are not supported, and the parser is slow to give up on nested ones.
            other if keyword(other) == Keyword::SELECT => {
                return Err(unreadable(text, "a filter cannot hold a query"));
            }
            other => operators += usize::from(may_be_infix(other, previous)),
        }
        tokens.push(token);
    }
    if operators > MAX_OPERATORS {
        return Err(too_large());
    }
    if placeholders != parameters {
        return Err(unreadable(
            text,
            format!("it has {placeholders} of ?, and {parameters} parameters are given"),
        ));
    }
    let mut parser =
        Parser::new(&GenericDialect).with_recursion_limit(MAX_DEPTH).with_tokens_with_locations(tokens);
    match parser.parse_expr().and_then(|tree| parser.expect_token(&Token::EOF).map(|_| tree)) {
        Err(ParserError::RecursionLimitExceeded) => Err(too_large()),
        parsed => parsed.map_err(|error| unreadable(text, error)),
    }
}

fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

/// Whether the token may lengthen a chain of operators. Brackets nest instead, which the parser limits itself.
fn may_be_infix(token: &Token, previous: Option<&Token>) -> bool {
    match token {
        // What opens an item of a list is an operand.
        _ if matches!(previous, Some(Token::Comma | Token::LParen)) => false,
        Token::Number(..) | Token::SingleQuotedString(_) | Token::Comma | Token::RParen => false,
        Token::Word(word) => word.keyword != Keyword::NoKeyword,
        // A keyword before these was a column's name, such as `id`, and has been counted in the operator's place.
        Token::Eq | Token::Neq | Token::Lt | Token::LtEq | Token::Gt | Token::GtEq => {
            previous.is_none_or(|previous| keyword(previous) == Keyword::NoKeyword)
        }
        _ => true,
    }
}
