//! Comparing a table with itself at another version, and cloning it.

use super::{Scope, Table};
use crate::branch::{Endpoint, diff};
use crate::expr::Predicate;
use crate::read::Parts;
use crate::transaction::{Rerun, Session, gone};
use crate::{At, Batches, Operation, Result, TransactionOptions};

impl Table {
    /// The net change, by value, from `start` to `end` or to what the handle reads. Each is a version, a tag, a time,
    /// or the name of a branch or of `main`.
    ///
    /// The rows have the columns of the end, then `_change_type`: `insert` or `delete`. With a primary key, a changed
    /// row is an `update_preimage` with its `update_postimage` next. A row that is as it was never shows.
    pub fn diff(&self, start: impl Into<At>, end: Option<At>) -> Result<Batches> {
        let versions = self.store.versions()?;
        let family = self.view()?.family_of(self.id)?;
        let start = Endpoint::at(versions.pin_on_any_line(&start.into())?, family)?;
        let end = match (end, &self.scope) {
            (Some(end), _) => Endpoint::at(versions.pin_on_any_line(&end)?, family)?,
            (None, Scope::Transaction(session)) => self.with_own_writes(session)?,
            (None, _) => Endpoint::at(self.view()?, family)?,
        };
        let (schema, rows) = diff(self.call(), self.name(), &start, &end)?;
        let held = (start.view, self.store.clone());
        let rows = rows.inspect(move |_| {
            let _held = &held;
        });
        Ok(Batches::new(schema, rows, end.view, self.call(), None))
    }

    fn with_own_writes(&self, session: &Session) -> Result<Endpoint> {
        let reading = self.reading(None)?;
        session.with(|writes| {
            writes.read(self.id, &Predicate::everything());
            Ok(())
        })?;
        let rows = reading.parts()?.iter().flat_map(Parts::iter).cloned().collect();
        Ok(Endpoint { view: reading.view, schema: Some(reading.schema), rows })
    }

    /// Creates a table with this one's definition and rows, as the handle reads them or as they were at `at`.
    /// It copies no data file. From then on the two are independent.
    pub fn clone_as(&self, name: &str, at: Option<At>) -> Result<Self> {
        let source = match (&at, &self.scope) {
            (Some(at), _) => Some(self.store.versions()?.pin_to_read(at)?),
            (None, Scope::Snapshot(view)) => Some(view.clone()),
            (None, _) => None,
        };
        let family = self.view()?.family_of(self.id)?;
        let create = |session: &Session| {
            session.committer.check_writable()?;
            session.with(|writes| {
                writes.atomically(|writes| match &source {
                    Some(view) => {
                        let table = view.member_of(family)?.ok_or_else(|| gone(self.name()))?;
                        writes.clone_version(view, table, name, Operation::Clone)
                    }
                    None => writes.clone_table(self.id, self.name(), name),
                })
            })
        };
        if let Scope::Transaction(session) = &self.scope {
            return Ok(Self::new(&self.store, create(session)?, name.to_owned(), self.scope.clone()));
        }
        let store = self.store.with_call(|call| call.commit_key = None);
        if self.store.committer()?.first_commit(self.call())?.is_some() {
            return store.table(name);
        }
        // It is a copy of one version, so a write to the source meanwhile is no conflict.
        let options = TransactionOptions::new().isolation(crate::Isolation::Snapshot);
        let (id, published) = self.store.run(&options, Rerun::AsAsked, |session| create(session))?;
        match published.new_tables.get(&id) {
            Some(id) => Ok(Self::new(&store, *id, name.to_owned(), Scope::Newest)),
            None => store.table(name),
        }
    }
}
