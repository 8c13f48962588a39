//! A table's constraints, and finding a row that breaks one.
//!
//! Statements, changes of definition and validation all ask here, so each holds rows to the same rules.

use std::fmt;
use std::sync::Arc;

use arrow_array::ArrayRef;
use bergy_format::{Field, FieldId};
use roaring::RoaringBitmap;

use super::{Chunks, Clash, Part, Parts, ScanLimits, first_clash, first_key, plan};
use crate::call::CallContext;
use crate::definition::broken_by;
use crate::error::excerpt;
use crate::expr::{Binder, Predicate, row_text};
use crate::piece::Files;
use crate::schema::TableSchema;
use crate::{Error, Result, col};

/// One rule of one definition. It prints as a noun: `the unique index on (email)`.
#[derive(Clone)]
pub(crate) struct Constraint {
    schema: Arc<TableSchema>,
    rule: Rule,
}

#[derive(Clone)]
enum Rule {
    /// The predicate matches the rows where the column is null.
    Required(Arc<Predicate>),
    /// A check by its position, and what matches the rows that break it.
    Check(usize, Arc<Predicate>),
    Unique(Vec<Field>),
}

/// How rows break a constraint.
pub(crate) struct Violation {
    pub cause: Cause,
    /// The columns that the constraint is about, with one value for each.
    pub fields: Vec<Field>,
    pub values: Vec<ArrayRef>,
    /// The row or the key, as `id = 7, age = 12`.
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// One row breaks it alone. This is how many ids that row lies after the first of its set.
    Row(u64),
    /// Two of the rows have one key.
    Repeated,
    /// One of the other rows has the key.
    Taken,
}

impl Constraint {
    /// What rows must meet that were fitted to this definition's columns: its checks and its keys.
    pub fn all(schema: &Arc<TableSchema>) -> Result<Vec<Self>> {
        let mut rules = Vec::new();
        for (at, check) in schema.definition.checks.iter().enumerate() {
            rules.push(Rule::Check(at, broken_by(schema.columns(), &check.sql)?.into()));
        }
        rules.extend(schema.unique_keys().map(|key| Rule::Unique(schema.fields(key))));
        Ok(rules.into_iter().map(|rule| Self { schema: schema.clone(), rule }).collect())
    }

    /// The columns that `new` requires, and that rows written under `old` may have null in.
    pub fn newly_required(old: &TableSchema, new: &Arc<TableSchema>) -> Result<Vec<Self>> {
        let may_be_null = |field: &&Field| match old.field(field.id) {
            Some(before) => field.required && !before.required,
            None => field.required && field.default.is_none(),
        };
        let constraint = |field: &Field| {
            let is_null = Binder { schema: &**new, now: 0 }.predicate(&col(&field.name).is_null())?;
            Ok(Self { schema: new.clone(), rule: Rule::Required(is_null.into()) })
        };
        new.columns().iter().filter(may_be_null).map(constraint).collect()
    }

    /// Those of `new` that rows which meet all of `old` may break.
    pub fn added(old: &Arc<TableSchema>, new: &Arc<TableSchema>) -> Result<Vec<Self>> {
        if Arc::ptr_eq(old, new) {
            return Ok(Vec::new());
        }
        let known = Self::all(old)?;
        let mut added = Self::newly_required(old, new)?;
        added.extend(Self::all(new)?.into_iter().filter(|one| !known.iter().any(|old| old.implies(one))));
        Ok(added)
    }

    fn implies(&self, other: &Self) -> bool {
        let outline = |field: &Field| (field.id, field.ty.clone());
        match (&self.rule, &other.rule) {
            (Rule::Unique(own), Rule::Unique(theirs)) => {
                own.iter().all(|field| theirs.iter().any(|other| other.id == field.id))
            }
            (Rule::Check(at, own), Rule::Check(their_at, theirs)) => {
                self.schema.definition.checks[*at].sql == other.schema.definition.checks[*their_at].sql
                    && own.fields.iter().map(outline).eq(theirs.fields.iter().map(outline))
            }
            _ => false,
        }
    }

    /// Its columns, if it is a primary key or a unique index.
    pub fn key(&self) -> Option<&[Field]> {
        if let Rule::Unique(fields) = &self.rule { Some(fields) } else { None }
    }

    pub fn is_primary_key(&self) -> bool {
        self.key()
            .is_some_and(|key| key.iter().map(|field| &field.id).eq(&self.schema.definition.primary_key))
    }

    /// Finds a row of `rows` that breaks it, alone or beside the rows of `others`. Those are taken to meet it.
    pub fn violation(
        &self,
        files: &Arc<Files>,
        call: &CallContext,
        rows: &Parts,
        others: &[Parts],
    ) -> Result<Option<Violation>> {
        let fields = match &self.rule {
            Rule::Required(broken_by) | Rule::Check(_, broken_by) => {
                return self.first_match(files, call, rows, broken_by);
            }
            Rule::Unique(fields) => fields.clone(),
        };
        let (cause, values) = match first_clash(files, call, rows, &fields, others)? {
            Some(Clash::Repeated(values)) => (Cause::Repeated, values),
            Some(Clash::Taken(values)) => (Cause::Taken, values),
            None => return Ok(None),
        };
        Ok(Some(Violation { cause, text: row_text(&fields, &values, 0), fields, values }))
    }

    fn first_match(
        &self,
        files: &Arc<Files>,
        call: &CallContext,
        rows: &Parts,
        predicate: &Arc<Predicate>,
    ) -> Result<Option<Violation>> {
        call.check_cancelled()?;
        let candidates = plan(std::slice::from_ref(rows), predicate);
        let mut chunks =
            Chunks::new(files, candidates, predicate.clone(), Vec::new(), ScanLimits::full(files));
        let in_context = |error: Error| if error.file().is_none() { error.context(self) } else { error };
        let Some(chunk) = chunks.next().transpose().map_err(in_context)? else { return Ok(None) };
        let position = chunk.positions().next().unwrap_or_default();
        let row = Parts::from_iter([Part::only(&chunk.piece, RoaringBitmap::from([position]))]);
        let values = |fields: &[Field]| first_key(files, &row, fields).map(Option::unwrap_or_default);

        // The key and the columns at fault come first, since a message shows only a few.
        let is_among = |fields: &[Field], id: FieldId| fields.iter().any(|field| field.id == id);
        let key = self.schema.key_fields();
        let mut shown = self.schema.columns().to_vec();
        shown.sort_by_key(|field| (!is_among(&key, field.id), !is_among(&predicate.fields, field.id)));
        let first_id = rows.iter().map(|part| part.piece.id_bounds().0).min().unwrap_or_default();
        Ok(Some(Violation {
            cause: Cause::Row(chunk.piece.id_bounds().0 - first_id + u64::from(position)),
            text: row_text(&shown, &values(&shown)?, 0),
            values: values(&predicate.fields)?,
            fields: predicate.fields.clone(),
        }))
    }
}

impl Violation {
    /// What is wrong, as a clause.
    pub fn clause(&self) -> String {
        match self.cause {
            Cause::Row(_) => format!("the row with {} breaks it", self.text),
            Cause::Repeated | Cause::Taken => format!("two rows have {}", self.text),
        }
    }

    pub fn error(&self, message: String) -> Error {
        Error::constraint(message).of_key(&self.fields, &self.values, 0)
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = |fields: &[Field]| fields.iter().map(|field| &*field.name).collect::<Vec<_>>().join(", ");
        match &self.rule {
            Rule::Required(is_null) => {
                write!(f, "the rule that column {:?} is required", names(&is_null.fields))
            }
            Rule::Check(at, _) => {
                let check = &self.schema.definition.checks[*at];
                write!(f, "the check {:?} ({})", check.name, excerpt(&check.sql))
            }
            Rule::Unique(key) if self.is_primary_key() => write!(f, "the primary key ({})", names(key)),
            Rule::Unique(key) => {
                let mut indexes = self.schema.definition.indexes.iter();
                let index =
                    indexes.find(|index| index.unique && key.iter().map(|it| &it.id).eq(&index.columns));
                match index.and_then(|index| index.name.as_ref()) {
                    Some(name) => write!(f, "the unique index {name:?} on ({})", names(key)),
                    None => write!(f, "the unique index on ({})", names(key)),
                }
            }
        }
    }
}
