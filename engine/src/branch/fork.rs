//! Beginning and dropping a branch. Each is one commit, which main's history does not show.

use std::sync::Arc;

use bergy_format::record::Operation;

use crate::call::CallContext;
use crate::commit::{BranchEnd, Committer, NewBranch, Published};
use crate::read::{Directory, Hold, MAIN};
use crate::schema::check_name;
use crate::transaction::{Isolation, WriteSet};
use crate::{At, Error, Result};

/// Clones every table of one of main's versions. The branch's id is the version that this makes.
pub(crate) fn create_branch(
    committer: &Arc<Committer>,
    call: &CallContext,
    name: &str,
    at: Option<&At>,
) -> Result<Published> {
    committer.versions.branch.check_is_main("create a branch")?;
    committer.check_writable()?;
    call.check_labels()?;
    check_name("branch", name)?;
    if name.starts_with(|c: char| c.is_ascii_digit()) || name.eq_ignore_ascii_case(MAIN) {
        return Err(Error::invalid(format!(
            "the branch {name:?} would read as a version, a time or main. Start it with a letter, and do not call it {MAIN}"
        )));
    }
    let fork = committer.versions.pin(at, Hold::Version)?;
    let mut writes = WriteSet::new(fork.clone(), call, Isolation::Snapshot);
    writes.names = Directory::default();
    for (name, table) in fork.directory.tables() {
        call.check_cancelled()?;
        writes.clone_version(&fork, table, name, Operation::Branch)?;
    }
    let mut proposal = writes.propose(call.clone())?;
    proposal.branches.begins = Some(NewBranch { name: name.to_owned(), fork: fork.version });
    committer.commit(proposal)
}

/// `committer` is main's.
pub(crate) fn drop_branch(committer: &Arc<Committer>, call: &CallContext, name: &str) -> Result<Published> {
    call.check_labels()?;
    let mut writes = WriteSet::new(committer.versions.pin(None, Hold::Version)?, call, Isolation::Snapshot);
    let branch = committer.versions.find_branch(name)?;
    writes.end_branch(BranchEnd { branch, merged_at: None, loads: Vec::new() })?;
    committer.commit(writes.propose(call.clone())?)
}
