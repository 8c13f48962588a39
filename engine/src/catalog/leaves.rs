//! Finding records in a catalog file that redb cannot follow. Any page may be a leaf of its tree, current or
//! freed, and a record counts only if it passes its checksum.

use bergy_format::seal;

use super::pages::{PAGE, boundaries};
use crate::disk::{CATALOG, Mode, StoreDir};
use crate::{Error, Result};

/// A leaf grows past one page only for a large record.
const LARGEST_LEAF: u64 = 128 << 20;

/// The keys and stored bytes of a leaf, in order, with `None` for each record that is damaged.
pub(crate) type Leaf<'a> = [Option<(&'a [u8], &'a [u8])>];

/// Visits every leaf. Returns the first error, if some of the file could not be read.
pub(crate) fn scan_leaves(dir: &StoreDir, mut visit: impl FnMut(&Leaf<'_>)) -> Result<()> {
    let file = dir.open(dir.root.join(CATALOG), Mode::Read)?;
    let (len, mut failure) = (file.len()?, None::<Error>);
    for offset in (0..len).step_by(PAGE as usize) {
        let mut read = |bytes: u64| {
            file.read(offset, bytes.min(len - offset) as usize)
                .map_err(|error| failure.get_or_insert(error))
                .ok()
        };
        let Some((mut page, bounds)) =
            read(PAGE).and_then(|page| boundaries(&page).map(|bounds| (page, bounds)))
        else {
            continue;
        };
        if let Some(end) =
            bounds.last().map(|end| *end as u64).filter(|end| (PAGE..LARGEST_LEAF).contains(end))
        {
            page = read(end).unwrap_or(page);
        }
        let count = bounds.len() / 2;
        let part = |at: usize| page.get(bounds[at]..bounds[at + 1]);
        let record =
            |at| part(at).zip(part(count + at)).filter(|(key, stored)| seal::check(key, stored).is_ok());
        visit(&(0..count).map(record).collect::<Vec<_>>());
    }
    failure.map_or(Ok(()), Err)
}
