//! Transactions whose work fails with the caller's own error type.

use crate::{Commit, Error, ErrorKind, Store, Transaction};

impl Store {
    /// [`Self::transact`] for work that has its own error type. Such an error rolls the transaction back, and is
    /// returned as it is. Conflicts are found at the commit, so they are retried all the same.
    ///
    /// ```
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Seat { id: i64 }
    /// #[derive(Debug)]
    /// enum BookingError {
    ///     SoldOut,
    ///     Store(bergy::Error),
    /// }
    ///
    /// impl From<bergy::Error> for BookingError {
    ///     fn from(error: bergy::Error) -> Self {
    ///         Self::Store(error)
    ///     }
    /// }
    ///
    /// # let dir = tempfile::tempdir()?;
    /// # let store = bergy::Store::open(dir.path())?;
    /// # store.create_table(bergy::TableDef::of::<Seat>("free")?)?;
    /// let booked = store.try_transact(|tx| match tx.table("free")?.delete("id = 7")?.rows_deleted {
    ///     0 => Err(BookingError::SoldOut),
    ///     _ => Ok(()),
    /// });
    /// assert!(matches!(booked, Err(BookingError::SoldOut)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_transact<T, E: From<Error>>(
        &self,
        mut work: impl FnMut(&Transaction) -> Result<T, E>,
    ) -> Result<(T, Commit), E> {
        let mut own_error = None;
        let done = self.transact(|transaction| {
            work(transaction).map_err(|error| {
                own_error = Some(error);
                Error::new(ErrorKind::Interrupted, "the transaction's work failed")
            })
        });
        done.map_err(|error| own_error.unwrap_or_else(|| error.into()))
    }
}
