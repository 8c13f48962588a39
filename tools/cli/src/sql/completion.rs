//! What the shell's line editor knows of SQL: the words to complete, and when a statement is whole.

use bergy::Store;
use bergy_sql::Script;
use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

use super::dot::DotCommand;
use crate::terminal;

const KEYWORDS: &str = "ADD ALTER AND AS BEGIN BETWEEN BY CASE CAST CHECK COLUMN COMMIT CONFLICT CREATE DEFAULT DELETE DESC \
    DESCRIBE DISTINCT DROP ELSE END EXCEPT EXISTS EXPLAIN FROM GROUP HAVING HISTORY INDEX INSERT INTERSECT INTO \
    ISOLATION JOIN KEY LEFT LEVEL LIKE LIMIT MATCHED MERGE NOT NOTHING NULL OFFSET ORDER OVER OVERWRITE PARTITIONED \
    PRIMARY RENAME ROLLBACK SELECT SERIALIZABLE SET SHOW SNAPSHOT SORTED SOURCE TABLE TABLES THEN TIMESTAMP \
    UNION UNIQUE UPDATE USING VALUES VERSION WHEN WHERE WITH";

pub struct Words {
    pub store: Option<Store>,
}

impl Words {
    /// All tables, and the columns of those that `text` names; of all, while it names none.
    fn names(&self, text: &str) -> bergy::Result<Vec<String>> {
        let Some(store) = &self.store else { return Ok(Vec::new()) };
        let (snapshot, text) = (store.snapshot()?, text.to_lowercase());
        let tables = snapshot.table_names()?;
        let is_named = |table: &&String| {
            let table = table.to_lowercase();
            text.contains(&format!("\"{table}\"")) || text.split(|c| !in_word(c)).any(|word| word == table)
        };
        let any_named = tables.iter().any(|table| is_named(&table));
        let mut names = tables.clone();
        for table in tables.iter().filter(|table| !any_named || is_named(table)) {
            names.extend(snapshot.table(table)?.schema()?.fields().iter().map(|field| field.name().clone()));
        }
        Ok(names)
    }
}

fn in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl Completer for Words {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let before = &line[..cursor];
        let quote = before.rfind('"').filter(|_| before.matches('"').count() % 2 == 1);
        let start = quote.unwrap_or_else(|| before.trim_end_matches(in_word).len());
        let typed = before[start..].trim_start_matches('"');
        let fits = |word: &str| word.to_lowercase().starts_with(&typed.to_lowercase());

        let names = self.names(line).unwrap_or_default();
        let names = names.into_iter().filter(|name| fits(name) && terminal::escape(name) == *name);
        let spell = |name: String| {
            let plain = quote.is_none() && name.chars().all(in_word) && !name.starts_with(char::is_numeric);
            if plain { name } else { format!("\"{}\"", name.replace('"', "\"\"")) }
        };
        let keywords = KEYWORDS.split(' ').filter(|word| quote.is_none() && !typed.is_empty() && fits(word));
        let in_typed_case = |word: &str| {
            if typed.contains(char::is_lowercase) { word.to_lowercase() } else { word.to_owned() }
        };
        let mut words: Vec<_> = names.map(spell).chain(keywords.map(in_typed_case)).collect();
        words.sort();
        words.dedup();
        Ok((start, words))
    }
}

impl Validator for Words {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let more =
            DotCommand::parse_typed(context.input()).is_none() && Script::is_unfinished(context.input());
        Ok(if more { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

impl Hinter for Words {
    type Hint = String;
}

impl Highlighter for Words {}

impl Helper for Words {}
