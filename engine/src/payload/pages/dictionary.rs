//! Giving a column chunk a dictionary, if that pays.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::value::Value;

const SAMPLE: usize = 2048;
/// Reading one row decodes the whole dictionary.
const MOST_BYTES: usize = 512 << 10;

pub(super) struct Dictionary<V> {
    pub entries: Vec<V>,
    /// One for each value.
    pub codes: Vec<u32>,
}

impl<V: Value> Dictionary<V> {
    /// `None` for values that hardly repeat, and for integers that differences hold better.
    pub fn of(values: &[V], are_integers: bool) -> Option<Self> {
        let (mut table, mut codes) = (Table::new(), vec![0; values.len()]);
        let mut seen = 0;
        for (part, codes) in values.chunks(SAMPLE).zip(codes.chunks_mut(SAMPLE)) {
            table.encode(part, codes);
            seen += part.len();
            let Table { entries, bytes, .. } = &table;
            // Keys and times often come in runs of equal values, and still never repeat later.
            let only_runs = || entries.len() > 64 && part.chunk_by(|a, b| a == b).count() == entries.len();
            if entries.len() * 2 > seen
                || *bytes > MOST_BYTES
                || are_integers && seen <= SAMPLE && only_runs()
            {
                return None;
            }
        }
        (!values.is_empty()).then_some(Self { entries: table.entries, codes })
    }

    /// The entries that some codes use, each once.
    pub fn used(&self, codes: &[u32]) -> Vec<V> {
        let mut is_used = vec![false; self.entries.len()];
        codes.iter().for_each(|code| is_used[*code as usize] = true);
        self.entries.iter().zip(is_used).filter_map(|(entry, is_used)| is_used.then_some(*entry)).collect()
    }
}

const EMPTY: u32 = u32::MAX;

/// Finds the code of a value. It is so sparse that the first slot is nearly always right, which makes it
/// quicker than a `HashMap`.
struct Table<V> {
    entries: Vec<V>,
    bytes: usize,
    /// Codes, in a power of two of slots.
    slots: Vec<u32>,
}

/// The slot of a value, or else the empty one where it belongs.
#[inline(always)]
fn find<V: Value>(slots: &[u32], entries: &[V], value: &V) -> usize {
    let mut at = FixedState::default().hash_one(value) as usize;
    loop {
        at &= slots.len() - 1;
        if entries.get(slots[at] as usize).is_none_or(|entry| entry == value) {
            return at;
        }
        at += 1;
    }
}

impl<V: Value> Table<V> {
    const SLOTS_PER_ENTRY: usize = 16;

    fn new() -> Self {
        Self { entries: Vec::new(), bytes: 0, slots: vec![EMPTY; 1024] }
    }

    fn encode(&mut self, values: &[V], codes: &mut [u32]) {
        let mut done = 0;
        while let Some(next) = values.get(done) {
            let (slots, entries) = (&self.slots[..], &self.entries[..]);
            let known = values[done..].iter().zip(&mut codes[done..]).map(|(value, code)| {
                *code = slots[find(slots, entries, value)];
                *code
            });
            match known.take_while(|code| *code != EMPTY).count() {
                0 => self.add(*next),
                count => done += count,
            }
        }
    }

    fn add(&mut self, value: V) {
        self.entries.push(value);
        self.bytes += value.size();
        let mut first = self.entries.len() - 1;
        if self.entries.len() * Self::SLOTS_PER_ENTRY > self.slots.len() {
            (self.slots, first) = (vec![EMPTY; 2 * self.slots.len()], 0);
        }
        for (code, entry) in self.entries.iter().enumerate().skip(first) {
            let at = find(&self.slots, &self.entries, entry);
            self.slots[at] = code as u32;
        }
    }
}
