/// Why bytes could not be decoded, or a type could not be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    /// The bytes are not what was written.
    #[error("{0}")]
    Damaged(String),
    /// The bytes are intact, and carry a version that this release does not know.
    #[error("it holds a record of version {0}")]
    Newer(u8),
    /// A type or value that a table cannot hold.
    #[error("{0}")]
    Invalid(String),
}

impl FormatError {
    pub(crate) fn damaged(what: impl ToString) -> Self {
        Self::Damaged(what.to_string())
    }
}
