//! Matching the input's names to the table's.

use std::collections::{HashMap, HashSet};

use bergy_format::values::fold_name;

/// A column's name has at most this many bytes.
pub(crate) const LONGEST: usize = 255;

fn fold(name: &str) -> String {
    fold_name(name.trim())
}

/// For each of `names`, the index of its own entry in `known`: the one spelled the same, or else the
/// only free one that differs in letter case or padding.
pub(crate) fn pair(names: &[impl AsRef<str>], known: &[impl AsRef<str>]) -> Vec<Option<usize>> {
    let exact: HashMap<&str, usize> = known.iter().map(AsRef::as_ref).zip(0..).collect();
    let mut pairs: Vec<_> = names.iter().map(|name| exact.get(name.as_ref()).copied()).collect();
    if pairs.contains(&None) {
        let taken: HashSet<usize> = pairs.iter().flatten().copied().collect();
        let mut free = HashMap::new();
        for (index, name) in known.iter().enumerate().filter(|(index, _)| !taken.contains(index)) {
            free.entry(fold(name.as_ref())).and_modify(|only| *only = None).or_insert(Some(index));
        }
        for (pair, name) in pairs.iter_mut().zip(names).filter(|(pair, _)| pair.is_none()) {
            *pair = free.remove(&fold(name.as_ref())).flatten();
        }
    }
    pairs
}

/// Makes a header's cells into distinct names: `column3` for a blank, `name_2` for a repeat.
/// One that is too long, such as a survey's question, is cut and ends in `…`.
pub(crate) fn distinct(header: &[impl AsRef<str>]) -> Vec<String> {
    let given: HashSet<&str> = header.iter().map(AsRef::as_ref).collect();
    let mut used = HashSet::new();
    let mut names = Vec::with_capacity(header.len());
    for (index, cell) in header.iter().map(AsRef::as_ref).enumerate() {
        let base = match cell.len() {
            0 => format!("column{}", index + 1),
            1..=LONGEST => cell.to_owned(),
            // With room for the number of a repeat.
            _ => {
                let ends = cell.char_indices().map(|(at, _)| at).take_while(|&at| at <= LONGEST - 15);
                format!("{}…", &cell[..ends.last().unwrap_or(0)])
            }
        };
        let mut name = base.clone();
        let mut count = 1;
        while used.contains(&name) || (name != cell && given.contains(name.as_str())) {
            count += 1;
            name = format!("{base}_{count}");
        }
        used.insert(name.clone());
        names.push(name);
    }
    names
}

/// The index in `known` of each of `names`, after appending those that have none.
pub(crate) fn enrol(names: &[impl AsRef<str>], known: &mut Vec<String>) -> Vec<usize> {
    let pairs = pair(names, known).into_iter().zip(names);
    pairs
        .map(|(index, name)| {
            index.unwrap_or_else(|| {
                known.push(name.as_ref().to_owned());
                known.len() - 1
            })
        })
        .collect()
}
