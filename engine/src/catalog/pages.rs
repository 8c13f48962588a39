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
    /// The low 64 bits of the page's XXH3-128.
    checksum: u64,
    tree: Tree,
}

/// A width is absent where it varies, as both do in a tree that lists tables.
#[derive(Clone, Copy, Debug, Default)]
struct Tree {
    lists_tables: bool,
    key_width: Option<u16>,
    value_width: Option<u16>,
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
    let width = |at| optional(at).and_then(|bytes| u32_at(bytes, 0)).map(|width| width as u16);
    root(optional(9)?, Tree { lists_tables: false, key_width: width(42), value_width: width(47) })
}

impl Tree {
    /// The part of a page that its checksum covers.
    fn used(self, page: &[u8]) -> Option<&[u8]> {
        let (kind, count) = outline(page)?;
        let all = |width: u16| usize::from(width) * count;
        let last_of = |ends: usize| Some(u32_at(page, ends + 4 * count.checked_sub(1)?)? as usize);
        let end = match (kind, self.key_width, self.value_width) {
            (BRANCH, None, _) => last_of(8 + 24 * (count + 1))?,
            (BRANCH, Some(key), _) => 8 + 24 * (count + 1) + all(key),
            (LEAF, None, None) => last_of(4 + 4 * count)?,
            (LEAF, Some(_), None) => last_of(4)?,
            (LEAF, None, Some(value)) => last_of(4)? + all(value),
            (LEAF, Some(key), Some(value)) => 4 + all(key) + all(value),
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

    /// Drops the claims about pages that this handle is about to overwrite.
    pub fn forget(&self, offset: u64, len: usize) {
        let mut claims = self.0.lock();
        for page in (offset..offset + len as u64).step_by(PAGE as usize) {
            claims.by_offset.remove(&page);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use redb::{Builder, Key, TableDefinition, WriteTransaction};

    use super::super::backend::Backend;
    use crate::disk::{Disk, Mode, OsDisk, RawFile};

    fn fill<'a, K: Key + 'static, V: Key + 'static>(
        write: &WriteTransaction,
        name: &str,
        pairs: impl Iterator<Item = (K::SelfType<'a>, V::SelfType<'a>)>,
    ) {
        let mut table = write.open_table(TableDefinition::<K, V>::new(name)).unwrap();
        pairs.for_each(|(key, value)| drop(table.insert(key, value).unwrap()));
    }

    /// redb's own tables have these shapes, and get branches only in a large or busy catalog.
    #[test]
    fn every_shape_of_tree_passes_and_every_page_of_it_is_checked() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        let file: Arc<dyn RawFile> = OsDisk.open(&path, Mode::Create).unwrap().into();
        let open = |check| {
            let backend = Backend::new(file.clone(), path.clone(), Default::default());
            Builder::new().set_check_integrity_on_open(check).create_with_backend(backend)
        };
        let (database, large) = (open(false).unwrap(), "x".repeat(10_000));
        let texts: Vec<_> = (0..1000).map(|number| format!("{number:40}")).collect();
        let (write, texts) = (database.begin_write().unwrap(), || texts.iter().map(String::as_str));
        fill::<u64, u64>(&write, "fixed", (0..1000).zip(0..));
        fill::<u64, &str>(&write, "fixed keys", (0..).zip(texts().chain([large.as_str()])));
        fill::<&str, u32>(&write, "fixed values", texts().zip(0..));
        fill::<&str, ()>(&write, "no values", texts().map(|text| (text, ())));
        fill::<&str, &str>(&write, "neither", texts().zip(texts()));
        write.commit().unwrap();
        drop(database);
        drop(open(true).unwrap());

        let mut bytes = vec![0; file.len().unwrap() as usize];
        file.read(0, &mut bytes).unwrap();
        let last = texts().next_back().unwrap().as_bytes();
        let places = bytes.windows(last.len()).enumerate().filter(|(_, window)| *window == last);
        let mut refused = 0;
        for (at, _) in places {
            file.write(at as u64, b"!").unwrap();
            refused += usize::from(open(true).unwrap_err().to_string().contains("fails its checksum"));
            file.write(0, &bytes).unwrap();
        }
        assert_eq!(refused, 5);
    }
}
