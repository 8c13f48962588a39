//! Tags and stored settings. Changing one makes no version.

use std::time::Duration;

use bergy_format::Version;
use bergy_format::record::{Head, Retention};

use super::Store;
use crate::commit::Claim;
use crate::error::excerpt;
use crate::read::resolve_version;
use crate::schema::check_name;
use crate::{At, Error, Result};

const AGE: &str = "retention.age";
const COMMITS: &str = "retention.commits";
const COMMIT_KEYS: &str = "retention.commit-keys";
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

fn age_text(seconds: Option<u64>) -> String {
    let Some(seconds) = seconds else { return FOREVER.to_owned() };
    let unit = UNITS[1..4]
        .iter()
        .map(|(name, millis)| (*name, millis / 1000))
        .find(|(_, size)| seconds > 0 && seconds % size == 0);
    let (name, size) = unit.unwrap_or(("s", 1));
    format!("{}{name}", seconds / size)
}

impl Store {
    /// Names a version, by default the newest, and keeps it from expiring. Returns that version.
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
            let version = resolve_version(reader, &reader.head()?, at)?;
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

    /// Every stored setting, with its value.
    pub fn config(&self) -> Result<Vec<(String, String)>> {
        let Retention { age, commits, commit_keys } =
            self.versions()?.catalog.read(|reader| reader.retention())?;
        let settings =
            [(AGE, age_text(age)), (COMMITS, commits.to_string()), (COMMIT_KEYS, age_text(commit_keys))];
        Ok(settings.map(|(key, value)| (key.to_owned(), value)).into())
    }

    /// Changes a stored setting, for every process.
    ///
    /// | key | default | meaning |
    /// |---|---|---|
    /// | `retention.age` | `7d` | every version is kept this long, or `forever` |
    /// | `retention.commits` | `100` | so many of each table's newest user commits are kept at any age |
    /// | `retention.commit-keys` | `30d` | a commit key is kept this long, or `forever` |
    pub fn set_config(&self, key: &str, value: &str) -> Result<()> {
        self.committer()?.edit(&self.call, Claim::Drop, |reader, edit| {
            let (mut retention, head) = (reader.retention()?, reader.head()?);
            let not_a_count =
                |_| Error::invalid(format!("{COMMITS} is a count, and {:?} is not", excerpt(value)));
            match key {
                AGE => retention.age = parse_age(value)?,
                COMMITS => retention.commits = value.trim().parse().map_err(not_a_count)?,
                COMMIT_KEYS => retention.commit_keys = parse_age(value)?,
                _ => {
                    let key = excerpt(key);
                    return Err(Error::invalid(format!(
                        "there is no setting {key:?}. Use {AGE}, {COMMITS} or {COMMIT_KEYS}"
                    )));
                }
            }
            edit.set_retention(&retention)?;
            // The next commit starts a vacuum under the new rule.
            edit.set_head(&Head { allowance: 0, ..head })
        })
    }
}
