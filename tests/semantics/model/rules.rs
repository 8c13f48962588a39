//! The conflict rules, restated over the model.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::plan::{Action, P, Rule};
use super::world::{Answer, Row, Serial, State, Statement, Table, find, only_in};

/// Whether something happened. Work that a transaction undid itself may or may not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    Arguably,
    Yes,
}

fn truth(attempted: bool, lasting: bool) -> Truth {
    match (attempted, lasting) {
        (false, _) => Truth::No,
        (true, false) => Truth::Arguably,
        (true, true) => Truth::Yes,
    }
}

/// A transaction, open or committed. For a committed one, `before` is the version below its own.
#[derive(Default)]
pub struct Work {
    pub base: usize,
    pub serializable: bool,
    pub maintains: Option<Serial>,
    pub statements: Vec<(Statement, Answer)>,
    /// Keys that a failed statement would have doubled. The engine stops at one, so each is arguably a read.
    pub refused_keys: Vec<(Serial, Option<i64>)>,
    pub before: State,
    pub after: State,
}

/// An assumption that a commit since the base made false.
#[derive(Debug)]
pub struct Breach {
    pub assumption: &'static str,
    pub table: Serial,
    pub version: usize,
    pub truth: Truth,
}

impl Work {
    pub fn tables(&self) -> BTreeSet<Serial> {
        let refused = self.refused_keys.iter().map(|(table, _)| *table);
        self.statements
            .iter()
            .map(|(statement, _)| statement.table)
            .chain(refused)
            .chain(self.maintains)
            .collect()
    }

    fn on(&self, table: Serial) -> impl Iterator<Item = &Statement> {
        self.statements.iter().map(|(statement, _)| statement).filter(move |it| it.table == table)
    }

    fn did(&self, table: Serial, kind: impl Fn(&Action) -> bool) -> bool {
        self.on(table).any(|statement| kind(&statement.action))
    }

    fn changes(&self, table: Serial) -> bool {
        self.before.get(&table) != self.after.get(&table)
    }

    fn drops(&self, table: Serial) -> bool {
        self.before.contains_key(&table) && !self.after.contains_key(&table)
    }

    fn restores(&self, table: Serial) -> Truth {
        let undid_own_work = self.on(table).count() > 1;
        truth(self.did(table, |it| matches!(it, Action::Restore(_))), self.changes(table) && !undid_own_work)
    }

    fn alters(&self, table: Serial) -> Truth {
        let shape = |state: &State| state.get(&table).map(|table| table.shape.clone());
        truth(self.did(table, is_alteration), shape(&self.before) != shape(&self.after) && !self.drops(table))
    }

    /// Whether it may count as a change though it leaves every table as it was.
    pub fn meddles(&self) -> bool {
        self.tables().into_iter().any(|table| self.alters(table).max(self.restores(table)) > Truth::No)
    }

    fn does_more_than_delete(&self) -> Truth {
        let more = |(it, _): &(Statement, Answer)| !matches!(it.action, Action::Read(_) | Action::Delete(_));
        let adds = self.after.keys().any(|table| !only_in(&self.after, &self.before, *table).is_empty());
        truth(self.statements.iter().any(more), adds || !self.statements.iter().any(|it| !more(it)))
    }

    fn takes_name(&self, name: &str) -> bool {
        find(&self.after, name).is_some_and(|table| find(&self.before, name) != Some(table))
    }

    /// Its row in the conflict matrix, if it does one kind of thing to the table.
    pub fn kind(&self, table: Serial) -> Option<&'static str> {
        if self.maintains == Some(table) {
            return Some("maintenance");
        }
        let writes = self.on(table).filter(|it| !matches!(it.action, Action::Read(_)));
        let mut kinds = writes.map(|statement| match statement.action {
            Action::Append(_) => Some("append"),
            Action::Overwrite(..) | Action::OverwritePartitions(_) => Some("overwrite"),
            Action::Delete(_) => Some("delete"),
            Action::Update(..) => Some("update"),
            Action::Upsert(_) | Action::Merge(_) => Some("upsert"),
            _ => None,
        });
        let first = kinds.next()?;
        first.filter(|_| self.changes(table) && kinds.all(|kind| kind == first))
    }

    /// The state that committing on top of `head` gives.
    pub fn publish(&self, head: &State) -> State {
        let mut state = head.clone();
        for id in self.tables().into_iter().filter(|id| self.changes(*id)) {
            match (self.before.get(&id), self.after.get(&id), state.get_mut(&id)) {
                (Some(before), Some(after), Some(table)) => {
                    table
                        .rows
                        .retain(|row, _| after.rows.contains_key(row) || !before.rows.contains_key(row));
                    table.rows.extend(only_in(&self.after, &self.before, id));
                    if before.shape != after.shape {
                        table.shape = after.shape.clone();
                    }
                }
                (_, Some(after), _) => drop(state.insert(id, after.clone())),
                (_, None, _) => drop(state.remove(&id)),
            }
        }
        state
    }

    /// Every assumption of this transaction that the versions since its base have broken.
    pub fn breaches(&self, history: &[Work]) -> Vec<Breach> {
        let head = &history[history.len() - 1].after;
        let mut breaches = Vec::new();
        for (version, other) in history.iter().enumerate().skip(self.base + 1) {
            for table in self.tables() {
                let mut found = self.broken_by(other, table);
                if let Some(name) = self.after.get(&table).map(|it| it.shape.name) {
                    let still_taken =
                        find(head, name).is_some_and(|holder| holder != table && !self.changes(holder));
                    found.push((
                        "NameFree",
                        truth(self.takes_name(name) && other.takes_name(name), still_taken),
                    ));
                }
                let found = found.into_iter().filter(|(_, truth)| *truth > Truth::No);
                breaches.extend(found.map(|(assumption, truth)| Breach {
                    assumption,
                    table,
                    version,
                    truth,
                }));
            }
        }
        breaches
    }

    fn broken_by(&self, other: &Work, table: Serial) -> Vec<(&'static str, Truth)> {
        let (added, removed) =
            (only_in(&other.after, &other.before, table), only_in(&other.before, &other.after, table));
        let reset = truth(other.drops(table), true).max(other.restores(table));
        if self.maintains.is_some() {
            let emptied = other.maintains == Some(table) || self.may_have_lost_a_piece(other, table);
            return vec![("SameTable", reset), ("InputsPresent", truth(emptied, false))];
        }
        let hit = |statement: &Statement| {
            statement.range().is_some_and(|range| added.iter().chain(&removed).any(|(_, row)| range(row)))
        };
        let hits = |kind: fn(&Action) -> bool| self.on(table).any(|it| kind(&it.action) && hit(it));
        let reads = self.serializable && self.on(table).any(|it| it.range().is_some());
        let written = truth(other.did(table, |it| !matches!(it, Action::Read(_))), other.changes(table));
        let was_refused = |(_, row): &(_, Rc<Row>)| self.refused_keys.contains(&(table, row.key()));
        let mine = only_in(&self.before, &self.after, table);
        let same_rows = mine.iter().any(|(row, _)| removed.iter().any(|(gone, _)| gone == row));
        let not_two_deletes = self.does_more_than_delete().max(other.does_more_than_delete());
        let clash = self.publish(&other.after).get(&table).is_some_and(Table::breaks_a_rule);
        vec![
            ("SameTable", reset.min(truth(true, self.changes(table) || reads))),
            ("NoWrites", self.restores(table).min(written)),
            ("SameSchema", self.alters(table).min(other.alters(table))),
            ("SameSchema", truth(self.serializable && self.read_a_column_dropped_by(other, table), false)),
            (
                "RangeUnchanged",
                truth(
                    hits(is_overwrite) || hits(|it| matches!(it, Action::MergeByClauses(_, Some(_)))),
                    true,
                ),
            ),
            ("KeysUnchanged", truth(hits(matches_keys), true)),
            ("RowsPresent", truth(same_rows && !self.drops(table), true).min(not_two_deletes)),
            // Whether a rule is still broken is checked on the published state.
            ("KeysFree", truth(self.shares_a_key(&added, table) || clash, false)),
            ("ConstraintsMet", truth(clash, false)),
            ("ReadUnchanged", truth(self.serializable && hits(|_| true), true)),
            (
                "ReadUnchanged",
                truth(self.serializable && added.iter().chain(&removed).any(was_refused), false),
            ),
        ]
    }

    fn shares_a_key<T>(&self, theirs: &[(T, Rc<Row>)], table: Serial) -> bool {
        let mine = only_in(&self.after, &self.before, table);
        self.after.get(&table).is_some_and(|it| it.shape.rules.contains(&Rule::Key))
            && mine.iter().any(|(_, row)| theirs.iter().any(|(_, it)| it.key() == row.key()))
    }

    fn read_a_column_dropped_by(&self, other: &Work, table: Serial) -> bool {
        let has = |state: &State, id| {
            state.get(&table).is_some_and(|it| it.shape.columns.iter().any(|c| c.id == id))
        };
        let dropped = |id| has(&other.before, id) && !has(&other.after, id);
        self.on(table).any(|Statement { action, subject: Table { shape, .. }, .. }| match *action {
            Action::Read(filter) | Action::Delete(filter) => dropped(shape.filtered_column(filter).id),
            Action::Update(filter, set) => {
                dropped(shape.filtered_column(filter).id) || dropped(shape.column(set).id)
            }
            _ => false,
        })
    }

    /// The model has no pieces. But rows that one statement put in the same partition under every partitioning
    /// are always in one piece, so no piece is gone unless such a group is.
    fn may_have_lost_a_piece(&self, other: &Work, table: Serial) -> bool {
        let Some(Table { shape, rows }) = self.before.get(&table) else { return false };
        let group =
            |serial: Serial, row: &Row| (serial, row.get(shape.column(P)), row.key().map(|id| id / 4));
        let left = other.after.get(&table).into_iter().flat_map(|table| &table.rows);
        let left: BTreeSet<_> = left.map(|(id, row)| group(id.0, row)).collect();
        let removed = only_in(&other.before, &other.after, table);
        removed.iter().any(|(id, row)| rows.contains_key(id) && !left.contains(&group(id.0, row)))
    }
}

fn is_overwrite(action: &Action) -> bool {
    matches!(action, Action::Overwrite(..) | Action::OverwritePartitions(_))
}

fn matches_keys(action: &Action) -> bool {
    matches!(action, Action::Upsert(_) | Action::Merge(_) | Action::MergeByClauses(..))
}

fn is_alteration(action: &Action) -> bool {
    use Action::*;
    matches!(action, AddColumn(_) | DropLastColumn | RenameColumn(_) | Repartition(_) | Rename(_) | Toggle(_))
}
