//! The rule for names: an unquoted one matches exactly, or else ignoring case where only one does.

use bergy_format::values::same_name;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::sql::sqlparser::ast::Ident;

use super::using::Shared;
use crate::fault::{Fault, Result};

/// The index of the first of `names` that `ident` means.
pub fn find<'a>(ident: &Ident, names: impl Iterator<Item = &'a str> + Clone) -> Result<Option<usize>> {
    let exact = names.clone().position(|name| name == ident.value);
    if exact.is_some() || ident.quote_style.is_some() {
        return Ok(exact);
    }
    let mut alike = names.enumerate().filter(|(_, name)| same_name(name, &ident.value));
    let Some((index, first)) = alike.next() else { return Ok(None) };
    match alike.find(|(_, name)| *name != first) {
        Some((_, second)) => Err(Fault::invalid(
            ident.span,
            format!("{ident} could be {first:?} or {second:?}. Spell it exactly"),
        )),
        None => Ok(Some(index)),
    }
}

/// Like [`find`], for a column that must be there.
pub fn position<'a>(ident: &Ident, names: impl Iterator<Item = &'a str> + Clone) -> Result<usize> {
    find(ident, names.clone())?.ok_or_else(|| {
        let known: Vec<_> = names.take(20).map(|name| format!("{name:?}")).collect();
        Fault::invalid(ident.span, format!("there is no column {:?} among {}", ident.value, known.join(", ")))
    })
}

/// A table, a subquery or a list of aliases, as far as names go.
#[derive(Clone)]
pub struct Relation {
    pub name: String,
    /// Only the type of a table's column is known.
    pub columns: Vec<FieldRef>,
    /// The columns that its join shares with the relations before it.
    pub shared: Vec<Shared>,
}

impl Relation {
    pub fn new(name: &str, columns: Vec<FieldRef>) -> Self {
        Self { name: name.to_owned(), columns, shared: Vec::new() }
    }
}

/// The relations that are visible, innermost last.
#[derive(Default)]
pub struct Scopes(pub Vec<Vec<Relation>>);

impl Scopes {
    /// Respells `column`, `table.column` or `column.field` as it was defined. What is not found is
    /// left for DataFusion to report.
    pub fn resolve(&self, path: &mut [Ident]) -> Result<Option<FieldRef>> {
        for scope in self.0.iter().rev() {
            if let [table, rest @ ..] = path
                && !rest.is_empty()
                && let Some(relation) = relation(table, scope)?
            {
                return column(rest, relation.columns.iter());
            }
            if let Some(found) = column(path, scope.iter().flat_map(|relation| &relation.columns))? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// What a bare name means, if that is a column which the sides of a join share.
    pub fn shared(&self, name: &Ident) -> Result<Option<Shared>> {
        for scope in self.0.iter().rev() {
            if column(&mut [name.clone()], scope.iter().flat_map(|relation| &relation.columns))?.is_some() {
                return Ok(Shared::find(name, scope)?.filter(Shared::is_joined));
            }
        }
        Ok(None)
    }

    pub fn innermost(&self) -> &[Relation] {
        self.0.last().map_or(&[], Vec::as_slice)
    }
}

/// Respells the name of one of these relations.
pub fn relation<'a>(ident: &mut Ident, relations: &'a [Relation]) -> Result<Option<&'a Relation>> {
    let found = find(ident, relations.iter().map(|relation| relation.name.as_str()))?;
    Ok(found.map(|index| &relations[index]).inspect(|relation| ident.value.clone_from(&relation.name)))
}

/// Respells the name of one of these columns, and of the fields inside it.
pub fn column<'a>(
    path: &mut [Ident],
    fields: impl Iterator<Item = &'a FieldRef> + Clone,
) -> Result<Option<FieldRef>> {
    let [ident, rest @ ..] = path else { return Ok(None) };
    let found = find(ident, fields.clone().map(|field| field.name().as_str()))?;
    let Some(mut field) = found.and_then(|index| fields.clone().nth(index)) else { return Ok(None) };
    ident.value.clone_from(field.name());
    for ident in rest {
        let DataType::Struct(inner) = field.data_type() else { break };
        let Some(index) = find(ident, inner.iter().map(|field| field.name().as_str()))? else { break };
        field = &inner[index];
        ident.value.clone_from(field.name());
    }
    Ok(Some(field.clone()))
}
