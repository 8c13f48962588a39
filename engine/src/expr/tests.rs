//! What only the engine can see of a bound expression. The meaning of filters is tested from outside.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use bergy_format::{Field, FieldId, Type};

use super::{Binder, Expr, Relations, Scope, Value};

fn longs(names: &[&str]) -> Vec<Field> {
    let field = |(name, id): (&&str, u32)| {
        let mut field = Field::new(*name, Type::Long);
        field.id = FieldId(id);
        field
    };
    names.iter().zip(1..).map(field).collect()
}

#[test]
fn every_way_to_list_composite_keys_names_them_for_the_index() {
    let scope = Relations::plain(&longs(&["a", "b", "c"]));
    let keys = |filter: Expr| {
        let predicate = Binder { schema: &scope, now: 0 }.predicate(&filter).unwrap();
        predicate.key_hashes(&[FieldId(1), FieldId(2)]).map(<[u64]>::to_vec)
    };
    let expected = keys("(a, b) IN ((1, 2), (3, 4))".into());
    assert_eq!(expected.as_ref().map(Vec::len), Some(2));
    for filter in [
        "(b, a) IN ((2, 1), (4, 3), (5, NULL)) AND c > 0".into(),
        "(a = 1 AND b = 2) OR (b = 4 AND a = 3)".into(),
        "(a = 1 AND b = 2 AND c < 9) OR (a, b) = (3, 4)".into(),
        Expr::sql("(a, b) IN ?", [Value::list([[1, 2], [3, 4]].map(Value::list))]),
    ] {
        assert_eq!(keys(filter), expected);
    }
    assert_eq!(keys("(a = 1 AND b = 2) OR a = 3".into()), None);
}

#[test]
fn names_find_their_side_of_two_relations() {
    let target = longs(&["id", "n"]);
    let source = longs(&["id", "m"]);
    let scope = Relations::new([("target", &target[..]), ("source", &source[..])]);
    let binder = Binder { schema: &scope, now: 0 };
    let predicate = binder.predicate(&"source.id > TARGET.id AND m = n".into()).unwrap();
    assert_eq!(predicate.fields, scope.columns());
    assert_eq!(scope.columns()[..2], target);

    let arrays = [[1, 5], [7, 7], [2, 2], [7, 7]]
        .map(|values| Arc::new(Int64Array::from(values.to_vec())) as ArrayRef);
    assert!(predicate.matches(arrays.to_vec(), 2).unwrap().iter().eq([true, false]));
    for (filter, words) in [("id = 1", "target.id or source.id"), ("source.n = 1", "no column \"n\"")] {
        let error = binder.predicate(&filter.into()).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
