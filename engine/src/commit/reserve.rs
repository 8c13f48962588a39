//! The way out of a full disk: a file of noise that is cut short, step by step, to make room for work that frees space.
//!
//! Each kind of work may take it down to a floor of its own, and runs only while it is at least that long. So no
//! amount of one kind, in any process, uses up what the next kind needs.

use std::sync::Arc;

use crate::disk::{LockId, Mode, RESERVE};
use crate::piece::Files;
use crate::{Error, ErrorKind, Result};

/// How much of the reserve a write may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    /// It adds data, so it uses none.
    None,
    /// It removes rows, and may use a half.
    Delete,
    /// It drops a table, changes a setting or a tag, or is an automatic vacuum, and may use three quarters.
    Drop,
    /// It is a vacuum that a user asked for, and may use all.
    Vacuum,
}

const STEPS: u64 = 16;

pub(super) struct Reserve {
    files: Arc<Files>,
}

impl Reserve {
    pub fn new(files: Arc<Files>) -> Self {
        Self { files }
    }

    fn size(&self) -> u64 {
        self.files.tuning.reserve_bytes as u64
    }

    fn floor(&self, claim: Claim) -> u64 {
        match claim {
            Claim::None => self.size(),
            Claim::Delete => self.size() / 2,
            Claim::Drop => self.size() / 4,
            Claim::Vacuum => 0,
        }
    }

    fn len(&self) -> Result<u64> {
        Ok(self.files.dir.len(self.files.dir.root.join(RESERVE))?.unwrap_or(0))
    }

    /// Runs `work`, and runs it again with more room for as long as the disk is full and the claim allows.
    pub fn spending<T>(&self, claim: Claim, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let floor = self.floor(claim);
        self.fill_to(floor)?;
        let mut spending = None;
        loop {
            let error = match work() {
                Err(error) if error.kind() == ErrorKind::DiskFull && claim != Claim::None => error,
                result => return result,
            };
            if spending.is_none() {
                spending = Some(self.files.locks.share(LockId::Reserve)?);
            }
            let len = self.len()?;
            if len <= floor {
                return Err(error);
            }
            let shorter = len.saturating_sub(self.size().div_ceil(STEPS)).max(floor);
            self.files.dir.open(self.files.dir.root.join(RESERVE), Mode::Write)?.set_len(shorter)?;
        }
    }

    fn fill_to(&self, wanted: u64) -> Result<()> {
        let len = if wanted == 0 { 0 } else { self.len()? };
        if len >= wanted {
            return Ok(());
        }
        let path = self.files.dir.root.join(RESERVE);
        // The room that is free just now was made for another's work.
        if self.files.locks.is_held(LockId::Reserve)? {
            return Err(Error::io(&path, "fill", std::io::ErrorKind::StorageFull.into()));
        }
        // Zeros would take no room on a file system that compresses.
        let noise = std::iter::successors(Some(len + 1), |n| {
            Some(n.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1))
        });
        let words: Vec<_> = noise.take((wanted - len).div_ceil(8) as usize).map(u64::to_le_bytes).collect();
        self.files.dir.create_file(path)?.write(len, words.as_flattened())
    }
}
