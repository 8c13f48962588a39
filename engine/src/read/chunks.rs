//! A scan in progress. It yields chunks in order, and carries on past one that fails.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use bergy_format::Field;
use roaring::RoaringBitmap;

use super::task::{Query, Task};
use super::{Candidate, Chunk, plan};
use crate::Result;
use crate::expr::Predicate;
use crate::piece::{Files, Form, KeyIndex, ParquetFile, Payload, Selection};
use crate::pipeline::Pipeline;
use crate::read::{Part, Parts};

/// How much of the machine a scan takes.
#[derive(Clone, Copy)]
pub(crate) struct ScanLimits {
    pub threads: usize,
    pub chunk_bytes: usize,
    /// Which share of the row groups it reads, and of how many.
    pub share: (usize, usize),
}

impl ScanLimits {
    pub fn full(files: &Files) -> Self {
        Self { threads: files.budget.threads, chunk_bytes: files.budget.chunk_bytes(), share: (0, 1) }
    }

    fn takes(&self, piece: usize, group: usize) -> bool {
        (piece + group) % self.share.1 == self.share.0
    }
}

pub(crate) struct Chunks {
    files: Arc<Files>,
    query: Arc<Query>,
    pace: ScanLimits,
    candidates: std::iter::Enumerate<std::vec::IntoIter<Candidate>>,
    open: Option<OpenPiece>,
    tasks: VecDeque<Task>,
    pipeline: Pipeline<Option<Chunk>>,
    /// The caller has had a chunk, and may have taken any time over it.
    has_paused: bool,
}

struct OpenPiece {
    number: usize,
    candidate: Candidate,
    payload: Arc<Payload>,
    /// The live rows that an index points to, where one applies.
    hits: Option<RoaringBitmap>,
    groups: Range<usize>,
}

impl Chunks {
    pub fn new(
        files: &Arc<Files>,
        candidates: Vec<Candidate>,
        predicate: Arc<Predicate>,
        fields: Vec<Field>,
        pace: ScanLimits,
    ) -> Self {
        Self {
            files: files.clone(),
            query: Arc::new(Query { fields, predicate, form: Form::Values }),
            candidates: candidates.into_iter().enumerate(),
            open: None,
            tasks: VecDeque::new(),
            pipeline: Pipeline::new(pace.threads),
            pace,
            has_paused: false,
        }
    }

    pub fn in_form(mut self, form: Form) -> Self {
        Arc::make_mut(&mut self.query).form = form;
        self
    }

    /// Every row of `parts`.
    pub fn all(files: &Arc<Files>, parts: &Parts, fields: Vec<Field>, pace: ScanLimits) -> Self {
        let everything = Predicate::everything();
        Self::new(files, plan(std::slice::from_ref(parts), &everything), everything, fields, pace)
    }

    /// The live rows that the best of a piece's indexes points to, and that index, unless none would narrow the search much.
    fn index_hits(&self, part: &Part) -> Result<Option<(RoaringBitmap, KeyIndex)>> {
        /// Fetching scattered rows costs more than a scan from about this share of a piece on.
        const WORTHWHILE_SHARE: u64 = 8;
        const FEW_ROWS: u64 = 64;
        let predicate = &self.query.predicate;
        let usable = part.piece.searchable_keys().filter_map(|(columns, rows_per_key)| {
            let hashes = predicate.key_hashes(columns)?;
            let expected = (hashes.len() as u64).saturating_mul(rows_per_key);
            let most = match rows_per_key {
                0 | 1 => part.rows,
                _ => FEW_ROWS.max(u64::from(part.piece.info.rows) / WORTHWHILE_SHARE),
            };
            (expected <= most).then_some((expected, columns, hashes))
        });
        let Some((_, columns, hashes)) = usable.min_by_key(|(expected, ..)| *expected) else {
            return Ok(None);
        };
        let field = |id| predicate.fields.iter().find(|field| field.id == id);
        // A filter that is never true has no hashes, and need not name the columns.
        let Some(fields) = columns.iter().copied().map(field).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let index = self.files.index(&part.piece, &fields)?;
        let hits = index.probe(hashes)?;
        let are_live = hits.is_empty() || part.is_whole();
        Ok(Some((if are_live { hits } else { hits & part.positions(&self.files)? }, index)))
    }

    /// Gives nothing if an index rules the piece out.
    fn open_piece(&self, number: usize, candidate: Candidate) -> Result<Option<OpenPiece>> {
        let (hits, index) = if candidate.certain { None } else { self.index_hits(&candidate.part)? }.unzip();
        if hits.as_ref().is_some_and(RoaringBitmap::is_empty) {
            return Ok(None);
        }
        let payload = match index {
            Some(KeyIndex::Inside(payload)) => payload,
            _ => self.files.open(&candidate.part.piece)?,
        };
        let groups = 0..payload.groups().len();
        Ok(Some(OpenPiece { number, candidate, payload, hits, groups }))
    }

    fn next_task(&mut self) -> Result<Option<Task>> {
        while self.tasks.is_empty() {
            if let Some(mut open) = self.open.take() {
                if let Some(group) = open.groups.next() {
                    if self.pace.takes(open.number, group) {
                        self.queue_group(&open, group)?;
                    }
                    self.open = Some(open);
                }
            } else if let Some((number, candidate)) = self.candidates.next() {
                if candidate.part.piece.is_file() || self.pace.takes(number, 0) {
                    self.open = self.open_piece(number, candidate)?;
                }
            } else {
                break;
            }
        }
        Ok(self.tasks.pop_front())
    }

    fn queue_group(&mut self, open: &OpenPiece, group: usize) -> Result<()> {
        let (part, mut certain) = (&open.candidate.part, open.candidate.certain);
        let (rows, bytes) = open.payload.groups()[group].clone();
        let predicate = &self.query.predicate;
        let mut pages = None;
        if let (Payload::File(file), false, None) = (&*open.payload, certain, &open.hits) {
            let outcomes =
                predicate.by_statistics(|id| Some((file.group_stats(id, group)?, rows.len() as u64)));
            if !outcomes.may_match() {
                return Ok(());
            }
            certain = outcomes.must_match();
            pages = (!certain).then(|| page_runs(file, predicate, group, &rows));
        }
        // A mask covers only the span that is in question, or it would be most of the cost of reading one row.
        let span = match (&open.hits, &pages) {
            (Some(hits), _) => ends(hits.range(rows.clone())).map(|(first, last)| first..last + 1),
            (_, Some(pages)) => ends(pages.iter()).map(|(first, last)| first.start..last.end),
            _ => Some(rows.clone()),
        };
        let Some(span) = span else { return Ok(()) };
        let mask = match &open.hits {
            Some(hits) => mask_of(runs(hits, &span), &span),
            None if part.is_whole() => BooleanBuffer::new_set(span.len()),
            None => mask_of(runs(part.positions(&self.files)?, &span), &span),
        };
        let mask = pages.map_or_else(|| mask.clone(), |pages| &mask_of(pages.into_iter(), &span) & &mask);
        let bytes = bytes.saturating_add(self.query.default_bytes(&part.piece) * rows.len() as u64);
        let tasks = usize::try_from(bytes)
            .unwrap_or(usize::MAX)
            .div_ceil(self.pace.chunk_bytes + self.pace.chunk_bytes / 4)
            .max(1);
        let step = rows.len().div_ceil(tasks).max(1);
        for offset in (0..span.len()).step_by(step) {
            let mask = mask.slice(offset, step.min(span.len() - offset));
            if mask.count_set_bits() > 0 {
                let selection = Selection { group, start: span.start + offset as u32, mask };
                self.tasks.push_back(Task {
                    piece: part.piece.clone(),
                    payload: open.payload.clone(),
                    selection,
                    certain,
                });
            }
        }
        Ok(())
    }

    fn fill(&mut self) {
        let depth = if self.pace.threads == 1 { 1 } else { self.files.budget.chunks_in_flight() };
        while self.pipeline.len() < depth {
            match self.next_task() {
                Ok(Some(task)) if task.piece.is_file() => {
                    let query = self.query.clone();
                    let files = self.has_paused.then(|| self.files.clone());
                    self.pipeline.push(move || {
                        files.map_or(Ok(()), |files| files.check_intact(&task.piece))?;
                        task.run(&query)
                    });
                }
                // Rows of the log are decoded already, and not worth a thread.
                Ok(Some(task)) => self.pipeline.push_now(|| task.run(&self.query)),
                Ok(None) => break,
                Err(error) => self.pipeline.push_now(|| Err(error)),
            }
        }
    }
}

impl Iterator for Chunks {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            self.fill();
            if let Some(chunk) = self.pipeline.pop().transpose()?.transpose() {
                self.has_paused = true;
                return Some(chunk);
            }
        }
    }
}

fn ends<T: Clone>(mut all: impl DoubleEndedIterator<Item = T>) -> Option<(T, T)> {
    let first = all.next()?;
    Some((first.clone(), all.next_back().unwrap_or(first)))
}

fn runs(positions: &RoaringBitmap, span: &Range<u32>) -> impl Iterator<Item = Range<u32>> {
    let mut positions = positions.range(span.clone());
    std::iter::from_fn(move || positions.next_range().map(|run| *run.start()..run.end() + 1))
}

fn mask_of(runs: impl Iterator<Item = Range<u32>>, span: &Range<u32>) -> BooleanBuffer {
    let mut mask = BooleanBufferBuilder::new(span.len());
    for run in runs {
        mask.append_n((run.start - span.start) as usize - mask.len(), false);
        mask.append_n(run.len(), true);
    }
    mask.append_n(span.len() - mask.len(), false);
    mask.finish()
}

/// The rows of a group that page statistics cannot rule out. Columns may break their pages at different rows.
fn page_runs(file: &ParquetFile, predicate: &Predicate, group: usize, rows: &Range<u32>) -> Vec<Range<u32>> {
    let mut columns: Vec<_> =
        predicate.fields.iter().filter_map(|f| Some((f.id, file.pages(f.id, group)?))).collect();
    let (mut runs, mut start, len) = (Vec::new(), 0, rows.end - rows.start);
    while start < len {
        for (_, pages) in &mut columns {
            *pages = &pages[pages.iter().take_while(|page| page.end <= start).count()..];
        }
        let end =
            columns.iter().filter_map(|(_, pages)| pages.first()).fold(len, |end, page| end.min(page.end));
        let outcomes = predicate.by_statistics(|id| {
            let page = columns.iter().find(|(own, _)| *own == id)?.1.first()?;
            Some((page.stats.as_ref()?, page.rows.into()))
        });
        runs.extend(outcomes.may_match().then(|| rows.start + start..rows.start + end));
        start = end;
    }
    runs
}
