//! Compressing small frames. Most of a few rows' payload is Arrow's description of them, and most of an edit is keys.

use std::cell::RefCell;

use bergy_format::frame::{self, Frame, Header};
use bytes::Bytes;
use zstd::bulk::{Compressor, Decompressor};

/// A smaller payload gains nothing, and a larger one would keep the write lock too long.
const WORTH_COMPRESSING: std::ops::Range<usize> = 128..16 << 10;
/// Below 1, zstd leaves literals as they are, which takes a few microseconds for a frame.
const LEVEL: i32 = -1;

pub(super) struct Packer(Option<Compressor<'static>>);

impl Packer {
    pub fn new() -> Self {
        Self(Compressor::new(LEVEL).ok())
    }

    /// Appends a frame to `out`, and returns its checksum.
    pub fn write(&mut self, header: Header, payload: &[u8], out: &mut Vec<u8>) -> u32 {
        let compressor = self.0.as_mut().filter(|_| WORTH_COMPRESSING.contains(&payload.len()));
        let compressed = compressor.and_then(|compressor| compressor.compress(payload).ok());
        match compressed.filter(|compressed| compressed.len() + frame::ALIGNMENT < payload.len()) {
            Some(compressed) => {
                frame::write(Header { raw_len: payload.len() as u16, ..header }, &compressed, out)
            }
            None => frame::write(header, payload, out),
        }
    }
}

/// The payload of the frame that `bytes` starts with.
pub(crate) fn payload_of(frame: &Frame, bytes: &Bytes) -> Option<Bytes> {
    thread_local! {
        static DECOMPRESSOR: RefCell<Option<Decompressor<'static>>> = RefCell::new(Decompressor::new().ok());
    }
    let stored = bytes.slice(frame.payload.clone());
    match usize::from(frame.header.raw_len) {
        0 => Some(stored),
        len => DECOMPRESSOR.with_borrow_mut(|decompressor| {
            decompressor
                .as_mut()?
                .decompress(&stored, len)
                .ok()
                .filter(|raw| raw.len() == len)
                .map(Bytes::from)
        }),
    }
}
