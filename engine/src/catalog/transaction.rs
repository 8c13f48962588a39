//! The store's one write transaction: payloads go to the log, and edits to the catalog.

use bergy_format::record::Head;

use super::records::Writer;
use super::{Edit, Reader};
use crate::Result;
use crate::log::LogWriter;

pub(crate) struct WriteTransaction<'a> {
    pub(super) records: Writer<'a>,
    pub log: LogWriter<'a>,
}

impl WriteTransaction<'_> {
    /// Shows the edits applied so far.
    pub fn reader(&self) -> Reader<'_> {
        self.records.reader()
    }

    /// A failure here must end the transaction, since part of the edit may have been applied.
    pub fn apply(&mut self, edit: Edit) -> Result<()> {
        self.records.apply(&edit.steps)
    }

    /// Makes the transaction commit even if it changes nothing, which settles what a dead writer left undecided.
    pub fn force_commit(&mut self) {
        self.records.changed = true;
    }

    /// Returns whether there is anything to commit.
    pub(super) fn finish(mut self) -> Result<bool> {
        let head = self.reader().head()?;
        let (tail, segments) = self.log.end();
        if (tail, segments) != (head.tail, head.segments) || self.records.changed {
            let mut edit = Edit::default();
            edit.set_head(&Head { tail, segments, ..head })?;
            self.apply(edit)?;
        }
        self.log.write()?;
        let Self { log, records } = self;
        log.sync()?;
        Ok(records.changed)
    }
}
