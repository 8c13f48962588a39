//! The clauses of a merge, as the caller gave them and bound to the columns of the table and the source.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use bergy_format::{Field, FieldId};

use super::source::{Source, gaps_field, lacks};
use crate::expr::{Binder, Node, Predicate, Relations, Scope};
use crate::schema::{TableSchema, find_column};
use crate::{Error, Expr, Result};

const TARGET: &str = "target";
const SOURCE: &str = "source";

pub(crate) struct Clause {
    pub action: Action,
    pub condition: Expr,
    /// What an update or an insert sets. With none, it copies the source's columns.
    pub values: Option<Vec<(String, Expr)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Update,
    Delete,
    Insert,
    DeleteUnmatched,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Update => "when_matched_update",
            Self::Delete => "when_matched_delete",
            Self::Insert => "when_not_matched_insert",
            Self::DeleteUnmatched => "when_not_matched_by_source_delete",
        })
    }
}

impl Clause {
    pub(super) fn copies_source(&self) -> bool {
        matches!(self.action, Action::Update | Action::Insert) && self.values.is_none()
    }
}

#[derive(Clone)]
pub(super) struct BoundClause {
    pub action: Action,
    pub condition: Arc<Predicate>,
    /// The positions of the table's columns that it sets, each with its value.
    pub values: Vec<(usize, Node)>,
    pub copies_source: bool,
}

/// The clauses for one kind of row, of which the first that fits is taken.
pub(super) struct Choice {
    relations: Relations,
    /// The source's columns, by the ids that these clauses know them by, and then its gaps.
    pub source: Vec<Field>,
    pub clauses: Vec<BoundClause>,
}

pub(super) struct Choices {
    pub matched: Choice,
    pub only_in_source: Choice,
    pub only_in_target: Choice,
    /// Some clause gives a column of the key another value than the source's.
    pub sets_key: bool,
}

impl Choice {
    /// The source is the last relation, if it is one.
    fn new(relations: &[(&str, &[Field])]) -> Self {
        let source_width = relations.iter().find(|(name, _)| *name == SOURCE).map_or(0, |(_, all)| all.len());
        let relations = Relations::new(relations.iter().copied());
        let mut source = relations.columns()[relations.columns().len() - source_width..].to_vec();
        source.push(gaps_field());
        Self { relations, source, clauses: Vec::new() }
    }

    /// The columns that its conditions and values read.
    pub fn used(&self) -> HashSet<FieldId> {
        let mut used = HashSet::new();
        for clause in &self.clauses {
            used.extend(clause.condition.fields.iter().map(|field| field.id));
            for (_, value) in &clause.values {
                value.columns(&mut |id| {
                    used.insert(id);
                });
            }
        }
        used
    }

    /// A clause that copies the source, as it is for rows with these gaps.
    pub fn with_gaps(&self, clause: &BoundClause, gaps: &[u8]) -> BoundClause {
        let is_lacking =
            |id| self.source.iter().enumerate().any(|(at, field)| lacks(gaps, at) && field.id == id);
        let mut clause = clause.clone();
        clause.values.retain(|(_, value)| !matches!(value, Node::Column(id) if is_lacking(*id)));
        clause
    }

    fn push(&mut self, clause: &Clause, table: &TableSchema, source: &Source, now: i64) -> Result<()> {
        if let Some(earlier) = self.clauses.iter().find(|earlier| earlier.condition.is_everything()) {
            return Err(Error::invalid(format!(
                "it can never apply, since the {} before it takes every such row. \
                 Give that one a condition, or put this one first",
                earlier.action
            )));
        }
        let binder = Binder { schema: &self.relations, now };
        let condition = Arc::new(binder.predicate(&clause.condition)?);
        let mut values: Vec<(usize, Node)> = Vec::new();
        for (name, value) in clause.values.iter().flatten() {
            let at = find_column(table.columns(), name, false)?;
            if values.iter().any(|(set, _)| *set == at) {
                return Err(Error::invalid(format!("column {name:?} is set twice")));
            }
            values.push((at, binder.assignment(&table.columns()[at], value)?));
        }
        if clause.values.is_some() && values.is_empty() {
            return Err(Error::invalid("it needs a column to set"));
        }
        for (position, (field, target)) in self.source.iter().zip(&source.targets).enumerate() {
            // A matched row has its key already, and a new one gets it unless the clause says otherwise.
            let is_copied = match source.key_positions.contains(&position) {
                true => clause.action == Action::Insert,
                false => clause.copies_source(),
            };
            if let Some(at) = target.filter(|at| is_copied && values.iter().all(|(set, _)| set != at)) {
                values.push((at, Node::Column(field.id)));
            }
        }
        self.clauses.push(BoundClause {
            action: clause.action,
            condition,
            values,
            copies_source: clause.copies_source(),
        });
        Ok(())
    }
}

impl Choices {
    pub fn bind(
        clauses: &[Clause],
        table: &TableSchema,
        key: &[Field],
        source: &Source,
        now: i64,
    ) -> Result<Self> {
        let target_relation = (TARGET, table.columns());
        let source_relation = (SOURCE, &source.fields[..]);
        let mut choices = Self {
            matched: Choice::new(&[target_relation, source_relation]),
            only_in_source: Choice::new(&[source_relation]),
            only_in_target: Choice::new(&[target_relation]),
            sets_key: false,
        };
        for (number, clause) in (1..).zip(clauses) {
            let choice = match clause.action {
                Action::DeleteUnmatched => &mut choices.only_in_target,
                // With no batch there is no row for it, and no column to bind it to.
                _ if source.fields.is_empty() => continue,
                Action::Update | Action::Delete => &mut choices.matched,
                Action::Insert => &mut choices.only_in_source,
            };
            let blame =
                |error: Error| error.context(format!("clause {number} of the merge ({})", clause.action));
            choice.push(clause, table, source, now).map_err(blame)?;
            let is_key = |name: &str| table.column(name).is_ok_and(|column| key.contains(column));
            choices.sets_key |= clause.values.iter().flatten().any(|(name, _)| is_key(name));
        }
        if clauses.iter().any(Clause::copies_source) {
            choices.check_nothing_is_lost(source)?;
        }
        Ok(choices)
    }

    /// A column that is neither copied nor read is most likely misspelt, or new.
    fn check_nothing_is_lost(&self, source: &Source) -> Result<()> {
        let used = [&self.matched, &self.only_in_source].map(|choice| (choice, choice.used()));
        let is_used = |at: usize| used.iter().any(|(choice, used)| used.contains(&choice.source[at].id));
        match (0..source.fields.len()).find(|at| source.targets[*at].is_none() && !is_used(*at)) {
            Some(at) => Err(Error::invalid(format!(
                "the table has no column {:?}, and no clause of the merge reads it. Leave it out, or add it first",
                source.fields[at].name
            ))),
            None => Ok(()),
        }
    }
}
