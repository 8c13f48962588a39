//! A file as programs see it, as the medium holds it, and the changes between the two.

use std::sync::Arc;

use fastrand::Rng;

use super::Loss;
use super::content::Content;

const SECTOR: u64 = 512;

#[derive(Clone)]
enum Change {
    Write(u64, Arc<[u8]>),
    SetLen(u64),
}

#[derive(Clone, Default)]
pub(super) struct File {
    seen: Content,
    durable: Content,
    unsynced: Vec<Change>,
    /// Stands for the time of the last change.
    pub changes: u64,
}

impl File {
    pub fn content(&self) -> &Content {
        &self.seen
    }

    pub fn write(&mut self, offset: u64, data: &[u8]) {
        self.changes += 1;
        self.seen.write(offset, data);
        self.unsynced.push(Change::Write(offset, data.into()));
    }

    pub fn set_len(&mut self, len: u64) {
        self.changes += 1;
        self.seen.set_len(len);
        self.unsynced.push(Change::SetLen(len));
    }

    /// Only what changed since the last attempt is written back, so what a failed sync lost stays lost.
    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            match change {
                Change::Write(offset, data) => self.durable.adopt(&self.seen, offset, data.len()),
                Change::SetLen(len) => self.durable.set_len(len),
            }
        }
        self.durable.set_len(self.seen.len());
    }

    pub fn fail_sync(&mut self, loss: Loss, rng: &mut Rng) {
        self.durable = self.survivor(loss, rng);
        self.durable.set_len(self.seen.len());
        self.unsynced.clear();
    }

    pub fn after_power_cut(&self, loss: Loss, rng: &mut Rng) -> File {
        let content = self.survivor(loss, rng);
        File { seen: content.clone(), durable: content, unsynced: Vec::new(), changes: 0 }
    }

    fn survivor(&self, loss: Loss, rng: &mut Rng) -> Content {
        let mut content = self.durable.clone();
        let (share, mut set_len) = (loss.share_kept(rng), content.len());
        for change in &self.unsynced {
            let kept = rng.f32() < share;
            match change {
                Change::SetLen(len) if kept => {
                    content.set_len(*len);
                    set_len = *len;
                }
                Change::Write(offset, data) if kept => content.write(*offset, data),
                Change::Write(offset, data) if share > 0.0 => tear(&mut content, *offset, data, rng),
                _ => {}
            }
        }
        // Setting the length is atomic, but the length can lag behind writes that made it grow.
        if 0.0 < share && share < 1.0 && content.len() > set_len && rng.u8(..4) == 0 {
            content.set_len(rng.u64(set_len..content.len()));
        }
        content
    }
}

/// Applies part of a write. Only single bytes are atomic, and no byte outside the write changes.
fn tear(content: &mut Content, offset: u64, data: &[u8], rng: &mut Rng) {
    let end = offset + data.len() as u64;
    let split = rng.usize(..=data.len());
    match rng.u8(..6) {
        0 => content.write(offset, &data[..split]),
        1 => content.write(offset + split as u64, &data[split..]),
        2 => {
            for sector in (offset / SECTOR..end.div_ceil(SECTOR)).filter(|_| rng.bool()) {
                let (from, to) = ((sector * SECTOR).max(offset), ((sector + 1) * SECTOR).min(end));
                content.write(from, &data[(from - offset) as usize..(to - offset) as usize]);
            }
        }
        3 => content.set_len(content.len().max(end)),
        _ => {}
    }
}
