//! Bringing a backup up to date. New payloads are made durable first, then one transaction changes its records, and
//! only then do old payloads go. So a power cut leaves the old version or the new.

use std::collections::HashSet;
use std::path::Path;

use bergy_format::Version;
use bergy_format::record::{Expirations, Expired, Location};

use super::backup::{backup, copy};
use super::verify::{Payloads, Reference};
use crate::call::{CallContext, Wait};
use crate::catalog::{Catalog, CatalogWriter, Reader, discard_unfinished, make_durable};
use crate::disk::{CATALOG, DATA, FileName, LOG, LockId, Locks, Mode, StoreDir};
use crate::read::Versions;
use crate::{Error, Options, Result};

struct Update<'a> {
    source: &'a Versions,
    call: &'a CallContext,
    wait: Wait<'a>,
    dir: &'a StoreDir,
    locks: &'a Locks,
    catalog: &'a Catalog,
}

pub(crate) fn update_backup(
    source: &Versions,
    options: &Options,
    call: &CallContext,
    path: &Path,
) -> Result<Version> {
    let wait = call.wait(options.lock_timeout);
    let dir = StoreDir::new(source.files.dir.disk.clone(), path)?;
    dir.check_outside(&source.files.dir)?;
    if source.catalog.read(|reader| reader.store())?.is_none() {
        return Err(Error::invalid(
            "a store of format 1 has no id by which to know its backups. Any write gives it one, such as a vacuum",
        ));
    }
    if dir.len(dir.root.join(CATALOG))?.is_none() {
        discard_unfinished(&dir, wait)?;
        return backup(source, call, wait, path);
    }
    let _everything = source.files.locks.share(LockId::Since(Version(0)))?;
    let locks = Locks::open(&dir, options.exclusive, false)?;
    let options = options.clone().read_only(false);
    let (catalog, writer) = Catalog::open(&dir, locks.clone(), &options, source.files.tuning)?;
    let updated = Update { source, call, wait, dir: &dir, locks: &locks, catalog: &catalog }.run(&writer);
    writer.close();
    let version = updated?;
    // Whoever made or last updated the backup may have died before its last syncs.
    let catalog = dir.open(dir.root.join(CATALOG), Mode::Write)?;
    let after_a_kill = catalog.sync().and_then(|()| make_durable(&dir));
    after_a_kill.map(|()| version)
}

impl Update<'_> {
    fn run(&self, writer: &CatalogWriter) -> Result<Version> {
        // Before the lock, so that a folder which is refused is not written to.
        let check =
            || self.source.catalog.read(|new| self.catalog.read(|old| self.current_version(old, new)));
        if let Some(version) = check()? {
            return Ok(version);
        }
        let mirror = writer.mirror(self.wait)?;
        check()?;
        let old = self.catalog.read(Contents::of)?;
        let mut copied = None;
        mirror.commit(|records| {
            let new = self
                .source
                .catalog
                .read(|reader| records.copy(reader).and_then(|()| Contents::of(reader)))?;
            self.copy_new_payloads(&old.payloads, &new.payloads)?;
            let expiring = old.versions_lost_in(&new);
            let is_free = || Ok((!self.is_pinned(&expiring, &old)?).then_some(()));
            let wait = self.call.wait(self.wait.limit());
            wait.poll("the backup's readers to leave versions that have expired", is_free)?;
            copied = Some((new, expiring));
            Ok(())
        })?;
        let (new, expiring) = copied.ok_or_else(|| Error::internal("a backup's update did not run"))?;
        // A reader may have come just before this commit or an earlier one. A later update removes what stays for it.
        if !self.is_pinned(&expiring.union(&new.expired.store), &old)? {
            self.remove_old_payloads(&new.payloads)?;
        }
        Ok(new.payloads.head.newest_on_main())
    }

    /// Refuses a folder that has something which the store lacks. Returns its version if it is up to date already.
    fn current_version(&self, old: Reader<'_>, new: Reader<'_>) -> Result<Option<Version>> {
        let is_same_store = old.store()?.zip(new.store()?).is_some_and(|(old, new)| old.id == new.id);
        let positions = old.log_position()?.zip(new.log_position()?);
        let Some((old_end, new_end)) = positions.filter(|_| is_same_store) else {
            return Err(self.refusal("it is another store, or a backup from before this one had format 2"));
        };
        if old_end.weight > 0 {
            return Err(self.refusal("it has been written to, and an update would lose those writes"));
        }
        let version = old.head()?.version;
        let is_ancestor = version <= new.head()?.version
            && new
                .version_if_kept(version)?
                .zip(old.version_if_kept(version)?)
                .is_none_or(|(new, old)| new == old);
        if !is_ancestor {
            return Err(self.diverged());
        }
        Ok((old_end.chain == new_end.chain).then_some(old.head()?.newest_on_main()))
    }

    fn refusal(&self, cause: &str) -> Error {
        let place = self.dir.root.display();
        Error::invalid(format!("cannot update {place} as a backup: {cause}. Name a new or empty folder"))
    }

    fn diverged(&self) -> Error {
        self.refusal("it has commits that this store lacks")
    }

    fn copy_new_payloads(&self, old: &Payloads, new: &Payloads) -> Result<()> {
        let mut missing = Vec::new();
        for (name, references) in &new.files {
            let known = self.known_locations(old, *name)?;
            let unknown: Vec<_> =
                references.iter().filter(|each| !known.contains(&each.location())).collect();
            if !unknown.is_empty() {
                missing.push((*name, known.into_iter().map(end_of).max().unwrap_or(0), unknown));
            }
        }
        let total = missing.iter().flat_map(|(_, _, references)| references).map(|each| each.bytes()).sum();
        let mut done = 0;
        for (name, good_len, references) in &missing {
            for reference in references {
                self.call.report(done, total)?;
                // A copy of damage would pass for a good backup.
                reference.check(self.source)?;
                self.check_prefix(*name, *good_len, reference)?;
                done += reference.bytes();
            }
            copy(&self.source.files.dir, self.dir, *name, *good_len..new.committed_len(*name), self.call)?;
        }
        // A file that had payloads already has a durable name.
        let has_new_file =
            |folder: &_| missing.iter().any(|((own, _), good_len, _)| own == folder && *good_len == 0);
        for folder in [DATA, LOG].into_iter().filter(has_new_file) {
            self.dir.sync_folder(folder)?;
        }
        Ok(())
    }

    /// The payloads that the backup has in this file. Any bytes after them may be those of an update that was cut short.
    fn known_locations(&self, old: &Payloads, name: FileName) -> Result<HashSet<Location>> {
        let Some(references) = old.files.get(&name) else { return Ok(HashSet::new()) };
        let len = self.dir.len(self.dir.path(name))?.unwrap_or(0);
        Ok(references.iter().map(Reference::location).filter(|location| end_of(*location) <= len).collect())
    }

    /// Two copies of a store that were both written to have segments of one name and different bytes.
    fn check_prefix(&self, name: FileName, good_len: u64, reference: &Reference) -> Result<()> {
        let Location::Log(extent) = reference.location() else { return Ok(()) };
        let shared = good_len.saturating_sub(extent.offset).min(extent.len.into()) as usize;
        let read = |dir: &StoreDir| dir.open(dir.path(name), Mode::Read)?.read(extent.offset, shared);
        if shared > 0 && read(self.dir)? != read(&self.source.files.dir)? {
            return Err(self.diverged());
        }
        Ok(())
    }

    fn is_pinned(&self, versions: &Expired, backup: &Contents) -> Result<bool> {
        let end = Version(backup.payloads.head.version.0 + 1);
        Ok(self.locks.pins(LockId::Reader, end)?.into_iter().any(|pin| versions.contains(pin))
            || self.locks.pins(LockId::Since, end)?.into_iter().any(|pin| versions.meets(pin, end)))
    }

    fn remove_old_payloads(&self, new: &Payloads) -> Result<()> {
        for name @ (folder, key) in self.dir.payload_files()? {
            let is_staged =
                || Ok::<_, Error>(folder == DATA && self.locks.is_held(LockId::Stager(key.origin))?);
            if !new.files.contains_key(&name) && !is_staged()? {
                self.dir.discard(name)?;
            }
        }
        Ok(())
    }
}

/// What a store or a backup holds.
struct Contents {
    payloads: Payloads,
    expired: Expirations,
}

impl Contents {
    fn of(reader: Reader<'_>) -> Result<Self> {
        Ok(Self { payloads: Payloads::list(reader, |_| Ok(()))?, expired: reader.expirations()? })
    }

    /// The versions at which some table can be read here, and not in `new`.
    fn versions_lost_in(&self, new: &Self) -> Expired {
        let lost = |table| new.expired.tables.of(table).without(self.expired.tables.of(table));
        let of_store = new.expired.store.without(&self.expired.store);
        self.payloads.tables().into_iter().fold(of_store, |all, table| all.union(&lost(table)))
    }
}

fn end_of(location: Location) -> u64 {
    match location {
        Location::File(file) => file.len,
        Location::Log(extent) => extent.offset + u64::from(extent.len),
    }
}
