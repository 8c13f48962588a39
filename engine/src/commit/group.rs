//! Group commit: the threads that are waiting share one log sync and one catalog transaction.

use std::collections::BTreeMap;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::publish::Publisher;
use super::{Committer, Proposal, Verdict};
use crate::call::{CallContext, WAIT_SLICE, Wait};
use crate::disk::{DATA, StoreDir, changed_error};
use crate::error::no_panic;
use crate::piece::Place;
use crate::{Error, ErrorKind, Result};

const MOST_IN_GROUP: usize = 256;

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    next_ticket: u64,
    waiting: BTreeMap<u64, Proposal>,
    decided: BTreeMap<u64, (Proposal, Result<Verdict>)>,
    has_leader: bool,
}

impl Queue {
    /// Takes the proposal for as long as another thread may work on it, and then puts it back.
    pub(super) fn submit(
        &self,
        committer: &Committer,
        call: &CallContext,
        proposal: &mut Option<Proposal>,
    ) -> Result<Verdict> {
        committer.process.check()?;
        proposal.iter().try_for_each(|proposal| check_staged_files(&committer.files.dir, proposal))?;
        let wait = committer.wait(call);
        let mut state = self.state.lock();
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        state.waiting.extend(proposal.take().map(|proposal| (ticket, proposal)));
        loop {
            if let Some((own, verdict)) = state.decided.remove(&ticket) {
                *proposal = Some(own);
                return verdict;
            }
            let outcome = if !state.has_leader {
                state.has_leader = true;
                let led = MutexGuard::unlocked(&mut state, || self.lead(committer, wait));
                state.has_leader = false;
                self.changed.notify_all();
                led
            } else if self.changed.wait_for(&mut state, WAIT_SLICE).timed_out() {
                MutexGuard::unlocked(&mut state, || wait.check("another writer to finish its commit"))
            } else {
                Ok(())
            };
            // A proposal that a leader has taken must hear its verdict.
            if let Err(error) = outcome
                && let Some(own) = state.waiting.remove(&ticket)
            {
                *proposal = Some(own);
                return Err(error);
            }
        }
    }

    /// Commits whatever is waiting once it has the lock. Fails only if it took nothing. Its time in the queue counts
    /// towards `wait`.
    fn lead(&self, committer: &Committer, wait: Wait<'_>) -> Result<()> {
        let (mut tickets, mut group) = (Vec::new(), Vec::new());
        let verdicts = committer.commit_group(wait, &mut group, |group| {
            let mut state = self.state.lock();
            (tickets, *group) = std::iter::from_fn(|| state.waiting.pop_first()).take(MOST_IN_GROUP).unzip();
        })?;
        let mut members = tickets.into_iter().zip(group);
        let mut state = self.state.lock();
        for (verdict, (ticket, proposal)) in verdicts.into_iter().zip(&mut members) {
            state.decided.insert(ticket, (proposal, verdict));
        }
        state.waiting.extend(members);
        Ok(())
    }
}

/// Fails if a data file that the proposal has written is no longer there.
fn check_staged_files(dir: &StoreDir, proposal: &Proposal) -> Result<()> {
    for part in proposal.tables.iter().flat_map(|table| table.actions.add.iter()) {
        if let Place::Staged(file, _) = &part.piece.place {
            let path = dir.path((DATA, file.key));
            if dir.len(path.clone())? != Some(file.len) {
                return Err(changed_error(&path));
            }
        }
    }
    Ok(())
}

impl Committer {
    /// Gives each proposal its own verdict, up to the first that is stale. `gather` may add to the group once the lock is held.
    pub fn commit_group(
        &self,
        wait: Wait<'_>,
        group: &mut Vec<Proposal>,
        gather: impl FnOnce(&mut Vec<Proposal>),
    ) -> Result<Vec<Result<Verdict>>> {
        let write = || {
            self.writer.write(wait, |transaction| {
                gather(group);
                Publisher::new(&self.files, transaction)?.publish(group)
            })
        };
        // Whatever happens, every thread of the group must get a verdict, or it waits for ever.
        match no_panic(write, |why| {
            Error::new(ErrorKind::OutcomeUnknown, format!("the commit broke off: {why}"))
        }) {
            Ok(verdicts) => {
                let made_version = |verdict: &Result<Verdict>| matches!(verdict, Ok(Verdict::Published(p)) if !p.commit.repeated);
                group
                    .iter()
                    .zip(&verdicts)
                    .filter(|(_, verdict)| made_version(verdict))
                    .for_each(|(p, _)| p.keep_files());
                Ok(verdicts)
            }
            Err(error) if group.is_empty() => Err(error),
            Err(error) => {
                if error.kind() == ErrorKind::OutcomeUnknown {
                    group.iter().for_each(Proposal::keep_files);
                }
                // Validation may have followed commits of this group, which never happened.
                let several = group.len() > 1;
                group.iter_mut().for_each(|proposal| proposal.poisoned = several.then(|| error.clone()));
                Ok(group.iter().map(|_| Err(error.clone())).collect())
            }
        }
    }
}
