//! How names are checked and matched.

use std::collections::HashMap;

use bergy_format::values::fold_name;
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

/// Finds names as [`resolve`] does, in constant time, for work on every column of a wide table.
#[derive(Default)]
pub(crate) struct NameIndex {
    len: usize,
    exact: HashMap<String, usize>,
    /// Holds no position where several names differ only in case.
    folded: HashMap<String, Option<usize>>,
}

impl NameIndex {
    pub fn of(fields: &[Field]) -> Self {
        let mut index = Self::default();
        fields.iter().for_each(|field| index.push(&field.name));
        index
    }

    /// Adds the name of the next position.
    pub fn push(&mut self, name: &str) {
        self.exact.entry(name.to_owned()).or_insert(self.len);
        self.folded.entry(fold_name(name)).and_modify(|only| *only = None).or_insert(Some(self.len));
        self.len += 1;
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.exact.get(name).copied().or_else(|| *self.folded.get(&fold_name(name))?)
    }
}
