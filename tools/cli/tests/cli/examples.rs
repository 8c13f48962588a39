//! The examples in `--help` and in the manual run.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::desk::{BERGY, Desk, Ran};

pub fn run_script(desk: &Desk, script: &str) {
    let path = format!("{}:{}", Path::new(BERGY).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-exc", script]).current_dir(desk.path("")).env("PATH", path).stdin(Stdio::null());
    Ran::from(shell.output().unwrap()).exits(0);
}

/// The indented lines under `heading`.
fn section<'a>(help: &'a str, heading: &'a str) -> impl Iterator<Item = &'a str> {
    help.lines().skip_while(move |line| *line != heading).skip(1).map_while(|line| line.strip_prefix("  "))
}

#[test]
fn every_command_has_an_example_that_runs() {
    let mut commands = vec![String::new()];
    let mut tried = 0;
    while let Some(command) = commands.pop() {
        let desk = Desk::with_readings("");
        let help = desk.ok(&format!("{command} --help"));
        let listed = section(&help, "Commands:").chain(section(&help, "Changes:"));
        let names =
            listed.filter_map(|line| line.split(' ').next()).filter(|name| !["", "help"].contains(name));
        commands.extend(names.map(|name| format!("{command} {name}")));

        let script = Vec::from_iter(section(&help, "Example:")).join("\n");
        assert!(
            script.contains(command.rsplit(' ').next().unwrap()) && script.starts_with("bergy "),
            "{help}"
        );
        if cfg!(feature = "sql") || command != " sql" {
            run_script(&desk, &script);
        }
        tried += 1;
    }
    assert!(tried > 30, "only {tried} commands were found");
}

#[test]
fn the_manuals_examples_run() {
    for page in [
        "branches.md",
        "cli.md",
        "iceberg.md",
        "import.md",
        "maintenance.md",
        "unattended.md",
        "../README.md",
    ] {
        let text =
            std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(page))
                .unwrap();
        let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        let script: String = blocks.collect();
        assert!(script.contains("bergy "), "{page}");
        run_script(&Desk::new(), &script);
    }
}
