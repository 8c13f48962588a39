use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bergy_format::Version;

use crate::expr::parse_timestamp;

/// A point in a store's history.
///
/// Text converts to one: digits are a version, an ISO date or time is a time (UTC unless it has a zone), and
/// anything else is a tag.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum At {
    /// That version.
    Version(Version),
    /// The version with that tag.
    Tag(String),
    /// The newest version whose clock read that time or earlier.
    Time(SystemTime),
}

impl From<Version> for At {
    fn from(version: Version) -> Self {
        Self::Version(version)
    }
}

impl From<u64> for At {
    fn from(version: u64) -> Self {
        Self::Version(Version(version))
    }
}

impl From<SystemTime> for At {
    fn from(time: SystemTime) -> Self {
        Self::Time(time)
    }
}

impl From<&str> for At {
    fn from(text: &str) -> Self {
        let time =
            || Some(Self::Time(system_time(i64::try_from(parse_timestamp(text)?.div_euclid(1000)).ok()?)));
        let version = text.parse::<u64>().ok().filter(|_| !text.starts_with('+'));
        version.map(Self::from).or_else(time).unwrap_or_else(|| Self::Tag(text.to_owned()))
    }
}

impl From<String> for At {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

/// From microseconds since 1970.
pub(crate) fn system_time(micros: i64) -> SystemTime {
    let span = Duration::from_micros(micros.unsigned_abs());
    if micros < 0 { UNIX_EPOCH.checked_sub(span) } else { UNIX_EPOCH.checked_add(span) }.unwrap_or(UNIX_EPOCH)
}
