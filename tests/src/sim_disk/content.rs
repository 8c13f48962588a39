//! The bytes of a file, as sparse pages that copies share.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub(super) const PAGE: u64 = 4096;

type Page = [u8; PAGE as usize];

#[derive(Clone, Default)]
pub(super) struct Content {
    len: u64,
    /// A missing page reads as zeros, and so does a page past `len`.
    pages: Arc<BTreeMap<u64, Arc<Page>>>,
}

/// Splits `len` bytes at `offset` into (page, range within the page, range within the bytes).
fn spans(offset: u64, len: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let at = offset + done as u64;
        let start = (at % PAGE) as usize;
        let step = (PAGE as usize - start).min(len - done);
        done += step;
        (step > 0).then(|| (at / PAGE, start..start + step, done - step..done))
    })
}

impl Content {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn allocated_pages(&self) -> u64 {
        self.pages.len() as u64
    }

    pub fn read(&self, offset: u64, out: &mut [u8]) {
        for (index, within, part) in spans(offset, out.len()) {
            let page = self.pages.get(&index).map_or(&[0; PAGE as usize], |page| page);
            out[part].copy_from_slice(&page[within]);
        }
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len as usize];
        self.read(0, &mut bytes);
        bytes
    }

    pub fn write(&mut self, offset: u64, data: &[u8]) {
        let pages = Arc::make_mut(&mut self.pages);
        for (index, within, part) in spans(offset, data.len()) {
            let page = pages.entry(index).or_insert_with(|| Arc::new([0; PAGE as usize]));
            Arc::make_mut(page)[within].copy_from_slice(&data[part.clone()]);
            self.len = self.len.max(offset + part.end as u64);
        }
    }

    /// How many of `len` bytes at `offset` can be written with `free` more pages.
    pub fn room(&self, offset: u64, len: usize, mut free: u64) -> usize {
        for (index, _, part) in spans(offset, len) {
            if !self.pages.contains_key(&index) {
                let Some(left) = free.checked_sub(1) else { return part.start };
                free = left;
            }
        }
        len
    }

    pub fn set_len(&mut self, len: u64) {
        if len < self.len {
            let pages = Arc::make_mut(&mut self.pages);
            pages.split_off(&len.div_ceil(PAGE));
            if let Some(last) = pages.get_mut(&(len / PAGE)) {
                Arc::make_mut(last)[(len % PAGE) as usize..].fill(0);
            }
        }
        self.len = len;
    }

    /// Takes from `other` every page that `len` bytes at `offset` touch, as a write-back does.
    pub fn adopt(&mut self, other: &Content, offset: u64, len: usize) {
        let pages = Arc::make_mut(&mut self.pages);
        for (index, ..) in spans(offset, len) {
            match other.pages.get(&index) {
                Some(page) => pages.insert(index, page.clone()),
                None => pages.remove(&index),
            };
        }
    }
}
