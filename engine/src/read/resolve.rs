//! From a number, a tag or a time to a version.

use bergy_format::Version;
use bergy_format::record::Head;

use super::At;
use crate::catalog::Reader;
use crate::disk::micros;
use crate::error::excerpt;
use crate::{Error, ErrorKind, Result};

pub(crate) fn expired_error(what: impl std::fmt::Display) -> Error {
    let advice = "Use a version that the history lists, and tag one or raise the retention to keep it longer";
    Error::new(ErrorKind::Expired, format!("{what} has expired. {advice}"))
}

/// The number that `at` stands for, on whichever line. It may have expired.
pub(super) fn version_named(reader: Reader<'_>, head: &Head, at: &At) -> Result<Version> {
    let version = match at {
        At::Version(version) => *version,
        At::Tag(name) => reader.tag(name)?.ok_or_else(|| {
            Error::not_found(format!(
                "there is no tag {:?}. Give a version, a tag, or a time such as 2026-01-05T10:00:00Z",
                excerpt(name)
            ))
        })?,
        At::Time(time) => version_at(reader, head, micros(*time))?,
    };
    if version > head.version {
        return Err(Error::not_found(format!(
            "there is no version {version}: the newest is {}",
            head.version
        )));
    }
    Ok(version)
}

/// A retained version, or the empty store.
#[derive(Clone, Copy)]
struct Stamp {
    version: Version,
    directory: Version,
    time: i64,
}

const EMPTY_STORE: Stamp = Stamp { version: Version(0), directory: Version(0), time: i64::MIN };

/// A place in history where the clock passed the time that is asked for.
#[derive(Clone, Copy)]
struct Crossing {
    before: Stamp,
    /// The next retained version.
    after: Option<Stamp>,
}

impl Crossing {
    /// How near to `time` the clock was seen here.
    fn distance(&self, time: i64) -> u64 {
        let to_after = self.after.map_or(u64::MAX, |after| after.time.abs_diff(time));
        self.before.time.abs_diff(time).min(to_after)
    }
}

/// The version that was the newest at `time`. A clock that stepped back has passed that time more than once. Then a
/// version stamped within the day before it is believed, and otherwise the crossing with the nearest stamp.
fn version_at(reader: Reader<'_>, head: &Head, time: i64) -> Result<Version> {
    const DAY_MICROS: u64 = 86_400_000_000;
    let mut best: Option<Crossing> = None;
    let mut after: Option<Stamp> = None;
    // Takes versions newest first, and says whether an older one could still be the answer.
    let mut consider = |before: Stamp| {
        let crossing = Crossing { before, after: after.replace(before) };
        if before.time > time || crossing.after.is_some_and(|after| after.time <= time) {
            return true;
        }
        let is_recent = before.time.abs_diff(time) <= DAY_MICROS;
        if is_recent || best.is_none_or(|best| crossing.distance(time) < best.distance(time)) {
            best = Some(crossing);
        }
        !is_recent
    };
    let mut is_open = true;
    reader.scan_versions(head.version, &reader.expired()?, |version, record| {
        is_open = consider(Stamp { version, directory: record.directory, time: record.time });
        Ok(is_open)
    })?;
    if is_open {
        consider(EMPTY_STORE);
    }
    let Crossing { before, after } = best.unwrap_or(Crossing { before: EMPTY_STORE, after: None });
    // The times of expired versions are gone, so one of them may have been the answer.
    if let Some(after) = after.filter(|after| after.version.0 > before.version.0 + 1)
        && has_write_between(reader, before, after)?
    {
        return Err(expired_error("the version of that time"));
    }
    match before.version {
        Version(0) => Err(Error::not_found(
            "the store had no commit yet at that time. Use a time that the history lists",
        )),
        version => Ok(version),
    }
}

/// Whether anything but maintenance may lie between two retained versions.
fn has_write_between(reader: Reader<'_>, first: Stamp, last: Stamp) -> Result<bool> {
    if first.directory != last.directory {
        return Ok(true);
    }
    let expired_early = reader.expired_early()?;
    for (table, _) in reader.table_names(last.directory)? {
        if expired_early.of(table).contains(last.version)
            && !reader.is_unchanged_since(table, last.version)?
        {
            return Ok(true);
        }
        let (record, _) = reader.table_record(table, last.version)?;
        let earlier_write =
            if record.last_write == last.version { record.previous_write } else { record.last_write };
        if earlier_write > first.version {
            return Ok(true);
        }
    }
    Ok(false)
}
