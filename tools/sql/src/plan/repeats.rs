//! Names for the columns of a select list that repeat an earlier one, which DataFusion would refuse.

use std::collections::HashSet;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectNamePart, SelectItem, SelectItemQualifiedWildcardKind, Spanned,
};

use super::names::Relation;

/// What DataFusion names a column of a select list after. A cast leaves the name as it is.
#[derive(Clone)]
enum Origin {
    Column { relation: Option<String>, name: String, is_cast: bool },
    Alias(String),
    Computed(String),
}

impl Origin {
    fn of(expr: &Expr, relations: &[Relation], is_cast: bool) -> Self {
        let column = |relation: Option<&Ident>, name: &Ident| Self::Column {
            relation: relation.map(|relation| relation.value.clone()),
            name: name.value.clone(),
            is_cast,
        };
        match expr {
            Expr::Nested(inner) => Self::of(inner, relations, is_cast),
            Expr::Cast { expr, .. } => Self::of(expr, relations, true),
            Expr::TypedString(typed) => Self::Computed(typed.value.to_string()),
            Expr::Identifier(name) => column(None, name),
            Expr::CompoundIdentifier(path) => match path.as_slice() {
                [relation, name] if relations.iter().any(|known| known.name == relation.value) => {
                    column(Some(relation), name)
                }
                _ => Self::Computed(expr.to_string()),
            },
            Expr::Function(call) => {
                let name = call.name.to_string();
                Self::Computed(call.to_string().replacen(&name, &name.to_lowercase(), 1))
            }
            _ => Self::Computed(expr.to_string()),
        }
    }

    fn name(&self) -> &str {
        let (Self::Column { name, .. } | Self::Alias(name) | Self::Computed(name)) = self;
        name
    }

    fn repeats(&self, other: &Self) -> bool {
        self.name() == other.name()
            && match (self, other) {
                (Self::Column { relation: Some(ours), .. }, Self::Column { relation: Some(theirs), .. }) => {
                    ours == theirs
                }
                (Self::Column { is_cast, .. }, Self::Alias(_))
                | (Self::Alias(_), Self::Column { is_cast, .. }) => !is_cast,
                _ => std::mem::discriminant(self) == std::mem::discriminant(other),
            }
    }
}

/// Gives each repeated item a numbered alias, such as `n_1`. `columns` has the columns of each item, and
/// is kept in step. Those of a `*` keep their names, wherever it stands.
pub fn number(items: &mut [SelectItem], columns: &mut [Vec<FieldRef>], relations: &[Relation]) {
    let mut seen = Vec::new();
    for (item, columns) in items.iter().zip(&*columns) {
        let relation = match item {
            SelectItem::Wildcard(_) => None,
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                name.0.last().and_then(ObjectNamePart::as_ident).map(|relation| relation.value.clone())
            }
            _ => continue,
        };
        let origin = |column: &FieldRef| Origin::Column {
            relation: relation.clone(),
            name: column.name().clone(),
            is_cast: false,
        };
        seen.extend(columns.iter().map(origin));
    }
    let mut taken: HashSet<_> = columns.iter().flatten().map(|column| column.name().clone()).collect();
    for (item, columns) in items.iter_mut().zip(columns) {
        let (expr, origin) = match &*item {
            SelectItem::UnnamedExpr(expr) => (expr, Origin::of(expr, relations, false)),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Origin::Alias(alias.value.clone())),
            _ => continue,
        };
        if !seen.iter().any(|earlier| origin.repeats(earlier)) {
            seen.push(origin);
            continue;
        }
        let free = (1..).map(|n| format!("{}_{n}", origin.name())).find(|name| taken.insert(name.clone()));
        let alias = Ident::with_quote_and_span('"', expr.span(), free.unwrap_or_default());
        for column in columns {
            *column = column.as_ref().clone().with_name(&alias.value).into();
        }
        *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
    }
}
