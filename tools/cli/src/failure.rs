//! Why a command stopped, and the exit code that says so.

use std::io;
use std::process::ExitCode;

use bergy::ErrorKind;
use bergy::arrow_schema::ArrowError;

use crate::terminal;

pub const USAGE: u8 = 2;

pub type Result<T = ()> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    Error(String),
    Usage(String),
    Conflict(String),
    Interrupted,
    /// The reader of the output has all that it wants, as `head` does.
    ClosedPipe,
}

impl Failure {
    /// A failure to write to `place`.
    pub fn writing(place: &str, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Error(format!("cannot write to {place}: {error}")),
        }
    }

    /// Tells the user, and gives the exit code.
    pub fn report(self) -> ExitCode {
        let (code, message) = match self {
            Self::ClosedPipe => return ExitCode::SUCCESS,
            Self::Error(message) => (1, message),
            Self::Usage(message) => (USAGE, message),
            Self::Conflict(message) => (3, message),
            // What a shell reports for a process that Ctrl-C ended.
            Self::Interrupted => (130, "interrupted; unfinished work was discarded".to_owned()),
        };
        terminal::say(format!("error: {message}"));
        ExitCode::from(code)
    }
}

impl From<bergy::Error> for Failure {
    fn from(error: bergy::Error) -> Self {
        match error.kind() {
            ErrorKind::Conflict => Self::Conflict(error.to_string()),
            ErrorKind::Interrupted => Self::Interrupted,
            _ => Self::Error(error.to_string()),
        }
    }
}

impl From<bergy_import::Error> for Failure {
    fn from(error: bergy_import::Error) -> Self {
        match error {
            bergy_import::Error::Store(error) => error.into(),
            bergy_import::Error::Usage(message) => Self::Usage(message),
            bergy_import::Error::Cancelled => Self::Interrupted,
            other => Self::Error(other.to_string()),
        }
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        bergy::Error::from(error).into()
    }
}
