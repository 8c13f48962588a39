//! A directory, whose entries are durable only once it is synced.

use std::collections::BTreeMap;
use std::ffi::OsString;

use fastrand::Rng;

use super::Loss;

#[derive(Clone, Copy)]
pub(super) enum Node {
    File(usize),
    Directory(usize),
}

type Entries = BTreeMap<OsString, Node>;

/// One atomic step: a creation, a removal, or both for a rename.
#[derive(Clone)]
pub(super) struct Relink {
    pub remove: Option<OsString>,
    pub add: Option<(OsString, Node)>,
}

impl Relink {
    fn apply(&self, entries: &mut Entries) {
        if let Some(name) = &self.remove {
            entries.remove(name);
        }
        entries.extend(self.add.clone());
    }
}

#[derive(Clone, Default)]
pub(super) struct Directory {
    seen: Entries,
    durable: Entries,
    unsynced: Vec<Relink>,
}

impl Directory {
    pub fn entries(&self) -> &Entries {
        &self.seen
    }

    pub fn relink(&mut self, step: Relink) {
        step.apply(&mut self.seen);
        self.unsynced.push(step);
    }

    pub fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|step| step.apply(&mut self.durable));
    }

    pub fn after_power_cut(&self, loss: Loss, rng: &mut Rng) -> Directory {
        let mut entries = self.durable.clone();
        let share = loss.share_kept(rng);
        self.unsynced.iter().filter(|_| rng.f32() < share).for_each(|step| step.apply(&mut entries));
        Directory { seen: entries.clone(), durable: entries, unsynced: Vec::new() }
    }
}
