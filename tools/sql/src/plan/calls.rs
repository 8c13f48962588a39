//! Calls and operators that DataFusion would read in another way than their writer may mean.

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, Ident, Spanned, Value,
};

use crate::fault::{Fault, Result};

/// The window functions that can skip nulls.
const SKIP_NULLS: [&str; 5] = ["first_value", "last_value", "nth_value", "lag", "lead"];

/// The parts of a time that the engine's filters also have as functions.
const DATE_PARTS: [&str; 13] = [
    "year", "isoyear", "quarter", "month", "week", "day", "dow", "isodow", "doy", "hour", "minute", "second",
    "epoch",
];

/// Turns `year(ts)` into `date_part('year', ts)`, and so on.
pub fn spell_date_part(call: &mut Function) {
    let (name, span) = (call.name.to_string().to_lowercase(), call.name.span());
    if let FunctionArguments::List(list) = &mut call.args
        && list.args.len() == 1
        && DATE_PARTS.contains(&name.as_str())
    {
        let part = Expr::Value(Value::SingleQuotedString(name).with_span(span));
        list.args.insert(0, FunctionArg::Unnamed(FunctionArgExpr::Expr(part)));
        call.name = vec![Ident::with_span(span, "date_part")].into();
    }
}

/// A warning, if `expr` means something else in PostgreSQL and DuckDB.
pub fn surprise(expr: &Expr) -> Option<String> {
    match expr {
        Expr::BinaryOp { op: BinaryOperator::BitwiseXor, .. } => {
            Some("^ is the bitwise exclusive or, so 2^3 is 1. For a power, write power(2, 3)".to_owned())
        }
        Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) => {
            let name = name.to_string().to_lowercase();
            let formats = ["to_char", "date_format"].contains(&name.as_str());
            let [_, FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(format)))] = list.args.as_slice()
            else {
                return None;
            };
            let format = format.value.clone().into_string().filter(|text| formats && !text.contains('%'))?;
            Some(format!(
                "{name} copies the format {format:?} as it is. It takes strftime's codes, as in '%Y-%m-%d %H:%M:%S'"
            ))
        }
        _ => None,
    }
}

/// Refuses the clauses of a call that DataFusion would drop from functions that do not use them.
pub fn check(call: &Function, state: &SessionState) -> Result<()> {
    let (distinct, clauses) = match &call.args {
        FunctionArguments::List(list) => {
            (list.duplicate_treatment == Some(DuplicateTreatment::Distinct), list.clauses.as_slice())
        }
        _ => (false, [].as_slice()),
    };
    let ordered = clauses.iter().any(|clause| matches!(clause, FunctionArgumentClause::OrderBy(_)));
    let nulls = call.null_treatment.is_some()
        || clauses.iter().any(|clause| matches!(clause, FunctionArgumentClause::IgnoreOrRespectNulls(_)));
    let name = call.name.to_string().to_lowercase();
    let aggregate = state.aggregate_functions().get(&name);
    let is_window = state.window_functions().contains_key(&name);
    let skips_nulls = SKIP_NULLS.contains(&name.as_str())
        || aggregate.is_some_and(|own| own.supports_null_handling_clause());

    let problem = if aggregate.is_none() && !is_window {
        let outer = call.filter.is_some() || call.over.is_some() || !call.within_group.is_empty();
        (distinct || nulls || outer || !clauses.is_empty()).then_some(
            "is no aggregate or window function, so it takes no DISTINCT, ORDER BY, FILTER or OVER",
        )
    } else if ordered && call.over.is_some() {
        Some("takes no ORDER BY among its arguments when it has OVER")
    } else if distinct && is_window {
        Some("takes no DISTINCT")
    } else {
        (nulls && !skips_nulls).then_some("takes no IGNORE NULLS or RESPECT NULLS")
    };
    problem
        .map_or(Ok(()), |problem| Err(Fault::invalid(call.name.span(), format!("{} {problem}", call.name))))
}
