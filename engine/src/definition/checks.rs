//! Checks. A definition holds each as text, which is bound to its columns when it is needed.

use bergy_format::record::Check;
use bergy_format::{Field, FieldId, limits};
use sqlparser::tokenizer::{Token, Tokenizer};

use super::DefinitionBuilder;
use crate::expr::{Binder, Lexicon, Predicate, Relations};
use crate::schema::{row_id_field, same_name};
use crate::{Error, Expr, Result};

const MOST_CHECKS: usize = 256;

/// Matches the rows that break a check: those for which it is false, and not those for which it is null.
pub(crate) fn broken_by(columns: &[Field], sql: &str) -> Result<Predicate> {
    bind(columns, &!Expr::from(sql))
}

fn bind(columns: &[Field], expr: &Expr) -> Result<Predicate> {
    Binder { schema: &Relations::plain(columns), now: 0 }.predicate(expr)
}

/// Printed one after another, they are the text again.
fn tokens(sql: &str) -> Result<Vec<Token>> {
    Tokenizer::new(&Lexicon, sql).with_unescape(false).tokenize().map_err(Error::external)
}

/// Such a check could pass a row today, and fail it tomorrow.
fn reads_the_clock(sql: &str) -> Result<bool> {
    let mut tokens = tokens(sql)?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    Ok(tokens.iter().enumerate().any(|(at, token)| {
        let Token::Word(word) = token else { return false };
        match word.value.to_ascii_lowercase().as_str() {
            "now" => tokens.get(at + 1) == Some(&Token::LParen),
            "current_timestamp" | "current_date" => word.quote_style.is_none(),
            _ => false,
        }
    }))
}

/// `sql` with another name for one of `columns`.
///
/// A word such as `date` may also be a type or a function. So each word is tried: it names the column if a stand-in of
/// the same type can take its place.
fn renamed(sql: &str, columns: &[Field], column: &Field, name: &str) -> Result<String> {
    let mut stand_in = row_id_field();
    stand_in.ty = column.ty.clone();
    let scope = [columns, std::slice::from_ref(&stand_in)].concat();
    let reads = |expr: Expr, id: FieldId| {
        bind(&scope, &expr).is_ok_and(|bound| bound.fields.iter().any(|field| field.id == id))
    };
    let old: Vec<String> = tokens(sql)?.iter().map(Token::to_string).collect();
    let mut new = old.clone();
    for (at, word) in old.iter().enumerate() {
        if !same_name(&word.trim_matches(['"', '`']).replace("\"\"", "\""), &column.name) {
            continue;
        }
        let trial =
            [&old[..at].concat(), &stand_in.name, &old[at + 1..].concat()].map(String::as_str).concat();
        if reads(Expr::from(word).is_null(), column.id) && reads(trial.into(), stand_in.id) {
            new[at] = format!("\"{}\"", name.replace('"', "\"\""));
        }
    }
    Ok(new.concat())
}

impl DefinitionBuilder {
    /// Adding a check that the table has changes nothing.
    pub fn add_check(&mut self, name: &str, sql: &str) -> Result<()> {
        let check = Check { name: name.to_owned(), sql: sql.trim().to_owned() };
        self.always_conflicts = true;
        if self.definition.checks.contains(&check) {
            return Ok(());
        }
        self.check_constraint_name("check", name)?;
        if self.definition.checks.len() >= MOST_CHECKS || sql.len() > limits::TEXT_BYTES {
            return Err(Error::invalid(format!(
                "a table has at most {MOST_CHECKS} checks, of at most {} bytes each",
                limits::TEXT_BYTES
            )));
        }
        broken_by(&self.definition.columns, sql)
            .map_err(|error| error.context(format!("the check {name:?}")))?;
        if reads_the_clock(sql)? {
            return Err(Error::invalid(format!(
                "the check {name:?} reads the clock, so a row could pass it once and fail it later. Compare with a fixed time"
            )));
        }
        self.definition.checks.push(check);
        Ok(())
    }

    pub fn drop_check(&mut self, name: &str) -> Result<()> {
        match self.definition.checks.extract_if(.., |check| same_name(&check.name, name)).count() {
            0 => Err(Error::not_found(format!(
                "the table has no check {name:?}. Describe it to see its checks"
            ))),
            _ => Ok(()),
        }
    }

    /// Comes before the column itself is renamed.
    pub(super) fn rename_in_checks(&mut self, column: &Field, name: &str) -> Result<()> {
        for check in &mut self.definition.checks {
            check.sql = renamed(&check.sql, &self.definition.columns, column, name)?;
        }
        Ok(())
    }

    /// Fails if a change has left a check that makes no sense, as dropping one of its columns does.
    pub fn verify_checks(&self) -> Result<()> {
        for Check { name, sql } in &self.definition.checks {
            broken_by(&self.definition.columns, sql).map_err(|error| {
                error
                    .context(format!("the change would break the check {name:?} ({sql}), so drop that first"))
            })?;
        }
        Ok(())
    }
}
