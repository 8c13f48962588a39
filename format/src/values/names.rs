//! How a name that a user gives finds a column, a field or a table.

fn folded(name: &str) -> impl Iterator<Item = char> {
    // Greek has two small forms of the capital sigma.
    name.chars().flat_map(char::to_lowercase).map(|letter| if letter == 'ς' { 'σ' } else { letter })
}

/// Whether two names differ at most in letter case.
pub fn same_name(a: &str, b: &str) -> bool {
    // A wide table compares millions of pairs, and nearly all are ASCII.
    if a.is_ascii() && b.is_ascii() { a.eq_ignore_ascii_case(b) } else { folded(a).eq(folded(b)) }
}

/// A key that is equal for the names that [`same_name`] finds the same.
pub fn fold_name(name: &str) -> String {
    folded(name).collect()
}

/// The item with exactly this name, or else the only one that has it in another case.
pub fn resolve<'a, T>(items: impl Iterator<Item = (&'a str, T)> + Clone, name: &str) -> Option<T> {
    items.clone().find(|(own, _)| *own == name).map(|(_, item)| item).or_else(|| {
        let mut similar = items.filter(|(own, _)| same_name(own, name));
        similar.next().filter(|_| similar.next().is_none()).map(|(_, item)| item)
    })
}
