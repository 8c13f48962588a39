//! Errors on their way to the user, with the place in the SQL that caused them.

use std::error::Error as _;
use std::fmt::Display;

use bergy::{Error, ErrorKind};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, SchemaError};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, TokenizerError};

pub type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug)]
pub struct Fault {
    pub error: Error,
    pub place: Place,
}

#[derive(Debug)]
pub enum Place {
    /// The fault is in the store or the rows, not in the text.
    Nowhere,
    /// Somewhere in the statement.
    Statement,
    /// Where this name first stands.
    Name(String),
    At(Location),
    /// The text stopped too soon.
    End,
}

impl Fault {
    pub fn invalid(span: Span, message: impl Display) -> Self {
        Self::from(invalid(message)).at(span)
    }

    pub fn unsupported(span: Span, what: impl Display) -> Self {
        Self::invalid(span, format_args!("{what} is not supported"))
    }

    /// Blames `span`, unless a better place is known or the SQL is not the cause.
    pub fn at(mut self, span: Span) -> Self {
        let caused = matches!(self.error.kind(), ErrorKind::InvalidInput | ErrorKind::NotFound);
        if caused && matches!(self.place, Place::Nowhere | Place::Statement) {
            self.place = if span.start.line == 0 { Place::Statement } else { Place::At(span.start) };
        }
        self
    }
}

pub trait Blame<T> {
    fn at(self, span: Span) -> Result<T>;
}

impl<T, E: Into<Fault>> Blame<T> for std::result::Result<T, E> {
    fn at(self, span: Span) -> Result<T> {
        self.map_err(|error| error.into().at(span))
    }
}

pub fn invalid(message: impl Display) -> Error {
    Error::new(ErrorKind::InvalidInput, message.to_string())
}

/// A panic in DataFusion or in this crate.
pub fn panicked() -> Error {
    Error::new(
        ErrorKind::Internal,
        "internal error: DataFusion failed on this statement. Please report this as a bug",
    )
}

/// Carries an engine error through DataFusion, to come out as itself.
pub fn external(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { error, place: Place::Nowhere }
    }
}

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Self {
        Error::from(error).into()
    }
}

impl From<TokenizerError> for Fault {
    fn from(error: TokenizerError) -> Self {
        Self { error: invalid(error.message), place: Place::At(error.location) }
    }
}

impl From<ParserError> for Fault {
    fn from(error: ParserError) -> Self {
        let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
            return Self { error: invalid("the statement is nested too deeply"), place: Place::Statement };
        };
        // The parser gives its place only as the end of its message.
        let located = text.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((message, Place::At(Location::new(line.parse().ok()?, column.parse().ok()?))))
        });
        let unknown = if text.ends_with("found: EOF") { Place::End } else { Place::Statement };
        let (message, place) = located.unwrap_or((&text, unknown));
        Self { error: invalid(message), place }
    }
}

impl From<DataFusionError> for Fault {
    fn from(error: DataFusionError) -> Self {
        let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
        if let Some(engine) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
            return engine.clone().into();
        }
        let root = error.find_root();
        let (message, place) = match root {
            DataFusionError::ResourcesExhausted(cause) => {
                let advice = "the statement needs more memory than it may use; raise the memory limit";
                return invalid(format_args!("{advice} ({})", first_line(cause))).into();
            }
            DataFusionError::IoError(cause) => return spill_failure(cause).into(),
            DataFusionError::ArrowError(cause, _) => match &**cause {
                ArrowError::IoError(_, cause) => return spill_failure(cause).into(),
                cause => (table_types(&cause.to_string()), Place::Statement),
            },
            DataFusionError::SQL(cause, _) => return (**cause).clone().into(),
            DataFusionError::SchemaError(cause, _) => match &**cause {
                SchemaError::FieldNotFound { field, .. } | SchemaError::AmbiguousReference { field } => {
                    (cause.to_string(), Place::Name(field.name.clone()))
                }
                _ => (cause.to_string(), Place::Statement),
            },
            DataFusionError::NotImplemented(what) => (unsupported(what), Place::Statement),
            _ => (table_types(&root.message()), Place::Statement),
        };
        let span = error.diagnostic().and_then(|diagnostic| diagnostic.span);
        let place = span.map_or(place, |span| Place::At(Location::new(span.start.line, span.start.column)));
        Self { error: invalid(message.split_whitespace().collect::<Vec<_>>().join(" ")), place }
    }
}

/// What DataFusion lacks, without the dump of its syntax tree.
fn unsupported(what: &str) -> String {
    if what.contains("<subquery>") {
        return "not supported: a subquery of this form, or in this place. Write it as a join".to_owned();
    }
    let before_dump = what.split_once(" { ").and_then(|(start, _)| start.split('(').next()).unwrap_or(what);
    format!("not supported: {}", table_types(before_dump))
}

/// Respells Arrow's types as `DESCRIBE` prints them.
fn table_types(message: &str) -> String {
    const NAMES: [(&str, &str); 13] = [
        ("Int32", "int"),
        ("Int64", "long"),
        ("Float32", "float"),
        ("Float64", "double"),
        ("Decimal128", "decimal"),
        ("Utf8", "string"),
        ("Utf8View", "string"),
        ("Date32", "date"),
        ("Time64(µs)", "time"),
        ("Timestamp(µs)", "timestamp"),
        ("Timestamp(µs, \"UTC\")", "timestamptz"),
        ("Timestamp(ns)", "timestamp_ns"),
        ("Timestamp(ns, \"UTC\")", "timestamptz_ns"),
    ];
    // Beside these it is part of a longer word, or of the user's own name or text.
    let joins = |c: char| c.is_alphanumeric() || "_'\"".contains(c);
    let mut text = message.to_owned();
    for (arrow, own) in NAMES {
        let places: Vec<_> =
            text.rmatch_indices(arrow).map(|(start, _)| start..start + arrow.len()).collect();
        for place in places {
            if !text[..place.start].ends_with(joins) && !text[place.end..].starts_with(joins) {
                text.replace_range(place, own);
            }
        }
    }
    text
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

fn spill_failure(cause: &std::io::Error) -> Error {
    let full = cause.kind() == std::io::ErrorKind::StorageFull;
    Error::new(
        if full { ErrorKind::DiskFull } else { ErrorKind::Io },
        format!("cannot spill to {:?}: {cause}. Raise the memory limit, or set TMPDIR", std::env::temp_dir()),
    )
}
