//! How names are checked and matched.

pub(crate) use bergy_format::values::{resolve, same_name};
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
