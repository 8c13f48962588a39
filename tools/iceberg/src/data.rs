//! A snapshot's data and delete files: the previous snapshot's where they still hold, else the store's own
//! where they will do, else new ones.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use bergy::Result;
use bergy::layout::{Layout, Piece};
use xxhash_rust::xxh3::Xxh3;

use crate::Options;
use crate::draft::Draft;
use crate::inventory::{Inventory, PieceState, Reused, Rewritten, Stored};
use crate::metrics::Metrics;
use crate::names::DATA;
use crate::partition::{Partition, Specs};
use crate::rewrite;
use crate::schema::{self, Schema};

/// Small pieces are written out together, up to this size. A change to one of them rewrites them all.
const GROUP_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    Data = 0,
    PositionDeletes = 1,
}

pub struct ContentFile {
    pub content: Content,
    pub stored: Stored,
    pub partition: Partition,
    pub rows: u64,
    pub metrics: Vec<Metrics>,
}

/// A piece that readers cannot take as it is stored.
struct Unusable<'a> {
    piece: &'a Piece,
    state: PieceState,
}

/// Gives the files, and adds them to `inventory`.
pub fn gather(
    layout: &Layout,
    schema: &Schema,
    specs: &Specs,
    previous: &Inventory,
    inventory: &mut Inventory,
    draft: &mut Draft,
    options: &Options,
) -> Result<Vec<ContentFile>> {
    let total = layout.pieces.iter().map(|piece| piece.rows).sum();
    let progress = Progress { options, done: 0, total };
    let mut gatherer = Gatherer { schema, draft, inventory, progress, files: Vec::new() };
    let reused: HashMap<_, _> = previous.reused.iter().map(|old| (old.piece.id.as_str(), old)).collect();
    let rewritten: HashMap<_, _> =
        previous.rewritten.iter().filter_map(|old| Some((old.pieces.first()?, old))).collect();
    let wanted: Vec<_> = layout.columns.iter().collect();

    let mut unusable = BTreeMap::<Partition, Vec<Unusable>>::new();
    for piece in &layout.pieces {
        let partition = specs.partition_of(piece);
        let deleted = piece.deleted()?;
        let state = PieceState { id: piece.id(), deleted: digest(&deleted) };
        let readable = schema::reads_as_stored(&wanted, &Vec::from_iter(&piece.columns));
        // A copy leaves the machine, and must not take along the rows that its owner deleted.
        let leaks = gatherer.draft.target.stands_alone && !deleted.is_empty();
        match &piece.path {
            Some(path) if readable && !leaks => {
                let old = reused.get(state.id.as_str()).copied();
                gatherer.reuse(piece, path, state, &deleted, partition, old)?;
            }
            _ => unusable.entry(partition).or_default().push(Unusable { piece, state }),
        }
    }
    for (partition, pieces) in unusable {
        let changed = gatherer.keep_rewritten(pieces, &partition, &rewritten);
        gatherer.rewrite(changed, &partition)?;
    }
    options.report(total, total)?;
    Ok(gatherer.files)
}

fn digest(positions: &[u32]) -> u64 {
    let mut hasher = Xxh3::new();
    positions.iter().for_each(|position| hasher.update(&position.to_le_bytes()));
    hasher.digest()
}

pub struct Progress<'a> {
    options: &'a Options,
    done: u64,
    total: u64,
}

impl Progress<'_> {
    pub fn advance(&mut self, rows: u64) -> Result<()> {
        self.done += rows;
        self.options.report(self.done, self.total)
    }
}

struct Gatherer<'a, 'b> {
    schema: &'a Schema,
    draft: &'a mut Draft<'b>,
    inventory: &'a mut Inventory,
    progress: Progress<'a>,
    files: Vec<ContentFile>,
}

impl Gatherer<'_, '_> {
    fn reuse(
        &mut self,
        piece: &Piece,
        path: &Path,
        state: PieceState,
        deleted: &[u32],
        partition: Partition,
        old: Option<&Reused>,
    ) -> Result<()> {
        self.progress.advance(piece.rows)?;
        let old = old.filter(|old| self.draft.still_has(&old.data));
        let data = match old {
            Some(old) => old.data.clone(),
            None => self.bring_in(piece, path)?,
        };
        let data_uri = self.draft.uri(&data.name);
        let old_deletes = old.filter(|old| old.piece == state).and_then(|old| old.deletes.clone());
        let deletes = match old_deletes.filter(|file| self.draft.still_has(file)) {
            None if !deleted.is_empty() => Some(rewrite::position_deletes(&data_uri, deleted, self.draft)?),
            kept => kept,
        };
        self.files.extend(deletes.clone().map(|stored| ContentFile {
            content: Content::PositionDeletes,
            stored,
            partition: partition.clone(),
            rows: deleted.len() as u64,
            metrics: vec![rewrite::path_metrics(&data_uri)],
        }));
        let metrics = piece.stats.iter().filter_map(|(id, stats)| {
            let column = self.schema.columns.iter().find(|column| column.id == *id)?;
            Some(Metrics::new(id.0, &column.ty, stats))
        });
        self.files.push(ContentFile {
            content: Content::Data,
            stored: data.clone(),
            partition,
            rows: piece.rows,
            metrics: metrics.collect(),
        });
        self.inventory.reused.push(Reused { piece: state, data, deletes });
        Ok(())
    }

    fn bring_in(&mut self, piece: &Piece, path: &Path) -> Result<Stored> {
        // Other readers know nothing of the store's checksums, so this is the last chance to check.
        piece.check()?;
        let name = self.draft.next_name(DATA, ".parquet");
        if self.draft.target.stands_alone {
            self.draft.folder.copy(&name, path)?;
        } else {
            self.draft.folder.link(&name, path)?;
        }
        self.draft.stored(name)
    }

    /// Keeps each earlier group whose pieces are all here and unchanged, and gives back the other pieces.
    /// `old` has the groups by their first piece.
    fn keep_rewritten<'p>(
        &mut self,
        mut pieces: Vec<Unusable<'p>>,
        partition: &Partition,
        old: &HashMap<&PieceState, &Rewritten>,
    ) -> Vec<Unusable<'p>> {
        let mut wanted: HashMap<_, _> = pieces.iter().map(|p| (p.state.clone(), p.piece.rows)).collect();
        for &group in pieces.iter().filter_map(|piece| old.get(&piece.state)) {
            if group.pieces.iter().all(|piece| wanted.contains_key(piece))
                && self.schema.reads_as_written(&group.columns)
                && group.files.iter().all(|file| self.draft.still_has(&file.stored))
            {
                self.progress.done += group.pieces.iter().filter_map(|p| wanted.remove(p)).sum::<u64>();
                self.add(group.clone(), partition);
            }
        }
        pieces.retain(|piece| wanted.contains_key(&piece.state));
        pieces
    }

    fn rewrite(&mut self, pieces: Vec<Unusable>, partition: &Partition) -> Result<()> {
        let mut pieces = pieces.into_iter().peekable();
        while let Some(first) = pieces.next() {
            let mut bytes = first.piece.bytes;
            let mut group = vec![first];
            while let Some(next) = pieces.next_if(|next| bytes + next.piece.bytes <= GROUP_BYTES) {
                bytes += next.piece.bytes;
                group.push(next);
            }
            let sources = group.iter().map(|member| member.piece);
            let files = rewrite::live_rows(sources, self.schema, self.draft, &mut self.progress)?;
            let states = group.into_iter().map(|member| member.state).collect();
            self.add(Rewritten { pieces: states, columns: self.schema.signature(), files }, partition);
        }
        Ok(())
    }

    fn add(&mut self, group: Rewritten, partition: &Partition) {
        self.files.extend(group.files.iter().map(|file| ContentFile {
            content: Content::Data,
            stored: file.stored.clone(),
            partition: partition.clone(),
            rows: file.rows,
            metrics: file.metrics.clone(),
        }));
        self.inventory.rewritten.push(group);
    }
}
