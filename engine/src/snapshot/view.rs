//! A pinned version.

use std::sync::Arc;

use bergy_format::record::{Directory, Head, TableRecord, VersionRecord};
use bergy_format::{TableId, Version, keys};

use super::{At, TableState, load_directory, load_schema};
use crate::cache::Key;
use crate::catalog::Reader;
use crate::disk::{Byte, Lock, micros};
use crate::engine::Engine;
use crate::error::excerpt;
use crate::schema::{TableSchema, resolve};
use crate::{Error, ErrorKind, Result};

/// What a pin keeps from a vacuum.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hold {
    Version,
    /// Also the later ones that are still retained.
    AndLater,
    /// The base of a commit, which is checked against every later version, so none of those may have expired.
    Base,
}

pub(crate) struct View {
    pub engine: Arc<Engine>,
    pub version: Version,
    pub directory: Arc<Directory>,
    _pin: Lock,
}

pub(crate) fn expired_error(what: impl std::fmt::Display) -> Error {
    let advice = "Use a version that the history lists, and tag one or raise the retention to keep it longer";
    Error::new(ErrorKind::Expired, format!("{what} has expired. {advice}"))
}

/// The version that `at` names, if it is retained.
pub(crate) fn resolve_version(reader: Reader<'_>, head: &Head, at: Option<&At>) -> Result<Version> {
    let version = match at {
        None => return Ok(head.version),
        Some(At::Version(version)) => *version,
        Some(At::Tag(name)) => *reader.tags()?.get(name).ok_or_else(|| {
            Error::not_found(format!(
                "there is no tag {:?}. Give a version, a tag, or a time such as 2026-01-05T10:00:00Z",
                excerpt(name)
            ))
        })?,
        Some(At::Time(time)) => version_at(reader, head, micros(*time))?,
    };
    if version > head.version {
        return Err(Error::not_found(format!(
            "there is no version {version}: the newest is {}",
            head.version
        )));
    }
    match version < head.version && reader.expired()?.contains(version) {
        true => Err(expired_error(format!("version {version}"))),
        false => Ok(version),
    }
}

fn version_at(reader: Reader<'_>, head: &Head, time: i64) -> Result<Version> {
    // Each is a version, and the version that wrote its directory.
    let (mut found, mut next) = ((Version(0), Version(0)), None);
    let expired = reader.expired()?;
    reader.scan_versions(head.version, &expired, |version, record| {
        match record.time <= time {
            true => found = (version, record.directory),
            false => next = Some((version, record.directory)),
        }
        Ok(record.time > time)
    })?;
    // The times of expired versions are gone, so one of them may have been the answer.
    if let Some(next) = next.filter(|next| next.0.0 > found.0.0 + 1)
        && has_write_between(reader, found, next)?
    {
        return Err(expired_error("the version of that time"));
    }
    match found.0 {
        Version(0) => Err(Error::not_found(
            "the store had no commit yet at that time. Use a time that the history lists",
        )),
        version => Ok(version),
    }
}

/// Whether anything but maintenance may lie between two retained versions.
fn has_write_between(
    reader: Reader<'_>,
    first: (Version, Version),
    last: (Version, Version),
) -> Result<bool> {
    if first.1 != last.1 {
        return Ok(true);
    }
    for table in reader.require::<Directory>(&keys::directory(last.1))?.into_values() {
        let (record, _) = reader.table_record(table, last.0)?;
        if first.0 < if record.last_write == last.0 { record.previous_write } else { record.last_write } {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) fn missing_table(directory: &Directory, name: &str) -> Error {
    let names: Vec<_> = directory.keys().map(String::as_str).collect();
    let known = if names.is_empty() {
        "There are no tables".to_owned()
    } else {
        format!("The tables are: {}", names.join(", "))
    };
    Error::not_found(format!("there is no table {:?}. {}", excerpt(name), excerpt(&known)))
}

pub(crate) fn find_table(directory: &Directory, name: &str) -> Option<(String, TableId)> {
    let all = directory.iter().map(|entry| (entry.0.as_str(), entry));
    directory.get_key_value(name).or_else(|| resolve(all, name)).map(|(name, id)| (name.clone(), *id))
}

impl View {
    /// Pins first and checks after, while a vacuum marks first and looks for pins after: one sees the other.
    pub fn open(engine: &Arc<Engine>, at: Option<&At>, hold: Hold) -> Result<Arc<Self>> {
        const TRIES: u32 = 100;
        let mut tries = 0;
        loop {
            let version = engine.catalog.read(|reader| resolve_version(reader, &reader.head()?, at))?;
            let pin = engine.locks.share(if hold == Hold::Version {
                Byte::Reader(version)
            } else {
                Byte::Since(version)
            })?;
            let directory = engine.catalog.read(|reader| {
                let head = reader.head()?;
                if hold == Hold::Base
                    && version < head.version
                    && let Some((_, last)) = reader.expired()?.0.pop().filter(|(_, last)| *last > version)
                {
                    let what =
                        format!("a commit on version {version} is checked against version {last}, which");
                    return Err(expired_error(what));
                }
                let written_by = match resolve_version(reader, &head, Some(&version.into()))? {
                    newest if newest == head.version => head.directory,
                    Version(0) => version,
                    _ => reader.require::<VersionRecord>(&keys::version(version))?.directory,
                };
                load_directory(&engine.files, reader, written_by)
            });
            tries += 1;
            match directory {
                // The head has moved on, and a vacuum has been quick.
                Err(error) if error.kind() == ErrorKind::Expired && at.is_none() && tries < TRIES => {}
                other => {
                    return Ok(Arc::new(Self {
                        engine: engine.clone(),
                        version,
                        directory: other?,
                        _pin: pin,
                    }));
                }
            }
        }
    }

    pub fn name_of(&self, table: TableId) -> Option<&String> {
        self.directory.iter().find(|(_, id)| **id == table).map(|(name, _)| name)
    }

    /// A table's record and definition, which cost the same however many pieces it has.
    pub fn table(&self, table: TableId) -> Result<(TableRecord, Arc<TableSchema>)> {
        self.engine.catalog.read(|reader| {
            let (record, _) = reader.table_record(table, self.version)?;
            let schema = load_schema(&self.engine.files, reader, table, record.definition)?;
            Ok((record, schema))
        })
    }

    /// A table with all its pieces. Only what changed since this process last looked is read.
    pub fn state(&self, table: TableId) -> Result<TableState> {
        let files = &self.engine.files;
        let known = files.cache.get::<TableState>(Key::State(table));
        let state = self.engine.catalog.read(|reader| {
            let (record, _) = reader.table_record(table, self.version)?;
            Ok(TableState::load(files, reader, table, record, known.as_deref())?.0)
        })?;
        if known.is_none_or(|known| known.record.from < state.record.from) {
            files.cache.put(Key::State(table), Arc::new(state.clone()), state.parts.memory());
        }
        Ok(state)
    }
}
