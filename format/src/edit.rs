//! An edit: all that one commit does to the catalog, as a value.

use bincode::{Decode, Encode};

use crate::seal::Record;
use crate::tagged::record;

record! {
    /// Changes to records, which take effect together and in order.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct Edit {
        /// The changes.
        pub steps: Vec<Step>,
    }
    tagged {}
}

impl Record for Edit {}

/// A change to one record.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[allow(missing_docs)]
pub enum Step {
    /// Stores a record. Its body lacks only the checksum.
    Put { key: Vec<u8>, body: Vec<u8> },
    /// Removes a record, if it is there.
    Remove { key: Vec<u8> },
    /// Gives a record, which must be there, another key.
    Move { from: Vec<u8>, to: Vec<u8> },
}
