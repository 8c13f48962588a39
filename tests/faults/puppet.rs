//! A child process that uses a store on the real disk as it is told, and can freeze before any I/O.

use std::io::stdin;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use bergy::unstable::OsDisk;
use bergy::{ErrorKind, Options, Result, Store, Transaction};
use bergy_tests::{Tap, Verdict};

use crate::child::{self, Child};
use crate::sample::{self, MANY, rows};

/// Ids that one churning writer may use.
pub const IDS_PER_WRITER: i64 = 1 << 32;

/// A child that opens the store at its first command.
pub fn start(store: &Path) -> Child {
    Child::start("puppet::a_second_process_sees_commits_and_makes_its_own", store.to_str().unwrap())
}

/// The ids of a churning writer's nth commit.
pub fn churned(writer: i64, nth: i64) -> std::ops::Range<i64> {
    let first = writer * IDS_PER_WRITER + nth * MANY;
    first..first + if nth % 4 == 3 { MANY } else { 2 }
}

struct Puppet {
    path: String,
    disk: Tap,
    /// It freezes when this many more I/Os have changed the disk. Negative for never.
    countdown: Arc<AtomicI64>,
    options: Options,
    store: Option<Store>,
    staged: Option<Transaction>,
}

impl Puppet {
    fn new(path: String) -> Puppet {
        let countdown = Arc::new(AtomicI64::new(-1));
        let left = countdown.clone();
        let disk = Tap::new(OsDisk, move |io| {
            if io.call.changes_disk() && left.fetch_sub(1, Relaxed) == 0 {
                child::answer(&format!("frozen {:?} {} {}", io.call, io.bytes, io.path.display()));
                // A line lets it go on to its next I/O, and the parent's death lets it finish.
                if stdin().read_line(&mut String::new()).unwrap() > 0 {
                    left.store(0, Relaxed);
                }
            }
            Verdict::Proceed
        });
        Puppet { path, disk, countdown, options: sample::options(), store: None, staged: None }
    }

    fn store(&mut self) -> Result<&Store> {
        let store =
            self.store.take().map_or_else(|| sample::open(&self.disk, &self.path, &self.options), Ok)?;
        Ok(self.store.insert(store))
    }

    fn obey(&mut self, verb: &str, numbers: &[i64]) -> Result<String> {
        match (verb, numbers) {
            ("freeze", &[after]) => self.countdown.store(after, Relaxed),
            ("exclusive", []) => self.options = sample::options().exclusive(true),
            ("automatic", []) => self.options = Options::new(),
            ("create", []) => drop(self.store()?.create_table(sample::table("t").exist_ok())?),
            ("count", []) => return Ok(self.store()?.table("t")?.count()?.to_string()),
            ("append", &[first, end]) => {
                self.store()?
                    .table("t")?
                    .with_commit_key(first.to_string())
                    .append(rows(first..end, "child"))?;
            }
            ("stage", &[first, end]) => {
                let transaction = self.store()?.begin()?;
                transaction.table("t")?.append(rows(first..end, "child"))?;
                self.staged = Some(transaction);
            }
            ("commit", []) => drop(self.staged.take().unwrap().commit()?),
            ("churn", &[writer]) => (0..).try_for_each(|nth| self.churn(writer, nth))?,
            _ => panic!("unknown command {verb}"),
        }
        Ok("ok".into())
    }

    /// One commit to two tables, and then by turns a change of rows, a compaction, a vacuum or a close.
    fn churn(&mut self, writer: i64, nth: i64) -> Result<()> {
        let (store, ids) = (self.store()?.clone(), churned(writer, nth));
        let transaction = store.begin()?;
        transaction.table("t")?.append(rows(ids.clone(), "child"))?;
        transaction.table("keyed")?.append(rows(ids.clone(), "child"))?;
        transaction.commit()?;
        child::answer("committed");
        match (writer + nth) % 5 {
            0 => store.table("keyed")?.upsert(rows(ids.start..ids.start + 1, "changed")).map(drop),
            1 => store.compact().map(drop),
            2 => store.vacuum_with(sample::everything()).map(drop),
            3 => self.store.take().unwrap().close(),
            _ => store.table("t")?.update([("site", "site + 2")], bergy::col("id").eq(ids.start)).map(drop),
        }
    }
}

fn serve(path: String) {
    let (mut puppet, mut line) = (Puppet::new(path), String::new());
    while stdin().read_line(&mut line).unwrap() > 0 {
        let words: Vec<_> = line.split_whitespace().collect();
        let numbers: Vec<_> = words[1..].iter().map(|word| word.parse().unwrap()).collect();
        child::answer(
            &puppet.obey(words[0], &numbers).unwrap_or_else(|error| format!("{:?}: {error}", error.kind())),
        );
        line.clear();
    }
}

#[test]
fn a_second_process_sees_commits_and_makes_its_own() {
    if let Some(path) = child::role() {
        return serve(path);
    }
    let dir = tempfile::tempdir().unwrap();
    let mut other = start(dir.path());
    assert!(other.ask("count").starts_with(&format!("{:?}", ErrorKind::NotFound)));
    let table = Store::open(dir.path()).unwrap().create_table(sample::table("t")).unwrap();
    table.append(rows(0..2, "parent")).unwrap();
    assert_eq!([other.ask("count"), other.ask("append 2 5")], ["2", "ok"]);
    assert_eq!(sample::ids(&table).unwrap(), [0, 1, 2, 3, 4]);
}
