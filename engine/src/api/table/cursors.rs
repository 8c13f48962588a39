//! Cursors: names for how far a reader has come in a table's changes.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::RangeInclusive;
use std::sync::Arc;

use bergy_format::{Version, record};

use super::{Feed, Scope, Table};
use crate::commit::{Claim, CursorUse, cursor_conflict};
use crate::error::excerpt;
use crate::read::{Resumption, cursor_at, resume};
use crate::schema::check_name;
use crate::transaction::{Session, gone};
use crate::{Error, ErrorKind, Result};

/// A stored name for a version of one table, which keeps every later change of that table readable.
///
/// One that comes from a transaction's table moves when the transaction commits, and the commit conflicts if anybody
/// else has moved it. So changes that are written to another table in the same transaction arrive exactly once.
///
/// ```
/// # #[derive(serde::Serialize, serde::Deserialize)] struct Reading { value: f64 }
/// # let dir = tempfile::tempdir()?;
/// # let store = bergy::Store::open(dir.path())?;
/// # let readings = store.create_table(bergy::TableDef::of::<Reading>("readings")?)?;
/// let uplink = readings.cursor("uplink")?;
/// readings.append_rows(&[Reading { value: 20.5 }])?;
///
/// let end = store.version()?;
/// for change in uplink.changes().until(end).filter("_change_type = 'insert'").iter::<Reading>()? {
///     assert_eq!(change?.row.value, 20.5);
/// }
/// uplink.advance(end)?;
/// assert!(uplink.changes().rows::<Reading>()?.is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cursor {
    table: Table,
    name: Arc<str>,
}

impl Table {
    /// The cursor of this name. If there is none, it is made at the version that the handle reads.
    pub fn cursor(&self, name: &str) -> Result<Cursor> {
        check_name("cursor", name)?;
        self.reading(None)?;
        let cursor = Cursor { table: self.clone(), name: name.into() };
        if cursor.find()?.is_none() {
            cursor.change(|version, newest| Ok(version.or(Some(newest))))?;
        }
        Ok(cursor)
    }

    /// Its cursors and their versions, sorted by name.
    pub fn cursors(&self) -> Result<Vec<(String, Version)>> {
        let stored = self.reading(None)?.view.versions.catalog.read(|reader| reader.cursors(self.id))?;
        let mut all: BTreeMap<_, _> =
            stored.into_iter().map(|(name, cursor)| (name, Some(cursor.version))).collect();
        if let Scope::Transaction(session) = &self.scope {
            session.with(|writes| {
                let own = writes.bookkeeping.cursors.iter().filter(|((table, _), _)| *table == self.id);
                all.extend(own.map(|((_, name), used)| (name.clone(), used.after)));
                Ok(())
            })?;
        }
        Ok(all.into_iter().filter_map(|(name, version)| Some((name, version?))).collect())
    }
}

impl Cursor {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The last version whose changes it has passed.
    pub fn version(&self) -> Result<Version> {
        self.find()?.ok_or_else(|| self.missing())
    }

    /// The changes after its version, as that is when the feed is run. Reading them does not move it.
    pub fn changes(&self) -> Feed {
        Feed::from_cursor(&self.table, self)
    }

    /// Moves it forward to `version`, and lets go of the changes up to there. It makes no version of its own.
    pub fn advance(&self, version: Version) -> Result<()> {
        let name = &self.name;
        self.change(|old, newest| match old.ok_or_else(|| self.missing())? {
            old if version < old => Err(Error::invalid(format!(
                "the cursor {name:?} is at version {old}, and cannot go back to {version}. To read earlier changes, \
                 ask the table for them"
            ))),
            _ if version > newest => Err(Error::invalid(format!(
                "the cursor {name:?} cannot advance to version {version}: the newest is {newest}"
            ))),
            _ => Ok(Some(version)),
        })
    }

    /// Removes it, so that what it holds can expire.
    pub fn delete(&self) -> Result<()> {
        self.change(|old, _| old.map(|_| None).ok_or_else(|| self.missing()))
    }

    /// The versions whose changes the size cap has taken from it. Reads fail until it advances to the last of them.
    pub fn missed(&self) -> Result<Option<RangeInclusive<Version>>> {
        Ok(match self.resumption()? {
            Resumption::At(_) => None,
            Resumption::Missed(versions) => Some(versions),
        })
    }

    /// The version at which a feed of its changes starts.
    pub(super) fn start(&self) -> Result<Version> {
        match self.resumption()? {
            Resumption::At(version) => Ok(version),
            Resumption::Missed(versions) => {
                let (first, last) = versions.into_inner();
                let message = format!(
                    "the cursor {:?} has missed versions {first} to {last} of table {:?}, which were given up for the \
                     size cap or while the table was dropped. Advance it to {last} to go on without them",
                    self.name,
                    self.table.name()
                );
                Err(Error::new(ErrorKind::Expired, message))
            }
        }
    }

    fn resumption(&self) -> Result<Resumption> {
        let version = self.version()?;
        let table = self.table.id;
        self.table.store.versions()?.catalog.read(|reader| {
            if !reader.has_table(table)? {
                return Err(gone(self.table.name()));
            }
            let cursor = match reader.cursor(table, &self.name)? {
                Some(stored) if stored.version == version => stored,
                // A transaction has moved it.
                stored => cursor_at(reader, table, stored, version)?,
            };
            resume(reader, table, cursor)
        })
    }

    fn missing(&self) -> Error {
        Error::not_found(format!("table {:?} has no cursor {:?}", self.table.name(), excerpt(&self.name)))
    }

    fn stored(&self) -> Result<Option<record::Cursor>> {
        self.table.store.versions()?.catalog.read(|reader| reader.cursor(self.table.id, &self.name))
    }

    fn find(&self) -> Result<Option<Version>> {
        match &self.table.scope {
            Scope::Transaction(session) => self.in_transaction(session, |used| Ok(used.after)),
            _ => Ok(self.stored()?.map(|cursor| cursor.version)),
        }
    }

    /// Cursors have no history, so a transaction sees each as it was at its first use.
    fn in_transaction<T>(
        &self,
        session: &Session,
        work: impl FnOnce(&mut CursorUse) -> Result<T>,
    ) -> Result<T> {
        let table_name = self.table.name();
        session.with(|writes| {
            match writes.bookkeeping.cursors.entry((self.table.id, self.name.to_string())) {
                Entry::Occupied(used) => work(used.into_mut()),
                Entry::Vacant(unused) => match self.stored()?.map(|cursor| cursor.version) {
                    Some(ahead) if ahead > session.base => {
                        Err(cursor_conflict(table_name, &self.name, ahead))
                    }
                    before => work(unused.insert(CursorUse {
                        table_name: table_name.to_owned(),
                        before,
                        after: before,
                    })),
                },
            }
        })
    }

    /// `decide` gets its version and the newest that it may come to. No version means that it does not exist.
    fn change(&self, decide: impl Fn(Option<Version>, Version) -> Result<Option<Version>>) -> Result<()> {
        let committer = self.table.store.committer()?;
        let table = self.table.id;
        committer.check_writable()?;
        match &self.table.scope {
            Scope::Newest => committer.edit(self.table.call(), Claim::Drop, |reader, edit| {
                if !reader.has_table(table)? {
                    return Err(gone(self.table.name()));
                }
                let old = reader.cursor(table, &self.name)?;
                let newest = committer.versions.branch.line(reader, &reader.head()?)?.newest;
                match decide(old.map(|old| old.version), newest)? {
                    Some(version) if old.is_some_and(|old| old.version == version) => {}
                    Some(version) => {
                        edit.set_cursor(table, &self.name, &cursor_at(reader, table, old, version)?)?
                    }
                    None => edit.remove_cursor(table, &self.name),
                }
                Ok(())
            }),
            Scope::Transaction(session) => self.in_transaction(session, |used| {
                used.after = decide(used.after, session.base)?;
                Ok(())
            }),
            Scope::Snapshot(_) => {
                Err(Error::invalid("a snapshot cannot make or move a cursor. Get the table from the store"))
            }
        }
    }
}
