//! Takes the engine and the model through one history, side by side.

use std::collections::BTreeMap;
use std::rc::Rc;

use bergy::unstable::{self, Task, Tuning};
use bergy::{Commit, ErrorKind, Isolation, Options, Result, Store, Transaction, TransactionOptions, Version};

use super::calls::{call, values};
use super::plan::{Action, Rule, SLOTS, Step};
use super::rules::{Truth, Work};
use super::world::{Serial, State, Statement, Table, find, only_in};
use crate::rows::sorted;
use crate::site::{Site, manual, vacuum_to_head};

/// A cell of the conflict matrix: (serializable, the later operation, the earlier one).
pub type Cell = (bool, &'static str, &'static str);

/// Counts the commits of automatic maintenance.
pub const BY_ITSELF: Cell = (false, "automatic", "maintenance");

/// How often each cell ended in a commit, and in a conflict.
pub type Hits = BTreeMap<Cell, [u64; 2]>;

/// Who maintains the store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Maintenance {
    /// The history's own steps, so that each race is exact.
    Scripted,
    /// The store's thread, whenever it likes.
    Automatic,
}

struct Run {
    maintenance: Maintenance,
    site: Site,
    store: Store,
    /// Indexed by version.
    history: Vec<Work>,
    /// The versions below this may have expired.
    horizon: usize,
    slots: [Option<(Transaction, Work)>; SLOTS],
    hits: Hits,
}

/// Panics where the two disagree.
pub fn run(tuning: Tuning, maintenance: Maintenance, steps: &[Step]) -> Hits {
    let site = Site::new(tuning);
    let store = site.open_with(&maintenance.options());
    let history = vec![Work::default()];
    let mut run =
        Run { maintenance, site, store, history, horizon: 0, slots: Default::default(), hits: Hits::new() };
    for (serial, step) in steps.iter().enumerate() {
        run.step(serial, step);
    }
    run.slots = Default::default();
    run.store = run.site.open();
    run.take_in_maintenance();
    run.check_head(run.head().keys().copied());
    run.hits
}

impl Maintenance {
    fn options(self) -> Options {
        manual().auto_maintenance(self == Self::Automatic)
    }
}

impl Run {
    /// Adds the versions that the store has made by itself, up to the first that is the history's own.
    /// Returns the newest version of all.
    fn take_in_maintenance(&mut self) -> Version {
        let newest = self.store.version().unwrap();
        if self.maintenance == Maintenance::Automatic {
            let known = self.version() as u64;
            let newer =
                self.store.history().unwrap().map(Result::unwrap).take_while(|it| it.version.0 > known);
            let first_write = newer.filter(|it| !it.is_maintenance()).last().map(|it| it.version.0);
            for _ in known + 1..first_write.unwrap_or(newest.0 + 1) {
                self.history.push(self.work(self.version(), false));
                self.hits.entry(BY_ITSELF).or_default()[0] += 1;
            }
        }
        newest
    }

    fn version(&self) -> usize {
        self.history.len() - 1
    }

    fn head(&self) -> &State {
        &self.history[self.version()].after
    }

    fn back(&self, from: usize, back: usize) -> usize {
        from.saturating_sub(back).max(self.horizon)
    }

    fn work(&self, base: usize, serializable: bool) -> Work {
        let state = &self.history[base].after;
        Work { base, serializable, before: state.clone(), after: state.clone(), ..Work::default() }
    }

    fn step(&mut self, serial: Serial, step: &Step) {
        self.take_in_maintenance();
        match *step {
            Step::Prepare { .. } if self.maintenance == Maintenance::Automatic => {}
            Step::Begin { slot, serializable, back } => {
                let base = self.back(self.version(), back);
                let level = if serializable { Isolation::Serializable } else { Isolation::Snapshot };
                let options = TransactionOptions::new().isolation(level);
                let options = if back > 0 { options.at(base as u64) } else { options };
                self.slots[slot] =
                    Some((self.store.begin_with(options).unwrap(), self.work(base, serializable)));
            }
            Step::Prepare { slot, table, task } => {
                let Some(id) = find(self.head(), table) else { return };
                let task = [Task::Flush, Task::Compact, Task::Fold][task];
                let prepared = unstable::prepare(&self.store.table(table).unwrap(), task).unwrap();
                self.slots[slot] =
                    prepared.map(|tx| (tx, Work { maintains: Some(id), ..self.work(self.version(), false) }));
            }
            Step::Do { slot: Some(slot), table, ref action } => {
                let Some((tx, mut work)) = self.slots[slot].take_if(|(_, it)| it.maintains.is_none()) else {
                    return;
                };
                self.perform(Some(&tx), &mut work, serial, table, action);
                self.slots[slot] = Some((tx, work));
            }
            Step::Do { slot: None, table, ref action } => {
                let mut work = self.work(self.version(), true);
                self.perform(None, &mut work, serial, table, action);
                let before = work.base;
                let newest = self.take_in_maintenance();
                self.accept(work, newest.min(Version(self.version() as u64 + 1)));
                self.check_since(before);
            }
            Step::Commit(ref slots) => {
                let (group, works): (Vec<_>, Vec<Work>) =
                    slots.iter().filter_map(|it| self.slots[*it].take()).unzip();
                let verdicts = match group.len() {
                    0 | 1 => group.into_iter().map(Transaction::commit).collect(),
                    _ => unstable::commit_together(group),
                };
                let before = self.version();
                works.into_iter().zip(verdicts).for_each(|(work, verdict)| self.judge(work, verdict));
                self.check_since(before);
            }
            Step::Abort(slot) => self.slots[slot] = None,
            Step::Vacuum => {
                vacuum_to_head(&self.store);
                self.take_in_maintenance();
                self.horizon = self.version();
            }
            Step::Reopen => self.store = self.site.open_with(&self.maintenance.options()),
            Step::Look { table, back } => self.look(table, self.back(self.version(), back)),
        }
    }

    /// Binds an action to what the transaction sees. None if it makes no sense there.
    fn bind(
        &self,
        work: &Work,
        serial: Serial,
        name: &'static str,
        action: &Action,
    ) -> Option<(Statement, usize)> {
        let (view, mut target) = (&work.after, 0);
        let (table, subject) = match (action, find(view, name)) {
            (Action::Create { keyed, partitioning }, None) => {
                (serial, Table::new(serial, name, *keyed, *partitioning))
            }
            (Action::Restore(back), present) => {
                target = Some(self.back(work.base, *back)).filter(|target| *target <= work.base)?;
                let then = &self.history[target].after;
                let id = present.or(find(then, name).filter(|id| !view.contains_key(id)))?;
                if find(then, name).is_some_and(|holder| holder != id) {
                    // Refused, since the name could mean either table.
                    return None;
                }
                let mut table = then.get(&id)?.clone();
                Rc::make_mut(&mut table.shape).name = name;
                (id, table)
            }
            (Action::Create { .. }, _) | (_, None) => return None,
            (Action::Rename(to), _) if find(view, to).is_some() => return None,
            (Action::DropLastColumn, Some(id)) if view[&id].shape.columns.len() == 3 => return None,
            (Action::Toggle(Rule::Key), Some(id)) if view[&id].shape.rules.contains(&Rule::Key) => {
                return None;
            }
            (_, Some(id)) => (id, view[&id].clone()),
        };
        Some((Statement { serial, table, action: action.clone(), subject }, target))
    }

    fn perform(
        &self,
        tx: Option<&Transaction>,
        work: &mut Work,
        serial: Serial,
        name: &'static str,
        action: &Action,
    ) {
        let Some((mut statement, target)) = self.bind(work, serial, name, action) else { return };
        let mut after = work.after.clone();
        let answer = statement.apply(&mut after);
        let breaks_a_rule = after.get(&statement.table).is_some_and(Table::breaks_a_rule);
        // A merge is several calls, and the earlier ones would stand.
        if let (Action::Merge(rows), true) = (&statement.action, breaks_a_rule) {
            statement.action = Action::Upsert(rows.clone());
        }
        let actual = call(&self.store, tx, &statement, Version(target as u64));
        let doubled = after.get(&statement.table).map(Table::doubled_keys).unwrap_or_default();
        if statement.is_malformed() || breaks_a_rule {
            assert_eq!(actual.map_err(|error| error.kind()), Err(ErrorKind::Constraint), "step {serial}");
            work.refused_keys.extend(doubled.into_iter().map(|key| (statement.table, key)));
            // The failure tells the caller something about the rows, so the filter still counts as a read.
            if let Action::Update(filter, _) = statement.action {
                let read = Statement { action: Action::Read(filter), ..statement };
                let answer = read.apply(&mut work.after);
                work.statements.push((read, answer));
            }
        } else {
            assert_eq!(actual.map_err(|error| error.to_string()).as_ref(), Ok(&answer), "step {serial}");
            work.after = after;
            work.statements.push((statement, answer));
        }
    }

    /// A commit fails if an assumption is false, and only then.
    fn judge(&mut self, work: Work, verdict: Result<Commit>) {
        self.take_in_maintenance();
        let changes = work.before != work.after || work.maintains.is_some();
        let breaches = if changes || work.meddles() { work.breaches(&self.history) } else { Vec::new() };
        match verdict {
            Ok(commit) => {
                let missed = breaches.iter().find(|breach| changes && breach.truth == Truth::Yes);
                assert!(missed.is_none(), "a commit went through despite {missed:?}");
                for version in work.base + 1..self.history.len() {
                    work.tables().into_iter().for_each(|table| self.count(&work, table, version, 0));
                }
                self.accept(work, commit.version);
            }
            Err(error) => {
                let conflict = error.conflict().unwrap_or_else(|| panic!("{error}"));
                let states = || self.history[work.base..].iter().map(|it| &it.after).chain([&work.after]);
                let real = breaches.iter().find(|breach| {
                    (breach.assumption, breach.version as u64)
                        == (&format!("{:?}", conflict.assumption), conflict.version.0)
                        && states().any(|state| find(state, &conflict.table) == Some(breach.table))
                });
                let real = real.unwrap_or_else(|| panic!("{conflict:?} is not among {breaches:?}"));
                self.count(&work, real.table, real.version, 1);
            }
        }
    }

    fn count(&mut self, work: &Work, table: Serial, version: usize, outcome: usize) {
        if let Some((later, earlier)) = work.kind(table).zip(self.history[version].kind(table)) {
            self.hits.entry((work.serializable, later, earlier)).or_default()[outcome] += 1;
        }
    }

    fn accept(&mut self, work: Work, version: Version) {
        let (before, after) = (self.head().clone(), work.publish(self.head()));
        assert!(!after.values().any(Table::breaks_a_rule), "a constraint is broken");
        if work.serializable && work.before != work.after {
            let mut serial = before.clone();
            for (statement, answer) in &work.statements {
                assert_eq!(&statement.apply(&mut serial), answer, "step {} is not serial", statement.serial);
            }
            let plain = |state: &State| {
                state.values().map(|it| (it.shape.clone(), it.contents())).collect::<Vec<_>>()
            };
            assert_eq!(plain(&after), plain(&serial), "the commit is not serial");
        }
        let is_new = version.0 as usize > self.version();
        if after != before || work.maintains.is_some() || (is_new && work.meddles()) {
            self.history.push(Work { before, after, ..work });
            assert_eq!(version.0 as usize, self.version());
        } else {
            assert!(!is_new, "a commit that changes nothing made a version");
        }
    }

    /// Checks the tables that the versions after `version` have touched.
    fn check_since(&self, version: usize) {
        match &self.history[version + 1..] {
            [] => self.check_newest(self.store.version().unwrap()),
            newer => self.check_head(newer.iter().flat_map(Work::tables)),
        }
    }

    /// Maintenance that has committed since the last look is checked at the next one.
    fn check_newest(&self, newest: Version) {
        let is_exact = self.maintenance == Maintenance::Scripted;
        let known = self.version() as u64;
        assert!(newest.0 == known || !is_exact && newest.0 > known, "version {newest}, not {known}");
    }

    fn check_head(&self, tables: impl IntoIterator<Item = Serial>) {
        let snapshot = self.store.snapshot().unwrap();
        self.check_newest(snapshot.version());
        assert_eq!(
            snapshot.table_names().unwrap(),
            sorted(self.head().values().map(|it| it.shape.name).collect())
        );
        let tables: std::collections::BTreeSet<Serial> = tables.into_iter().collect();
        for table in tables.iter().filter_map(|id| self.head().get(id)) {
            check_scan(snapshot.table(table.shape.name).unwrap().scan(), table);
        }
    }

    fn look(&self, name: &str, from: usize) {
        let Some(id) = find(self.head(), name) else { return };
        let handle = self.store.table(name).unwrap();
        if let Some(then) = self.history[from].after.get(&id) {
            check_scan(handle.scan().at(from as u64), then);
        }
        if find(&self.history[from].after, name).is_some_and(|holder| holder != id) {
            let refusal = handle.changes(from as u64, None).unwrap_err();
            assert!(refusal.to_string().contains("was another table"), "{refusal}");
        } else if self.history[from..].iter().all(|work| work.after.contains_key(&id)) {
            let mut feed = Vec::new();
            for (version, Work { before, after, .. }) in self.history.iter().enumerate().skip(from + 1) {
                for (inserted, rows) in [(0, only_in(before, after, id)), (1, only_in(after, before, id))] {
                    let values = rows.iter().map(|(_, row)| row.values(&self.head()[&id].shape.columns[..3]));
                    feed.extend(
                        values.map(|values| [values, vec![Some(inserted), Some(version as i64)]].concat()),
                    );
                }
            }
            let actual = values(handle.changes(from as u64, None).unwrap()).unwrap();
            let actual = actual.iter().map(|row| [&row[..3], &row[row.len() - 2..]].concat());
            assert_eq!(sorted(actual.collect()), sorted(feed), "the changes since {from}");
        }
    }
}

fn check_scan(scan: bergy::Scan, expected: &Table) {
    let batches = scan.run().unwrap();
    let schema = batches.schema();
    assert!(schema.fields().iter().map(|it| it.name()).eq(expected.shape.columns.iter().map(|it| &it.name)));
    assert_eq!(values(batches).unwrap(), expected.contents(), "table {}", expected.shape.name);
    assert_eq!(scan.count().unwrap(), expected.rows.len() as u64);
}
