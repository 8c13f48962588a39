//! Compares a long decimal with a floating value without rounding it.
//!
//! No two decimals of up to 15 digits round to one double, so those can be compared as doubles.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;

use super::operands::is_made_of_literals;
use super::rounding::comparable;

/// Makes exact the comparisons of the first operand with each of the others, if one is such a decimal and one is
/// floating. Gives whether it did.
pub fn compare_exactly(operands: &mut [(&mut Expr, &DFSchema)], types: &[DataType]) -> bool {
    let [first, others @ ..] = types else { return false };
    let typed = || operands.iter().map(|(operand, _)| &**operand).zip(types);
    // A literal is read as the type of the value beside it, so it never needs this.
    let has_floating = typed().any(|(operand, ty)| ty.is_floating() && !is_made_of_literals(operand));
    let has_long_decimal = typed().any(|(operand, ty)| {
        matches!(ty, DataType::Decimal128(digits, _) if u32::from(*digits) > f64::DIGITS)
            && !is_long_literal(operand)
    });
    // Two floating values must not be compared through `comparable`.
    let pairs_floats = first.is_floating() && others.iter().any(DataType::is_floating);
    if !has_floating || !has_long_decimal || pairs_floats {
        return false;
    }
    let places = types.iter().map(|ty| match ty {
        DataType::Decimal128(_, scale) => u8::try_from(*scale).unwrap_or(0),
        _ => 0,
    });
    let places = places.max();
    for ((operand, _), _) in operands.iter_mut().zip(types).filter(|(_, ty)| ty.is_floating()) {
        **operand = comparable(std::mem::take(&mut **operand), places);
    }
    true
}

/// The binder spells a number with more digits than a double holds as a cast of text.
fn is_long_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Negative(inner) => is_long_literal(inner),
        Expr::Cast(cast) => matches!(*cast.expr, Expr::Literal(ScalarValue::Utf8(_), _)),
        _ => false,
    }
}
