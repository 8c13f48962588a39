//! The header is current, and C programs that use it pass and leak nothing.

#![allow(clippy::unwrap_used)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn here(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

#[test]
fn the_header_is_current() {
    let config = cbindgen::Config::from_file(here("cbindgen.toml")).unwrap();
    let bindings =
        cbindgen::Builder::new().with_config(config).with_src(here("src/lib.rs")).generate().unwrap();
    let mut generated = Vec::new();
    bindings.write(&mut generated);
    if env::var_os("BERGY_WRITE_HEADER").is_some() {
        fs::write(here("include/bergy.h"), &generated).unwrap();
    }
    assert!(
        fs::read(here("include/bergy.h")).unwrap() == generated,
        "include/bergy.h is stale. Run: BERGY_WRITE_HEADER=1 cargo test -p bergy-c header"
    );
}

fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Compiles `source` against the shared library, which cargo puts beside this test, and runs it in `folder`.
fn compile_and_run(source: &Path, folder: &Path, checker: &[&str]) -> String {
    let libraries = env::current_exe().unwrap().parent().unwrap().to_owned();
    let program = folder.join("program");
    let mut compile = Command::new(env::var_os("CC").unwrap_or("cc".into()));
    compile
        .args(["-std=c99", "-g", "-Wall", "-Wextra", "-Werror", "-pedantic"])
        .arg(source)
        .arg("-o")
        .arg(&program);
    compile.arg("-I").arg(here("include")).arg("-L").arg(&libraries).arg("-lbergy_c");
    succeeds(compile.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&libraries));
    succeeds(
        Command::new("env").args(checker).arg(&program).env_remove("LD_LIBRARY_PATH").current_dir(folder),
    )
}

#[test]
#[cfg(unix)]
fn a_program_that_makes_every_call_passes_and_leaks_nothing() {
    let valgrind = [
        "valgrind",
        "--quiet",
        "--error-exitcode=9",
        "--leak-check=full",
        "--errors-for-leak-kinds=definite,indirect",
    ];
    let has_valgrind = Command::new("valgrind").arg("--version").output().is_ok();
    if !has_valgrind {
        eprintln!("valgrind is not installed, so leaks are not checked");
    }
    let folder = tempfile::tempdir().unwrap();
    let out =
        compile_and_run(&here("tests/calls.c"), folder.path(), if has_valgrind { &valgrind } else { &[] });
    assert_eq!(out, "passed\n");

    // More rows than a batch holds, which would be slow under valgrind.
    let again = tempfile::tempdir().unwrap();
    let mut program = Command::new(folder.path().join("program"));
    assert_eq!(
        succeeds(program.arg("20000").env_remove("LD_LIBRARY_PATH").current_dir(again.path())),
        "passed\n"
    );
}

#[test]
#[cfg(unix)]
fn the_manuals_example_prints_what_it_says() {
    let page = fs::read_to_string(here("../../docs/c.md")).unwrap();
    let block =
        |language: &str| page.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("notes.c"), block("c")).unwrap();
    assert_eq!(compile_and_run(&folder.path().join("notes.c"), folder.path(), &[]), block("text"));
}
