//! What keeps a merge or a revert from going ahead.

use std::sync::Arc;

use bergy_format::{Field, Version};

use super::Context;
use super::groups::{Groups, Row};
use super::identity::Identity;
use super::listing::{Lines, Listing, listing_schema};
use super::rows::{BASE, Clash, OURS, THEIRS};
use crate::expr::row_text;
use crate::read::{Chunks, PinnedVersion, ScanLimits};
use crate::{Assumption, Batches, Conflict, Error, Result};

/// So many rows, and so many conflicts, are named in a message.
const EXAMPLES: usize = 5;

#[derive(Clone)]
pub(crate) struct TableConflict {
    pub table: String,
    pub problem: String,
    /// Absent where the conflict is about the table or its definition, so that no side can win.
    pub rows: Option<RowListing>,
}

/// Conflicting rows, which are read on request.
#[derive(Clone)]
pub(crate) struct RowListing {
    pub(super) context: Context,
    pub(super) clash: Clash,
    pub(super) identity: Identity,
    pub(super) columns: Vec<Field>,
    /// The versions that the rows are from.
    pub(super) views: [Arc<PinnedVersion>; 3],
}

impl RowListing {
    pub fn count(&self) -> u64 {
        self.clash.count
    }

    /// Each row as the base, main and the branch have it, where they have it.
    pub fn read(&self, keep_alive: impl Send + 'static) -> Result<Batches> {
        fn label_sides(group: &[Row], lines: &mut Lines) {
            lines.extend(group.iter().map(|row| (*row, ["base", "main", "branch"][row.side])));
        }
        let schema = listing_schema(&self.columns, "_side")?;
        let groups =
            Groups::new(&self.context, self.clash.versions.to_vec(), self.identity.clone(), &self.columns);
        let held = (self.views.clone(), keep_alive);
        let listing = Listing::new(groups, schema.clone(), label_sides).inspect(move |_| {
            let _held = &held;
        });
        Ok(Batches::new(schema, listing, self.views[BASE].clone(), &self.context.call, None))
    }

    /// The keys of the first few rows, or their values if they have no key.
    pub(super) fn examples(&self) -> Result<String> {
        let fields = if let Identity::Key(key) = &self.identity { key } else { &self.columns };
        let files = &self.context.files;
        let mut texts = Vec::new();
        for side in [BASE, THEIRS, OURS] {
            let limits = ScanLimits { threads: 1, ..ScanLimits::full(files) };
            for chunk in Chunks::all(files, &self.clash.versions[side], fields.clone(), limits).take(EXAMPLES)
            {
                let chunk = chunk?;
                for text in (0..chunk.rows.min(EXAMPLES)).map(|row| row_text(fields, &chunk.arrays, row)) {
                    if !texts.contains(&text) {
                        texts.push(text);
                    }
                }
            }
        }
        texts.truncate(EXAMPLES.min(self.count() as usize));
        let more = if (texts.len() as u64) < self.count() { "; …" } else { "" };
        Ok(format!("{}{more}", texts.join("; ")))
    }
}

impl TableConflict {
    pub(super) fn of_table(table: &str, problem: impl Into<String>) -> Self {
        Self { table: table.to_owned(), problem: problem.into(), rows: None }
    }
}

/// Fails if there is a conflict. `version` is the newest of the state that was to be written to.
pub(super) fn refuse(
    conflicts: &[&TableConflict],
    doing: &str,
    advice: &str,
    version: Version,
) -> Result<()> {
    let Some(first) = conflicts.first() else { return Ok(()) };
    let describe = |conflict: &&TableConflict| format!("in table {:?}, {}", conflict.table, conflict.problem);
    let mut problems: Vec<_> = conflicts.iter().take(EXAMPLES).map(describe).collect();
    if conflicts.len() > EXAMPLES {
        problems.push(format!("there are {} more conflicts", conflicts.len() - EXAMPLES));
    }
    let message = format!(
        "cannot {doing} as of version {version}: {}. Nothing was written. {advice}",
        problems.join(", and ")
    );
    let facts = Conflict { table: first.table.clone(), assumption: Assumption::ChangesApart, version };
    Err(Error::conflicting(facts, message))
}
