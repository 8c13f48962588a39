//! A device's card: a simulated disk that notes the most that the store has ever taken of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use bergy::arrow_array::cast::AsArray;
use bergy::arrow_array::types::Int64Type;
use bergy::arrow_array::{ArrayRef, BinaryArray, RecordBatch};
use bergy::unstable::{self, Disk, Tuning};
use bergy::{Options, Store, Table, TableDef};
use bergy_tests::{Call, Loss, SimDisk, Tap, Verdict};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::readings::readings;

const STORE: &str = "/store";

pub struct Card {
    pub disk: SimDisk,
    tuning: Tuning,
    peak: Arc<AtomicU64>,
    fuse: Arc<Fuse>,
}

/// Counts down the I/Os until a power cut, and keeps the disk as it was then.
#[derive(Default)]
struct Fuse {
    ios_left: AtomicI64,
    blown: Mutex<Option<SimDisk>>,
}

fn size(disk: &SimDisk) -> u64 {
    disk.files().iter().filter_map(|path| disk.status(path).ok()).map(|status| status.len).sum()
}

impl Card {
    pub fn new(tuning: Tuning) -> Self {
        Self { disk: SimDisk::new(0), tuning, peak: Arc::default(), fuse: Arc::default() }
    }

    /// With sizes an eighth of the usual, so that 4 MB stand for the smallest cap.
    pub fn small() -> Self {
        let usual = Tuning::default();
        Self::new(Tuning {
            small_bytes: usual.small_bytes / 8,
            segment_bytes: usual.segment_bytes / 8,
            log_padding: usual.log_padding / 8,
            reserve_bytes: usual.reserve_bytes / 8,
            checkpoint_bytes: usual.checkpoint_bytes / 8,
            ..usual
        })
    }

    pub fn open(&self, options: &Options) -> Store {
        let disk = self.disk.clone();
        let peak = self.peak.clone();
        let fuse = self.fuse.clone();
        let may_have_grown = AtomicBool::new(false);
        // The directory is at its largest just before something shrinks it.
        let tap = Tap::new(self.disk.clone(), move |io| {
            if matches!(io.call, Call::Remove | Call::SetLen | Call::Rename)
                && may_have_grown.swap(false, Relaxed)
            {
                peak.fetch_max(size(&disk), Relaxed);
            }
            if io.call == Call::Write || io.call == Call::SetLen && disk.status(io.path).is_ok() {
                may_have_grown.store(true, Relaxed);
            }
            if io.call.changes_disk() && fuse.ios_left.fetch_sub(1, Relaxed) == 1 {
                *fuse.blown.lock() = Some(disk.fork());
            }
            Verdict::Proceed
        });
        unstable::open(options, STORE, Arc::new(tap), self.tuning).unwrap()
    }

    /// The most that the directory has taken since the last call.
    pub fn peak(&self) -> u64 {
        self.peak.swap(0, Relaxed).max(size(&self.disk))
    }

    /// Has the power fail just before the nth I/O from now that changes the disk. The store runs on unawares.
    pub fn fail_at_io(&self, nth: i64) {
        self.fuse.ios_left.store(nth, Relaxed);
    }

    /// Leaves what survived that failure, or a cut now if its I/O never came. Says whether it came.
    pub fn cut_power(&mut self, store: Store, seed: u64) -> bool {
        self.fail_at_io(0);
        let blown = self.fuse.blown.lock().take();
        self.disk = blown.as_ref().unwrap_or(&self.disk).power_cut(Loss::Some, seed);
        drop(store);
        blown.is_some()
    }
}

/// Rows of `id`, `ts` and so many bytes each that do not compress.
pub fn bulky(rows: impl IntoIterator<Item = (i64, Option<SystemTime>)>, bytes: usize) -> RecordBatch {
    let plain = readings(rows);
    let mut rng = Rng::with_seed(
        plain.column(0).as_primitive::<Int64Type>().values().first().map_or(0, |id| *id as u64),
    );
    let noise = (0..plain.num_rows()).map(|_| {
        let mut noise = vec![0; bytes];
        rng.fill(&mut noise);
        noise
    });
    let noise: ArrayRef = Arc::new(BinaryArray::from_iter_values(noise));
    let columns = [("id", plain.column(0).clone()), ("ts", plain.column(1).clone()), ("noise", noise)];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true))).unwrap()
}

pub fn bulky_table(store: &Store, name: &str) -> Table {
    store.create_table(TableDef::new(name, bulky([], 0).schema())).unwrap()
}
