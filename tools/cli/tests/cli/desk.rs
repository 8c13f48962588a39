//! A scratch directory in which to run the binary.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const BERGY: &str = env!("CARGO_BIN_EXE_bergy");

pub const READINGS: &str = "\
id,ts,sensor,value
1,2026-01-05T08:00:00Z,s1,20.5
2,2026-01-05T09:00:00Z,s2,-1.5
3,2026-01-06T08:00:00Z,s1,
4,2026-01-06T09:00:00Z,s2,22.25
";

pub struct Desk(TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.err.contains(text), "no {text:?} in {self:#?}");
        self
    }
}

impl Desk {
    /// Holds only `readings.csv`.
    pub fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        desk.write("readings.csv", READINGS);
        desk
    }

    /// Also holds the store `plant`, whose table `readings` is version 1.
    pub fn with_readings(flags: &str) -> Self {
        let desk = Self::new();
        desk.ok(&format!("import plant readings readings.csv {flags}"));
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `line` is split into arguments as a shell would split it.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(BERGY);
        command.args(shlex::split(line).unwrap()).current_dir(self.0.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    /// Runs `line` with `input` on its standard input.
    pub fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> Ran {
        let mut child = self.command(line).stdin(Stdio::piped()).spawn().unwrap();
        // A command that fails early does not read its input.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        child.wait_with_output().unwrap().into()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).exits(0).out
    }

    /// The CSV rows that a command prints, without their header, sorted.
    #[track_caller]
    pub fn rows(&self, line: &str) -> Vec<String> {
        let mut rows: Vec<_> = self.ok(line).lines().skip(1).map(str::to_owned).collect();
        rows.sort();
        rows
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Vec<Value> {
        let out = self.ok(&format!("{line} --format jsonl"));
        out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Every file under `folder`, with its content.
    pub fn files(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        fn walk(folder: &Path, files: &mut BTreeMap<PathBuf, Vec<u8>>) {
            for path in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    walk(&path, files);
                } else {
                    files.insert(path.clone(), fs::read(path).unwrap());
                }
            }
        }
        let mut files = BTreeMap::new();
        walk(&self.path(folder), &mut files);
        files
    }

    /// Flips a bit in the first page of one of `plant`'s data files, and gives the file's name.
    pub fn damage_a_data_file(&self) -> String {
        let (path, mut bytes) = self.files("plant/data").pop_first().unwrap();
        bytes[20] ^= 1;
        fs::write(&path, bytes).unwrap();
        path.file_name().unwrap().to_str().unwrap().to_owned()
    }
}

/// A CSV file with the columns `id` and `note`.
pub fn numbered(ids: std::ops::Range<u64>) -> String {
    std::iter::once("id,note\n".to_owned()).chain(ids.map(|id| format!("{id},note number {id}\n"))).collect()
}
