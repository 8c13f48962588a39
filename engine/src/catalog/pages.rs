//! Checks redb's pages as it reads them, which redb itself does not do. Its file is a tree of checksums: the
//! header has those of the roots, and each page those of its children.
//!
//! redb reaches a page only through its parent, and reuses none that a transaction can still reach. So the newest
//! claim about a place is right until this handle writes there.

use std::collections::HashMap;
use std::io;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

use super::header::Header;

pub(super) const PAGE: u64 = 4096;
const LEAF: u8 = 1;
const BRANCH: u8 = 2;

#[derive(Debug, Default)]
pub(super) struct Checker(Mutex<Claims>);

#[derive(Debug, Default)]
struct Claims {
    header: Header,
    by_offset: HashMap<u64, Claim>,
}

/// What a parent says of a page.
#[derive(Clone, Copy, Debug)]
struct Claim {
    /// The low half.
    checksum: u64,
    tree: Tree,
}

/// A width of 0 is one that varies. The widths of the tree that lists tables vary.
#[derive(Clone, Copy, Debug, Default)]
struct Tree {
    lists_tables: bool,
    key_width: u16,
    value_width: u16,
}

/// The number of a page, and the claim about it.
type Link = (u64, Claim);

pub(super) fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn u64_at(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// The kind of a page, and its number of keys.
fn outline(page: &[u8]) -> Option<(u8, usize)> {
    let &[kind, _, low, high] = page.first_chunk()?;
    Some((kind, u16::from_le_bytes([low, high]).into()))
}

/// Where each key of a leaf starts, then each value, and last where it ends. Neither may have a fixed width.
pub(super) fn boundaries(page: &[u8]) -> Option<Vec<usize>> {
    let (LEAF, count) = outline(page)? else { return None };
    let ends = page[4..].as_chunks().0.get(..2 * count)?.iter().map(|end| u32::from_le_bytes(*end) as usize);
    Some(std::iter::once(4 + 8 * count).chain(ends).collect())
}

/// A page number and its checksum, side by side.
fn root(bytes: &[u8], tree: Tree) -> Option<Link> {
    Some((u64_at(bytes, 0)?, Claim { checksum: u64_at(bytes, 8)?, tree }))
}

/// The root in the record of a table, unless the table is empty.
fn table_root(record: &[u8]) -> Option<Link> {
    let optional = |at: usize| record.get(at..)?.strip_prefix(&[1]);
    let width = |at| optional(at).and_then(|bytes| u32_at(bytes, 0)).map_or(0, |width| width as u16);
    root(optional(9)?, Tree { lists_tables: false, key_width: width(42), value_width: width(47) })
}

impl Tree {
    /// The part of a page that its checksum covers.
    fn used(self, page: &[u8]) -> Option<&[u8]> {
        let (kind, count) = outline(page)?;
        let (key_width, value_width) = (usize::from(self.key_width), usize::from(self.value_width));
        let last_of = |ends: usize| Some(u32_at(page, ends + 4 * count.checked_sub(1)?)? as usize);
        let end = match (kind, key_width, value_width) {
            (BRANCH, 0, _) => last_of(8 + 24 * (count + 1))?,
            (BRANCH, ..) => 8 + 24 * (count + 1) + key_width * count,
            (LEAF, 0, 0) => last_of(4 + 4 * count)?,
            (LEAF, _, 0) => last_of(4)?,
            (LEAF, 0, _) => last_of(4)? + value_width * count,
            (LEAF, ..) => 4 + (key_width + value_width) * count,
            _ => return None,
        };
        page.get(..end)
    }

    fn links(self, page: &[u8]) -> Vec<Link> {
        if let Some((BRANCH, count)) = outline(page) {
            let child = |at| {
                let claim = Claim { checksum: u64_at(page, 8 + 16 * at)?, tree: self };
                Some((u64_at(page, 8 + 16 * (count + 1) + 8 * at)?, claim))
            };
            return (0..=count).filter_map(child).collect();
        }
        let bounds = self.lists_tables.then(|| boundaries(page)).flatten().unwrap_or_default();
        let records = bounds[bounds.len() / 2..].windows(2).filter_map(|span| page.get(span[0]..span[1]));
        records.filter_map(table_root).collect()
    }
}

impl Claims {
    fn note(&mut self, links: impl IntoIterator<Item = Link>) {
        let header = self.header;
        self.by_offset.extend(links.into_iter().map(|(number, claim)| (header.offset_of(number), claim)));
    }
}

impl Checker {
    /// Takes in the header that redb has read.
    pub fn start(&self, bytes: &[u8]) {
        let Some((header, roots)) = Header::parse(bytes) else { return };
        let mut claims = self.0.lock();
        claims.header = header;
        claims.note(roots.filter_map(|bytes| root(bytes, Tree { lists_tables: true, ..Tree::default() })));
    }

    /// Only a page that this handle wrote has no claim.
    pub fn check(&self, offset: u64, page: &[u8]) -> io::Result<()> {
        let Some(Claim { checksum, tree }) = self.0.lock().by_offset.get(&offset).copied() else {
            return Ok(());
        };
        let used = tree.used(page).filter(|used| xxh3_128(used) as u64 == checksum).ok_or_else(|| {
            io::Error::new(
                io::ErrorKind::InvalidData,
                format!("the page at byte {offset} fails its checksum"),
            )
        })?;
        let links = tree.links(used);
        self.0.lock().note(links);
        Ok(())
    }

    /// Comes before a write.
    pub fn forget(&self, offset: u64, len: usize) {
        let mut claims = self.0.lock();
        for page in (offset..offset + len as u64).step_by(PAGE as usize) {
            claims.by_offset.remove(&page);
        }
    }
}
