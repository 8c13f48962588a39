//! Giving a column chunk a dictionary, if that pays.

use std::collections::HashMap;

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
        let mut dictionary = Self { entries: Vec::new(), codes: Vec::with_capacity(values.len()) };
        let (mut known, mut bytes) = (HashMap::with_hasher(FixedState::default()), 0);
        for part in values.chunks(SAMPLE) {
            let entries = &mut dictionary.entries;
            dictionary.codes.extend(part.iter().map(|value| match known.get(value) {
                Some(code) => *code,
                None => {
                    known.insert(*value, entries.len() as u32);
                    entries.push(*value);
                    bytes += value.size();
                    entries.len() as u32 - 1
                }
            }));
            // Keys and times often come in runs of equal values, and still never repeat later.
            let only_runs = || entries.len() > 64 && part.chunk_by(|a, b| a == b).count() == entries.len();
            let seen = dictionary.codes.len();
            if entries.len() * 2 > seen || bytes > MOST_BYTES || are_integers && seen <= SAMPLE && only_runs()
            {
                return None;
            }
        }
        (!values.is_empty()).then_some(dictionary)
    }

    /// The entries that some codes use, each once.
    pub fn used(&self, codes: &[u32]) -> Vec<V> {
        let mut is_used = vec![false; self.entries.len()];
        codes.iter().for_each(|code| is_used[*code as usize] = true);
        self.entries.iter().zip(is_used).filter_map(|(entry, is_used)| is_used.then_some(*entry)).collect()
    }
}
