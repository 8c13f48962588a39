//! The handle: an open store, or a transaction on one.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use bergy::{Commit, Error, ErrorKind, Isolation, Result, Store, Table, Transaction, TransactionOptions};
use parking_lot::RwLock;

use crate::error::{Failure, call, invalid};
use crate::options::{Labels, Options};
use crate::pointers::{self, output, required};

/// An open store, or a transaction on one. Threads may share it.
pub struct Db(Handle);

enum Handle {
    Store(Store),
    /// Empty once `bergy_commit` has taken it.
    Transaction(RwLock<Option<Transaction>>),
}

/// Where a call takes effect.
pub enum Scope<'a> {
    Store(Store),
    Transaction(&'a Transaction),
}

/// What a write did.
#[repr(C)]
#[derive(Default)]
pub struct CommitInfo {
    /// The version that it made, or the newest if it changed nothing. In a transaction, the transaction's base.
    pub version: u64,
    /// An update counts each row that it changes both here and as deleted.
    pub rows_added: u64,
    /// The rows that it removed.
    pub rows_deleted: u64,
    /// Its commit key had been used, so nothing was written, and this describes that first commit.
    pub repeated: bool,
    /// It is repeated, but that first commit changed other tables. So this write is most likely lost: give it a
    /// key of its own.
    pub key_used_elsewhere: bool,
    /// The first automatic id that it gave out, or 0. One write's ids are consecutive.
    pub first_id: i64,
    /// Room for later releases.
    pub reserved: [u64; 3],
}

impl Db {
    pub(crate) fn with<T>(&self, labels: &Labels, work: impl FnOnce(Scope) -> Result<T>) -> Result<T> {
        match &self.0 {
            Handle::Store(store) => work(Scope::Store(labels.on_store(store))),
            Handle::Transaction(slot) => {
                labels.refuse_in_transaction()?;
                // No writer ever queues for this lock, so a stream that feeds a write may take it again.
                work(Scope::Transaction(slot.read().as_ref().ok_or_else(finished)?))
            }
        }
    }

    pub(crate) fn table(&self, name: &str, labels: &Labels) -> Result<Table> {
        self.with(labels, |scope| match scope {
            Scope::Store(store) => store.table(name),
            Scope::Transaction(transaction) => transaction.table(name),
        })
    }

    pub(crate) fn store(&self) -> Result<&Store> {
        match &self.0 {
            Handle::Store(store) => Ok(store),
            Handle::Transaction(_) => Err(invalid("this call needs a store, and was given a transaction")),
        }
    }
}

fn finished() -> Error {
    invalid("the transaction is finished. Close it, and begin another")
}

/// The body of every function that writes.
pub fn write(
    info: Option<&mut MaybeUninit<CommitInfo>>,
    work: impl FnOnce() -> Result<Commit>,
) -> Option<Box<Failure>> {
    let mut unwanted = MaybeUninit::uninit();
    let info = info.unwrap_or(&mut unwanted).write(CommitInfo::default());
    call(|| {
        let commit = work()?;
        info.version = commit.version.0;
        info.rows_added = commit.rows_added;
        info.rows_deleted = commit.rows_deleted;
        info.repeated = commit.repeated;
        info.key_used_elsewhere = commit.key_used_elsewhere;
        info.first_id = commit.first_id.unwrap_or(0);
        Ok(())
    })
}

/// Opens the store in the directory `path`, and creates it if there is none.
///
/// Options: read_only, must_exist, exclusive, memory_maps, auto_maintenance, memory_limit, threads, lock_timeout.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_open(
    path: *const c_char,
    options: *const c_char,
    db: Option<&mut MaybeUninit<Option<Box<Db>>>>,
) -> Option<Box<Failure>> {
    call(|| {
        let db = output(db, "db")?;
        let mut options = unsafe { Options::parse(options) }?;
        let mut open = bergy::Options::new()
            .read_only(options.take_or_default("read_only")?)
            .must_exist(options.take_or_default("must_exist")?)
            .exclusive(options.take_or_default("exclusive")?);
        if let Some(maps) = options.take("memory_maps")? {
            open = open.memory_maps(maps);
        }
        if let Some(automatic) = options.take("auto_maintenance")? {
            open = open.auto_maintenance(automatic);
        }
        if let Some(size) = options.take::<String>("memory_limit")? {
            open = open.memory_limit(bergy::parse_size(&size)?);
        }
        if let Some(threads) = options.take("threads")? {
            open = open.threads(threads);
        }
        if let Some(timeout) = options.take::<String>("lock_timeout")? {
            open = open.lock_timeout(bergy::parse_duration(&timeout)?);
        }
        options.finish()?;
        let store = open.open(unsafe { pointers::path(path, "path") }?)?;
        *db = Some(Box::new(Db(Handle::Store(store))));
        Ok(())
    })
}

/// Closes a store, or aborts a transaction that was not committed. It frees the handle even if it fails.
/// NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn bergy_close(db: Option<Box<Db>>) -> Option<Box<Failure>> {
    call(|| match db.map(|db| db.0) {
        Some(Handle::Store(store)) => store.close(),
        _ => Ok(()),
    })
}

/// Begins a transaction. Calls on the new handle see its writes, and `bergy_commit` publishes them together.
///
/// Options: isolation ("serializable" or "snapshot"), at, message, commit_key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_begin(
    db: Option<&Db>,
    options: *const c_char,
    transaction: Option<&mut MaybeUninit<Option<Box<Db>>>>,
) -> Option<Box<Failure>> {
    call(|| {
        let transaction = output(transaction, "transaction")?;
        let mut options = unsafe { Options::parse(options) }?;
        let mut begin = match options.take::<String>("isolation")?.as_deref() {
            None => TransactionOptions::new(),
            Some("serializable") => TransactionOptions::new().isolation(Isolation::Serializable),
            Some("snapshot") => TransactionOptions::new().isolation(Isolation::Snapshot),
            Some(other) => {
                return Err(invalid(format!(
                    "there is no isolation {other:?}. Use serializable or snapshot"
                )));
            }
        };
        if let Some(at) = options.moment("at")? {
            begin = begin.at(at);
        }
        let store = options.finish_with_labels()?.on_store(required(db, "db")?.store()?);
        let begun = RwLock::new(Some(store.begin_with(begin)?));
        *transaction = Some(Box::new(Db(Handle::Transaction(begun))));
        Ok(())
    })
}

/// Publishes a transaction's writes as one version, or none of them. Close the handle afterwards, either way.
#[unsafe(no_mangle)]
pub extern "C" fn bergy_commit(
    transaction: Option<&Db>,
    commit: Option<&mut MaybeUninit<CommitInfo>>,
) -> Option<Box<Failure>> {
    write(commit, || {
        let Handle::Transaction(slot) = &required(transaction, "transaction")?.0 else {
            return Err(invalid("this is a store, whose writes commit by themselves. See bergy_begin"));
        };
        let busy =
            || Error::new(ErrorKind::Busy, "the transaction is still running a statement. Wait for it");
        let taken = slot.try_write().ok_or_else(busy)?.take();
        taken.ok_or_else(finished)?.commit()
    })
}

/// Copies the store into a new or empty directory, while others write. `version`, unless it is NULL, gets the
/// copy's newest version.
///
/// Options: update (the directory may be an earlier backup of this store, which gets only what is new).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn bergy_backup(
    db: Option<&Db>,
    directory: *const c_char,
    options: *const c_char,
    version: Option<&mut MaybeUninit<u64>>,
) -> Option<Box<Failure>> {
    call(|| {
        let mut options = unsafe { Options::parse(options) }?;
        let update = options.take_or_default("update")?;
        options.finish()?;
        let store = required(db, "db")?.store()?;
        let directory = unsafe { pointers::path(directory, "directory") }?;
        let copied = if update { store.update_backup(directory) } else { store.backup(directory) }?;
        if let Some(version) = version {
            version.write(copied.0);
        }
        Ok(())
    })
}
