//! Scenario files, statements and rows, from text.

use crate::rows::TextRow;

pub struct Scenario {
    pub name: String,
    /// Each statement with its line number, continuation lines joined.
    pub lines: Vec<(usize, String)>,
}

pub fn parse(text: &str) -> Vec<Scenario> {
    let mut scenarios: Vec<Scenario> = Vec::new();
    for (at, line) in text.lines().enumerate() {
        let content = expand(line.split(" # ").next().unwrap_or_default().trim());
        if let Some(name) = content.strip_prefix("== ") {
            scenarios.push(Scenario { name: name.into(), lines: Vec::new() });
        } else if !content.is_empty() && !content.starts_with('#') {
            let lines = &mut scenarios.last_mut().expect("a file starts with `== name`").lines;
            match lines.last_mut() {
                Some((_, previous)) if line.starts_with(' ') => *previous += &format!(" {content}"),
                _ => lines.push((at + 1, content)),
            }
        }
    }
    scenarios
}

/// Replaces `{ab*3}` by `ababab`.
fn expand(text: &str) -> String {
    let Some((before, rest)) = text.split_once('{') else { return text.into() };
    let (inside, after) = rest.split_once('}').unwrap();
    let (unit, times) = inside.split_once('*').unwrap();
    format!("{before}{}{}", unit.repeat(times.parse().unwrap()), expand(after))
}

/// Splits at each separator that is outside quotes and brackets.
pub fn split(text: &str, separator: char) -> Vec<&str> {
    let (mut parts, mut start, mut depth, mut quote) = (Vec::new(), 0, 0, None);
    for (at, c) in text.char_indices() {
        match (quote, c) {
            (Some(open), _) if open == c => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(c),
            (None, '(') => depth += 1,
            (None, ')') => depth -= 1,
            (None, _) if c == separator && depth == 0 => {
                parts.push(&text[start..at]);
                start = at + 1;
            }
            (None, _) => {}
        }
    }
    parts.push(&text[start..]);
    parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect()
}

/// The items of `(a, b)`.
pub fn items(list: &str) -> Vec<&str> {
    split(&list[1..list.len() - 1], ',')
}

pub fn cell(text: &str) -> Option<String> {
    match text.strip_prefix('\'') {
        Some(rest) => Some(rest[..rest.len() - 1].replace("''", "'")),
        None => (text != "null").then(|| text.into()),
    }
}

/// `(1, 'a') (2, null)`, or `none`.
pub fn rows(text: &str) -> Vec<TextRow> {
    let tuples = split(text, ' ').into_iter().filter(|tuple| *tuple != "none");
    tuples.map(|tuple| items(tuple).into_iter().map(cell).collect()).collect()
}

const KEYWORDS: &[&str] = &[
    "at",
    "auto",
    "check",
    "columns",
    "commit-key",
    "default",
    "from",
    "keep",
    "key",
    "limit",
    "older-than",
    "on",
    "partition",
    "select",
    "set",
    "sort",
    "to",
    "unique",
    "values",
    "where",
    "winner",
];

/// `branch@ connection: verb arguments keyword text keyword text ...`
pub struct Statement<'a> {
    pub branch: Option<&'a str>,
    pub connection: Option<&'a str>,
    pub verb: &'a str,
    pub arguments: Vec<&'a str>,
    clauses: Vec<(&'a str, Vec<&'a str>)>,
}

impl<'a> Statement<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut words = split(text, ' ').into_iter().peekable();
        let branch = words.next_if(|word| word.ends_with('@')).map(|word| word.trim_end_matches('@'));
        let connection = words.next_if(|word| word.ends_with(':')).map(|word| word.trim_end_matches(':'));
        let verb = words.next().unwrap();
        let mut statement =
            Statement { branch, connection, verb, arguments: Vec::new(), clauses: Vec::new() };
        for word in words {
            match statement.clauses.last_mut() {
                _ if KEYWORDS.contains(&word) => statement.clauses.push((word, Vec::new())),
                Some((_, text)) => text.push(word),
                None => statement.arguments.push(word),
            }
        }
        statement
    }

    pub fn clause(&self, keyword: &str) -> Option<String> {
        self.clauses.iter().find(|(name, _)| *name == keyword).map(|(_, words)| words.join(" "))
    }

    pub fn required(&self, keyword: &str) -> String {
        self.clause(keyword).unwrap_or_else(|| panic!("`{}` needs `{keyword}`", self.verb))
    }

    /// A clause that is a comma list; empty if it is absent.
    pub fn list(&self, keyword: &str) -> Vec<String> {
        split(&self.clause(keyword).unwrap_or_default(), ',').into_iter().map(String::from).collect()
    }
}
