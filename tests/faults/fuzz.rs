//! Seeded fuzzing of the decoders and the parsers: any input gives a value or an error.

use std::fmt::Debug;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bergy::unstable::Disk;
use bergy::{ErrorKind, Expr, Value};
use bergy_format::record::{
    Definition, Entry, Expired, Head, KeyedCommit, Retention, TableList, TableRecord, VersionRecord,
};
use bergy_format::{FileKey, frame, key_index, keys, seal};
use fastrand::Rng;

use crate::campaign::{self, Checked, ensure};
use crate::damage::{WHOLE, files};
use crate::forged::RECORDS;
use crate::sample::{self, STORE};
use crate::state;

/// Inputs in one trial.
const ROUND: u64 = 100;

pub fn rounds(quick: u64) -> u64 {
    quick * campaign::setting("BERGY_FUZZ_FACTOR").unwrap_or(1)
}

pub fn mutate(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..=bytes.len());
        let end = (at + rng.usize(..4)).min(bytes.len());
        let new = match rng.u8(..11) {
            // In a record, these bytes start the wide integers.
            0 => vec![rng.u8(250..); rng.usize(1..18)],
            1 => bytes[rng.usize(..=at)..at].repeat(rng.usize(1..40)),
            2 => Vec::new(),
            3 | 4 => vec![rng.u8(..24); end - at],
            // A number at the edge of some width, in a record's encoding.
            5..8 => {
                let edge = (u64::MAX >> rng.choice([0, 1, 8, 9, 32, 33, 40, 41]).unwrap()) - rng.u64(..2);
                seal::seal(&[], &edge).split_off(5)
            }
            _ => std::iter::repeat_with(|| rng.u8(..)).take(end - at).collect(),
        };
        bytes.splice(at..end, new);
    }
    bytes
}

/// What decodes must encode to something that decodes the same.
fn decodes<T: seal::Record + PartialEq + Debug>(key: &[u8], stored: &[u8]) -> bool {
    let Ok(record) = seal::open::<T>(key, stored) else { return false };
    assert_eq!(seal::open::<T>(key, &seal::seal(key, &record)).unwrap(), record);
    true
}

#[test]
fn records_with_a_valid_checksum_decode_or_are_refused() {
    let decoders = [
        decodes::<Head>,
        decodes::<Retention>,
        decodes::<TableList>,
        decodes::<Expired>,
        decodes::<KeyedCommit>,
        decodes::<VersionRecord>,
        decodes::<Definition>,
        decodes::<TableRecord>,
        decodes::<Entry>,
    ];
    let (records, decoded, rounds) = (&RECORDS.concat(), AtomicU64::new(0), rounds(100));
    campaign::run(rounds, |_, rng| {
        for _ in 0..ROUND {
            let (key, stored) = &records[rng.usize(..records.len())];
            let stored = seal::seal_body(key, &mutate(seal::check(key, stored)?, rng));
            decoded
                .fetch_add(decoders.iter().filter(|decodes| decodes(key, &stored)).count() as u64, Relaxed);
            let key = mutate(key, rng);
            if let Some(parts) = keys::TableKey::parse(&key) {
                ensure!(keys::TableKey::bytes(parts.table, parts.until, parts.entry) == key, "key {key:?}");
            }
        }
        Ok(())
    });
    assert!(decoded.into_inner() > rounds, "too few inputs got through a decoder");
    campaign::report(rounds * ROUND, "fuzzed records");
}

#[test]
fn frames_and_their_payloads_decode_or_are_refused() {
    let mut frames = Vec::new();
    for segment in files("log") {
        let mut rest = WHOLE.map(&segment).unwrap();
        while let Ok(frame) = frame::read(&rest) {
            frames.push((rest.split_to(frame.len), frame));
        }
    }
    assert!(frames.iter().any(|(_, frame)| matches!(frame.header.content, frame::Content::Bitmap(_))));
    let rounds = rounds(50);
    campaign::run(rounds, |_, rng| {
        for _ in 0..ROUND {
            let (bytes, whole) = &frames[rng.usize(..frames.len())];
            let mutated = mutate(bytes, rng);
            ensure!(frame::read(&mutated).is_err() || mutated.starts_with(bytes), "a changed frame passed");
            let payload = mutate(&bytes[whole.payload.clone()], rng);
            let entries =
                key_index::entries(&payload).map(|(hash, position)| key_index::entry(hash, position));
            let written: Vec<u8> = entries.flat_map(u64::to_le_bytes).collect();
            let whole_entries = payload.len() - payload.len() % key_index::ENTRY_BYTES;
            ensure!(written == payload[..whole_entries], "key index {payload:?}");
            if let Ok(bitmap) = frame::decode_bitmap(&payload) {
                ensure!(
                    frame::decode_bitmap(&frame::encode_bitmap(&bitmap))? == bitmap,
                    "bitmap {payload:?}"
                );
            }
        }
        Ok(())
    });
    campaign::report(rounds * ROUND, "fuzzed frames");
}

const LITERALS: &str = "0|1|-1|7|1.5|-0.0|1e308|1e999|1e-999|9223372036854775807|-9223372036854775808|2147483648|\
    99999999999999999999999999999999999999999|0.000000000000000000000000000000000000000001|1e2147483647|''|'näive'|'%'|\
    '_\\'|'NaN'|'3.14'|'2026-01-05'|'2026-02-30'|'+262143-01-01'|'23:59:60'|'9999-12-31 23:59:59.999999999+23:59'|\
    DATE '1969-12-31'|TIMESTAMP '2026-01-05 01:02:03'|TIME '1:2'|X'010203'|X'f'|TRUE|FALSE|NULL|?|\"c1\"|C2|c18.a|nope|\
    '00112233-4455-6677-8899-aabbccddeeff'|'\u{1b}[2J'|(SELECT 1)|f(c1)|INTERVAL '1' DAY|CAST(c1 AS text)|*";

fn operand(depth: u32, rng: &mut Rng) -> String {
    match rng.u8(..if depth == 0 { 8 } else { 11 }) {
        0..4 => format!("c{}", rng.u8(..21)),
        4..8 => rng.choice(Vec::from_iter(LITERALS.split('|'))).unwrap().to_owned(),
        8 => format!("-({})", operand(depth - 1, rng)),
        _ => {
            let operator = rng.choice(["+", "-", "*", "/", "%", "||"]).unwrap();
            format!("({} {operator} {})", operand(depth - 1, rng), operand(depth - 1, rng))
        }
    }
}

fn predicate(depth: u32, rng: &mut Rng) -> String {
    let [a, b, c] = [(); 3].map(|()| operand(2, rng));
    let not = rng.choice(["", "NOT"]).unwrap();
    match rng.u8(..if depth == 0 { 8 } else { 10 }) {
        0..4 => format!("{a} {} {b}", rng.choice(["=", "<>", "<", "<=", ">", ">="]).unwrap()),
        4 => format!("{a} IS {not} NULL"),
        5 => format!("{a} {not} BETWEEN {b} AND {c}"),
        6 => format!("{a} {not} IN ({b}, {c})"),
        7 => format!("{a} {not} LIKE {b}"),
        _ => {
            let connective = rng.choice(["AND", "OR"]).unwrap();
            format!("{not} ({} {connective} {})", predicate(depth - 1, rng), predicate(depth - 1, rng))
        }
    }
}

fn garble(text: &str, rng: &mut Rng) -> String {
    String::from_utf8_lossy(&mutate(text.as_bytes(), rng)).into_owned()
}

fn check_refusal(error: &bergy::Error) -> Checked {
    ensure!(
        matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::NotFound),
        "{:?}: {error}",
        error.kind()
    );
    ensure!(!error.to_string().contains(char::is_control), "a raw control character in {error:?}");
    Ok(())
}

#[test]
fn any_filter_is_refused_or_picks_the_same_rows_from_the_log_and_from_parquet() {
    let store = sample::open(&WHOLE.fork(), STORE, &sample::options()).unwrap();
    let (types, accepted, rounds) = (store.table("types").unwrap(), AtomicU64::new(0), rounds(40));
    campaign::run(rounds, |_, rng| {
        for _ in 0..ROUND {
            let text = predicate(2, rng);
            let text = if rng.u8(..3) == 0 { garble(&text, rng) } else { text };
            let filter = Expr::sql(&text, text.matches('?').map(|_| Value::Int(7)).collect::<Vec<_>>());
            let scan = std::panic::AssertUnwindSafe(|| {
                state::lines(types.scan().filter(filter).select(["c1"]).run()?)
            });
            match std::panic::catch_unwind(scan).map_err(|_| format!("{text:?} panicked"))? {
                // The table holds the same rows twice: in a Parquet file, then in the log.
                Ok(lines) => {
                    let (file, log) = lines.split_at(lines.len() / 2);
                    ensure!(file == log, "{text:?} gave {lines:?}");
                    accepted.fetch_add(1, Relaxed);
                }
                Err(error) => check_refusal(&error).map_err(|problem| format!("{text:?}: {problem}"))?,
            }
        }
        Ok(())
    });
    assert!(accepted.into_inner() > rounds, "too few filters were valid");
    campaign::report(rounds * ROUND, "fuzzed filters");
}

#[test]
fn other_text_parses_or_is_refused() {
    let store = sample::open(&WHOLE.fork(), Path::new(STORE), &sample::options()).unwrap();
    campaign::run(rounds(10), |_, rng| {
        for _ in 0..ROUND {
            if let Ok(ty) =
                garble("map<string, list<struct<a: decimal(9,2), b: fixed(3)>>>", rng).parse::<bergy::Type>()
            {
                ensure!(ty.to_string().parse::<bergy::Type>().is_ok_and(|again| again == ty), "{ty:?}");
            }
            let name = garble("0123456789abcdef0123456789abcdef", rng);
            let is_name =
                name.len() == 32 && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            let expected = is_name.then(|| u128::from_str_radix(&name, 16)).transpose()?;
            let parsed =
                FileKey::parse(&name).map(|key| u128::from(key.origin) << 64 | u128::from(key.random));
            ensure!(parsed == expected, "{name:?}");
            let partitioned =
                sample::table("t").partition_by(garble("bucket(16, id), truncate(4, note)", rng));
            let outcomes = [
                bergy::parse_duration(&garble("700000d", rng)).err(),
                bergy::parse_assignment(&garble("\"a=b\" = c + 1", rng)).err(),
                store.snapshot_at(garble("2026-01-01T01:30:00.5+00:00", rng)).err(),
                store.begin()?.create_table(partitioned.sort_by([garble("note DESC", rng)])).err(),
            ];
            outcomes
                .iter()
                .flatten()
                .filter(|error| error.kind() != ErrorKind::Expired)
                .try_for_each(check_refusal)?;
        }
        Ok(())
    });
}
