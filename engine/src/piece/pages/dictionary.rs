//! Giving a column chunk a dictionary, if that pays.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use parquet::basic::Type as Physical;

use super::bounds::Bounds;
use super::value::Value;
use super::window::{Gather, Window};

const SAMPLE: usize = 2048;
/// Reading one row decodes the whole dictionary.
const MOST_BYTES: usize = 512 << 10;

pub(super) struct Dictionary<V> {
    pub entries: Vec<V>,
    /// For each window, the codes of its values, and its bounds with no range.
    pub pages: Vec<(Vec<u32>, Bounds<V>)>,
}

impl<V: Value> Dictionary<V> {
    /// `None` if `gather` cannot read the arrays. `Some(None)` if a dictionary does not pay: the values hardly repeat,
    /// or they are integers whose differences take less room.
    pub fn of<'a>(windows: &'a [Window], gather: Gather<'a, V>, physical: Physical) -> Option<Option<Self>> {
        let are_integers = matches!(physical, Physical::INT32 | Physical::INT64);
        let all: usize = windows.iter().map(|window| window.rows - window.nulls).sum();
        let (mut table, mut pages, mut values) = (Table::new(), Vec::new(), Vec::new());
        let (mut seen, mut runs) = (0, 0);
        for window in windows {
            window.values(gather, &mut values)?;
            let mut codes = vec![0; values.len()];
            for (part, codes) in values.chunks(SAMPLE).zip(codes.chunks_mut(SAMPLE)) {
                table.encode(part, codes);
                let (entries, is_early) = (table.entries.len(), seen < SAMPLE);
                seen += part.len();
                runs += if is_early { codes.chunk_by(|a, b| a == b).count() } else { 0 };
                // Keys and times often come in runs of equal values, and still never repeat later.
                let only_runs = are_integers && is_early && entries > 64 && runs == entries;
                if table.bytes > MOST_BYTES || seen >= SAMPLE.min(all) && (entries * 2 > seen || only_runs) {
                    return Some(None);
                }
            }
            pages.push((codes, Bounds::counts(&values, window.rows, physical)));
        }
        Some((all > 0).then_some(Self { entries: table.entries, pages }))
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
        self.bytes += size_of::<u64>() + value.text_bytes();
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
