//! What a user at a terminal sees, and what Ctrl-C does.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::desk::{Desk, Ran, numbered};

/// Runs `line` on a pseudo-terminal. All that it shows is in `out`.
pub fn on_terminal(desk: &Desk, line: &str) -> Ran {
    let pty = openpty(&Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
    // A duplicate is closed on exec, so other tests' children cannot hold the terminal open for long.
    let [mut screen, end] = [pty.master, pty.slave].map(|end| File::from(end.try_clone().unwrap()));
    let mut command = desk.command(line);
    let mut child = command
        .env("TERM", "xterm")
        .env_remove("NO_COLOR")
        .env_remove("CLICOLOR")
        .stdout(end.try_clone().unwrap())
        .stderr(end)
        .spawn()
        .unwrap();
    drop(command);
    let mut shown = Vec::new();
    // Linux reports the other end's closing as an error.
    let _ = screen.read_to_end(&mut shown);
    let out = String::from_utf8(shown).unwrap().replace("\r\n", "\n");
    Ran { code: child.wait().unwrap().code(), out, err: String::new() }
}

fn press_ctrl_c(child: &Child) {
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
}

#[test]
fn a_terminal_gets_a_table_and_never_parquet() {
    let desk = Desk::with_readings("");
    let shown = on_terminal(&desk, "scan plant readings --columns sensor,value --limit 1").exits(0);
    assert_eq!(shown.out, " sensor │ value\n────────┼───────\n s1     │  20.5\n");
    assert!(on_terminal(&desk, "scan plant readings --format parquet").exits(2).out.contains("-o FILE"));
}

#[test]
fn a_diff_colors_the_cells_that_changed() {
    let desk = Desk::with_readings("--primary-key id");
    desk.ok("update plant readings --set 'value = 21' --where 'id = 1'");
    let shown = on_terminal(&desk, "diff plant readings --from 1").exits(0).out;
    assert!(shown.ends_with("s1      [\u{1b}[31m20.5\u{1b}[0m → \u{1b}[32m21.0\u{1b}[0m]\n"), "{shown:?}");
}

#[test]
fn no_control_character_reaches_a_terminal() {
    let desk = Desk::new();
    let odd = "a\u{7}\u{1b}]0;\u{9b}\u{7f}\u{202e}z";
    desk.write("odd.jsonl", serde_json::json!({"n": 1, odd: odd, "nested": [odd]}).to_string());
    desk.ok(&format!("import plant t odd.jsonl -m '{odd}' --commit-key '{odd}'"));
    assert!(desk.ok("scan plant t").contains(odd), "a pipe gets the text as it is");
    for line in [
        "scan plant t",
        "scan plant t --format csv",
        "scan plant t --format jsonl",
        "changes plant t",
        "diff plant t --from 0",
        "describe plant t",
        "history plant",
        "import plant t odd.jsonl --dry-run",
        &format!("scan plant '{odd}'"),
        &format!("scan plant t --limit '{odd}'"),
        &format!("scan plant t --where '{odd}'"),
        &format!("backup plant '{odd}'"),
        &format!("export-iceberg plant t '{odd}.iceberg'"),
    ] {
        let shown = on_terminal(&desk, line).out;
        // Progress bars use escape sequences of their own, all of which start with ESC [.
        let text = shown.replace("\u{1b}[", "");
        assert!(!text.contains(['\u{7}', '\u{1b}', '\u{9b}', '\u{7f}', '\u{202e}']), "{line}: {shown:?}");
        assert!(!shown.is_empty(), "{line}");
    }
}

#[test]
fn long_work_shows_progress_on_a_terminal() {
    let desk = Desk::with_readings("");
    for (line, activity) in [
        ("import plant readings readings.csv", "importing"),
        ("compact plant", "compacting"),
        ("verify plant", "verifying"),
        ("backup plant copy", "copying"),
        ("export-iceberg plant readings out", "exporting"),
    ] {
        let shown = on_terminal(&desk, line).exits(0).out;
        assert!(shown.contains(activity) && shown.contains('%'), "{line}: {shown:?}");
    }
    assert_eq!(desk.run("verify plant").err.lines().count(), 1, "a pipe gets only the summary");
}

#[test]
fn ctrl_c_in_a_pipeline_commits_none_of_the_rows_that_had_come() {
    // A background job ignores Ctrl-C, and so would its children. With a handler here, they get the default.
    let always = std::sync::Arc::new(true.into());
    signal_hook::flag::register_conditional_default(signal_hook::consts::SIGINT, always).unwrap();
    let desk = Desk::new();
    desk.feed("import plant t -", numbered(0..1)).exits(0);
    let mut child = desk.command("import plant t -").stdin(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    // More than a pipe holds, so the import is reading by the time that this returns.
    input.write_all(numbered(1..10_000).as_bytes()).unwrap();
    press_ctrl_c(&child);
    // The pipe stays open: a blocked read must not outlast Ctrl-C.
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::SIGINT as i32));
    assert_eq!(desk.ok("count plant t"), "1\n");
}

#[test]
fn ctrl_c_during_a_write_commits_nothing_and_leaves_no_file() {
    let desk = Desk::new();
    desk.feed("import plant t -", numbered(0..1)).exits(0);
    desk.write("long.csv", numbered(1..600_000));
    let mut child = desk.command("import plant t long.csv --memory-limit 32MiB").spawn().unwrap();
    while std::fs::read_dir(desk.path("plant/data")).unwrap().next().is_none() {
        assert!(child.try_wait().unwrap().is_none(), "the import ended before it staged a file");
        std::thread::sleep(Duration::from_millis(1));
    }
    press_ctrl_c(&child);
    Ran::from(child.wait_with_output().unwrap()).exits(130).says("interrupted");
    assert_eq!(desk.ok("count plant t"), "1\n");
    assert!(desk.files("plant/data").is_empty());
}

#[test]
fn ctrl_c_during_a_first_import_keeps_what_another_process_has_set() {
    let desk = Desk::new();
    desk.write("long.csv", numbered(1..600_000));
    let mut child = desk.command("import plant t long.csv --memory-limit 32MiB").spawn().unwrap();
    while !desk.path("plant/catalog.redb").exists() {
        assert!(child.try_wait().unwrap().is_none(), "the import ended before it made a store");
        std::thread::sleep(Duration::from_millis(1));
    }
    desk.run("config plant retention.age forever").exits(0);
    press_ctrl_c(&child);
    Ran::from(child.wait_with_output().unwrap()).exits(130).says("interrupted");
    assert!(desk.json("history plant").is_empty() && desk.files("plant/data").is_empty());
    assert_eq!(desk.ok("config plant retention.age"), "forever\n");
}
