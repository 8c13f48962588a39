//! The entries of a column chunk's dictionary, as a reader holds them.

use parquet::basic::Type as Physical;

use super::is_narrow;

/// A copy of this fixed size needs no call.
pub(super) const SHORT: usize = 32;

#[derive(Default)]
pub(crate) struct Entries {
    /// The body of the page, with `SHORT` bytes to spare at its end.
    pub(super) bytes: Vec<u8>,
    pub(super) count: usize,
    /// For text, the start and the length of each entry.
    pub(super) texts: Vec<(u32, u32)>,
}

impl Entries {
    /// `None` if the body has fewer than `count`.
    pub(super) fn parse(body: &[u8], count: usize, physical: Physical) -> Option<Self> {
        let (mut rest, mut texts) = (body, Vec::new());
        if physical == Physical::BYTE_ARRAY {
            for _ in 0..count {
                let len = u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?);
                texts.push(((body.len() - rest.len()) as u32, len));
                rest = rest.get(len as usize..)?;
            }
        } else if count > body.len() / if is_narrow(physical) { 4 } else { 8 } {
            return None;
        }
        Some(Self { bytes: [body, &[0; SHORT]].concat(), count, texts })
    }

    /// `None` unless every code has an entry.
    pub(super) fn check(&self, codes: &[u32]) -> Option<()> {
        ((codes.iter().fold(0, |most, code| most.max(*code)) as usize) < self.count).then_some(())
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity() + size_of::<(u32, u32)>() * self.texts.capacity()
    }
}
