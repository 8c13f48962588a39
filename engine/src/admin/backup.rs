//! A consistent copy: the records of one catalog commit, then the files that they name.

use std::ops::Range;
use std::path::Path;

use bergy_format::Version;

use super::verify::Payloads;
use crate::Result;
use crate::call::{CallContext, Wait};
use crate::catalog::fill_new_store;
use crate::disk::{DATA, FileName, LOG, LockId, Mode, StoreDir};
use crate::read::Versions;

const COPY_BYTES: u64 = 1 << 20;

pub(crate) fn backup(
    versions: &Versions,
    call: &CallContext,
    wait: Wait<'_>,
    path: &Path,
) -> Result<Version> {
    let target = StoreDir::new(versions.files.dir.disk.clone(), path)?;
    target.check_outside(&versions.files.dir)?;
    let _everything = versions.files.locks.share(LockId::Since(Version(0)))?;
    let copied = fill_new_store(
        &target,
        wait,
        |writer| {
            versions.catalog.read(|reader| {
                writer.begin(reader)?;
                Payloads::list(reader, |item| writer.copy(item))
            })
        },
        |payloads| copy_files(versions, call, payloads, &target),
    )?;
    Ok(copied.head.newest_on_main())
}

fn copy_files(versions: &Versions, call: &CallContext, payloads: &Payloads, target: &StoreDir) -> Result<()> {
    let (mut done, total) = (0, payloads.bytes());
    for (name, references) in &payloads.files {
        // A copy of damage would pass for a good backup.
        for reference in references {
            call.report(done, total)?;
            reference.check(versions)?;
            done += reference.bytes();
        }
        copy(&versions.files.dir, target, *name, 0..payloads.committed_len(*name), call)?;
    }
    [DATA, LOG].into_iter().try_for_each(|folder| target.sync_folder(folder))
}

/// Copies a stretch of a file, as far as the file goes, durably.
pub(super) fn copy(
    from: &StoreDir,
    to: &StoreDir,
    name: FileName,
    bytes: Range<u64>,
    call: &CallContext,
) -> Result<()> {
    let source = from.open(from.path(name), Mode::Read)?;
    let copy = to.create(name)?;
    let end = source.len()?.min(bytes.end);
    for offset in (bytes.start..end).step_by(COPY_BYTES as usize) {
        call.check_cancelled()?;
        copy.write(offset, &source.read(offset, COPY_BYTES.min(end - offset) as usize)?)?;
    }
    copy.sync()
}
