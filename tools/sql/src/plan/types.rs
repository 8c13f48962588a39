//! The types of casts.

use std::sync::Arc;

use bergy::Type;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::Result;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::DataType;

/// Makes a type's name mean in a cast what it means in CREATE TABLE. DataFusion's own TIMESTAMP counts
/// nanoseconds, and ends in 2262.
#[derive(Debug)]
pub struct TableTypes;

impl TypePlanner for TableTypes {
    fn plan_type_field(&self, sql_type: &DataType) -> Result<Option<FieldRef>> {
        // A table has no 8-bit or 16-bit integers, but a cast to them checks their range.
        if matches!(sql_type, DataType::TinyInt(_) | DataType::SmallInt(_)) {
            return Ok(None);
        }
        let ty = sql_type.to_string().parse::<Type>().ok().filter(|ty| !ty.is_nested());
        Ok(ty.map(|ty| Arc::new(ty.to_arrow(""))))
    }
}
