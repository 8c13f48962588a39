//! A value on its way into a column, as a function that DataFusion can plan and run.

use std::hash::{Hash, Hasher};

use bergy::{Field, Type};
use bergy_format::values::{Policy, Reason, convert};
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field as ArrowField};
use datafusion::common::{self, ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::fault::{external, invalid};

/// `value`, converted to the type of `column`.
pub fn assign(value: Expr, column: &Field) -> Expr {
    let signature = Signature::any(1, Volatility::Immutable);
    ScalarUDF::from(Assign { column: column.clone(), signature }).call(vec![value])
}

#[derive(Debug, PartialEq, Eq)]
struct Assign {
    column: Field,
    signature: Signature,
}

impl Hash for Assign {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.column.name.hash(state);
    }
}

impl ScalarUDFImpl for Assign {
    fn name(&self) -> &str {
        "assign"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> common::Result<DataType> {
        Ok(self.column.ty.data_type())
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> common::Result<ColumnarValue> {
        let [value] = arguments.args.as_slice() else { return internal_err!("one value is needed") };
        let Field { name, ty, .. } = &self.column;
        let convert = |values: &ArrayRef| {
            convert(values, ty, Policy::Parse).map_err(|refusal| {
                let what = refused(refusal.reason);
                external(invalid(format!("column {name:?} is {ty}, and cannot take {what}")))
            })
        };
        Ok(match value {
            ColumnarValue::Array(values) => ColumnarValue::Array(convert(values)?),
            ColumnarValue::Scalar(value) => {
                ScalarValue::try_from_array(&convert(&value.to_array()?)?, 0)?.into()
            }
        })
    }
}

/// What a column cannot take, and the way out in SQL.
fn refused(reason: Reason) -> String {
    match reason {
        Reason::OutOfRange(value, _) => value,
        Reason::WouldChange(value, _) => format!("{value} without changing it. Round or CAST it"),
        Reason::WrongType(given, _) => {
            let ty = Type::from_arrow(&ArrowField::new("", given.clone(), true));
            format!("a value of type {}. CAST it", ty.map_or_else(|_| given.to_string(), |ty| ty.to_string()))
        }
        Reason::UnknownField(name) | Reason::RepeatedField(name) => format!("the field {name:?}"),
        Reason::MissingField(name) => format!("a value without the field {name:?}"),
        Reason::NullInside(detail) | Reason::Arrow(detail) => format!("this value: {detail}"),
    }
}
