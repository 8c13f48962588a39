//! The parquet crate allocates whatever a page's header asks for, so it gets only pages that ask for little enough.

use bergy_format::limits;
use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use super::bits::zigzag;
use super::header::NEXT_INTEGER;

/// More than a row group takes, with the largest row in it.
const MOST_PAGE_BYTES: i64 = 4 * limits::ROW_BYTES as i64;
const DICTIONARY: i64 = 2;

/// A file that is read page by page, through its offset index.
pub(crate) struct Screened<R>(pub R);

fn is_within_limits(mut page: &[u8]) -> Option<bool> {
    let integer = |bytes: &mut &[u8]| (*bytes.split_off_first()? == NEXT_INTEGER).then(|| zigzag(bytes))?;
    let (kind, raw_bytes, _stored_bytes) = (integer(&mut page)?, integer(&mut page)?, integer(&mut page)?);
    let count = integer(&mut page.get(1..)?)?;
    Some(
        (0..=MOST_PAGE_BYTES).contains(&raw_bytes)
            && (kind != DICTIONARY || (0..=raw_bytes).contains(&count)),
    )
}

impl<R: Length> Length for Screened<R> {
    fn len(&self) -> u64 {
        self.0.len()
    }
}

impl<R: ChunkReader> ChunkReader for Screened<R> {
    type T = std::io::Empty;

    fn get_read(&self, _: u64) -> Result<Self::T> {
        Err(ParquetError::General("a row group lacks an index".to_owned()))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let page = self.0.get_bytes(start, length)?;
        match is_within_limits(&page) {
            Some(true) => Ok(page),
            _ => Err(ParquetError::General("a page has an impossible header".to_owned())),
        }
    }
}
