//! Why values cannot become a column's.

use std::fmt;

use arrow_schema::{ArrowError, DataType};

use crate::Type;

/// A failed conversion. It prints as a message that names the thing, the cause and the way out.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// The column, then each field inside it, down to the one at fault. Empty for a column that has no name.
    pub path: Vec<String>,
    /// What is wrong there.
    pub reason: Reason,
}

/// What is wrong with an input.
#[derive(Clone, Debug)]
pub enum Reason {
    /// The type has no such value. The value is as a message shows it.
    OutOfRange(String, Type),
    /// The type has only a value near this one.
    WouldChange(String, Type),
    /// The policy takes no values of this Arrow type into this type.
    WrongType(DataType, Type),
    /// The input has a field that the type lacks.
    UnknownField(String),
    /// Two of the input's fields match this one.
    RepeatedField(String),
    /// The input lacks a required field that has no default.
    MissingField(String),
    /// A required element or field is null.
    NullInside(String),
    /// Arrow could not build the result.
    Arrow(String),
}

impl Refusal {
    /// Whether the input breaks a rule of the table, as opposed to being of the wrong type.
    pub fn breaks_constraint(&self) -> bool {
        matches!(self.reason, Reason::MissingField(_) | Reason::NullInside(_))
    }

    pub(super) fn within(mut self, name: &str) -> Self {
        self.path.insert(0, name.to_owned());
        self
    }
}

impl From<Reason> for Refusal {
    fn from(reason: Reason) -> Self {
        Self { path: Vec::new(), reason }
    }
}

impl From<ArrowError> for Refusal {
    fn from(error: ArrowError) -> Self {
        Reason::Arrow(error.to_string()).into()
    }
}

/// Shortens a user's text for a message.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.iter().try_for_each(|name| write!(f, "column {name:?}: "))?;
        match &self.reason {
            Reason::OutOfRange(value, ty) | Reason::WouldChange(value, ty) => {
                write!(f, "{value} does not fit the type {ty}")
            }
            Reason::WrongType(given, ty) => {
                // By the name that a table gives it, since the caller may never have seen Arrow.
                let own = Type::from_arrow(&arrow_schema::Field::new("", given.clone(), true));
                let advice = match (given, ty.data_type()) {
                    (DataType::Timestamp(..), DataType::Timestamp(..)) => {
                        "Times with and without a zone do not mix: convert them first"
                    }
                    _ => "Cast it first",
                };
                let given = own.map_or_else(|_| given.to_string(), |own| own.with_article());
                write!(f, "it is {}, and the input is {given}. {advice}", ty.with_article())
            }
            Reason::UnknownField(name) => {
                write!(f, "the table has no column {:?}. Leave it out, or add it first", excerpt(name))
            }
            Reason::RepeatedField(name) => write!(f, "column {name:?} is given twice"),
            Reason::MissingField(name) => write!(f, "column {name:?} is required, and is missing"),
            Reason::NullInside(detail) => write!(f, "a required part of the value is null ({detail})"),
            Reason::Arrow(detail) => f.write_str(detail),
        }
    }
}

impl std::error::Error for Refusal {}
