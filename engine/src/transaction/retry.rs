//! Running a transaction again after a conflict.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bergy_format::TableId;

use super::{Session, TransactionOptions};
use crate::call::CallContext;
use crate::commit::{Committer, Published};
use crate::read::Hold;
use crate::{Assumption, Result};

#[derive(Clone, Copy)]
pub(crate) enum Rerun {
    Never,
    /// As the options say.
    AsAsked,
    /// Until it commits, in the end with this table's turn.
    InTurn(TableId),
}

/// With the turn, only a commit that was under way or one to another table can still conflict.
const MOST_TRIES: u32 = 100;
const TRIES_WITHOUT_TURN: u32 = 3;
/// Work that took this long is not thrown away twice.
const LONG: Duration = Duration::from_millis(50);

pub(crate) fn run<T>(
    committer: &Arc<Committer>,
    call: &CallContext,
    options: &TransactionOptions,
    mut rerun: Rerun,
    mut work: impl FnMut(&Arc<Session>) -> Result<T>,
) -> Result<(T, Published)> {
    let (mut options, mut turn, mut tries) = (options.clone(), None, 0);
    loop {
        let start = Instant::now();
        let session = call.on_this_thread(|| Session::begin(committer, call, &options))?;
        let error = match work(&session).and_then(|value| Ok((value, session.commit(turn.clone())?))) {
            Ok(done) => return Ok(done),
            Err(error) => error,
        };
        session.end();
        let Some(conflict) = error.conflict().filter(|it| it.assumption != Assumption::ChangesApart) else {
            return Err(error);
        };
        // The old base would conflict again.
        (options.at, tries) = (None, tries + 1);
        if let Some(name) = options.turn.take() {
            let table = committer.versions.pin(None, Hold::Version)?.directory.find(&name);
            rerun = table.map_or(Rerun::Never, |(_, id)| Rerun::InTurn(id));
        }
        match rerun {
            Rerun::AsAsked if tries <= options.retries => {
                // A random pause keeps rivals from colliding in step.
                let most = (start.elapsed().min(LONG) * (1 << tries.min(5))).as_micros() as u64;
                std::thread::sleep(Duration::from_micros(committer.files.dir.disk.random() % most.max(1)));
            }
            Rerun::InTurn(table) if tries < MOST_TRIES && conflict.assumption != Assumption::SameTable => {
                if turn.is_none() && (tries >= TRIES_WITHOUT_TURN || start.elapsed() > LONG) {
                    turn = Some(committer.take_turn(call, table)?);
                }
            }
            _ => return Err(error),
        }
        call.check_cancelled()?;
    }
}
