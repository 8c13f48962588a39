//! Finding the rows that can be among the first of an order, from its first column alone.
//!
//! Pieces, row groups and pages are visited best first, by their statistics. Once enough rows have been seen, the
//! value of the last of them is the cut-off, and the search ends at the first zone that cannot reach it.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_ord::sort::sort_limit;
use arrow_select::concat::concat;
use bergy_format::{Cell, Column, ColumnStats, Datum, Field};
use roaring::RoaringBitmap;

use super::encoding::{comparable, options};
use crate::Result;
use crate::call::CallContext;
use crate::expr::Predicate;
use crate::piece::{Files, Payload};
use crate::read::{Candidate, Chunk, Chunks, Part, Parts, ScanLimits};

/// Each round reads this many times the zones of the last, so that a long search is soon a parallel scan.
const GROWTH: usize = 4;

/// A search for the first `wanted` rows by `field`.
pub(super) struct Top<'a> {
    pub files: &'a Arc<Files>,
    pub call: &'a CallContext,
    pub predicate: &'a Arc<Predicate>,
    pub field: &'a Field,
    pub descending: bool,
    pub wanted: usize,
}

/// A place in the order. The earlier is the greater, so that a heap gives it first.
#[derive(Clone, PartialEq, Eq)]
enum Rank {
    Null,
    Ascending(Datum),
    Descending(Datum),
    /// Before any value, for rows of which nothing is known.
    First,
}

impl Ord for Rank {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Ascending(own), Self::Ascending(other)) => other.cmp(own),
            (Self::Descending(own), Self::Descending(other)) => own.cmp(other),
            (Self::Null, Self::Null) | (Self::First, Self::First) => Ordering::Equal,
            (Self::Null, _) | (_, Self::First) => Ordering::Less,
            _ => Ordering::Greater,
        }
    }
}

impl PartialOrd for Rank {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Some rows of one candidate.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Zone {
    /// No row of it comes earlier.
    best: Rank,
    candidate: usize,
    level: Level,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Piece,
    Group(usize),
    /// Positions that have no finer statistics.
    Rows {
        start: u32,
        end: u32,
    },
}

/// The best values so far.
struct Leaders {
    values: Vec<ArrayRef>,
    /// How many have been added since the cut-off was worked out.
    fresh: usize,
    /// No wanted row comes later.
    cutoff: Rank,
}

impl Top<'_> {
    /// Whether so few rows are wanted that their values can be held in memory.
    pub fn fits_in_memory(&self) -> bool {
        (1..=self.files.budget.chunk_bytes() / 64).contains(&self.wanted)
    }

    /// Matching rows that include the wanted ones, and all that tie with the last of those.
    pub fn find(&self, candidates: &[Candidate]) -> Result<Parts> {
        let whole = |(number, candidate): (usize, &Candidate)| {
            let piece = &candidate.part.piece;
            let best = self.best_of(piece.stats(self.field.id), piece.info.rows);
            let level = if piece.is_file() { Level::Piece } else { rows(0..piece.info.rows) };
            Zone { best, candidate: number, level }
        };
        let mut zones: BinaryHeap<Zone> = candidates.iter().enumerate().map(whole).collect();
        let mut leaders = Leaders { values: Vec::new(), fresh: 0, cutoff: Rank::Null };
        let mut found = Parts::default();
        let mut round_size = 1;
        loop {
            let round = self.next_round(candidates, &mut zones, &leaders.cutoff, round_size)?;
            if round.is_empty() {
                return Ok(found);
            }
            let fields = vec![self.field.clone()];
            let limits = ScanLimits::full(self.files);
            for chunk in Chunks::new(self.files, round, self.predicate.clone(), fields, limits) {
                self.call.check_cancelled()?;
                found.add(self.files, self.contenders(&chunk?, &mut leaders)?)?;
            }
            self.tighten(&mut leaders)?;
            round_size = round_size.saturating_mul(GROWTH);
        }
    }

    fn rank(&self, value: Datum) -> Rank {
        if self.descending { Rank::Descending(value) } else { Rank::Ascending(value) }
    }

    fn best_of(&self, stats: Option<&ColumnStats>, rows: u32) -> Rank {
        let Some(stats) = stats else { return Rank::First };
        let has_numbers = u64::from(rows) > stats.nulls.saturating_add(stats.nans);
        let bound = if self.descending { &stats.upper } else { &stats.lower };
        let of_numbers = has_numbers.then(|| bound.clone().map_or(Rank::First, |bound| self.rank(bound)));
        let of_nans = (stats.nans > 0).then(|| self.rank(Datum::Float(f64::NAN)));
        of_numbers.max(of_nans).unwrap_or(Rank::Null)
    }

    /// The live rows of the best `size` zones that can reach the cut-off.
    fn next_round(
        &self,
        candidates: &[Candidate],
        zones: &mut BinaryHeap<Zone>,
        cutoff: &Rank,
        size: usize,
    ) -> Result<Vec<Candidate>> {
        let mut chosen = Vec::new();
        while chosen.len() < size
            && let Some(zone) = zones.pop().filter(|zone| zone.best >= *cutoff)
        {
            match zone.level {
                Level::Rows { start, end } => chosen.push((zone.candidate, start, end)),
                _ => self.split(&zone, &candidates[zone.candidate].part, zones)?,
            }
        }
        chosen.sort_unstable();
        let mut round = Vec::new();
        for spans in chosen.chunk_by(|a, b| a.0 == b.0) {
            let Candidate { part, certain } = &candidates[spans[0].0];
            let mut positions = RoaringBitmap::new();
            for (_, start, end) in spans {
                positions.insert_range(start..end);
            }
            positions &= part.positions(self.files)?;
            round.push(Candidate { part: Part::only(&part.piece, positions), certain: *certain });
        }
        Ok(round)
    }

    /// Adds the row groups of a piece, or the pages of a row group.
    fn split(&self, zone: &Zone, part: &Part, zones: &mut BinaryHeap<Zone>) -> Result<()> {
        let payload = self.files.open(&part.piece)?;
        let mut add = |stats, rows, level| {
            let best = self.best_of(stats, rows).min(zone.best.clone());
            zones.push(Zone { best, candidate: zone.candidate, level });
        };
        match (&*payload, zone.level) {
            (Payload::File(file), Level::Group(group)) => {
                let span = payload.groups()[group].0.clone();
                let mut start = span.start;
                for page in file.pages(self.field.id, group).unwrap_or_default() {
                    let end = span.start.saturating_add(page.end).min(span.end);
                    add(page.stats.as_ref(), page.rows, rows(start..end));
                    start = end;
                }
                if start < span.end {
                    add(None, 0, rows(start..span.end));
                }
            }
            (Payload::File(file), _) => {
                for (group, (span, _)) in payload.groups().iter().enumerate() {
                    add(file.group_stats(self.field.id, group), span.end - span.start, Level::Group(group));
                }
            }
            (Payload::Rows(_), _) => add(None, 0, rows(0..part.piece.info.rows)),
        }
        Ok(())
    }

    /// Adds a chunk's values to the leaders, and returns its rows that reach the cut-off.
    fn contenders(&self, chunk: &Chunk, leaders: &mut Leaders) -> Result<Arc<Part>> {
        let values = comparable(&chunk.arrays[0]);
        leaders.fresh += values.len();
        leaders.values.push(values.clone());
        if leaders.fresh >= self.wanted {
            self.tighten(leaders)?;
        }
        let column = Column::of(&values)?;
        let reaches = match &leaders.cutoff {
            Rank::Ascending(cutoff) => column.test(|value| value <= cutoff.cell()),
            Rank::Descending(cutoff) => column.test(|value| value >= cutoff.cell()),
            Rank::Null | Rank::First => return Ok(Part::only(&chunk.piece, chunk.bitmap())),
        };
        let reaches = column.nulls.map_or(reaches.clone(), |nulls| &reaches & nulls.inner());
        Ok(Part::only(&chunk.piece, chunk.narrowed(&reaches)))
    }

    fn tighten(&self, leaders: &mut Leaders) -> Result<()> {
        if leaders.fresh == 0 {
            return Ok(());
        }
        let all = concat(&leaders.values.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        let best = sort_limit(&all, Some(options(self.descending)), Some(self.wanted))?;
        if best.len() == self.wanted {
            let last = Column::of(&best)?.get(self.wanted - 1).map(Cell::to_datum);
            leaders.cutoff = leaders.cutoff.clone().max(last.map_or(Rank::Null, |last| self.rank(last)));
        }
        leaders.fresh = 0;
        leaders.values.clear();
        // Forgetting very long values only makes the cut-off slower to tighten.
        if best.get_buffer_memory_size() <= self.files.budget.chunk_bytes() {
            leaders.values.push(best);
        }
        Ok(())
    }
}

fn rows(span: Range<u32>) -> Level {
    Level::Rows { start: span.start, end: span.end }
}
