//! Runs every script of `tests/scenarios` in every layout, and at both levels if it has a transaction.

use bergy::Isolation;

use crate::script::{self, Scenario, Session};
use crate::seeds::attempt;
use crate::site::Layout;

fn play(scenario: &Scenario, layout: Layout, level: Isolation) -> Result<(), String> {
    let mut session = Session::new(layout, level);
    let context = format!("{} ({layout:?}, {level:?})", scenario.name);
    for (number, line) in &scenario.lines {
        attempt(|| session.run(line))
            .map_err(|why| format!("line {number}, {context}\n  {line}\n  {why}"))?;
    }
    attempt(|| session.finish()).map_err(|why| format!("at the end of {context}\n  {why}"))
}

fn play_file(text: &str) {
    let scenarios = script::parse(text);
    assert!(!scenarios.is_empty());
    let first_failure = |scenario: &Scenario| {
        let has_transaction = scenario.lines.iter().any(|(_, line)| line.contains(": begin"));
        let levels = &[Isolation::Serializable, Isolation::Snapshot][..1 + usize::from(has_transaction)];
        levels.iter().find_map(|level| Layout::ALL.iter().find_map(|it| play(scenario, *it, *level).err()))
    };
    let failures: Vec<String> = scenarios.iter().filter_map(first_failure).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

macro_rules! files {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            play_file(include_str!(concat!("../scenarios/", stringify!($name), ".txt")));
        }
    )*};
}

files!(
    bad_input,
    branches,
    changes,
    constraints,
    expressions,
    filters,
    history,
    keys,
    maintenance,
    pruning,
    races,
    schema,
    transactions
);
