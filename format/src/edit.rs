//! Edits as the log holds them. An edit is all that one write transaction does to the catalog, as a value.
//!
//! In a segment, each is an [`EditHeader`], the frames of its payloads, and a frame with the [`LoggedEdit`].

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::FileKey;
use crate::frame::ALIGNMENT;
use crate::record::are_counts;
use crate::seal::Record;
use crate::tagged::record;

/// A change to one record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Step {
    /// Stores a record. Its body lacks only the checksum.
    Put { key: Vec<u8>, body: Vec<u8> },
    /// Removes a record, if it is there.
    Remove { key: Vec<u8> },
    /// Gives a record, which must be there, another key.
    Move { from: Vec<u8>, to: Vec<u8> },
}

/// The payload of the frame that ends an edit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoggedEdit {
    /// The next edit starts a new segment.
    pub seals: bool,
    /// The CRC of all the frames between the header and this one.
    pub frames_checksum: u32,
    /// The changes, which take effect together and in order.
    pub steps: Vec<Step>,
}

impl LoggedEdit {
    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![u8::from(self.seals)];
        bytes.extend(self.frames_checksum.to_le_bytes());
        for step in &self.steps {
            let parts: (u8, &[u8], &[u8]) = match step {
                Step::Put { key, body } => (0, key, body),
                Step::Remove { key } => (1, key, &[]),
                Step::Move { from, to } => (2, from, to),
            };
            // Writing to a vector cannot fail.
            let _ = bincode::encode_into_std_write(parts, &mut bytes, bincode::config::standard());
        }
        bytes
    }

    /// Reads what [`Self::encode`] wrote. It allocates no more than it is given.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&seals, rest) = bytes.split_first()?;
        let (checksum, mut rest) = rest.split_first_chunk()?;
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let ((kind, first, second), used): ((u8, &[u8], &[u8]), _) =
                bincode::borrow_decode_from_slice(rest, bincode::config::standard()).ok()?;
            steps.push(match kind {
                0 => Step::Put { key: first.into(), body: second.into() },
                1 => Step::Remove { key: first.into() },
                2 => Step::Move { from: first.into(), to: second.into() },
                _ => return None,
            });
            rest = &rest[used..];
        }
        Some(Self { seals: seals != 0, frames_checksum: u32::from_le_bytes(*checksum), steps })
    }
}

record! {
    /// The end of the log, as of some edit.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct LogPosition {
        /// Random, and different in a backup. No bytes of another log, or of a user's rows, pass for an edit of this one.
        pub salt: u64,
        /// The number of that edit, counted from 1.
        pub sequence: u64,
        /// A hash over that edit and all before it.
        pub chain: u64,
        /// The segment that takes the next edit. It may not exist yet.
        pub segment: FileKey,
        /// The place of the next edit there.
        pub offset: u64,
        /// The cost of replaying all the edits so far, in bytes.
        pub weight: u64,
        /// The sequence of a checkpoint that the catalog file is known to have reached.
        pub checkpoint: u64,
    }
    tagged {}
}

impl Record for LogPosition {
    fn is_sound(&self) -> bool {
        are_counts([self.sequence, self.segment.origin, self.offset, self.weight])
    }
}

fn hash(seed: u64, numbers: &[u64]) -> u64 {
    let bytes: Vec<_> = numbers.iter().map(|number| number.to_le_bytes()).collect();
    xxh3_64_with_seed(bytes.as_flattened(), seed)
}

fn number_at(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

impl LogPosition {
    /// What any edit weighs, beside its bytes.
    pub const EDIT_WEIGHT: u64 = 2 << 10;
    /// The length of the file `published`.
    pub const WITNESS_BYTES: usize = 16;

    /// The start of a log whose first segment has this number.
    pub fn first(salt: u64, segment: u64) -> Self {
        let segment = FileKey { origin: segment, random: hash(salt, &[segment]) };
        Self { salt, sequence: 0, chain: salt, segment, offset: 0, weight: 0, checkpoint: 0 }
    }

    /// The position of a backup that is made here. Its log goes on in a segment of its own, and has no weight until
    /// the backup is written to. Until then its chain says which edit of the store it stands at.
    #[must_use]
    pub fn of_backup(&self, salt: u64) -> Self {
        Self { sequence: self.sequence, chain: self.chain, ..Self::first(salt, self.segment.origin + 1) }
    }

    /// The start of the next segment. Its name follows from this one's, so that a replay lists no directory.
    #[must_use]
    pub fn in_next_segment(&self) -> Self {
        Self { segment: Self::first(self.salt, self.segment.origin + 1).segment, offset: 0, ..*self }
    }

    /// The position after the edit that starts here, whose [`LoggedEdit`] takes `edit_bytes`.
    #[must_use]
    pub fn after(&self, header: &EditHeader, seals: bool, edit_bytes: usize) -> Self {
        let next = Self {
            sequence: header.sequence,
            chain: header.chain,
            offset: self.offset + header.len(),
            weight: self.weight + Self::EDIT_WEIGHT + edit_bytes as u64,
            ..*self
        };
        if seals { next.in_next_segment() } else { next }
    }

    /// The bytes that say that the edit `sequence` was published after this checkpoint.
    pub fn witness(&self, sequence: u64) -> Vec<u8> {
        [sequence, hash(self.chain, &[sequence])].map(u64::to_le_bytes).concat()
    }

    /// The edit that those bytes name, if they are whole and belong to this checkpoint.
    pub fn witnessed(&self, bytes: &[u8]) -> Option<u64> {
        number_at(bytes, 0).filter(|sequence| self.witness(*sequence) == bytes)
    }
}

/// What comes first in each edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EditHeader {
    /// The edit's number.
    pub sequence: u64,
    /// The hash of its last frame, seeded with the chain of the edit before. So an edit follows only the one that its
    /// writer saw.
    pub chain: u64,
    /// The bytes of the frames between the header and the last frame.
    pub frames_len: u64,
    /// The bytes of the last frame.
    pub edit_len: u32,
}

#[expect(clippy::len_without_is_empty, reason = "it is no collection")]
impl EditHeader {
    /// Its length.
    pub const BYTES: usize = 32;

    /// The header of an edit that starts at `start`, and ends with this frame.
    pub fn new(start: &LogPosition, frames_len: u64, last_frame: &[u8]) -> Self {
        let chain = xxh3_64_with_seed(last_frame, start.chain);
        Self { sequence: start.sequence + 1, chain, frames_len, edit_len: last_frame.len() as u32 }
    }

    /// The bytes of the whole edit.
    pub fn len(&self) -> u64 {
        Self::BYTES as u64 + self.frames_len + u64::from(self.edit_len)
    }

    /// Its bytes. They end with a check that holds only at this place of this log.
    pub fn encode(&self, place: &LogPosition) -> Vec<u8> {
        let numbers = [self.sequence, self.chain, self.frames_len, self.edit_len.into()];
        let check = hash(place.salt, &[&numbers[..], &[place.segment.origin, place.offset]].concat());
        let [sequence, chain, frames_len, edit_len] = numbers;
        [sequence, chain, frames_len, edit_len | check << 32].map(u64::to_le_bytes).concat()
    }

    /// The header that `bytes` starts with, if it was written at this place.
    pub fn decode(bytes: &[u8], place: &LogPosition) -> Option<Self> {
        let header = Self {
            sequence: number_at(bytes, 0)?,
            chain: number_at(bytes, 8)?,
            frames_len: number_at(bytes, 16)?,
            edit_len: number_at(bytes, 24)? as u32,
        };
        let is_sound = header.sequence > 0 && are_counts([header.sequence, header.frames_len]);
        (is_sound && bytes.starts_with(&header.encode(place))).then_some(header)
    }

    /// Whether `bytes`, which start at `start`, hold a header later than the next one after `start`.
    pub fn find_later(bytes: &[u8], start: &LogPosition) -> bool {
        // No log has this many edits after its checkpoint, and most other bytes are ruled out by that alone.
        let later = start.sequence + 2..start.sequence + (1 << 24);
        bytes.as_chunks::<ALIGNMENT>().0.iter().enumerate().any(|(number, word)| {
            later.contains(&u64::from_le_bytes(*word)) && {
                let at = number * ALIGNMENT;
                Self::decode(&bytes[at..], &LogPosition { offset: start.offset + at as u64, ..*start })
                    .is_some()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_has_a_fixed_layout() {
        let steps = vec![
            Step::Put { key: vec![7], body: vec![8, 9] },
            Step::Remove { key: vec![7] },
            Step::Move { from: vec![5], to: vec![6] },
        ];
        let edit = LoggedEdit { seals: true, frames_checksum: 258, steps };
        let bytes = edit.encode();
        assert_eq!(bytes, [1, 2, 1, 0, 0, 0, 1, 7, 2, 8, 9, 1, 1, 7, 0, 2, 1, 5, 1, 6]);
        assert_eq!(LoggedEdit::decode(&bytes), Some(edit));
        assert_eq!(LoggedEdit::decode(&bytes[..bytes.len() - 1]), None);
    }

    #[test]
    fn a_header_holds_only_at_its_own_place_in_its_own_log() {
        let start = LogPosition::first(99, 1);
        let header = EditHeader::new(&start, 16, b"an edit");
        let bytes = header.encode(&start);
        assert_eq!(EditHeader::decode(&bytes, &start), Some(header));
        for elsewhere in
            [LogPosition { offset: 8, ..start }, start.in_next_segment(), LogPosition::first(98, 1)]
        {
            assert_eq!(EditHeader::decode(&bytes, &elsewhere), None);
        }
        assert_ne!(EditHeader::new(&LogPosition { chain: 1, ..start }, 16, b"an edit"), header);
    }
}
