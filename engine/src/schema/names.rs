//! How names are checked and matched.

use bergy_format::{Field, limits};

use crate::error::excerpt;
use crate::{Error, Result};

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    match (1..=limits::NAME_BYTES).contains(&name.len()) {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "the name of a {what} takes 1 to {} bytes, and {:?} has {}",
            limits::NAME_BYTES,
            excerpt(name),
            name.len()
        ))),
    }
}

/// Whether two names differ at most in letter case.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// The item with exactly this name, or else the only one that has it in another case.
pub(crate) fn resolve<'a, T>(items: impl Iterator<Item = (&'a str, T)> + Clone, name: &str) -> Option<T> {
    items.clone().find(|(own, _)| *own == name).map(|(_, item)| item).or_else(|| {
        let mut similar = items.filter(|(own, _)| same_name(own, name));
        similar.next().filter(|_| similar.next().is_none()).map(|(_, item)| item)
    })
}

/// The position of a column. A quoted name must match exactly.
pub(crate) fn column(fields: &[Field], name: &str, quoted: bool) -> Result<usize> {
    let names = fields.iter().map(|field| field.name.as_str());
    resolve(names.clone().zip(0..), name).filter(|at: &usize| !quoted || fields[*at].name == name).ok_or_else(
        || {
            let similar: Vec<_> = names.clone().filter(|own| same_name(own, name)).collect();
            let known = if similar.is_empty() { names.collect() } else { similar };
            Error::invalid(format!(
                "there is no column {:?}. Use one of: {}",
                excerpt(name),
                excerpt(&known.join(", "))
            ))
        },
    )
}
