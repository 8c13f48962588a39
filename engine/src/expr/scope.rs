//! What the names in an expression refer to: the columns of one table, or those of several named relations.

use std::collections::HashSet;
use std::ops::Range;

use bergy_format::{Field, FieldId, Type};

use super::Node;
use super::bind::Typed;
use crate::schema::{TableSchema, find_column, resolve};
use crate::{Error, Result};

/// The columns that an expression may name.
pub(crate) trait Scope {
    /// Every column, each with an id of its own.
    fn columns(&self) -> &[Field];

    /// The column, or the field inside one, that a dotted name means.
    fn find(&self, path: &[String], quoted: bool) -> Result<Typed> {
        find_in(self.columns(), path, quoted)
    }
}

impl Scope for TableSchema {
    fn columns(&self) -> &[Field] {
        &self.definition.columns
    }
}

/// Named lists of fields side by side, such as `target` and `source` in a merge, or one plain list.
///
/// Bind with `Binder { schema: &relations, now }`, and evaluate on a `Frame` of [`Scope::columns`], which has each
/// relation's fields in turn. A field keeps its id unless that is 0 or an earlier field has it, so what is bound over
/// a table's columns, given first, still prunes that table. A bare name must be in only one relation.
pub(crate) struct Relations {
    columns: Vec<Field>,
    /// Each relation's name, and where its fields are in `columns`.
    relations: Vec<(String, Range<usize>)>,
}

impl Relations {
    pub fn new<'a>(relations: impl IntoIterator<Item = (&'a str, &'a [Field])>) -> Self {
        let mut all = Self { columns: Vec::new(), relations: Vec::new() };
        let mut taken = HashSet::from([FieldId(0)]);
        // No table's field has an id this high.
        let mut spare = u32::MAX;
        for (name, fields) in relations {
            let start = all.columns.len();
            for mut field in fields.iter().cloned() {
                while !taken.insert(field.id) {
                    field.id = FieldId(spare);
                    spare -= 1;
                }
                all.columns.push(field);
            }
            all.relations.push((name.to_owned(), start..all.columns.len()));
        }
        all
    }

    /// One list of fields, whose names take no prefix.
    pub fn plain(fields: &[Field]) -> Self {
        Self::new([("", fields)])
    }
}

impl Scope for Relations {
    fn columns(&self) -> &[Field] {
        &self.columns
    }

    fn find(&self, path: &[String], quoted: bool) -> Result<Typed> {
        let relations =
            self.relations.iter().map(|(name, range)| (name.as_str(), &self.columns[range.clone()]));
        if let [prefix, rest @ ..] = path
            && !rest.is_empty()
            && let Some(fields) = resolve(relations.clone(), prefix)
        {
            return find_in(fields, rest, quoted).map_err(|error| error.context(prefix));
        }
        let mut found =
            relations.filter_map(|(name, fields)| Some((name, find_in(fields, path, quoted).ok()?)));
        match (found.next(), found.next()) {
            (Some((_, only)), None) => Ok(only),
            (Some((first, _)), Some((second, _))) => {
                let name = path.join(".");
                Err(Error::invalid(format!(
                    "{name:?} is in both {first} and {second}. Write {first}.{name} or {second}.{name}"
                )))
            }
            (None, _) => find_in(&self.columns, path, quoted),
        }
    }
}

/// `a.b` is the column of that name if there is one, and otherwise the field `b` of the struct `a`.
fn find_in(columns: &[Field], path: &[String], quoted: bool) -> Result<Typed> {
    let typed = |field: &Field| Typed { node: Node::Column(field.id), ty: field.ty.clone() };
    let whole = find_column(columns, &path.join("."), quoted).map(|at| typed(&columns[at]));
    let (Err(_), [first, rest @ ..]) = (&whole, path) else { return whole };
    let Ok(at) = find_column(columns, first, quoted) else { return whole };
    rest.iter().try_fold(typed(&columns[at]), |Typed { node, ty }, name| {
        let Type::Struct(fields) = ty else {
            return Err(Error::invalid(format!("{} has no field {name:?}", ty.with_article())));
        };
        let at = find_column(&fields, name, quoted)?;
        Ok(Typed { node: Node::Member(node.into(), at), ty: fields[at].ty.clone() })
    })
}
