//! A walk over every record that says which are still needed, and checks that none of those is missing.
//! Vacuum, verify and backup all rest on it, so none acts on a catalog that has lost a record.

use std::collections::{BTreeMap, BTreeSet};

use bergy_format::keys::{self, TableKey};
use bergy_format::record::{
    Definition, Entry, EntryBody, EntryDigest, Expirations, KeyedCommit, Operation, TableList, TableName,
    TableRecord, TableVersions, VersionRecord,
};
use bergy_format::{BranchId, DefinitionId, TableId, Version};

use super::RecordId;
use super::records::{Order, Reader};
use crate::Result;

pub(crate) struct Item<'a> {
    pub(super) key: &'a [u8],
    pub(super) stored: &'a [u8],
    pub is_needed: bool,
    pub content: Content<'a>,
}

impl Item<'_> {
    pub fn id(&self) -> RecordId {
        RecordId(self.key.to_vec())
    }

    /// What it takes in the catalog.
    pub fn bytes(&self) -> u64 {
        (self.key.len() + self.stored.len()) as u64
    }
}

pub(crate) enum Content<'a> {
    /// An entry of a table, with the version that retired it.
    Entry {
        table: TableId,
        until: Version,
        entry: &'a Entry,
    },
    CommitKey(KeyedCommit),
    Other,
}

/// The newest name of every table that a needed version has. That of a branch's table ends in `@` and the branch.
pub(crate) type Names = BTreeMap<TableId, String>;

/// Says whether the record with this key and these bytes is needed.
type Judge<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<bool>;

/// What one table's records add up to.
#[derive(Default)]
struct Ledger {
    /// The change in its entries at each version.
    changes: BTreeMap<Version, EntryDigest>,
    /// What the states of unexpired versions say they should have.
    claims: Vec<(Version, EntryDigest)>,
    is_needed: bool,
}

/// A record is needed if a version outside `removable` has it.
pub(crate) fn walk(
    reader: Reader<'_>,
    removable: &Expirations,
    visit: &mut dyn FnMut(Item<'_>) -> Result<()>,
) -> Result<Names> {
    let head = reader.head()?;
    let Expirations { store: expired, tables: expired_by_table } = reader.expirations()?;
    let Expirations { store: removable, tables: removable_by_table } = removable;
    let mut each = |range, judge: Judge<'_>| {
        reader.scan(range, Order::Ascending, |key, stored| {
            let is_needed = judge(key, stored)?;
            let content = match key.first() {
                Some(&keys::COMMIT_KEY) => Content::CommitKey(reader.decode(key, stored)?),
                _ => Content::Other,
            };
            visit(Item { key, stored, is_needed, content }).map(|()| true)
        })
    };
    reader.retention().and(reader.tags())?;
    let branches = BTreeMap::from_iter(reader.branches()?);
    for range in [Vec::new()..vec![keys::TABLE_LIST], keys::all(keys::HEAD[0])] {
        each(range, &mut |key, stored| reader.check(key, stored).map(|_| true))?;
    }

    let malformed = || reader.corrupt("a key is malformed");
    let (mut directories, mut unexpired) = (BTreeMap::from([(head.directory, true)]), 0);
    each(keys::all(keys::VERSION), &mut |key, stored| {
        let (version, record) =
            (keys::version_in(key).ok_or_else(malformed)?, reader.decode::<VersionRecord>(key, stored)?);
        unexpired += u64::from(!expired.contains(version));
        if !removable.contains(version) {
            *directories.entry(record.directory).or_default() |= !expired.contains(version);
        }
        Ok(!removable.contains(version))
    })?;
    if unexpired != head.version.0.saturating_sub(expired.count()) {
        return Err(reader.corrupt("a version is missing"));
    }

    let (mut names, mut required) = (Names::new(), BTreeSet::new());
    each(keys::all(keys::TABLE_LIST), &mut |key, stored| {
        let directory: TableList = reader.decode(key, stored)?;
        let is_required = directories.remove(&keys::version_in(key).ok_or_else(malformed)?);
        required.extend(directory.values().filter(|_| is_required == Some(true)).copied());
        names.extend(directory.into_iter().map(|(name, table)| (table, name)));
        Ok(is_required.is_some())
    })?;
    for (directory, is_required) in directories {
        if is_required && !reader.has_name_records(directory)? {
            return Err(reader.corrupt("a list of tables is missing"));
        }
    }
    each(keys::all(keys::NAME), &mut |key, stored| {
        let TableName { from, name, branch } = reader.decode(key, stored)?;
        let (table, until) = keys::parse_name(key).ok_or_else(malformed)?;
        required.extend(expired.spares(from, until).then_some(table));
        let name = match branches.get(&branch) {
            _ if branch == BranchId::MAIN => name,
            Some(open) => format!("{name}@{}", open.name),
            None => format!("{name}@branch_{branch}"),
        };
        names.insert(table, name);
        Ok(removable.spares(from, until))
    })?;

    let Needs { mut definitions, tables } =
        walk_tables(reader, removable_by_table, &expired_by_table, &mut required, visit)?;
    for kind in [keys::PROPERTIES, keys::CURSOR] {
        reader.scan(keys::all(kind), Order::Ascending, |key, stored| {
            reader.check(key, stored)?;
            let is_needed = tables.contains(&keys::table_in(key).ok_or_else(malformed)?);
            visit(Item { key, stored, is_needed, content: Content::Other }).map(|()| true)
        })?;
    }
    reader.scan(keys::all(keys::DEFINITION), Order::Ascending, |key, stored| {
        reader.decode::<Definition>(key, stored)?;
        visit(Item { key, stored, is_needed: definitions.remove(key).is_some(), content: Content::Other })
            .map(|()| true)
    })?;
    if !required.is_empty() || definitions.values().any(|is_required| *is_required) {
        return Err(reader.corrupt("a table or a definition is missing"));
    }
    Ok(names)
}

/// What the needed states and entries need in their turn.
struct Needs {
    /// The keys of definitions, each with whether an unexpired version needs it.
    definitions: BTreeMap<Vec<u8>, bool>,
    tables: BTreeSet<TableId>,
}

fn walk_tables(
    reader: Reader<'_>,
    removable: &TableVersions,
    expired: &TableVersions,
    required: &mut BTreeSet<TableId>,
    visit: &mut dyn FnMut(Item<'_>) -> Result<()>,
) -> Result<Needs> {
    let mut ledgers: BTreeMap<TableId, Ledger> = BTreeMap::new();
    let mut definitions: BTreeMap<(TableId, DefinitionId), bool> = BTreeMap::new();
    reader.scan(keys::all(keys::TABLE), Order::Ascending, |key, stored| {
        let place = reader.table_key(key)?;
        let (ledger, until) = (ledgers.entry(place.table).or_default(), place.until);
        let removable = removable.of(place.table);
        let expired = expired.of(place.table);
        let mut uses =
            |id, from| *definitions.entry((place.table, id)).or_default() |= expired.spares(from, until);
        if place.entry == TableKey::STATE {
            let record: TableRecord = reader.decode(key, stored)?;
            // A dropped table's last state only holds its counters, in case it is restored.
            let is_last_trace =
                record.operation == Operation::Drop && !ledger.is_needed && !required.contains(&place.table);
            let is_needed = removable.spares(record.from, until) && !is_last_trace;
            ledger.is_needed |= is_needed;
            if is_needed {
                uses(record.definition, record.from);
            }
            ledger.claims.extend(expired.spares(record.from, until).then_some((record.from, record.entries)));
            if until == Version::LIVE {
                required.remove(&place.table);
            }
            return visit(Item { key, stored, is_needed, content: Content::Other }).map(|()| true);
        }
        let entry: Entry = reader.decode(key, stored)?;
        let is_needed = removable.spares(entry.from, until);
        if let (EntryBody::Piece(_, info), true) = (&entry.body, is_needed) {
            uses(info.definition.stored(), entry.from);
        }
        ledger.changes.entry(entry.from).or_default().add(EntryDigest::of(place.entry));
        ledger.changes.entry(until).or_default().remove(EntryDigest::of(place.entry));
        visit(Item {
            key,
            stored,
            is_needed,
            content: Content::Entry { table: place.table, until, entry: &entry },
        })
        .map(|()| true)
    })?;
    let tables = ledgers.iter().filter(|(_, ledger)| ledger.is_needed).map(|(table, _)| *table).collect();
    for ledger in ledgers.into_values() {
        let (mut tally, mut changes) = (EntryDigest::default(), ledger.changes.into_iter().peekable());
        for (version, claim) in ledger.claims {
            while let Some((_, change)) = changes.next_if(|(at, _)| *at <= version) {
                tally.add(change);
            }
            if tally != claim {
                return Err(
                    reader.corrupt(format!("a table's list of pieces at version {version} fails its digest"))
                );
            }
        }
    }
    let definitions = definitions
        .into_iter()
        .map(|((table, id), is_required)| (keys::definition(table, id), is_required))
        .collect();
    Ok(Needs { definitions, tables })
}
