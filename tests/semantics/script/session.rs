//! One store with its named connections, and the statements that are not about a single table.

use std::collections::BTreeMap;

use bergy::unstable::{self, Task};
use bergy::{
    At, Commit, Isolation, MergeOptions, OnConflict, Result, Snapshot, Store, Table, Transaction,
    TransactionOptions, VacuumOptions, Version,
};

use super::outcome::Outcome;
use super::syntax::Statement;
use super::verbs;
use crate::site::{Layout, Site, run_task};

enum Connection {
    Writer(Transaction),
    Maintainer(Transaction),
    Reader(Snapshot),
}

pub struct Session {
    site: Site,
    store: Store,
    layout: Layout,
    level: Isolation,
    connections: BTreeMap<String, Connection>,
    marks: BTreeMap<String, Version>,
    last_commit: Version,
    /// The script does its own flushing and compacting.
    manual: bool,
    vacuumed: bool,
}

impl Session {
    pub fn new(layout: Layout, level: Isolation) -> Session {
        let site = Site::new(layout.tuning());
        Session {
            store: site.open(),
            site,
            layout,
            level,
            connections: BTreeMap::new(),
            marks: BTreeMap::new(),
            last_commit: Version(0),
            manual: false,
            vacuumed: false,
        }
    }

    /// Runs one line, and panics unless it gives what the line expects.
    pub fn run(&mut self, line: &str) -> Outcome {
        let line = if line.contains("mark $") { line.to_owned() } else { self.with_marks(line) };
        let mut parts = line.split(" -> ");
        let Some(statement) = self.at_this_level(parts.next().unwrap()) else { return Outcome::Done };
        let expected = parts.find_map(|part| self.at_this_level(part)).unwrap_or("ok");
        let statement = Statement::new(statement);
        let head = self.newest(&statement);
        let files = self.site.files("data");
        let mut outcome = self.execute(&statement).unwrap_or_else(Outcome::Failed);
        let moved = self.newest(&statement) != head;
        match &mut outcome {
            Outcome::Failed(_) => {
                assert!(!moved, "a failure made a version");
                assert!(self.site.files("data").is_subset(&files), "a failure left a file");
            }
            Outcome::Committed(commit, is_new) => {
                *is_new = moved;
                self.last_commit = if moved { commit.version } else { self.last_commit };
            }
            _ => {}
        }
        outcome.check(expected);
        if moved {
            self.settle();
        }
        outcome
    }

    /// Checks what must hold after any script.
    pub fn finish(mut self) {
        self.connections.clear();
        let damage = self.store.verify().unwrap().damage;
        assert!(damage.is_empty(), "{damage:?}");
        if !self.vacuumed {
            let files = self.site.files("data");
            self.store.vacuum_with(VacuumOptions::new().keep(u64::MAX)).unwrap();
            assert_eq!(self.site.files("data"), files, "a file belongs to no version");
        }
    }

    /// The newest version of the line that a statement is on.
    fn newest(&self, statement: &Statement) -> Version {
        self.store.branch(statement.branch.unwrap_or("main")).unwrap().version().unwrap()
    }

    fn with_marks(&self, line: &str) -> String {
        let marks = self.marks.iter().rev();
        marks.fold(line.into(), |line, (name, version)| line.replace(name, &version.to_string()))
    }

    fn at_this_level<'a>(&self, text: &'a str) -> Option<&'a str> {
        let Some((level, rest)) = text.trim().strip_prefix('[').and_then(|text| text.split_once(']')) else {
            return Some(text.trim());
        };
        assert!(["snapshot", "serializable"].contains(&level));
        level.eq_ignore_ascii_case(&format!("{:?}", self.level)).then(|| rest.trim())
    }

    fn settle(&mut self) {
        if self.layout == Layout::Reopened {
            self.store = self.site.open();
        }
        if !self.manual {
            let branches =
                self.store.branches().unwrap().into_iter().map(|it| self.store.branch(&it.name).unwrap());
            for line in branches.chain([self.store.clone()]) {
                for name in line.table_names().unwrap() {
                    self.layout.settle(&line.table(&name).unwrap());
                }
            }
        }
    }

    fn execute(&mut self, statement: &Statement) -> Result<Outcome> {
        let mut store = self.store.branch(statement.branch.unwrap_or("main"))?;
        if let Some(key) = statement.clause("commit-key") {
            store = store.with_commit_key(key);
        }
        match statement.connection {
            Some(name) => self.on_connection(name, &store, statement),
            None => self.on_store(&store, statement),
        }
    }

    fn on_connection(&mut self, name: &str, store: &Store, statement: &Statement) -> Result<Outcome> {
        let argument = |at: usize| statement.arguments[at];
        let opened = match (statement.verb, statement.clause("at")) {
            ("begin", at) => {
                let options = TransactionOptions::new().isolation(self.level);
                Connection::Writer(store.begin_with(at.into_iter().fold(options, TransactionOptions::at))?)
            }
            ("snapshot", Some(at)) => Connection::Reader(store.snapshot_at(at)?),
            ("snapshot", None) => Connection::Reader(store.snapshot()?),
            ("prepare", _) => match unstable::prepare(&store.table(argument(1))?, task(argument(0)))? {
                Some(transaction) => Connection::Maintainer(transaction),
                None => return Ok(Outcome::Idle),
            },
            ("commit", _) => return self.take(name).map_or(Ok(Outcome::Idle), |tx| committed(tx.commit())),
            ("abort", _) => {
                self.connections.remove(name).expect("no such connection");
                return Ok(Outcome::Done);
            }
            (verb, _) => {
                return match (&self.connections[name], verb) {
                    (Connection::Writer(tx), "create") => {
                        tx.create_table(verbs::definition(statement)).map(done)
                    }
                    (Connection::Writer(tx), "drop") => tx.drop_table(argument(0)).map(done),
                    (Connection::Writer(tx), "rename") => tx.rename_table(argument(0), argument(1)).map(done),
                    (Connection::Writer(tx), "restore") => match statement.arguments.first() {
                        Some(table) => tx.restore_table(table, statement.required("to")).map(done),
                        None => tx.restore(statement.required("to")).map(done),
                    },
                    (Connection::Writer(tx), "revert") => tx.revert(argument(0)).map(done),
                    (Connection::Writer(tx), "merge-branch") => {
                        tx.merge_branch_with(argument(0), merge_options(statement)).map(done)
                    }
                    (Connection::Writer(tx), "tables") => Ok(list(tx.table_names()?)),
                    (Connection::Reader(snapshot), "tables") => Ok(list(snapshot.table_names()?)),
                    (Connection::Writer(tx), _) => verbs::execute(&tx.table(argument(0))?, statement),
                    (Connection::Reader(view), _) => verbs::execute(&view.table(argument(0))?, statement),
                    (Connection::Maintainer(_), _) => panic!("maintenance can only commit or abort"),
                };
            }
        };
        self.connections.insert(name.into(), opened);
        Ok(Outcome::Done)
    }

    fn take(&mut self, name: &str) -> Option<Transaction> {
        match self.connections.remove(name)? {
            Connection::Writer(transaction) | Connection::Maintainer(transaction) => Some(transaction),
            Connection::Reader(_) => panic!("a snapshot cannot commit"),
        }
    }

    fn on_store(&mut self, store: &Store, statement: &Statement) -> Result<Outcome> {
        let argument = |at: usize| statement.arguments[at];
        let table = || -> Result<Table> { store.table(argument(0)) };
        let at = statement.clause("at").map(At::from);
        // The end of a branch leaves files that no version has.
        self.vacuumed |= statement.verb == "create-branch";
        match statement.verb {
            "create" => {
                store.create_table(verbs::definition(statement))?;
                self.last_commit = store.version()?;
                Ok(Outcome::Done)
            }
            "drop" => committed(store.drop_table(argument(0))),
            "rename" => committed(store.rename_table(argument(0), argument(1))),
            "restore" => committed(match statement.arguments.first() {
                Some(table) => store.restore_table(table, statement.required("to")),
                None => store.restore(statement.required("to")),
            }),
            "tables" => {
                Ok(list(at.map_or_else(|| store.table_names(), |at| store.snapshot_at(at)?.table_names())?))
            }
            "revert" => committed(store.revert(argument(0))),
            "create-branch" => store.create_branch(argument(0), at).map(done),
            "drop-branch" => store.drop_branch(argument(0)).map(done),
            "branches" => Ok(list(store.branches()?.into_iter().map(|branch| branch.name))),
            "merge-branch" => {
                committed(Ok(store.merge_branch_with(argument(0), merge_options(statement))?.commit))
            }
            "conflicts" => {
                let merged = store.merge_branch_with(argument(0), MergeOptions::new().dry_run(true))?;
                let [conflict] = &merged.conflicts[..] else { panic!("{:?}", merged.conflicts) };
                verbs::rows(conflict.rows()?.expect("a conflict over rows"), false)
            }
            "mark" => Ok(done(self.marks.insert(argument(0).into(), self.last_commit))),
            "tag" => store.tag(argument(0), at).map(done),
            "replace-tag" => store.replace_tag(argument(0), at).map(done),
            "delete-tag" => store.delete_tag(argument(0)).map(done),
            "tags" => Ok(list(store.tags()?.into_iter().map(|(name, version)| format!("{name} {version}")))),
            "config" => store.set_config(argument(0), argument(1)).map(done),
            "find-commit" => Ok(list(store.find_commit(argument(0))?.map(|commit| commit.version))),
            "commit-together" => {
                let group = statement.arguments.iter().map(|name| self.take(name).unwrap()).collect();
                Ok(list(unstable::commit_together(group).into_iter().map(|verdict| match verdict {
                    Ok(_) => "committed".into(),
                    Err(error) => format!("{:?}", error.conflict().expect("a conflict").assumption),
                })))
            }
            "manual" | "automatic" => {
                self.manual = statement.verb == "manual";
                Ok(Outcome::Done)
            }
            "compact" => table()?.compact().map(done),
            "flush" | "fold" if run_task(&table()?, task(statement.verb)) => Ok(Outcome::Done),
            "flush" | "fold" => Ok(Outcome::Idle),
            "vacuum" => {
                self.vacuumed = true;
                let mut options = VacuumOptions::new();
                if let Some(age) = statement.clause("older-than") {
                    options = options.older_than(bergy::parse_duration(&age)?);
                }
                if let Some(commits) = statement.clause("keep") {
                    options = options.keep(commits.parse().unwrap());
                }
                store.vacuum_with(options).map(done)
            }
            "merge" => {
                let (_, commit) = store.transact(|tx| verbs::execute(&tx.table(argument(0))?, statement))?;
                committed(Ok(commit))
            }
            _ => verbs::execute(&table()?, statement),
        }
    }
}

fn merge_options(statement: &Statement) -> MergeOptions {
    MergeOptions::new().on_conflict(match statement.clause("winner").as_deref() {
        None => OnConflict::Fail,
        Some("main") => OnConflict::Main,
        Some("branch") => OnConflict::Branch,
        Some(other) => panic!("unknown side {other}"),
    })
}

fn task(name: &str) -> Task {
    match name {
        "flush" => Task::Flush,
        "compact" => Task::Compact,
        "fold" => Task::Fold,
        _ => panic!("unknown task {name}"),
    }
}

fn done<T>(_: T) -> Outcome {
    Outcome::Done
}

pub(super) fn committed(commit: Result<Commit>) -> Result<Outcome> {
    Ok(Outcome::Committed(commit?, false))
}

pub(super) fn list(items: impl IntoIterator<Item: ToString>) -> Outcome {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    Outcome::Text(if items.is_empty() { "none".into() } else { items.join(", ") })
}
