//! The error type, and how the user's text appears in messages.

use std::io;

/// Why an import stopped. Nothing was committed, unless a [`Error::Store`] says otherwise.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option is wrong, or does not go with another.
    #[error("{0}")]
    Usage(String),
    /// The input cannot be read, or does not fit the table.
    #[error("{0}")]
    Input(String),
    /// The operating system refused to read a source or to write a temporary file.
    #[error("{name}: {source}")]
    #[non_exhaustive]
    Io {
        /// What was being read or written.
        name: String,
        /// The system's error.
        source: io::Error,
    },
    /// The caller's cancel check returned true.
    #[error("the import was cancelled, and nothing was committed")]
    Cancelled,
    /// The store refused the rows, or failed.
    #[error(transparent)]
    Store(bergy::Error),
}

impl From<bergy::Error> for Error {
    fn from(error: bergy::Error) -> Self {
        if error.kind() == bergy::ErrorKind::Interrupted { Self::Cancelled } else { Self::Store(error) }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn usage(message: impl AsRef<str>) -> Self {
        Self::Usage(printable(message.as_ref()))
    }

    pub(crate) fn input(message: impl AsRef<str>) -> Self {
        Self::Input(printable(message.as_ref()))
    }

    /// Decompressors report bad content as I/O errors, but only the system's own carry a code.
    pub(crate) fn io(name: &str, source: io::Error) -> Self {
        match source.raw_os_error() {
            Some(_) => Self::Io { name: printable(name), source },
            None => Self::damaged(name, source),
        }
    }

    pub(crate) fn temporary(source: io::Error) -> Self {
        let folder = printable(&std::env::temp_dir().to_string_lossy());
        Self::Io { name: format!("a temporary file in {folder} (TMPDIR chooses the folder)"), source }
    }

    pub(crate) fn damaged(name: &str, cause: impl std::fmt::Display) -> Self {
        Self::input(format!("{name} is truncated or damaged ({cause}). Copy or export it again"))
    }
}

/// Escapes control characters, which must not reach a terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { out.extend(c.escape_default()) } else { out.push(c) }
    }
    out
}

/// A value or a name in quotes, shortened if it is long.
pub(crate) fn quoted(text: impl AsRef<[u8]>) -> String {
    let text = String::from_utf8_lossy(text.as_ref());
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("\"{}…\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}

/// `1 line`, `2 lines`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few of `names`, each in quotes.
pub(crate) fn listed<T: AsRef<[u8]>>(names: impl IntoIterator<Item = T>) -> String {
    let mut names = names.into_iter();
    let mut shown: Vec<String> = names.by_ref().take(20).map(quoted).collect();
    shown.extend(names.next().map(|_| "…".to_owned()));
    shown.join(", ")
}
