//! Plays every cell of `tests/scenarios/matrix.txt`.

use std::collections::BTreeMap;

use bergy::Isolation;

use crate::script::{self, Outcome, Session};
use crate::seeds::attempt;
use crate::site::Layout;

/// The file's sections by name, each line cut at its bars.
type Sections = BTreeMap<String, Vec<Vec<String>>>;

fn sections() -> Sections {
    let cells = |(_, line): (usize, String)| line.split(" | ").map(|cell| cell.trim().to_owned()).collect();
    let sections = script::parse(include_str!("../scenarios/matrix.txt")).into_iter();
    sections.map(|section| (section.name, section.lines.into_iter().map(cells).collect())).collect()
}

/// One of the two racers: a line of the section "operations", aimed at one row.
struct Racer<'a> {
    name: &'a str,
    operation: &'a [String],
    id: i64,
}

impl Racer<'_> {
    fn is_maintenance(&self) -> bool {
        self.operation[2] == "nothing"
    }

    fn row(&self) -> String {
        row(self.id, self.name)
    }

    fn start(&self, session: &mut Session) -> Outcome {
        if !self.is_maintenance() {
            session.run(&format!("{}: begin", self.name));
        }
        let statement = self.operation[1].replace("ROW", &self.row()).replace("ID", &self.id.to_string());
        session.run(&format!("{}: {}", self.name, statement.replace("NAME", self.name)))
    }

    fn apply(&self, rows: &mut Vec<String>) {
        if self.operation[2].contains("removes") {
            rows.retain(|it| *it != row(self.id, "old"));
        }
        if self.operation[2].contains("adds") {
            rows.push(self.row());
        }
    }
}

fn row(id: i64, owner: &str) -> String {
    format!("({id}, {}, '{owner}')", id / 100)
}

fn assumption(word: &str) -> &'static str {
    match word {
        "range" => "RangeUnchanged",
        "rows" => "RowsPresent",
        "key" => "KeysUnchanged",
        "read" => "ReadUnchanged",
        "input" => "InputsPresent",
        _ => panic!("unknown verdict {word}"),
    }
}

const FILES: [&[i64]; 3] = [&[111, 112, 211, 212], &[121, 122], &[131]];

/// Tags the table as each race finds it. In `unsettled`, the later files still leave maintenance some work.
fn prepare(layout: Layout, level: Isolation, partitioned_by: &str) -> Session {
    let mut session = Session::new(layout, level);
    let partitioning = if partitioned_by == "none" { "" } else { partitioned_by };
    session.run(&format!("create t (id long, p long, v string) partition {partitioning}"));
    for ids in FILES {
        let rows: Vec<String> = ids.iter().map(|id| row(*id, "old")).collect();
        session.run(&format!("append t values {}", rows.join(" ")));
        session.run("manual");
    }
    for line in
        ["tag unsettled", "drop t", "automatic", "restore t to unsettled", "tag settled", "manual", "drop t"]
    {
        session.run(line);
    }
    session
}

fn race(session: &mut Session, layout: Layout, [first, second]: [&Racer; 2], verdict: &str) {
    let mut rows: Vec<String> = FILES.concat().into_iter().map(|id| row(id, "old")).collect();
    let with_maintenance = first.is_maintenance() || second.is_maintenance();
    session.run(if with_maintenance { "restore t to unsettled" } else { "restore t to settled" });
    session.run(if with_maintenance { "manual" } else { "automatic" });
    let idle = [second, first].map(|racer| {
        let idle = matches!(racer.start(session), Outcome::Idle);
        assert!(!idle || (racer.operation[0] == "flush" && layout == Layout::Parquet), "nothing to do");
        idle
    });
    session.run("first: commit");
    session.run("mark $first");
    // The layout has had its turn between the two commits, and the next race starts afresh.
    session.run("manual");
    first.apply(&mut rows);
    if verdict == "ok" || idle.contains(&true) {
        session.run("second: commit");
        second.apply(&mut rows);
    } else {
        session.run(&format!("second: commit -> conflict {} on t by $first", assumption(verdict)));
    }
    session.run(&format!("scan t -> {}", rows.join(" ")));
    if first.is_maintenance() && second.is_maintenance() {
        // With no row to bring back, the next restore would leave the pieces as they are.
        session.run("drop t");
    }
}

fn play(layout: Layout) {
    let sections = sections();
    let operations = &sections["operations"];
    let mut failures = Vec::new();
    for (level, level_name) in [(Isolation::Snapshot, "snapshot"), (Isolation::Serializable, "serializable")]
    {
        for place in &sections["places"] {
            let grid = &sections[&format!("{}, {level_name}", place[4])];
            let mut session = prepare(layout, level, &place[1]);
            for (second, line) in operations.iter().zip(&grid[1..]) {
                assert_eq!((&line[0], line.len()), (&second[0], operations.len() + 1));
                for (first, verdict) in operations.iter().zip(&line[1..]) {
                    let first = Racer { name: "first", operation: first, id: place[2].parse().unwrap() };
                    let second = Racer { name: "second", operation: second, id: place[3].parse().unwrap() };
                    if let Err(why) = attempt(|| race(&mut session, layout, [&first, &second], verdict)) {
                        let (first, second) = (&first.operation[0], &second.operation[0]);
                        failures.push(format!("{second} after {first}, {}, {level_name}: {why}", place[0]));
                        session = prepare(layout, level, &place[1]);
                    }
                }
            }
            session.finish();
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn in_the_log() {
    play(Layout::Log);
}

#[test]
fn in_parquet() {
    play(Layout::Parquet);
}

#[test]
fn flushed() {
    play(Layout::Flushed);
}

#[test]
fn compacted() {
    play(Layout::Compacted);
}

#[test]
fn reopened() {
    play(Layout::Reopened);
}
