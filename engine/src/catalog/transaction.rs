//! The store's one write transaction, as its callers see it: payloads go to the log, and edits to the catalog.

use bergy_format::edit::Step;

use super::records::Writer;
use super::{Edit, Reader};
use crate::Result;
use crate::log::LogWriter;

pub(crate) struct WriteTransaction<'a> {
    pub(super) records: Writer<'a>,
    pub log: LogWriter<'a>,
    /// All that has been applied. It goes to the log as one edit.
    pub(super) steps: Vec<Step>,
}

impl<'a> WriteTransaction<'a> {
    pub(super) fn into_parts(self) -> (Writer<'a>, LogWriter<'a>, Vec<Step>) {
        (self.records, self.log, self.steps)
    }

    /// Shows the edits applied so far.
    pub fn reader(&self) -> Reader<'_> {
        self.records.reader()
    }

    /// A failure here must end the transaction, since part of the edit may have been applied.
    pub fn apply(&mut self, edit: Edit) -> Result<()> {
        self.records.apply(&edit.steps)?;
        self.steps.extend(edit.steps);
        Ok(())
    }
}
