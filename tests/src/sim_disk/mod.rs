//! A file system in memory, with a clock and a seeded source of randomness.

mod content;
mod directory;
mod file;
mod handle;
mod locks;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bergy::unstable::{Disk, Mode, RawFile, Stamp, Status};
use bytes::Bytes;
use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use content::PAGE;
use directory::{Directory, Node, Relink};
use file::File;
use handle::{Handle, Map};
use locks::Locks;

/// 2026-01-01 00:00 UTC.
const START: Duration = Duration::from_secs(1_767_225_600);

/// What becomes of the changes that were not synced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// None reached the medium.
    All,
    /// Each file and directory has its own luck. Any change may be missing though a later one is there, and a
    /// write may be torn at any byte or lose any of its sectors.
    Some,
}

impl Loss {
    fn share_kept(self, rng: &mut Rng) -> f32 {
        match self {
            Loss::All => 0.0,
            Loss::Some => [0.0, 0.2, 0.5, 0.5, 0.9, 1.0, 1.0][rng.usize(..7)],
        }
    }
}

/// A simulated disk. Clones are the same disk. It starts with an empty root directory, which is also the
/// working directory, and a clock that moves only when told to.
#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<State>>);

struct State {
    files: Vec<Arc<File>>,
    /// The first is the root.
    directories: Vec<Arc<Directory>>,
    /// The file behind each open handle.
    opens: BTreeMap<u64, usize>,
    /// Those of the opens that are maps.
    maps: BTreeMap<u64, usize>,
    is_windows: bool,
    shared_name: Option<String>,
    next_owner: u64,
    locks: Locks,
    /// In pages.
    capacity: Option<u64>,
    now: SystemTime,
    rng: Rng,
}

impl std::fmt::Debug for SimDisk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SimDisk")
    }
}

impl SimDisk {
    /// An empty disk whose random numbers follow from `seed`.
    pub fn new(seed: u64) -> SimDisk {
        SimDisk::holding(
            Vec::new(),
            vec![Arc::default()],
            SystemTime::UNIX_EPOCH + START,
            Rng::with_seed(seed),
        )
    }

    fn holding(
        files: Vec<Arc<File>>,
        directories: Vec<Arc<Directory>>,
        now: SystemTime,
        rng: Rng,
    ) -> SimDisk {
        let (opens, maps, locks) = Default::default();
        let state = State {
            files,
            directories,
            opens,
            maps,
            is_windows: false,
            shared_name: None,
            next_owner: 0,
            locks,
            capacity: None,
            now,
            rng,
        };
        SimDisk(Arc::new(Mutex::new(state)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// A copy as it would be if every process were killed now: no locks, and unsynced changes still unsynced.
    pub fn fork(&self) -> SimDisk {
        let state = self.state();
        let copy =
            SimDisk::holding(state.files.clone(), state.directories.clone(), state.now, state.rng.clone());
        copy.state().capacity = state.capacity;
        copy
    }

    /// A copy as it would be after a power cut now.
    pub fn power_cut(&self, loss: Loss, seed: u64) -> SimDisk {
        let copy = self.fork();
        let mut rng = Rng::with_seed(seed);
        let mut state = copy.state();
        for file in &mut state.files {
            *file = Arc::new(file.after_power_cut(loss, &mut rng));
        }
        for directory in &mut state.directories {
            *directory = Arc::new(directory.after_power_cut(loss, &mut rng));
        }
        // Nothing can reach a file that has lost its name, so a long run need not keep its bytes.
        let named = BTreeSet::from_iter(state.named_files().into_values());
        let empty = Arc::<File>::default();
        for (_, file) in state.files.iter_mut().enumerate().filter(|(id, _)| !named.contains(id)) {
            *file = empty.clone();
        }
        drop(state);
        copy
    }

    /// Does what Linux does when a sync fails: the file's unsynced writes stay readable, but those that did not
    /// reach the medium are never tried again.
    pub fn fail_sync(&self, path: &Path, loss: Loss, seed: u64) -> io::Result<()> {
        let mut state = self.state();
        let file = state.file(path)?;
        Arc::make_mut(&mut state.files[file]).fail_sync(loss, &mut Rng::with_seed(seed));
        Ok(())
    }

    /// Sets the clock, backwards too.
    pub fn set_time(&self, now: SystemTime) {
        self.state().now = now;
    }

    /// Moves the clock on.
    pub fn advance(&self, by: Duration) {
        self.state().now += by;
    }

    /// Limits the space that files take. Holes take none, so a write inside a file can fail too.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.state().capacity = bytes.map(|bytes| bytes / PAGE);
    }

    /// The space taken by files that have a name or are open.
    pub fn used(&self) -> u64 {
        self.state().used_pages() * PAGE
    }

    /// Applies Windows' rules from now on: locks are mandatory and are freed by their very range, and a mapped file
    /// cannot be removed.
    pub fn act_as_windows(&self) {
        self.state().is_windows = true;
    }

    /// Makes it say that it is a network file system.
    pub fn act_as_shared(&self, name: &str) {
        self.state().shared_name = Some(name.to_owned());
    }

    fn open_file(&self, path: &Path, mode: Mode) -> io::Result<Handle> {
        let mut state = self.state();
        let file = match state.file(path) {
            Err(error) if error.kind() == ErrorKind::NotFound && matches!(mode, Mode::Create) => {
                let (directory, name) = state.place(path)?;
                let file = state.files.len();
                state.files.push(Arc::default());
                state.relink(directory, None, Some((name, Node::File(file))));
                file
            }
            found => found?,
        };
        state.next_owner += 1;
        let owner = state.next_owner;
        state.opens.insert(owner, file);
        Ok(Handle { disk: self.clone(), file, owner, writable: !matches!(mode, Mode::Read) })
    }

    /// The path of every file, in order.
    pub fn files(&self) -> Vec<PathBuf> {
        self.state().named_files().into_keys().collect()
    }
}

impl State {
    fn node(&self, path: &Path) -> io::Result<Node> {
        path.components().try_fold(Node::Directory(0), |node, component| match (node, component) {
            (Node::Directory(id), Component::Normal(name)) => {
                self.directories[id].entries().get(name).copied().ok_or(ErrorKind::NotFound.into())
            }
            (Node::File(_), _) => Err(ErrorKind::NotADirectory.into()),
            (_, Component::ParentDir) => Err(ErrorKind::InvalidInput.into()),
            _ => Ok(node),
        })
    }

    fn file(&self, path: &Path) -> io::Result<usize> {
        match self.node(path)? {
            Node::File(id) => Ok(id),
            Node::Directory(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn directory(&self, path: &Path) -> io::Result<usize> {
        match self.node(path)? {
            Node::Directory(id) => Ok(id),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    /// The directory that holds `path`, and its name there.
    fn place(&self, path: &Path) -> io::Result<(usize, OsString)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        Ok((self.directory(parent)?, name.to_owned()))
    }

    fn status(&self, file: usize) -> Status {
        let nodes = self.directories.iter().flat_map(|directory| directory.entries().values());
        let is_named = nodes.into_iter().any(|node| matches!(node, Node::File(id) if *id == file));
        Status { id: (0, file as u64), len: self.files[file].content().len(), links: is_named.into() }
    }

    fn relink(&mut self, directory: usize, remove: Option<OsString>, add: Option<(OsString, Node)>) {
        Arc::make_mut(&mut self.directories[directory]).relink(Relink { remove, add });
    }

    fn named_files(&self) -> BTreeMap<PathBuf, usize> {
        let mut found = BTreeMap::new();
        let mut waiting = vec![(PathBuf::from("/"), 0)];
        while let Some((path, directory)) = waiting.pop() {
            for (name, node) in self.directories[directory].entries() {
                match *node {
                    Node::File(id) => drop(found.insert(path.join(name), id)),
                    Node::Directory(id) => waiting.push((path.join(name), id)),
                }
            }
        }
        found
    }

    fn used_pages(&self) -> u64 {
        let live: BTreeSet<usize> =
            self.named_files().into_values().chain(self.opens.values().copied()).collect();
        live.into_iter().map(|id| self.files[id].content().allocated_pages()).sum()
    }
}

impl Disk for SimDisk {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn RawFile>> {
        Ok(Box::new(self.open_file(path, mode)?))
    }

    fn status(&self, path: &Path) -> io::Result<Status> {
        let state = self.state();
        Ok(state.status(state.file(path)?))
    }

    fn stamp(&self, path: &Path) -> io::Result<Stamp> {
        let state = self.state();
        let file = &state.files[state.file(path)?];
        // Windows' times have no nanoseconds.
        Ok((file.content().len(), std::time::UNIX_EPOCH + std::time::Duration::from_micros(file.changes)))
    }

    fn map(&self, path: &Path) -> io::Result<Bytes> {
        let open = self.open_file(path, Mode::Read)?;
        let mut state = self.state();
        state.maps.insert(open.owner, open.file);
        Ok(Bytes::from_owner(Map { bytes: state.files[open.file].content().to_vec(), open }))
    }

    fn shared_file_system(&self, _: &Path) -> Option<String> {
        self.state().shared_name.clone()
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state();
        if state.node(path).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let (parent, name) = state.place(path)?;
        let node = Node::Directory(state.directories.len());
        state.directories.push(Arc::default());
        state.relink(parent, None, Some((name, node)));
        Ok(())
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state();
        let directory = state.directory(path)?;
        Arc::make_mut(&mut state.directories[directory]).sync();
        Ok(())
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        let state = self.state();
        Ok(state.directories[state.directory(path)?].entries().keys().cloned().collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.state();
        let node = state.node(from)?;
        let ((source, old), (target, new)) = (state.place(from)?, state.place(to)?);
        if source == target {
            state.relink(target, Some(old), Some((new, node)));
        } else {
            state.relink(source, Some(old), None);
            state.relink(target, None, Some((new, node)));
        }
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.state();
        let file = state.file(path)?;
        if state.is_windows && state.maps.values().any(|mapped| *mapped == file) {
            return Err(ErrorKind::ResourceBusy.into());
        }
        let (directory, name) = state.place(path)?;
        state.relink(directory, Some(name), None);
        Ok(())
    }

    fn absolute(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(Path::new("/").join(path).components().collect())
    }

    fn now(&self) -> SystemTime {
        self.state().now
    }

    fn random(&self) -> u64 {
        self.state().rng.u64(..)
    }
}
