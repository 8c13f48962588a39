//! What one process holds of an open store. Only the handles see it: each layer is given just its own part.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::appender::Queue;
use crate::commit::{Committer, Published};
use crate::disk::{StoreDir, Watch};
use crate::maintenance::{Cap, Scheduler};
use crate::options::Tuning;
use crate::process::Process;
use crate::read::Branch;
use crate::{Commit, Options, Result};

#[derive(Clone)]
pub(crate) struct Instance {
    pub options: Options,
    pub committer: Arc<Committer>,
    pub scheduler: Arc<Scheduler>,
    pub cap: Arc<Cap>,
    pub process: Process,
    appenders: Arc<Mutex<Vec<Weak<Queue>>>>,
    /// Left by the last wait for a commit, for the next.
    pub spare_watch: Arc<Mutex<Option<Box<dyn Watch>>>>,
}

impl Instance {
    pub fn open(dir: &StoreDir, options: &Options, tuning: Tuning) -> Result<Arc<Self>> {
        let committer = Committer::open(dir, options, tuning)?;
        Ok(Arc::new(Self {
            options: options.clone(),
            scheduler: Scheduler::new(committer.clone(), options.auto_maintenance),
            cap: Cap::new(committer.clone()),
            committer,
            process: Process::current(),
            appenders: Arc::default(),
            spare_watch: Arc::default(),
        }))
    }

    /// The same store, for a forked child.
    pub fn reopen(&self) -> Result<Arc<Self>> {
        let files = &self.committer.files;
        let dir = StoreDir::new(files.dir.disk.clone(), &files.dir.root)?;
        Self::open(&dir, &self.options.clone().must_exist(true), files.tuning)
    }

    /// The same open store, on another line.
    pub fn on_branch(&self, branch: Branch) -> Arc<Self> {
        Arc::new(Self { committer: self.committer.on_branch(branch), ..self.clone() })
    }

    /// Every commit that a handle makes passes through here.
    pub fn after_commit(&self, published: &Published) -> Commit {
        // Room comes first: a pass of maintenance would find its lock taken, and leave its work undone.
        self.cap.after_commit();
        if let Some(summary) = &published.summary {
            self.scheduler.note(summary);
        }
        published.commit
    }

    pub fn add_appender(&self, queue: &Arc<Queue>) {
        let mut appenders = self.appenders.lock();
        appenders.retain(|appender| appender.strong_count() > 0);
        appenders.push(Arc::downgrade(queue));
    }

    /// It closes all the same if an appender cannot write its rows.
    pub fn close(&self) -> Result<()> {
        let appenders = std::mem::take(&mut *self.appenders.lock());
        let outcomes: Vec<_> =
            appenders.iter().filter_map(Weak::upgrade).map(|queue| queue.finish()).collect();
        self.scheduler.finish();
        self.committer.close();
        *self.spare_watch.lock() = None;
        outcomes.into_iter().collect()
    }
}
