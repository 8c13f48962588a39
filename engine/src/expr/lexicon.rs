//! The rules by which text becomes tokens, in a filter and in a SQL statement.

use std::any::TypeId;

use sqlparser::dialect::{Dialect, GenericDialect};

/// The generic dialect's, except that `/*! … */` is a comment, whose inside that one runs as MySQL does,
/// and that `1_000` is one number.
#[derive(Debug)]
pub struct Lexicon;

impl Dialect for Lexicon {
    fn dialect(&self) -> TypeId {
        GenericDialect.dialect()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_delimited_identifier_start(character)
    }

    fn is_identifier_start(&self, character: char) -> bool {
        GenericDialect.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        GenericDialect.is_identifier_part(character)
    }

    fn supports_unicode_string_literal(&self) -> bool {
        true
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }

    fn supports_pipe_operator(&self) -> bool {
        true
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }

    fn supports_quote_delimited_string(&self) -> bool {
        true
    }
}
