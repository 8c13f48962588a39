//! zstd for the bodies of pages.
//!
//! A page of text starts with the lengths of its values. They get a zstd block of their own, so that they can be read
//! without the text. The page is still one ordinary frame.

use std::cell::RefCell;

use parquet::errors::{ParquetError, Result};
use zstd::zstd_safe::zstd_sys::ZSTD_EndDirective::{ZSTD_e_end, ZSTD_e_flush};
use zstd::zstd_safe::{CCtx, CParameter, DCtx, InBuffer, OutBuffer, ResetDirective, get_error_name};

const LEVEL: i32 = 1;

thread_local! {
    /// Making one takes longer than reading a row.
    static DECOMPRESSOR: RefCell<Option<DCtx<'static>>> = const { RefCell::new(None) };
}

pub(super) struct Compressor(CCtx<'static>);

fn failed(code: usize) -> ParquetError {
    ParquetError::General(format!("zstd failed: {}", get_error_name(code)))
}

impl Compressor {
    pub fn new() -> Result<Self> {
        let mut context = CCtx::create();
        context.set_parameter(CParameter::CompressionLevel(LEVEL)).map_err(failed)?;
        Ok(Self(context))
    }

    /// Replaces `out` with the compressed body, whose last `text_bytes` are text.
    pub fn compress(&mut self, body: &[u8], text_bytes: usize, out: &mut Vec<u8>) -> Result<()> {
        let (lengths, text) = body.split_at(body.len() - text_bytes);
        out.clear();
        out.reserve(zstd::compress_bound(lengths.len()) + zstd::compress_bound(text.len()));
        if text.is_empty() {
            return self.0.compress2(out, body).map(drop).map_err(failed);
        }
        self.0.set_pledged_src_size(Some(body.len() as u64)).map_err(failed)?;
        let mut out = OutBuffer::around(out);
        for (part, end) in [(lengths, ZSTD_e_flush), (text, ZSTD_e_end)] {
            // It returns what it had no room for.
            if self.0.compress_stream2(&mut out, &mut InBuffer::around(part), end).map_err(failed)? > 0 {
                return Err(ParquetError::General("a page outgrew zstd's bound".to_owned()));
            }
        }
        Ok(())
    }
}

fn with_decompressor(work: impl FnOnce(&mut DCtx<'static>) -> Option<()>) -> Option<()> {
    DECOMPRESSOR.with_borrow_mut(|kept| {
        *kept = kept.take().or_else(DCtx::try_create);
        work(kept.as_mut()?)
    })
}

/// Replaces `out` with a body of about `len` bytes.
pub(super) fn decompress(stored: &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
    out.clear();
    out.reserve(len);
    with_decompressor(|context| context.decompress(out, stored).ok().map(drop))
}

/// Replaces `out` with the first block of such a body.
pub(super) fn decompress_start(mut stored: &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
    out.clear();
    out.reserve(len);
    with_decompressor(|context| {
        context.reset(ResetDirective::SessionOnly).ok()?;
        let (mut out, mut next_step) = (OutBuffer::around(out), 1);
        // Given only the bytes that it asks for, zstd stops after each header and each block.
        while out.pos() == 0 && next_step > 0 {
            let mut input = InBuffer::around(stored.split_off(..next_step)?);
            next_step = context.decompress_stream(&mut out, &mut input).ok()?;
        }
        Some(())
    })
}
