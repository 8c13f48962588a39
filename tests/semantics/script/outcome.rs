//! What a statement gave, and whether that is what the script expects.

use bergy::arrow_array::RecordBatch;
use bergy::arrow_schema::{Field, SchemaRef};
use bergy::{Commit, Error};

use super::syntax;
use crate::rows::{from_text, sorted, to_text};

pub enum Outcome {
    Done,
    /// Maintenance found nothing to do.
    Idle,
    /// With whether it made a version.
    Committed(Commit, bool),
    Rows {
        schema: SchemaRef,
        batches: Vec<RecordBatch>,
        in_order: bool,
    },
    Text(String),
    Failed(Error),
}

impl Outcome {
    pub fn check(&self, expected: &str) {
        match self {
            Outcome::Failed(error) => check_error(error, expected),
            _ if expected == "ok" => {}
            Outcome::Done | Outcome::Idle => panic!("it succeeded"),
            Outcome::Committed(commit, is_new) => {
                let actual = match (commit.repeated, is_new) {
                    (true, _) => format!("repeats {}", commit.version),
                    (false, false) => "unchanged".into(),
                    (false, true) => format!("+{} -{}", commit.rows_added, commit.rows_deleted),
                };
                assert_eq!(actual, expected);
            }
            Outcome::Text(text) => assert_eq!(text, expected),
            Outcome::Rows { schema, batches, in_order } => {
                let actual = to_text(batches);
                assert!(expected.starts_with('(') || expected == "none", "it gave {actual:?}");
                let fields: Vec<Field> = schema.fields().iter().map(|field| (**field).clone()).collect();
                let expected = to_text(&[from_text(&fields, &syntax::rows(expected))]);
                if *in_order {
                    assert_eq!(actual, expected);
                } else {
                    assert_eq!(sorted(actual), sorted(expected));
                }
            }
        }
    }
}

/// `error KIND "part of the message"...` or `conflict [A|B] [on TABLE] [by VERSION]`.
fn check_error(error: &Error, expected: &str) {
    let message = error.to_string();
    let got = format!("it failed with {:?} {:?}: {message}", error.kind(), error.conflict());
    let mut words = syntax::split(expected, ' ').into_iter();
    match (words.next(), error.conflict()) {
        (Some("error"), _) => {
            assert!(words.next() == Some(&format!("{:?}", error.kind())), "{got}");
            assert!(words.all(|part| message.contains(part.trim_matches('"'))), "{got}");
        }
        (Some("conflict"), Some(conflict)) => {
            assert!(message.contains(&conflict.table), "{got}");
            assert!(message.contains(&conflict.version.to_string()), "{got}");
            while let Some(word) = words.next() {
                let holds = match word {
                    "on" => words.next() == Some(&conflict.table),
                    "by" => words.next() == Some(&conflict.version.to_string()),
                    names => names.split('|').any(|name| name == format!("{:?}", conflict.assumption)),
                };
                assert!(holds, "{got}");
            }
        }
        _ => panic!("{got}"),
    }
}
