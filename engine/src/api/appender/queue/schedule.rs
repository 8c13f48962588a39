//! The writer's side of the queue: when a commit is due, and what follows from it.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::{Failure, Phase, Queue};
use crate::api::appender::group::{Group, Refusal};
use crate::schema::TableSchema;
use crate::{Error, Result};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

impl Queue {
    pub(in crate::api::appender) fn set_writer(&self, writer: JoinHandle<()>) {
        self.state.lock().writer = Some(writer);
    }

    /// Waits until a try at a commit is due. Returns false once the appender has stopped.
    pub(in crate::api::appender) fn await_work(&self) -> bool {
        let mut state = self.state.lock();
        let retry_at = Instant::now() + RETRY_PAUSE;
        while state.phase != Phase::Stopped {
            let (is_wanted, deadline) = match state.failure {
                Some(_) => (state.wanted_try > state.tries, Some(retry_at)),
                None => (
                    state.flush_up_to > state.settled || self.is_full(&state),
                    state.oldest_push.and_then(|oldest| oldest.checked_add(self.limits.delay)),
                ),
            };
            if is_wanted || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                state.tries += 1;
                return true;
            }
            match deadline {
                Some(deadline) => drop(self.work_is_due.wait_until(&mut state, deadline)),
                None => self.work_is_due.wait(&mut state),
            }
        }
        false
    }

    pub(in crate::api::appender) fn take_group(&self) -> Result<Group> {
        let mut state = self.state.lock();
        let group = state.buffer.take()?;
        state.oldest_push = None;
        self.progress.notify_all();
        Ok(group)
    }

    /// The group is durable, but for what was refused. `schema` is the table's newest definition.
    pub(in crate::api::appender) fn settle(
        &self,
        group: &Group,
        refusal: Option<Refusal>,
        schema: &Arc<TableSchema>,
    ) {
        let mut state = self.state.lock();
        state.settled += group.rows() as u64;
        state.failure = None;
        // No row is taken while a refusal is unreported, so at most two groups' rows gather here.
        match (&mut state.unreported, refusal) {
            (Some(earlier), Some(refusal)) => earlier.rows.extend(refusal.rows),
            (unreported @ None, refusal) => *unreported = refusal,
            (Some(_), None) => {}
        }
        // If it fails, rows are checked against the old definition until the next commit.
        let _ = state.buffer.follow(schema);
        self.progress.notify_all();
    }

    pub(in crate::api::appender) fn fail(&self, error: Error) {
        let mut state = self.state.lock();
        state.failure = Some(Failure { error, of_try: state.tries, is_reported: false });
        self.progress.notify_all();
    }
}
