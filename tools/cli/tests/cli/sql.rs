//! `bergy sql`. What the statements mean is tested in the crate `bergy-sql`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::desk::{Desk, Ran};

#[cfg(unix)]
#[test]
fn the_manuals_example_runs() {
    let manual = include_str!("../../../../docs/sql.md");
    let script = manual.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    let desk = Desk::new();
    crate::examples::run_script(&desk, script);
    assert_eq!(desk.rows("sql shop 'SELECT sku, units FROM stock'"), ["bolt,40", "nut,500", "washer,80"]);
}

#[test]
fn only_create_table_makes_a_store() {
    let desk = Desk::new();
    desk.run("sql plant 'SELECT 1'").exits(1);
    desk.feed("sql plant", "BEGIN;\nSHOW TABLES;\n").exits(1);
    desk.run("sql plant 'CREATE TABLE t (a INT); SELEC 1'").exits(1).says("line 1, column 25");
    assert!(!desk.path("plant").exists());
    desk.feed("sql plant", "BEGIN;\nDROP TABLE IF EXISTS t;\nCREATE TABLE t (a VARCHAR(3));\nCOMMIT")
        .exits(0)
        .says("any length");
    assert_eq!(desk.ok("sql plant 'SHOW TABLES'"), "table_name\nt\n");
}

#[test]
fn a_script_stops_at_its_first_error_and_names_the_line() {
    let desk = Desk::with_readings("");
    let script = "\u{feff}DELETE FROM readings\r\nWHERE sensor = ';\r\n' OR id = 1; -- one\r\n\r\n\
                  UPDATE readings\r\n  SET valu = 0;\r\nDELETE FROM readings;\r\n";
    desk.feed("sql plant", script).exits(1).says("1 row deleted").says("line 6, column 7");
    assert_eq!(desk.ok("count plant readings"), "3\n");
}

#[test]
fn a_transaction_left_open_is_an_error() {
    let desk = Desk::with_readings("");
    desk.run("sql plant 'BEGIN; DELETE FROM readings'").exits(1).says("rolled back");
    assert_eq!(desk.ok("count plant readings"), "4\n");
}

#[test]
fn a_commit_key_covers_one_commit() {
    let desk = Desk::with_readings("");
    let inserts = "INSERT INTO readings (id) VALUES (5); INSERT INTO readings (id) VALUES (6)";
    desk.run(&format!("sql plant --commit-key k '{inserts}'")).exits(2).says("BEGIN");
    let line = format!("sql plant --commit-key k -m both 'BEGIN; {inserts}; COMMIT'");
    desk.run(&line).exits(0).says("2 rows added");
    desk.run(&line).exits(0).says("nothing written");
    assert_eq!(desk.ok("count plant readings"), "6\n");
    assert_eq!(desk.json("sql plant 'DESCRIBE HISTORY readings'")[0]["message"], "both");
}

#[test]
fn a_file_takes_one_result() {
    let desk = Desk::with_readings("");
    desk.run("sql plant -o out.csv 'SELECT 1; SELECT 2'").exits(2);
    desk.ok("sql plant -o out.csv 'SELECT max(id) AS top FROM readings'");
    assert_eq!(desk.read("out.csv"), "top\n4\n");
}

#[test]
fn a_program_can_converse_through_pipes_and_a_conflict_exits_3() {
    let desk = Desk::with_readings("");
    let mut child = desk.command("sql plant --format jsonl").stdin(Stdio::piped()).spawn().unwrap();
    let (mut input, mut answer) = (child.stdin.take().unwrap(), String::new());
    writeln!(input, "BEGIN; UPDATE readings SET value = 0 WHERE id = 1; SELECT 1 AS ready;").unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
    assert_eq!(answer, "{\"ready\":1}\n");
    desk.ok("sql plant 'DELETE FROM readings WHERE id = 1'");
    writeln!(input, "COMMIT;").unwrap();
    Ran::from(child.wait_with_output().unwrap()).exits(3).says("conflict");
}

#[test]
fn warnings_go_to_standard_error_and_a_file_is_found_from_here() {
    let desk = Desk::with_readings("");
    desk.run("sql plant 'SELECT 2^3'").exits(0).says("warning: ^ is the bitwise");
    std::fs::write(desk.path("new.csv"), "id,sensor\n9,s9\n").unwrap();
    desk.run("sql plant \"INSERT INTO readings BY NAME FROM 'new.csv'\"").exits(0).says("1 row added");
}

#[test]
fn a_script_may_hold_the_shells_commands() {
    let desk = Desk::new();
    let script = "CREATE TABLE t (a INT PRIMARY KEY);\n.timer on\nINSERT INTO t SELECT 10 *\n.5;\n.quit\nDROP TABLE t;";
    desk.feed("sql plant", script).exits(0).says("time: ");
    assert_eq!(desk.rows("sql plant 'FROM t'"), ["5"]);
    assert_eq!(desk.ok("sql plant .tables"), "table_name\nt\n");
    assert_eq!(desk.ok("sql plant '.schema T'"), "CREATE TABLE t (a int NOT NULL, PRIMARY KEY (a));\n");
    desk.feed("sql plant", ".tables\nSELEC;").exits(1).says("line 2, column 1");
    desk.run("sql plant .tabels").exits(1).says(".help");
}

#[cfg(unix)]
mod shell {
    use std::fs::File;
    use std::io::{Read, Write};

    use nix::pty::{Winsize, openpty};
    use nix::sys::signal::{Signal, kill};
    use nix::unistd::Pid;

    use crate::desk::Desk;

    /// Reads up to and including `text`.
    fn wait_for(screen: &mut File, text: &str) {
        let mut shown = Vec::new();
        while !shown.ends_with(text.as_bytes()) {
            let mut byte = [0];
            assert!(
                screen.read_exact(&mut byte).is_ok(),
                "no {text:?} in {:?}",
                String::from_utf8_lossy(&shown)
            );
            shown.push(byte[0]);
        }
    }

    #[test]
    fn it_completes_continues_survives_errors_and_ctrl_c_and_remembers() {
        let desk = Desk::with_readings("");
        let pty = openpty(&Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        let [mut screen, end] = [pty.master, pty.slave].map(|end| File::from(end.try_clone().unwrap()));
        let mut command = desk.command("sql plant");
        command.env("TERM", "xterm").env("HOME", desk.path(""));
        let mut child = command
            .stdin(end.try_clone().unwrap())
            .stdout(end.try_clone().unwrap())
            .stderr(end)
            .spawn()
            .unwrap();
        drop(command);
        let mut say = |keys: &str, answer: &str| {
            wait_for(&mut screen, "bergy> ");
            screen.write_all(keys.as_bytes()).unwrap();
            wait_for(&mut screen, answer);
        };
        say("selec\t max(sens\t) || '!' AS x\rfrom read\t;\r", "s2!");
        say(".schema\r", "CREATE TABLE readings (");
        say("FROM range(0, 20000);\r", "the first 40 of 20,000 rows");
        say(".maxrows off\r", "\n");
        say("SELECT value + 1000 FROM range(0, 50);\r", "1049");
        say("SELECT nothing;\r", "error: line 1, column 8");
        say("SELECT 6 * 7; SELECT sum(value) FROM generate_series(1, 1000000000000);\r", "42");
        kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
        wait_for(&mut screen, "interrupted");
        wait_for(&mut screen, "bergy> ");
        screen.write_all(&[&b"\x1b[A".repeat(7)[..], b"\r"].concat()).unwrap();
        wait_for(&mut screen, "s2!");
        wait_for(&mut screen, "bergy> ");
        screen.write_all(b"\x04").unwrap();
        assert!(child.wait().unwrap().success());
        assert!(desk.read(".bergy_history").contains("from readings;"));
    }
}
