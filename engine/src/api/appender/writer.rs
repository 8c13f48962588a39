//! The thread that commits an appender's rows.
//!
//! Each group has a commit key, so a try after an unknown outcome cannot write it twice. Each commit forgets the key
//! of the one before, so an appender leaves one key however long it runs.

use std::sync::Arc;

use bergy_format::TableId;

use super::group::{Group, Refusal};
use super::queue::Queue;
use crate::api::Instance;
use crate::call::CallContext;
use crate::error::no_panic;
use crate::schema::TableSchema;
use crate::transaction::{Rerun, Session, run};
use crate::{Error, ErrorKind, Isolation, Result, Table, TransactionOptions};

/// It has the instance and no handle, so that it neither keeps the store open nor is shut out while that closes.
struct Writer {
    queue: Arc<Queue>,
    instance: Arc<Instance>,
    table: TableId,
    table_name: String,
    message: Option<String>,
    /// Sets its keys apart from those of other appenders.
    id: u64,
    commits: u64,
    /// Until it has been committed.
    group: Option<Arc<Group>>,
    /// What the group's last try to get as far as its commit left out, and the definition that it saw.
    written: Option<(Option<Refusal>, Arc<TableSchema>)>,
}

pub(super) fn start(queue: &Arc<Queue>, instance: &Arc<Instance>, table: &Table) -> Result<()> {
    let mut writer = Writer {
        queue: queue.clone(),
        instance: instance.clone(),
        table: table.id,
        table_name: table.name().to_owned(),
        message: table.call().message.clone(),
        id: instance.committer.files.dir.disk.random(),
        commits: 0,
        group: None,
        written: None,
    };
    let work = move || {
        while writer.queue.await_work() {
            if let Err(error) = no_panic(|| writer.commit(), |why| Error::internal(why)) {
                writer.queue.fail(error);
            }
        }
    };
    let thread = std::thread::Builder::new().name("bergy-appender".to_owned()).spawn(work);
    let failed = |cause| Error::new(ErrorKind::Io, format!("cannot start an appender's thread: {cause}"));
    queue.set_writer(thread.map_err(failed)?);
    Ok(())
}

impl Writer {
    fn key(&self, commit: u64) -> String {
        format!("appender-{:016x}-{commit}", self.id)
    }

    fn commit(&mut self) -> Result<()> {
        let group = match &self.group {
            Some(group) => group.clone(),
            None => self.group.insert(self.queue.take_group()?.into()).clone(),
        };
        let instance = self.instance.clone();
        let key = self.key(self.commits);
        let call =
            CallContext { message: self.message.clone(), commit_key: Some(key), ..CallContext::default() };
        // A refused row counts as a read of its key, which is no reason to conflict.
        let options = TransactionOptions::new().isolation(Isolation::Snapshot);
        let ((), published) = run(&instance.committer, &call, &options, Rerun::AsAsked, |session| {
            self.write(session, &call, &group)
        })?;
        instance.after_commit(&published);

        let (refusal, schema) =
            self.written.take().ok_or_else(|| Error::internal("an appender's key was taken"))?;
        self.queue.settle(&group, refusal, &schema);
        self.group = None;
        self.commits += 1;
        Ok(())
    }

    fn write(&mut self, session: &Session, call: &CallContext, group: &Group) -> Result<()> {
        // The empty commit that follows finds the key too, and makes sure that the first is durable.
        if self.written.is_some() && session.committer.first_commit(call)?.is_some() {
            return Ok(());
        }
        let schema = session.with(|writes| {
            writes.bookkeeping.forgotten_keys.extend(self.commits.checked_sub(1).map(|last| self.key(last)));
            Ok(writes.work(self.table, &self.table_name)?.schema.clone())
        })?;
        let append = |batches: Vec<_>| {
            session.statement(self.table, &self.table_name, call)?.append(batches.into()).map(drop)
        };
        self.written = Some((group.write(&schema, append)?, schema));
        Ok(())
    }
}
