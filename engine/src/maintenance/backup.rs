//! A consistent copy: the records of one catalog commit, then the files that they name.

use std::path::Path;
use std::sync::Arc;

use bergy_format::Version;

use super::verify::Payloads;
use crate::Result;
use crate::call::Call;
use crate::catalog::fill_new_store;
use crate::disk::{Byte, DATA, FileName, LOG, Mode, StoreDir};
use crate::engine::Engine;

const COPY_BYTES: u64 = 1 << 20;

pub(crate) fn backup(engine: &Arc<Engine>, call: &Call, path: &Path) -> Result<Version> {
    let target = StoreDir::new(engine.dir().disk.clone(), path)?;
    target.check_outside(engine.dir())?;
    let _everything = engine.locks.share(Byte::Since(Version(0)))?;
    let copied = fill_new_store(
        &target,
        engine.wait(call),
        |writer| {
            engine
                .catalog
                .read(|reader| Payloads::list(reader, |item| writer.put_sealed(item.key, item.stored)))
        },
        |payloads| copy_files(engine, call, payloads, &target),
    )?;
    Ok(copied.head.version)
}

fn copy_files(engine: &Engine, call: &Call, payloads: &Payloads, target: &StoreDir) -> Result<()> {
    let (mut done, total) = (0, payloads.bytes());
    let tail = payloads.head.tail.map(|tail| ((LOG, tail.segment), tail.len));
    for (name, references) in &payloads.files {
        // A copy of damage would pass for a good backup.
        for reference in references {
            call.report(done, total)?;
            reference.check(engine)?;
            done += reference.bytes();
        }
        let len = tail.filter(|(tail, _)| tail == name).map(|(_, len)| len);
        copy(engine.dir(), target, *name, len, call)?;
    }
    // A tail that no version needs is left out, and the copy's first writer starts another.
    [DATA, LOG].into_iter().try_for_each(|folder| target.sync_folder(folder))
}

fn copy(from: &StoreDir, to: &StoreDir, name: FileName, len: Option<u64>, call: &Call) -> Result<()> {
    let (source, copy) = (from.open(from.path(name), Mode::Read)?, to.create(name)?);
    let len = source.len()?.min(len.unwrap_or(u64::MAX));
    for offset in (0..len).step_by(COPY_BYTES as usize) {
        call.go_on()?;
        copy.write(offset, &source.read(offset, COPY_BYTES.min(len - offset) as usize)?)?;
    }
    copy.sync()
}
