//! One least-recently-used cache for all that is worth keeping, within a share of the memory limit.
//!
//! Everything in it is immutable under its key, or says which version it stands for, so another process's
//! commit never makes it wrong.

use std::any::Any;
use std::sync::Arc;

use bergy_format::record::Location;
use bergy_format::{BranchId, DefinitionId, FileKey, TableId, Version};
use lru::LruCache;
use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CacheKey {
    Payload(Location),
    /// The dictionary page at this place of a data file.
    Dictionary(FileKey, i64),
    Directory(Version, BranchId),
    Schema(TableId, DefinitionId),
    /// A table's record, and the newest version that is known to have it.
    Record(TableId),
    /// The newest state of a table that this process has loaded.
    State(TableId),
    /// Marks a table of which this process has loaded only some partitions.
    PartlyRead(TableId),
}

pub(crate) struct Cache {
    budget: usize,
    held: Mutex<Held>,
}

struct Held {
    items: LruCache<CacheKey, (Arc<dyn Any + Send + Sync>, usize)>,
    bytes: usize,
}

impl Cache {
    /// About what the cache itself spends on an item.
    pub const ITEM_BYTES: usize = 128;

    pub fn new(budget: usize) -> Self {
        Self { budget, held: Mutex::new(Held { items: LruCache::unbounded(), bytes: 0 }) }
    }

    pub fn budget(&self) -> usize {
        self.budget
    }

    pub fn get<T: Any + Send + Sync>(&self, key: CacheKey) -> Option<Arc<T>> {
        self.held.lock().items.get(&key)?.0.clone().downcast().ok()
    }

    /// One item may be over the budget, since its user holds it anyway. It leaves some room, or it and the small
    /// items that each use of it needs would push each other out for ever.
    pub fn put<T: Any + Send + Sync>(&self, key: CacheKey, item: Arc<T>, bytes: usize) {
        let bytes = bytes.min(self.budget - self.budget / 4);
        let mut held = self.held.lock();
        let mut evicted: Vec<_> = held.items.pop(&key).into_iter().collect();
        held.bytes -= evicted.first().map_or(0, |(_, bytes)| *bytes);
        while held.bytes + bytes > self.budget
            && let Some((_, old)) = held.items.pop_lru()
        {
            held.bytes -= old.1;
            evicted.push(old);
        }
        held.items.put(key, (item, bytes));
        held.bytes += bytes;
        // Closing files and freeing memory can take a while, so they wait until the lock is free.
        drop(held);
    }

    pub fn remove(&self, key: CacheKey) {
        let mut held = self.held.lock();
        let removed = held.items.pop(&key);
        held.bytes -= removed.as_ref().map_or(0, |(_, bytes)| *bytes);
        drop(held);
    }

    /// Lets go of every open file.
    pub fn clear(&self) {
        *self.held.lock() = Held { items: LruCache::unbounded(), bytes: 0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_item_over_the_budget_stays_beside_small_ones() {
        let (cache, small) = (Cache::new(1000), CacheKey::Directory(Version(1), BranchId::MAIN));
        let [large, other] = [1, 2].map(|table| CacheKey::State(TableId(table)));
        let holds = |key| cache.get::<()>(key).is_some();
        cache.put(large, Arc::new(()), 5000);
        cache.put(small, Arc::new(()), 10);
        assert!(holds(large) && holds(small));
        cache.put(other, Arc::new(()), 5000);
        assert!(!holds(large) && holds(small) && holds(other));
    }
}
