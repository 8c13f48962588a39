//! The `options` of a call: a JSON object, from which the call takes the keys that it knows.

use std::ffi::c_char;

use bergy::{At, Expr, Result, Store};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::invalid;
use crate::json::{self, Object};
use crate::pointers::optional_text;

pub struct Options<'a> {
    given: Object<'a>,
    known: Vec<&'static str>,
}

/// What every write takes.
#[derive(Default)]
pub struct Labels {
    message: Option<String>,
    commit_key: Option<String>,
}

/// A version, or text that names a version, a tag or a time.
#[derive(Deserialize)]
#[serde(untagged, expecting = "it must be a version, a tag or a time")]
enum Moment {
    Version(u64),
    Text(String),
}

impl<'a> Options<'a> {
    pub unsafe fn parse(pointer: *const c_char) -> Result<Self> {
        let text = unsafe { optional_text(pointer, "options") }?.unwrap_or("{}");
        let given = serde_json::from_str(text)
            .map_err(|error| invalid(format!("the options are not a JSON object: {error}")))?;
        Ok(Self { given, known: Vec::new() })
    }

    /// Null is refused like any other wrong value: a null "where" must not mean every row.
    pub fn take<T: Deserialize<'a>>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.known.push(key);
        let Some((_, value)) = self.given.0.iter().find(|(name, _)| name == key) else { return Ok(None) };
        json::parse(value).map(Some).map_err(|cause| invalid(format!("the option {key:?} is wrong: {cause}")))
    }

    pub fn take_or_default<T: Deserialize<'a> + Default>(&mut self, key: &'static str) -> Result<T> {
        Ok(self.take(key)?.unwrap_or_default())
    }

    pub fn moment(&mut self, key: &'static str) -> Result<Option<At>> {
        Ok(self.take(key)?.map(|moment| match moment {
            Moment::Version(version) => version.into(),
            Moment::Text(text) => text.into(),
        }))
    }

    /// `where`, with `params` for its question marks.
    pub fn filter(&mut self) -> Result<Option<Expr>> {
        let sql: Option<String> = self.take("where")?;
        let params: Vec<&RawValue> = self.take_or_default("params")?;
        if sql.is_none() && !params.is_empty() {
            return Err(invalid("the option \"params\" needs the option \"where\""));
        }
        let values = params.iter().map(|param| json::value(param)).collect::<Result<Vec<_>>>()?;
        Ok(sql.map(|sql| Expr::sql(sql, values)))
    }

    /// Refuses any key that was not taken: a misspelt "where" must not overwrite a whole table.
    pub fn finish(self) -> Result<()> {
        match self.given.0.iter().find(|(name, _)| !self.known.contains(&name.as_str())) {
            Some((name, _)) => {
                Err(invalid(format!("there is no option {name:?}. This call has {:?}", self.known)))
            }
            None => Ok(()),
        }
    }

    /// Ends the options of a write.
    pub fn finish_with_labels(mut self) -> Result<Labels> {
        let labels = Labels { message: self.take("message")?, commit_key: self.take("commit_key")? };
        self.finish().map(|()| labels)
    }
}

impl Labels {
    pub fn on_store(&self, store: &Store) -> Store {
        let store =
            self.message.as_ref().map_or_else(|| store.clone(), |message| store.with_message(message));
        self.commit_key.as_ref().map(|key| store.with_commit_key(key)).unwrap_or(store)
    }

    pub fn refuse_in_transaction(&self) -> Result<()> {
        if self.message.is_some() || self.commit_key.is_some() {
            return Err(invalid(
                "a transaction has one message and one commit key. Give them to bergy_begin",
            ));
        }
        Ok(())
    }
}
