//! The three-way merge of a table's definition. Columns are matched by id.

use std::collections::BTreeSet;

use bergy_format::record::Definition;
use bergy_format::seal::Record;
use bergy_format::values::fold_name;
use bergy_format::{Field, FieldId};

use crate::definition::broken_by;
use crate::schema::same_name;

/// Why two sides cannot be combined, for a message.
pub(super) type Obstacle = String;

/// The value of the side that changed it, or nothing if they changed it in different ways.
pub(super) fn three_way<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if theirs == base || theirs == ours { Some(ours) } else { (ours == base).then_some(theirs) }
}

pub(super) fn merge_definitions(
    base: &Definition,
    ours: &Definition,
    theirs: &Definition,
) -> Result<Definition, Obstacle> {
    if let Some(whole) = three_way(base, ours, theirs) {
        return Ok(whole.clone());
    }
    let both_changed = |what: &str| format!("both sides changed its {what}");
    let mut merged = ours.clone();
    merged.columns = merge_items(&base.columns, &ours.columns, &theirs.columns, |field| field.id)
        .map_err(|field| both_changed(&format!("column {:?}", field.name)))?;
    check_names(&merged.columns, ours, theirs)?;
    if theirs.spec.fields != ours.spec.fields {
        let spec = three_way(&base.spec, &ours.spec, &theirs.spec);
        merged.spec = spec.ok_or_else(|| both_changed("partitioning"))?.clone();
    }
    let sort_order = three_way(&base.sort_order, &ours.sort_order, &theirs.sort_order);
    merged.sort_order = sort_order.ok_or_else(|| both_changed("sort order"))?.clone();
    let key = three_way(&base.primary_key, &ours.primary_key, &theirs.primary_key);
    merged.primary_key = key.ok_or_else(|| both_changed("primary key"))?.clone();
    merged.auto_id =
        three_way(base.auto_id, ours.auto_id, theirs.auto_id).ok_or_else(|| both_changed("automatic id"))?;
    // Several indexes may have the same columns, so an index is known by all that it is.
    merged.indexes = merge_items(&base.indexes, &ours.indexes, &theirs.indexes, |index| index)
        .map_err(|_| both_changed("indexes"))?;
    merged.checks = merge_items(&base.checks, &ours.checks, &theirs.checks, |check| &check.name)
        .map_err(|check| both_changed(&format!("check {:?}", check.name)))?;
    merged.write_defaults =
        merge_items(&base.write_defaults, &ours.write_defaults, &theirs.write_defaults, |(column, _)| column)
            .map_err(|_| both_changed("default of one column"))?;
    merged.former_ids.extend(theirs.former_ids.iter().filter(|ids| !ours.former_ids.contains(ids)));
    check_rules(&merged, [ours, theirs])?;
    Ok(merged)
}

/// Whether each side's rules still mean in `merged` what they meant on that side.
fn check_rules(merged: &Definition, sides: [&Definition; 2]) -> Result<(), Obstacle> {
    let has_column = |id: &FieldId| merged.columns.iter().any(|field| field.id == *id);
    if !merged.is_sound() || !merged.write_defaults.iter().all(|(column, _)| has_column(column)) {
        return Err("one side dropped or replaced a column that the other side's definition needs".to_owned());
    }
    for check in &merged.checks {
        // A check is text, so a rename may have given one of its names to another column.
        let columns_read = |definition: &Definition| {
            let bound = broken_by(&definition.columns, &check.sql).ok()?;
            let present = |field: &Field| merged.column_once(field.id).map(|column| column.id);
            bound.fields.iter().map(present).collect::<Option<BTreeSet<_>>>()
        };
        let in_merged = columns_read(merged);
        let mut owners = sides.iter().filter(|side| side.checks.contains(check));
        if in_merged.is_none() || owners.all(|side| columns_read(side) != in_merged) {
            return Err(format!(
                "one side dropped or renamed a column of the other's check {:?}",
                check.name
            ));
        }
    }
    let of_indexes = merged.indexes.iter().filter_map(|index| index.name.as_ref());
    let mut names = BTreeSet::new();
    match of_indexes
        .chain(merged.checks.iter().map(|check| &check.name))
        .find(|name| !names.insert(fold_name(name)))
    {
        Some(name) => Err(format!("each side has its own index or check {name:?}")),
        None => Ok(()),
    }
}

/// Where both sides have changed the list: ours, and then those that only they have. Fails with an item that both sides changed.
fn merge_items<'a, T: Clone + PartialEq, Id: PartialEq>(
    base: &'a [T],
    ours: &'a [T],
    theirs: &'a [T],
    id: impl Fn(&'a T) -> Id,
) -> Result<Vec<T>, &'a T> {
    if let Some(whole) = three_way(base, ours, theirs) {
        return Ok(whole.to_vec());
    }
    let find = |items: &'a [T], item: &'a T| items.iter().find(|other| id(other) == id(item));
    let mut merged = Vec::new();
    for item in ours.iter().chain(theirs.iter().filter(|item| find(ours, item).is_none())) {
        let chosen = three_way(find(base, item), find(ours, item), find(theirs, item)).ok_or(item)?;
        merged.extend(chosen.cloned());
    }
    Ok(merged)
}

/// Names may differ only in case where one side has them so.
fn check_names(columns: &[Field], ours: &Definition, theirs: &Definition) -> Result<(), Obstacle> {
    let is_only_in = |own: &Definition, other: &Definition, field: &Field| {
        let has =
            |side: &Definition| side.columns.iter().any(|it| it.id == field.id && it.name == field.name);
        has(own) && !has(other)
    };
    let named_by_us: Vec<_> = columns.iter().filter(|field| is_only_in(ours, theirs, field)).collect();
    for field in columns.iter().filter(|field| is_only_in(theirs, ours, field)) {
        if named_by_us.iter().any(|other| same_name(&other.name, &field.name)) {
            return Err(format!("each side has its own column {:?}", field.name));
        }
    }
    Ok(())
}
