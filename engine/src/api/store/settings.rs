//! Tags and stored settings. Changing one makes no version.

use std::time::Duration;

use bergy_format::Version;
use bergy_format::record::{Head, Properties, Retention};

use super::Store;
use crate::api::table::Scope;
use crate::commit::Claim;
use crate::error::excerpt;
use crate::options::parse_bytes;
use crate::read::Branch;
use crate::schema::check_name;
use crate::transaction::gone;
use crate::{At, Error, Result, Table};

const AGE: &str = "retention.age";
const COMMITS: &str = "retention.commits";
const COMMIT_KEYS: &str = "retention.commit-keys";
const MAX_SIZE: &str = "max-size";
const NO_LIMIT: &str = "none";
const EXPIRY_COLUMN: &str = "expiry.column";
const EXPIRY_AGE: &str = "expiry.age";
/// Has a table follow the store again.
const DEFAULT: &str = "default";
const FOREVER: &str = "forever";
const UNITS: [(&str, u64); 6] =
    [("w", 604_800_000), ("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// Reads a span of time such as `250ms`, `30s`, `15m`, `12h`, `7d` or `2w`. Zero needs no unit.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let trimmed = text.trim();
    let (number, unit) =
        trimmed.split_at(trimmed.find(|c: char| !c.is_ascii_digit()).unwrap_or(trimmed.len()));
    let millis = number.parse::<u64>().ok().and_then(|number| {
        match UNITS.iter().find(|(name, _)| *name == unit.trim()) {
            Some((_, millis)) => number.checked_mul(*millis),
            None => (number == 0 && unit.is_empty()).then_some(0),
        }
    });
    millis.map(Duration::from_millis).ok_or_else(|| {
        Error::invalid(format!(
            "{:?} is not a span of time. Write a whole number with ms, s, m, h, d or w",
            excerpt(text)
        ))
    })
}

fn parse_age(text: &str) -> Result<Option<u64>> {
    let seconds = |age: Duration| age.as_secs() + u64::from(age.subsec_millis() > 0);
    if text.trim().eq_ignore_ascii_case(FOREVER) {
        Ok(None)
    } else {
        parse_duration(text).map(seconds).map(Some)
    }
}

fn parse_commits(text: &str) -> Result<u64> {
    text.trim()
        .parse()
        .map_err(|_| Error::invalid(format!("{COMMITS} is a count, and {:?} is not", excerpt(text))))
}

fn age_text(seconds: Option<u64>) -> String {
    let Some(seconds) = seconds else { return FOREVER.to_owned() };
    let unit = UNITS[1..4]
        .iter()
        .map(|(name, millis)| (*name, millis / 1000))
        .find(|(_, size)| seconds > 0 && seconds % size == 0);
    let (name, size) = unit.unwrap_or(("s", 1));
    format!("{}{name}", seconds / size)
}

fn size_text(bytes: u64) -> String {
    let units = [("GB", 1_000_000_000), ("GiB", 1 << 30), ("MB", 1_000_000), ("MiB", 1 << 20)];
    let (name, size) = units.into_iter().find(|(_, size)| bytes.is_multiple_of(*size)).unwrap_or(("", 1));
    format!("{}{name}", bytes / size)
}

impl Store {
    /// Names a version, by default the newest of this handle's line, and keeps it from expiring. Returns that version.
    pub fn tag(&self, name: &str, at: Option<At>) -> Result<Version> {
        self.set_tag(name, at.as_ref(), false)
    }

    /// Like [`Self::tag`], and it moves a tag that exists.
    pub fn replace_tag(&self, name: &str, at: Option<At>) -> Result<Version> {
        self.set_tag(name, at.as_ref(), true)
    }

    fn set_tag(&self, name: &str, at: Option<&At>, replace: bool) -> Result<Version> {
        check_name("tag", name)?;
        if name.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(Error::invalid(format!(
                "the tag {name:?} would read as a version or a time. Start it with a letter"
            )));
        }
        self.committer()?.edit(&self.call, Claim::Drop, |reader, edit| {
            if Branch::named(reader, name)?.is_some() {
                return Err(Error::invalid(format!(
                    "there is already a branch {name:?}. Give the tag another name"
                )));
            }
            let version = self.line().resolve(reader, &reader.head()?, at)?;
            match reader.tag(name)? {
                Some(old) if old != version && !replace => Err(Error::invalid(format!(
                    "the tag {name:?} already names version {old}. Replace it, or use another name"
                ))),
                _ => edit.set_tag(name, version).map(|()| version),
            }
        })
    }

    /// Removes a tag, so that its version can expire.
    pub fn delete_tag(&self, name: &str) -> Result<()> {
        self.committer()?.edit(&self.call, Claim::Drop, |reader, edit| {
            reader
                .tag(name)?
                .ok_or_else(|| Error::not_found(format!("there is no tag {:?}", excerpt(name))))?;
            edit.remove_tag(name);
            Ok(())
        })
    }

    /// Every tag, sorted by name.
    pub fn tags(&self) -> Result<Vec<(String, Version)>> {
        Ok(self.versions()?.catalog.read(|reader| reader.tags())?.into_iter().collect())
    }

    /// Every stored setting, with its value. `max-size` is listed if there is one.
    pub fn config(&self) -> Result<Vec<(String, String)>> {
        let Retention { age, commits, commit_keys } =
            self.versions()?.catalog.read(|reader| reader.retention())?;
        let settings =
            [(AGE, age_text(age)), (COMMITS, commits.to_string()), (COMMIT_KEYS, age_text(commit_keys))];
        let cap = self.versions()?.head()?.max_size.map(|bytes| (MAX_SIZE, size_text(bytes)));
        Ok(settings.into_iter().chain(cap).map(|(key, value)| (key.to_owned(), value)).collect())
    }

    /// Changes a stored setting, for every process.
    ///
    /// | key | default | meaning |
    /// |---|---|---|
    /// | `retention.age` | `7d` | every version is kept this long, or `forever` |
    /// | `retention.commits` | `100` | so many of each table's newest user commits are kept at any age |
    /// | `retention.commit-keys` | `30d` | a commit key is kept this long, or `forever` |
    /// | `max-size` | `none` | the directory never takes more than this, such as `200MB` |
    ///
    /// To stay under `max-size` the store gives up history, then what cursors hold, then the oldest rows of tables
    /// that have an expiry. After that, a write fails as [`DiskFull`](crate::ErrorKind::DiskFull).
    pub fn set_config(&self, key: &str, value: &str) -> Result<()> {
        if key == MAX_SIZE {
            return self.set_max_size(value);
        }
        self.committer()?.edit(&self.call, Claim::Drop, |reader, edit| {
            let mut retention = reader.retention()?;
            match key {
                AGE => retention.age = parse_age(value)?,
                COMMITS => retention.commits = parse_commits(value)?,
                COMMIT_KEYS => retention.commit_keys = parse_age(value)?,
                _ => {
                    let key = excerpt(key);
                    return Err(Error::invalid(format!(
                        "there is no setting {key:?}. Use {AGE}, {COMMITS}, {COMMIT_KEYS} or {MAX_SIZE}"
                    )));
                }
            }
            if retention == reader.retention()? {
                return Ok(());
            }
            edit.set_retention(&retention)?;
            // The next commit starts a vacuum under the new rule.
            edit.set_head(&Head { allowance: 0, ..reader.head()? })
        })
    }

    fn set_max_size(&self, value: &str) -> Result<()> {
        let instance = self.instance()?;
        let is_lifted = value.trim().eq_ignore_ascii_case(NO_LIMIT);
        let max_size = (!is_lifted).then(|| parse_bytes(value)).transpose()?;
        instance.committer.check_writable()?;
        // A program sets its cap at every start, also when the store has become too full for it to pass the check.
        if instance.committer.versions.head()?.max_size == max_size {
            return Ok(());
        }
        max_size.map_or(Ok(()), |cap| instance.cap.check(cap))?;
        instance.committer.edit(&self.call, Claim::Drop, |reader, edit| {
            edit.set_head(&Head { max_size, ..reader.head()? })
        })?;
        instance.cap.enforce()
    }
}

impl Table {
    /// The table's stored settings, with the store's values where it has none of its own.
    /// One whose rows expire also lists `expiry.column` and `expiry.age`.
    pub fn config(&self) -> Result<Vec<(String, String)>> {
        let schema = self.reading(None)?.schema;
        let catalog = &self.store.versions()?.catalog;
        let (general, own) = catalog.read(|reader| Ok((reader.retention()?, reader.properties(self.id)?)))?;
        let mut settings = vec![
            (AGE, age_text(own.retention_age.unwrap_or(general.age))),
            (COMMITS, own.retention_commits.unwrap_or(general.commits).to_string()),
        ];
        if let Some(expiry) = own.expiry
            && let Some(field) = schema.definition.column_once(expiry.column)
        {
            let age = match expiry.age % 1_000_000 {
                0 => age_text(Some(expiry.age / 1_000_000)),
                _ => format!("{}ms", expiry.age.div_ceil(1000)),
            };
            settings.extend([(EXPIRY_COLUMN, field.name.clone()), (EXPIRY_AGE, age)]);
        }
        Ok(settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    /// Gives the table a `retention.age` or `retention.commits` of its own, or with `default` takes that away.
    ///
    /// A table with a retention or an expiry of its own is kept by that rule alone: another table's commits do not
    /// hold its old files. See [`Store::set_config`] for the values.
    pub fn set_config(&self, key: &str, value: &str) -> Result<()> {
        if !matches!(self.scope, Scope::Newest) {
            return Err(Error::invalid(
                "a setting makes no version, so it takes a table that comes from the store itself",
            ));
        }
        let value = Some(value).filter(|value| !value.trim().eq_ignore_ascii_case(DEFAULT));
        self.store.committer()?.edit(self.call(), Claim::Drop, |reader, edit| {
            if !reader.has_table(self.id)? {
                return Err(gone(self.name()));
            }
            let own = reader.properties(self.id)?;
            let own = match key {
                AGE => Properties { retention_age: value.map(parse_age).transpose()?, ..own },
                COMMITS => Properties { retention_commits: value.map(parse_commits).transpose()?, ..own },
                EXPIRY_COLUMN | EXPIRY_AGE => {
                    return Err(Error::invalid(format!(
                        "{key} changes by a commit. Set the table's expiry instead"
                    )));
                }
                _ => {
                    let key = excerpt(key);
                    return Err(Error::invalid(format!(
                        "a table has no setting {key:?}. Use {AGE} or {COMMITS}"
                    )));
                }
            };
            if own == reader.properties(self.id)? {
                return Ok(());
            }
            edit.set_properties(self.id, &own)?;
            edit.set_head(&Head { allowance: 0, ..reader.head()? })
        })
    }
}
