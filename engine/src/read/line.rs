//! Main and its branches. They take their versions from one sequence, and each has its own line of them.

use std::sync::Arc;

use bergy_format::record::{BranchRecord, Counters, Head, KeyedCommit, TableRecord};
use bergy_format::{BranchId, TableId, Version};

use super::resolve::{expired_error, version_named};
use super::{At, Hold, PinnedVersion, Versions};
use crate::catalog::Reader;
use crate::error::excerpt;
use crate::{Error, ErrorKind, Result};

/// What main is called where a branch may be named.
pub(crate) const MAIN: &str = "main";

/// Main, or a branch that may have ended since it was found.
#[derive(Clone, Debug)]
pub(crate) struct Branch {
    pub id: BranchId,
    pub name: Arc<str>,
}

/// Where main or a branch stands.
#[derive(Clone, Copy)]
pub(crate) struct Line {
    /// Zero for main.
    pub fork: Version,
    /// Main had the rows of the fork from this version on.
    same_since: Version,
    pub newest: Version,
    /// The newest version that is not maintenance.
    pub last_write: Version,
}

impl Branch {
    pub fn main() -> Self {
        Self { id: BranchId::MAIN, name: MAIN.into() }
    }

    /// Main, or an open branch.
    pub fn with_id(reader: Reader<'_>, id: BranchId) -> Result<Option<Self>> {
        if id == BranchId::MAIN {
            return Ok(Some(Self::main()));
        }
        Ok(reader.branch(id)?.map(|record| Self { id, name: record.name.into() }))
    }

    /// An open branch.
    pub fn named(reader: Reader<'_>, name: &str) -> Result<Option<Self>> {
        let found = reader.branches()?.into_iter().find(|(_, record)| record.name == name);
        Ok(found.map(|(id, _)| Self { id, name: name.into() }))
    }

    pub fn is_main(&self) -> bool {
        self.id == BranchId::MAIN
    }

    pub fn check_is_main(&self, action: &str) -> Result<()> {
        if self.is_main() {
            return Ok(());
        }
        Err(Error::invalid(format!("cannot {action} on the branch {:?}. Do that on main", self.name)))
    }

    /// Fails for a branch that has ended.
    pub fn line(&self, reader: Reader<'_>, head: &Head) -> Result<Line> {
        if self.is_main() {
            return Ok(Line {
                fork: Version(0),
                same_since: Version(0),
                newest: head.newest_on_main(),
                last_write: head.last_write,
            });
        }
        let BranchRecord { fork, same_since, newest, last_write, .. } = reader.branch(self.id)?.ok_or_else(|| {
            Error::not_found(format!(
                "the branch {:?} has been merged or dropped. Nothing was written. Use main, or create a new branch",
                self.name
            ))
        })?;
        Ok(Line { fork, same_since, newest, last_write })
    }

    /// A branch knows its own commit keys, and those that main had used by the fork.
    pub fn keyed_commit(&self, reader: Reader<'_>, key: &str) -> Result<Option<KeyedCommit>> {
        let on_main = reader.keyed_commit(key)?;
        if self.is_main() {
            return Ok(on_main);
        }
        let fork = self.line(reader, &reader.head()?)?.fork;
        Ok(reader.keyed_commit_on(self.id, key)?.or(on_main.filter(|first| first.version <= fork)))
    }

    /// The version at which to read this line as `at` had it, if that is retained.
    ///
    /// Another line's version shows this one as it was then. A branch at its fork is as its first version has it.
    pub fn resolve(&self, reader: Reader<'_>, head: &Head, at: Option<&At>) -> Result<Version> {
        let line = self.line(reader, head)?;
        let Some(at) = at else { return Ok(line.newest) };
        let first = self.id.first_version();
        let version = match version_named(reader, head, at)? {
            version if version >= first || version == Version(0) => version.min(line.newest),
            version if (line.same_since..=line.fork).contains(&version) => first,
            version => {
                return Err(Error::not_found(format!(
                    "the branch {:?} did not exist at version {version}. Use version {first} or a later one, or use main",
                    self.name
                )));
            }
        };
        match version < line.newest && reader.expired()?.contains(version) {
            true => Err(expired_error(format!("version {version}"))),
            false => Ok(version),
        }
    }
}

impl Versions {
    pub fn line(&self) -> Result<Line> {
        self.catalog.read(|reader| self.branch.line(reader, &reader.head()?))
    }

    pub fn find_branch(&self, name: &str) -> Result<Branch> {
        self.catalog.read(|reader| {
            if let Some(branch) = Branch::named(reader, name)? {
                return Ok(branch);
            }
            let names: Vec<_> = reader.branches()?.into_iter().map(|(_, record)| record.name).collect();
            let known = match names.is_empty() {
                true => "There are no branches".to_owned(),
                false => format!("The branches are: {}", excerpt(&names.join(", "))),
            };
            Err(Error::not_found(format!("there is no branch {:?}. {known}", excerpt(name))))
        })
    }

    /// The retained commit of this line that `at` names.
    pub fn find_commit(&self, reader: Reader<'_>, at: &At) -> Result<Version> {
        let head = reader.head()?;
        let version = match at {
            At::Time(_) => self.branch.resolve(reader, &head, Some(at))?,
            _ => version_named(reader, &head, at)?,
        };
        if reader.expired()?.contains(version) {
            return Err(expired_error(format!("version {version}")));
        }
        if version == Version(0) || reader.version(version)?.branch != self.branch.id {
            let name = &self.branch.name;
            return Err(Error::invalid(format!(
                "version {version} is not a commit of {name:?}. Use one that its history lists"
            )));
        }
        Ok(version)
    }

    /// Pins `at` for a read. On a branch, a version from before the fork is main's.
    pub fn pin_to_read(self: &Arc<Self>, at: &At) -> Result<Arc<PinnedVersion>> {
        let is_before_fork = |reader: Reader<'_>| {
            let head = reader.head()?;
            Ok(version_named(reader, &head, at)? < self.branch.line(reader, &head)?.same_since)
        };
        match !self.branch.is_main() && self.catalog.read(is_before_fork)? {
            true => self.on_branch(Branch::main()).pin(Some(at), Hold::Version),
            false => self.pin(Some(at), Hold::Version),
        }
    }

    /// Pins one end of a diff. That may be the name of a branch or of main, or a version that either has made.
    pub fn pin_on_any_line(self: &Arc<Self>, at: &At) -> Result<Arc<PinnedVersion>> {
        let (branch, is_newest) = self.catalog.read(|reader| {
            // A tag may be called main too. The line wins, since it is the default end of a diff.
            if let At::Tag(name) = at
                && (name == MAIN || reader.tag(name)?.is_none())
            {
                let branch = if name == MAIN { Some(Branch::main()) } else { Branch::named(reader, name)? };
                let missing = || Error::not_found(format!("there is no tag or branch {:?}", excerpt(name)));
                return Ok((Some(branch.ok_or_else(missing)?), true));
            }
            if matches!(at, At::Time(_)) {
                return Ok((None, false));
            }
            let version = version_named(reader, &reader.head()?, at)?;
            let Some(record) = reader.version_if_kept(version)? else { return Ok((None, false)) };
            let ended = || {
                Error::not_found(format!("version {version} is of a branch that has been merged or dropped"))
            };
            Ok((Some(Branch::with_id(reader, record.branch)?.ok_or_else(ended)?), false))
        })?;
        match branch {
            Some(branch) => self.on_branch(branch).pin((!is_newest).then_some(at), Hold::Version),
            None => self.pin_to_read(at),
        }
    }

    /// The tables of main and of every branch.
    pub fn all_tables(&self) -> Result<Vec<TableId>> {
        let names = self.catalog.read(|reader| reader.table_names(reader.head()?.directory))?;
        Ok(names.into_iter().map(|(table, _)| table).collect())
    }

    /// Pins the newest version of whichever line has this table, unless the table is gone.
    pub fn pin_table(self: &Arc<Self>, table: TableId, hold: Hold) -> Result<Option<Arc<PinnedVersion>>> {
        let branch = self.catalog.read(|reader| {
            let head = reader.head()?;
            if head.branches == 0 {
                return Ok(Some(Branch::main()));
            }
            reader
                .table_name(table, head.directory)?
                .map_or(Ok(None), |name| Branch::with_id(reader, name.branch))
        })?;
        match branch.map(|branch| self.on_branch(branch).pin(None, hold)).transpose() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            pinned => Ok(pinned?.filter(|view| view.name_of(table).is_some())),
        }
    }
}

impl PinnedVersion {
    /// A family is a table of main with its clones on branches, and has that table's id.
    pub fn family_of(&self, table: TableId) -> Result<TableId> {
        if self.versions.branch.is_main() || self.name_of(table).is_none() {
            return Ok(table);
        }
        Ok(self.table(table)?.0.origin.unwrap_or(table))
    }

    /// This version's table of a family.
    pub fn member_of(&self, family: TableId) -> Result<Option<TableId>> {
        if self.name_of(family).is_some() {
            return Ok(Some(family));
        }
        for table in self.directory.ids() {
            if self.family_of(table)? == family {
                return Ok(Some(table));
            }
        }
        Ok(None)
    }

    /// The ids that a new definition of this table must not use, on whichever line they were given out.
    pub fn counters(&self, table: TableId, record: &TableRecord) -> Result<Counters> {
        if !self.has_branches {
            return Ok(record.counters);
        }
        let family = record.origin.unwrap_or(table);
        let shared = self.versions.catalog.read(|reader| reader.shared_ids(&reader.head()?, family))?;
        Ok(record.counters.union(shared.unwrap_or_default().counters))
    }
}
