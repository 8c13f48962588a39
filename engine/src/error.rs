use std::error::Error as StdError;
use std::fmt::{self, Write};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::ArrowError;
use bergy_format::{FORMAT_VERSION, Field, FormatError, Version};

const AFTER_DAMAGE: &str = ". Verify the store, then use a backup or rescue what is intact";

/// The result of every fallible call.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong, sorted by what the caller does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Another commit broke an assumption. Nothing was written: read again and retry.
    Conflict,
    /// The rows break a rule of the table, such as its key. Fix the rows.
    Constraint,
    /// The call makes no sense as given. Fix the call.
    InvalidInput,
    /// No such store, table, version or tag.
    NotFound,
    /// The version is no longer retained. Use a newer one.
    Expired,
    /// The lock time-out passed. Nothing was written: try again.
    Busy,
    /// A file is damaged. Verify the store, then restore a backup or rescue what is intact.
    Corrupt,
    /// The operating system refused. Nothing was written.
    Io,
    /// The disk is full. Nothing was written: drop or delete data, and vacuum.
    DiskFull,
    /// The commit is whole or absent, and it is not known which. Look, or repeat it with its commit key.
    OutcomeUnknown,
    /// A newer release wrote the store. Upgrade.
    NewerFormat,
    /// The monitor cancelled the call. Nothing was written.
    Interrupted,
    /// Bergy broke one of its own rules, or panicked. Nothing was written. Report it as a bug.
    Internal,
}

/// What a commit takes to be true of the commits since its base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Assumption {
    /// The table was not dropped or restored.
    SameTable,
    /// No other table took the name.
    NameFree,
    /// The schema did not change under a schema change, or lose a column that was read.
    SameSchema,
    /// Nobody wrote to what is being restored.
    NoWrites,
    /// No row was added or removed in the range being overwritten.
    RangeUnchanged,
    /// The rows being removed are still there.
    RowsPresent,
    /// No row was added or removed with a key being upserted or merged.
    KeysUnchanged,
    /// No row arrived with a primary or unique key being written.
    KeysFree,
    /// No row that matches a read was added or removed.
    ReadUnchanged,
    /// A branch and main, or a reverted commit and later ones, changed different things. A retry does not help.
    ChangesApart,
    /// The pieces that maintenance rewrote are still there.
    InputsPresent,
    /// Nobody else moved a cursor that the transaction used.
    CursorUnmoved,
    /// No constraint arrived that the rows being written break, and no row that breaks a constraint being added.
    ConstraintsMet,
}

/// The facts of an error of kind [`ErrorKind::Conflict`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conflict {
    /// The table.
    pub table: String,
    /// What turned out false.
    pub assumption: Assumption,
    /// The commit that made it false.
    pub version: Version,
}

/// Any failure. Its message names the thing, the cause and the way out, and holds no control character.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    /// Where in the input the fault lies. It is shown ahead of the message.
    place: Option<String>,
    row: Option<u64>,
    key: Option<RecordBatch>,
    conflict: Option<Conflict>,
    file: Option<PathBuf>,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

impl Error {
    /// An error of your own, for a closure or a stream that must return one.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            place: None,
            row: None,
            key: None,
            conflict: None,
            file: None,
            source: None,
        }))
    }

    /// Wraps another library's error as invalid input. One of this library's stays as it is.
    pub fn external(error: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        let error = error.into();
        let mut causes = std::iter::successors(Some(&*error as &(dyn StdError + 'static)), |e| (*e).source());
        if let Some(own) = causes.find_map(|cause| cause.downcast_ref::<Self>()) {
            return own.clone();
        }
        let mut wrapped = Self::invalid(error.to_string());
        wrapped.0.source = Some(error.into());
        wrapped
    }

    /// The kind.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The facts of a conflict.
    pub fn conflict(&self) -> Option<&Conflict> {
        self.0.conflict.as_ref()
    }

    /// The file that is damaged or could not be used.
    pub fn file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// The row of a write's input that was refused, counted from 1 over all its batches.
    pub fn row(&self) -> Option<u64> {
        self.0.row
    }

    /// The key that was null, repeated, taken or too large for a partition, or the values that broke a check, as one row
    /// of those columns.
    pub fn key(&self) -> Option<&RecordBatch> {
        self.0.key.as_ref()
    }

    /// Says where the refused input came from, such as a file's line, in place of its row number.
    pub fn with_place(mut self, place: impl Into<String>) -> Self {
        self.0.place = Some(place.into());
        self
    }

    pub(crate) fn at_row(mut self, row: usize) -> Self {
        self.0.row = Some(row as u64);
        self.with_place(format!("row {row} of the input"))
    }

    pub(crate) fn of_key(mut self, fields: &[Field], arrays: &[ArrayRef], row: usize) -> Self {
        let columns = fields.iter().zip(arrays).map(|(field, array)| (&field.name, array.slice(row, 1)));
        self.0.key = RecordBatch::try_from_iter(columns).ok();
        self
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn internal(problem: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Internal, format!("internal error: {problem}. Please report this as a bug"))
    }

    pub(crate) fn constraint(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Constraint, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub(crate) fn conflicting(conflict: Conflict, message: String) -> Self {
        let mut error = Self::new(ErrorKind::Conflict, message);
        error.0.conflict = Some(conflict);
        error
    }

    pub(crate) fn in_file(kind: ErrorKind, path: &Path, message: String) -> Self {
        Self::new(kind, message).with_file(path)
    }

    pub(crate) fn with_file(mut self, path: &Path) -> Self {
        self.0.file = Some(path.to_owned());
        self
    }

    /// A wait that ran out.
    pub(crate) fn time_out(message: String) -> Self {
        let mut error = Self::new(ErrorKind::Busy, message);
        error.0.source = Some(Arc::new(io::Error::from(io::ErrorKind::TimedOut)));
        error
    }

    /// Whether a file is at fault, rather than this process's rights or means, or a store that has moved.
    pub(crate) fn is_damage(&self) -> bool {
        use io::ErrorKind::{OutOfMemory, PermissionDenied, Unsupported};
        let is_failed_read = self.kind() == ErrorKind::Io
            && self
                .io_kind()
                .is_some_and(|cause| !matches!(cause, PermissionDenied | OutOfMemory | Unsupported));
        self.file().is_some() && (self.kind() == ErrorKind::Corrupt || is_failed_read)
    }

    pub(crate) fn is_time_out(&self) -> bool {
        self.io_kind() == Some(io::ErrorKind::TimedOut)
    }

    pub(crate) fn corrupt(path: &Path, problem: impl fmt::Display) -> Self {
        Self::in_file(
            ErrorKind::Corrupt,
            path,
            format!("{} is damaged: {problem}{AFTER_DAMAGE}", path.display()),
        )
    }

    /// The message, without advice that the caller is already following.
    pub(crate) fn problem(&self) -> String {
        self.to_string().trim_end_matches(AFTER_DAMAGE).to_owned()
    }

    pub(crate) fn io(path: &Path, doing: &str, cause: io::Error) -> Self {
        let problem = format!("cannot {doing} {}: {cause}", path.display());
        let mut error = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                let message = format!("{problem}. Free some space, or drop or delete data and vacuum");
                Self::in_file(ErrorKind::DiskFull, path, message)
            }
            _ => Self::in_file(ErrorKind::Io, path, problem),
        };
        error.0.source = Some(Arc::new(cause));
        error
    }

    /// For a file that the catalog names: if it is missing or short, that is damage.
    pub(crate) fn reading(path: &Path, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::NotFound => Self::corrupt(path, "it is missing"),
            io::ErrorKind::UnexpectedEof => Self::corrupt(path, "it is cut short"),
            _ => Self::io(path, "read", cause),
        }
    }

    pub(crate) fn decoding(path: &Path, cause: FormatError) -> Self {
        match cause {
            FormatError::Newer(_) => Self::newer(path, &cause.to_string()),
            _ => Self::corrupt(path, cause),
        }
    }

    pub(crate) fn newer(path: &Path, sign: &str) -> Self {
        let message = format!(
            "{} is in a newer format: {sign}, and this release reads up to format {FORMAT_VERSION}. Upgrade Bergy",
            path.display()
        );
        Self::in_file(ErrorKind::NewerFormat, path, message)
    }

    pub(crate) fn io_kind(&self) -> Option<io::ErrorKind> {
        self.0.source.as_deref()?.downcast_ref::<io::Error>().map(io::Error::kind)
    }

    /// Says where the error arose, ahead of its message.
    pub(crate) fn context(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {self}");
        self.0.place = None;
        self
    }
}

/// Runs library code that may panic on input that it did not expect.
pub(crate) fn no_panic<T>(work: impl FnOnce() -> Result<T>, blame: impl FnOnce(&str) -> Error) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(blame(text.unwrap_or("a library panicked")))
    })
}

/// Shortens a user's text for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.0.place.iter().flat_map(|place| place.chars().chain(": ".chars()));
        place.chain(self.0.message.chars()).try_for_each(|c| match c.is_control() {
            true => write!(f, "{}", c.escape_default()),
            false => f.write_char(c),
        })
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::external(error)
    }
}

impl From<FormatError> for Error {
    fn from(error: FormatError) -> Self {
        Self::invalid(error.to_string())
    }
}
