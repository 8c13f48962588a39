//! Reading rows as structs.

use std::fmt;

use arrow_array::RecordBatch;
use serde::de::DeserializeOwned;

use crate::rows::from_batch;
use crate::{Batches, Result, Scan};

/// A stream of rows as structs, which holds one batch of them at a time. It ends after an error.
pub struct Rows<T> {
    batches: Option<Batches>,
    convert: fn(&RecordBatch) -> Result<Vec<T>>,
    ready: std::vec::IntoIter<T>,
}

impl<T> Rows<T> {
    pub(super) fn new(batches: Batches, convert: fn(&RecordBatch) -> Result<Vec<T>>) -> Self {
        Self { batches: Some(batches), convert, ready: Vec::new().into_iter() }
    }
}

impl Scan {
    /// Its rows as structs, whose fields match columns by name.
    pub fn rows<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.iter()?.collect()
    }

    /// Streams its rows as structs, in bounded memory.
    pub fn iter<T: DeserializeOwned>(&self) -> Result<Rows<T>> {
        Ok(self.run()?.into_rows())
    }
}

impl Batches {
    /// The same stream as structs, whose fields match columns by name. Other columns are ignored.
    pub fn into_rows<T: DeserializeOwned>(self) -> Rows<T> {
        Rows::new(self, from_batch)
    }
}

impl<T> Iterator for Rows<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        loop {
            if let Some(row) = self.ready.next() {
                return Some(Ok(row));
            }
            match self.batches.as_mut()?.next()?.and_then(|batch| (self.convert)(&batch)) {
                Ok(rows) => self.ready = rows.into_iter(),
                Err(error) => {
                    self.batches = None;
                    return Some(Err(error));
                }
            }
        }
    }
}

impl<T> fmt::Debug for Rows<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("batches", &self.batches).finish_non_exhaustive()
    }
}
