//! The binder's work on a FROM clause.

use datafusion::arrow::datatypes::FieldRef;
use datafusion::sql::sqlparser::ast::{
    Ident, JoinOperator, ObjectName, ObjectNamePart, Spanned, TableAlias, TableFactor, TableWithJoins,
};

use super::binder::{Binder, named};
use super::names::{self, Relation};
use super::sources::{Opened, TABLE_CHANGES};
use super::using;
use crate::fault::{Fault, Result};

impl Binder<'_> {
    pub fn joined(&mut self, from: &mut TableWithJoins) -> Result<()> {
        use JoinOperator::{LeftAnti, LeftSemi, RightAnti, RightSemi};
        let first = self.scopes.innermost().len();
        self.relation(&mut from.relation)?;
        for join in &mut from.joins {
            let right = self.scopes.innermost().len();
            self.relation(&mut join.relation)?;
            self.walk(&mut join.join_operator)?;
            let Some(scope) = self.scopes.0.last_mut() else { continue };
            let shared = using::rewrite(&mut join.join_operator, &scope[first..right], &scope[right..])?;
            match join.join_operator {
                LeftSemi(_) | LeftAnti(_) => scope.truncate(right),
                RightSemi(_) | RightAnti(_) => drop(scope.drain(first..right)),
                _ => scope.last_mut().into_iter().for_each(|last| last.shared.extend_from_slice(&shared)),
            }
        }
        Ok(())
    }

    /// Adds a relation to the current scope.
    pub fn relation(&mut self, factor: &mut TableFactor) -> Result<()> {
        let relation = match factor {
            TableFactor::Table { name, alias, args: None, version, .. } => {
                let [ObjectNamePart::Identifier(table)] = name.0.as_mut_slice() else {
                    let problem = "a table's name has one part. Put a name with a dot in double quotes";
                    return Err(Fault::invalid(name.span(), problem));
                };
                match (names::relation(table, &self.ctes)?, version.as_ref()) {
                    (Some(cte), None) => aliased(alias.as_ref(), &cte.name, cte.columns.clone()),
                    (Some(_), Some(_)) => {
                        return Err(Fault::unsupported(table.span, "AS OF on a WITH query"));
                    }
                    (None, version) => substitute(self.planner.open(table, version)?, name, alias),
                }
            }
            TableFactor::Table { name, alias, args: args @ Some(_), .. }
                if name.to_string().eq_ignore_ascii_case(TABLE_CHANGES) =>
            {
                let arguments = args.take().map(|list| list.args).unwrap_or_default();
                substitute(self.planner.open_changes(&arguments, name.span())?, name, alias)
            }
            TableFactor::Table { alias, args: Some(args), .. } => {
                self.walk(args)?;
                aliased(alias.as_ref(), "", vec![named("value")])
            }
            TableFactor::Function { alias, args, .. } => {
                self.walk(args)?;
                aliased(alias.as_ref(), "", vec![named("value")])
            }
            TableFactor::UNNEST { alias, array_exprs, .. } => {
                self.walk(array_exprs)?;
                aliased(alias.as_ref(), "", Vec::new())
            }
            TableFactor::Derived { alias, subquery, .. } => {
                aliased(alias.as_ref(), "", self.query(subquery)?)
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.joined(table_with_joins);
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                self.scopes.0.push(Vec::new());
                self.joined(table_with_joins)?;
                if self.scopes.innermost().iter().any(|relation| !relation.shared.is_empty()) {
                    let what = "an alias for a join with USING or NATURAL (write a subquery)";
                    return Err(Fault::unsupported(table_with_joins.span(), what));
                }
                let columns = self.scopes.0.pop().into_iter().flatten().flat_map(|relation| relation.columns);
                aliased(alias.as_ref(), "", columns.collect())
            }
            _ => return Ok(()),
        };
        if let Some(scope) = self.scopes.0.last_mut() {
            scope.push(relation);
        }
        Ok(())
    }
}

/// Puts an opened source in the place of its name.
fn substitute(opened: Opened, name: &mut ObjectName, alias: &mut Option<TableAlias>) -> Relation {
    let Opened { key, relation } = opened;
    if key.0.len() > 1 {
        let own = Ident::with_quote_and_span('"', name.span(), &relation.name);
        alias.get_or_insert(TableAlias { explicit: true, name: own, columns: Vec::new(), at: None });
    }
    *name = key;
    aliased(alias.as_ref(), &relation.name, relation.columns)
}

pub fn aliased(alias: Option<&TableAlias>, name: &str, columns: Vec<FieldRef>) -> Relation {
    let Some(alias) = alias else { return Relation::new(name, columns) };
    let renamed: Vec<_> = alias.columns.iter().map(|column| named(&column.name.value)).collect();
    Relation::new(&alias.name.value, if renamed.is_empty() { columns } else { renamed })
}
