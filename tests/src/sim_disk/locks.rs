//! Byte-range locks that belong to one open of a file, like Linux's open file description locks.

use std::ops::Range;

#[derive(Clone)]
pub(super) struct Lock {
    pub file: usize,
    pub owner: u64,
    pub range: Range<u64>,
    pub exclusive: bool,
}

impl Lock {
    fn overlaps(&self, other: &Lock) -> bool {
        self.file == other.file && self.range.start < other.range.end && other.range.start < self.range.end
    }
}

#[derive(Default)]
pub(super) struct Locks(Vec<Lock>);

impl Locks {
    pub fn blocks(&self, wanted: &Lock) -> bool {
        let in_the_way = |held: &Lock| held.owner != wanted.owner && (held.exclusive || wanted.exclusive);
        self.0.iter().any(|held| held.overlaps(wanted) && in_the_way(held))
    }

    pub fn has_exactly(&self, lock: &Lock) -> bool {
        self.0.iter().any(|held| held.owner == lock.owner && held.range == lock.range)
    }

    /// Replaces whatever the owner held in that range.
    pub fn take(&mut self, lock: Lock) {
        self.release(&lock);
        self.0.push(lock);
    }

    /// Frees the range, and keeps the parts of the owner's locks that lie outside it.
    pub fn release(&mut self, freed: &Lock) {
        while let Some(at) = self.0.iter().position(|held| held.owner == freed.owner && held.overlaps(freed))
        {
            let held = self.0.swap_remove(at);
            for range in [held.range.start..freed.range.start, freed.range.end..held.range.end] {
                if !range.is_empty() {
                    self.0.push(Lock { range, ..held });
                }
            }
        }
    }
}
