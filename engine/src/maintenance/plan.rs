//! Choosing what to rewrite. Only neighbours are merged, which keeps rows in the order written.

use std::sync::Arc;

use bergy_format::record::{Extent, Location, Operation};
use bergy_format::{EntryId, FieldId};

use super::bounds::{Bounds, disk_bytes};
use crate::piece::Files;
use crate::read::{Part, TableState};
use crate::write::piece_fill;

/// So many small extents become one. They stay in the log, since a retired file lingers for the whole retention.
const EXTENTS_PER_MERGE: usize = 32;
const FILES_PER_MERGE: usize = 8;
const LONGEST_MERGE: usize = 1024;
const BITMAPS_PER_FOLD: usize = 16;
const RUNS_PER_COMMIT: usize = 256;

/// A kind of maintenance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Moves every row of the log to Parquet.
    Flush,
    /// Rewrites all that is not already a full, clean file.
    Compact,
    /// Writes each piece's bitmaps again as one.
    Fold,
}

/// Pieces that become one, or several full files.
pub(crate) struct Run {
    pub parts: Vec<Arc<Part>>,
    pub to_log: bool,
}

/// One commit's worth of maintenance.
#[derive(Default)]
pub(crate) struct Plan {
    pub runs: Vec<Run>,
    pub folds: Vec<EntryId>,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.folds.is_empty()
    }

    pub fn parts(&self) -> impl Iterator<Item = &Arc<Part>> {
        self.runs.iter().flat_map(|run| &run.parts)
    }

    pub fn bytes(&self) -> u64 {
        self.parts().map(|part| part.raw_bytes()).sum()
    }

    /// Keeps the first runs that together are within the bounds of one merge, and at least one.
    pub(super) fn shorten(&mut self, bounds: &Bounds) {
        let mut bytes = 0;
        let fits = |run: &&Run| {
            bytes += run.parts.iter().map(|part| disk_bytes(part)).sum::<u64>();
            bounds.allows_bytes(bytes)
        };
        self.runs.truncate(self.runs.iter().take_while(fits).count().max(1));
    }

    pub fn operation(&self) -> Operation {
        if self.runs.is_empty() {
            Operation::Fold
        } else if self.runs.iter().any(|run| run.to_log) || self.parts().any(|part| part.piece.is_file()) {
            Operation::Compact
        } else {
            Operation::Flush
        }
    }
}

pub(crate) struct Planner<'a> {
    pub files: &'a Files,
    pub state: &'a TableState,
}

fn to_files(parts: &[Arc<Part>]) -> Run {
    Run { parts: parts.to_vec(), to_log: false }
}

fn log_runs(parts: &[Arc<Part>]) -> impl Iterator<Item = &[Arc<Part>]> {
    parts.chunk_by(|a, b| a.piece.is_file() == b.piece.is_file()).filter(|run| !run[0].piece.is_file())
}

fn flushes(parts: &[Arc<Part>], bounds: &Bounds) -> Vec<Run> {
    log_runs(parts).flat_map(|run| bounds.runs(run)).map(to_files).collect()
}

impl Planner<'_> {
    fn stretches(&self, bounds: &Bounds) -> impl Iterator<Item = Vec<Arc<Part>>> {
        self.state.parts.partitions.values().flat_map(|group| bounds.stretches(group.values()))
    }

    fn fill(&self, rows: u64, bytes: u64) -> f64 {
        piece_fill(self.files, &self.state.schema, rows, bytes)
    }

    fn folds(&self, bounds: &Bounds, is_due: impl Fn(&Part) -> bool) -> Vec<EntryId> {
        let due = self.state.parts.iter().filter(|part| is_due(part) && !bounds.is_damaged(part));
        due.map(|part| part.piece.id).collect()
    }

    pub fn manual(&self, task: Task) -> Plan {
        self.manual_within(task, &Bounds::default())
    }

    pub(super) fn manual_within(&self, task: Task, bounds: &Bounds) -> Plan {
        let runs = |of: &dyn Fn(&[Arc<Part>]) -> Vec<Run>| {
            self.stretches(bounds).flat_map(|parts| of(&parts)).collect()
        };
        match task {
            Task::Flush => Plan { runs: runs(&|parts| flushes(parts, bounds)), folds: Vec::new() },
            Task::Compact => Plan { runs: runs(&|parts| self.untidy_runs(parts, bounds)), folds: Vec::new() },
            Task::Fold => {
                Plan { runs: Vec::new(), folds: self.folds(bounds, |part| !part.bitmaps.is_empty()) }
            }
        }
    }

    fn is_clean(&self, part: &Part) -> bool {
        let (then, now) = (&part.piece.schema.definition, &self.state.schema);
        let in_order = now.definition.sort_order.is_empty()
            || part.piece.info.sorted && then.sort_order == now.definition.sort_order;
        let has_dropped_column =
            then.columns.iter().any(|field| now.field(field.id).is_none() && field.id != FieldId::ORIGIN);
        part.piece.is_file()
            && part.is_whole()
            && in_order
            && then.spec == now.definition.spec
            && !has_dropped_column
            && !part.piece.lacks_index(now)
    }

    fn untidy_runs(&self, parts: &[Arc<Part>], bounds: &Bounds) -> Vec<Run> {
        let is_settled =
            |part: &Arc<Part>| self.is_clean(part) && self.fill(part.rows, part.raw_bytes()) >= 0.5;
        let is_untidy = |run: &&[Arc<Part>]| run.len() > 1 || run.iter().any(|part| !self.is_clean(part));
        if self.state.schema.definition.sort_order.is_empty() {
            return parts
                .split(is_settled)
                .flat_map(|run| bounds.runs(run))
                .filter(is_untidy)
                .map(to_files)
                .collect();
        }
        // A sort takes in the settled pieces too.
        let runs = bounds.runs(parts).into_iter();
        runs.filter(|run| run.split(is_settled).any(|rest| is_untidy(&rest))).map(to_files).collect()
    }

    /// What is due, within `most_bytes`. What is live in `old_segment` or before it is moved, so that those can go.
    pub(super) fn automatic(&self, bounds: &Bounds, old_segment: u64, most_bytes: u64) -> Plan {
        let is_old = |extent: &Extent| extent.segment.origin <= old_segment;
        let mut plan = Plan::default();
        let mut bytes = 0;
        for run in self
            .stretches(bounds)
            .flat_map(|parts| self.due_runs(&parts, bounds, &is_old, most_bytes))
            .take(RUNS_PER_COMMIT)
        {
            bytes += run.parts.iter().map(|part| part.raw_bytes()).sum::<u64>();
            if bytes > most_bytes.min(self.files.budget.chunk_bytes() as u64) && !plan.is_empty() {
                break;
            }
            plan.runs.push(run);
        }
        plan.shorten(bounds);
        if plan.is_empty() {
            plan.folds = self.folds(bounds, |part| {
                part.bitmaps.len() >= BITMAPS_PER_FOLD
                    || part.bitmaps.iter().any(|bitmap| is_old(&bitmap.info.extent))
            });
        }
        plan
    }

    fn due_runs(
        &self,
        parts: &[Arc<Part>],
        bounds: &Bounds,
        is_old: &impl Fn(&Extent) -> bool,
        most_bytes: u64,
    ) -> Vec<Run> {
        let small = self.files.tuning.small_bytes as u64;
        let extents = || log_runs(parts).flatten();
        let has_old_extent =
            extents().any(|part| matches!(part.piece.location(), Some(Location::Log(at)) if is_old(&at)));
        let merge = |parts: &[Arc<Part>]| Run {
            parts: parts.to_vec(),
            to_log: parts.iter().all(|part| !part.piece.is_file()),
        };
        if let Some(window) =
            self.tier(parts, bounds, FILES_PER_MERGE, most_bytes, |part| part.piece.is_file())
        {
            return vec![merge(window)];
        }
        let in_log: u64 = extents().map(|part| part.piece.info.raw_bytes).sum();
        if has_old_extent || in_log >= 16 * small.max(1) || !bounds.allows_bytes(in_log) {
            return log_runs(parts).map(to_files).collect();
        }
        let windows =
            log_runs(parts).filter_map(|run| self.tier(run, bounds, EXTENTS_PER_MERGE, most_bytes, |_| true));
        let windows: Vec<_> = windows.map(merge).collect();
        if !windows.is_empty() {
            return windows;
        }
        let mostly_deleted = |part: &&Arc<Part>| {
            let info = &part.piece.info;
            3 * part.rows <= 2 * u64::from(info.rows)
                && info.raw_bytes >= small / 4
                && part.raw_bytes() <= most_bytes
                && !bounds.timeline.as_ref().is_some_and(|timeline| timeline.is_on_its_way_out(part))
        };
        // A file that was written while an index was being added has missed it.
        let lacks_index =
            |part: &&Arc<Part>| part.piece.lacks_index(&self.state.schema) && part.raw_bytes() <= most_bytes;
        parts
            .iter()
            .filter(|part| mostly_deleted(part) || lacks_index(part))
            .map(|part| merge(std::slice::from_ref(part)))
            .collect()
    }

    /// The longest stretch with `least` pieces that count, in which none is over 2/`least` of the whole.
    /// Each byte then moves into a piece several times as large, which bounds how often it is rewritten.
    fn tier<'p>(
        &self,
        parts: &'p [Arc<Part>],
        bounds: &Bounds,
        least: usize,
        most_bytes: u64,
        counts: fn(&Part) -> bool,
    ) -> Option<&'p [Arc<Part>]> {
        /// Below this, a piece costs the same whatever it holds.
        const FLOOR: u64 = 256;
        let mut best: &[Arc<Part>] = &[];
        for start in 0..parts.len().saturating_sub(least - 1) {
            let mut rows = 0;
            let mut bytes = 0;
            let mut on_disk = 0;
            let mut largest = 0;
            let mut counted = 0;
            for (len, part) in (1..).zip(parts[start..].iter().take(LONGEST_MERGE)) {
                let size = part.raw_bytes().max(FLOOR);
                rows += part.rows;
                bytes += size;
                on_disk += disk_bytes(part);
                largest = size.max(largest);
                counted += usize::from(counts(part));
                if bytes > most_bytes || self.fill(rows, bytes) > 1.0 || !bounds.allows_bytes(on_disk) {
                    break;
                }
                if counted >= least && largest * least as u64 <= 2 * bytes && len > best.len() {
                    best = &parts[start..start + len];
                }
            }
            if best.len() == LONGEST_MERGE {
                break;
            }
        }
        Some(best).filter(|best| !best.is_empty())
    }
}
