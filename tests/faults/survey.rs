//! Questions that between them read every kind of record and payload in the fixture.

use std::time::UNIX_EPOCH;

use bergy::{Result, Store, Table};

use crate::state::{lines, sorted_lines};

pub type Answer = Result<Vec<String>>;

const TAGS: [&str; 2] = ["early", "middle"];
/// At the head.
pub const TABLES: [&str; 4] = ["events", "parts", "people", "types"];

fn description(table: &Table) -> Answer {
    let d = table.describe()?;
    let column = |c: &bergy::Field| {
        format!("{} {}: {}, required {}, default {:?}", c.id, c.name, c.ty, c.required, c.default_text())
    };
    let rules =
        format!("partition by {:?}, key {:?}, sort by {:?}", d.partition_by, d.primary_key, d.sort_by);
    let sizes =
        format!("{} rows, {} files, {} extents, {} bitmaps", d.rows, d.files, d.log_extents, d.bitmaps);
    Ok(d.columns.iter().map(column).chain([rules, sizes]).collect())
}

fn history(store: &Store) -> Answer {
    let line = |entry: bergy::HistoryEntry| {
        let change = |c: &bergy::TableChange| {
            format!("{} {} +{} -{}", c.operation, c.table, c.rows_added, c.rows_deleted)
        };
        let changes: Vec<_> = entry.changes.iter().map(change).collect();
        let time = entry.time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        format!(
            "{} at {time}: {changes:?}, message {:?}, key {:?}",
            entry.version, entry.message, entry.commit_key
        )
    };
    store.history()?.map(|entry| entry.map(line)).collect()
}

/// Each question with its answer.
pub fn survey(store: &Store) -> Vec<(String, Answer)> {
    let mut answers = Vec::new();
    let mut ask = |question: &str, answer: &dyn Fn() -> Answer| answers.push((question.to_owned(), answer()));
    ask("tables", &|| store.table_names());
    ask("tags", &|| Ok(store.tags()?.iter().map(|(name, version)| format!("{name} {version}")).collect()));
    ask("settings", &|| Ok(store.config()?.iter().map(|(key, value)| format!("{key} {value}")).collect()));
    ask("history", &|| history(store));
    ask("commit key", &|| {
        Ok(Vec::from_iter(store.find_commit("batch 1")?.map(|commit| commit.version.to_string())))
    });
    ask("maintenance has failed", &|| {
        Ok(vec![store.table("types")?.describe()?.maintenance_failure.is_some().to_string()])
    });
    for name in TABLES {
        ask(&format!("description of {name}"), &|| description(&store.table(name)?));
        ask(&format!("rows of {name}"), &|| sorted_lines(store.table(name)?.scan().run()?));
        ask(&format!("count of {name}"), &|| Ok(vec![store.table(name)?.count()?.to_string()]));
    }
    for tag in TAGS {
        let rows =
            |(name, rows): (String, Vec<String>)| rows.into_iter().map(move |row| format!("{name}: {row}"));
        ask(&format!("rows at {tag}"), &|| {
            Ok(crate::state::tables(&store.snapshot_at(tag)?)?.into_iter().flat_map(rows).collect())
        });
    }
    ask("events in order", &|| lines(store.table("events")?.scan().select(["id"]).with_row_ids().run()?));
    ask("filtered parts", &|| {
        sorted_lines(store.table("parts")?.scan().filter("id = 2 OR ts < '1970-01-01'").run()?)
    });
    for id in [1, 3, 17, 41, 99] {
        ask(&format!("person {id}"), &|| lines(store.table("people")?.lookup(id)?.run()?));
    }
    ask("changes of people", &|| sorted_lines(store.table("people")?.changes("middle", None)?));
    answers
}

/// The same, and questions on what format 2 added.
pub fn survey_of_format_2(store: &Store) -> Vec<(String, Answer)> {
    let mut answers = survey(store);
    let mut ask = |question: &str, answer: &dyn Fn() -> Answer| answers.push((question.to_owned(), answer()));
    for name in ["accounts", "notes", "readings", "twins"] {
        ask(&format!("description of {name}"), &|| description(&store.table(name)?));
        ask(&format!("rows of {name}"), &|| sorted_lines(store.table(name)?.scan().run()?));
    }
    let accounts = || store.table("accounts");
    ask("rules of accounts", &|| {
        let outline = accounts()?.outline()?;
        let index = |index: &bergy::Index| {
            format!("{:?} on {:?}, unique {}", index.name, index.columns, index.unique)
        };
        let others = format!("id {:?}, checks {:?}", outline.auto_id, outline.checks);
        Ok(outline.indexes.iter().map(index).chain([others]).collect())
    });
    for filter in ["email = 'a@x'", "email = 'b@x'", "city = 'Oslo' AND age = 52"] {
        ask(&format!("rows with {filter}"), &|| lines(accounts()?.scan().filter(filter).run()?));
    }
    ask("cursors", &|| Ok(accounts()?.cursors()?.iter().map(|(name, at)| format!("{name} {at}")).collect()));
    ask("changes of accounts", &|| {
        let accounts = accounts()?;
        let start = accounts.cursors()?.first().map_or(bergy::Version(0), |(_, version)| *version);
        sorted_lines(accounts.changes(start, None)?)
    });
    ask("settings of readings", &|| {
        Ok(store.table("readings")?.config()?.iter().map(|(key, value)| format!("{key} {value}")).collect())
    });
    ask("branches", &|| {
        Ok(store.branches()?.iter().map(|b| format!("{} from {} at {}", b.name, b.fork, b.version)).collect())
    });
    let draft = || store.branch("draft");
    ask("history of draft", &|| history(&draft()?));
    ask("commit key of draft", &|| {
        Ok(Vec::from_iter(draft()?.find_commit("on draft")?.map(|commit| commit.version.to_string())))
    });
    for name in ["accounts", "notes"] {
        ask(&format!("rows of {name} on draft"), &|| sorted_lines(draft()?.table(name)?.scan().run()?));
    }
    answers
}
