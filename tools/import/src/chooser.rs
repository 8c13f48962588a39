//! The type of a column, from all that the files hold for it.

use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use bergy::Type;

use crate::error::{Error, Result};
use crate::infer::Profile;
use crate::names;
use crate::pass::Inputs;

/// What the files hold for one column.
#[derive(Default)]
pub(crate) struct Found {
    /// Of all the files that are text.
    pub profile: Option<Profile>,
    /// From each file that comes typed, with that file's index.
    pub typed: Vec<(usize, FieldRef)>,
}

/// Chooses the type of one column.
pub(crate) struct Chooser<'a> {
    pub inputs: &'a Inputs,
    pub name: &'a str,
    pub found: &'a Found,
    /// The type of the column that this one replaces. It stays for whatever holds only nulls.
    pub replaced: Option<&'a Type>,
    pub warnings: &'a mut Vec<String>,
}

impl Chooser<'_> {
    fn inferred(&mut self, path: &str, profile: &Profile) -> DataType {
        let mut doubts = Vec::new();
        let data_type = profile.data_type(path, &self.inputs.settings.spelling, &mut doubts);
        self.warnings.extend(doubts.into_iter().map(|(place, doubt)| match place {
            Some((file, line)) => format!("{}: {doubt}", self.inputs.files[file].place(line)),
            None => doubt,
        }));
        data_type
    }

    fn typed(&self) -> Result<Vec<Field>> {
        let valued = self.found.typed.iter().filter(|(_, field)| !field.data_type().is_null());
        let spell = |(file, field): &(usize, FieldRef)| {
            // Writers give no type to a nested part that holds only nulls, such as the elements of empty lists.
            Type::from_arrow_like(field, self.replaced, Some(&Type::String))
                .map(|ty| ty.to_arrow(self.name))
                .map_err(|error| {
                    let file = &self.inputs.files[*file].name;
                    Error::input(format!("{file}: {error}. --type {}=string imports it as text", self.name))
                })
        };
        valued.map(spell).collect()
    }

    pub fn infer(&mut self) -> Result<Field> {
        let text = self.found.profile.as_ref().filter(|profile| !profile.is_empty());
        let Some(first) = self.typed()?.into_iter().next() else {
            let data_type = text.map_or(DataType::Utf8, |profile| self.inferred(self.name, profile));
            let field = Field::new(self.name, data_type, true);
            return Ok(match (self.replaced.map(|ty| ty.to_arrow(self.name)), text) {
                (Some(known), Some(profile)) => profile.with_known_parts(&field, &known),
                (known, _) => known.unwrap_or(field),
            });
        };
        let field = self.widen(first, true);
        let from_text =
            text.map(|profile| profile.data_type(self.name, &self.inputs.settings.spelling, &mut Vec::new()));
        // Text that holds whole numbers has widened the field already, as far as it needs to.
        let from_text = from_text.filter(|data_type| *data_type != DataType::Int64 && !data_type.is_nested());
        Ok(from_text.map_or(field.clone(), |data_type| widen(&field, &Field::new("", data_type, true), true)))
    }

    pub fn widen(&mut self, field: Field, new: bool) -> Field {
        let field =
            self.typed().unwrap_or_default().iter().fold(field, |field, other| widen(&field, other, new));
        let (found, name) = (self.found, self.name);
        match &found.profile {
            Some(profile) => {
                profile.widen(&field, &mut |key, part| self.inferred(&format!("{name}.{key}"), part))
            }
            None => field,
        }
    }

    /// What a table's column would have to become if the input does not fit it: a type with room for both.
    pub fn drift(&self, field: &Field) -> Option<Field> {
        let text = self.found.profile.as_ref().and_then(|profile| match field.data_type() {
            DataType::Decimal128(..) => profile.decimal_type(),
            _ => Some(profile.data_type(self.name, &self.inputs.settings.spelling, &mut Vec::new())),
        });
        let mut found = self.typed().unwrap_or_default();
        found.extend(text.map(|data_type| Field::new("", data_type, true)));
        let drifted = found.iter().fold(field.clone(), |field, other| widen(&field, other, true));
        let has_zone = |field: &Field| matches!(field.data_type(), DataType::Timestamp(_, Some(_)));
        (drifted != *field && has_zone(&drifted) == has_zone(field)).then_some(drifted)
    }
}

/// `field`, widened for the values of `other` as a table's column can be or, if it is `new`, further.
/// Where no type holds both it stays, and the values that do not fit are refused one by one.
fn widen(field: &Field, other: &Field, new: bool) -> Field {
    use DataType::{Date32, Decimal128, Float32, Float64, Int32, Int64, List, Struct, Timestamp};
    let data_type = match (field.data_type(), other.data_type()) {
        (Int32, wider @ Int64) | (Float32, wider @ Float64) => wider.clone(),
        (&Decimal128(precision, scale), &Decimal128(other_precision, other_scale)) => {
            let whole = (precision as i8 - scale).max(other_precision as i8 - other_scale);
            let scale = if new { scale.max(other_scale) } else { scale };
            Decimal128((whole + scale).min(38).unsigned_abs(), scale)
        }
        (Int32 | Int64, Float32 | Float64) | (Float32, Int32 | Int64) if new => Float64,
        (Int32 | Int64, &Decimal128(_, scale)) if new => Decimal128(38, scale),
        (Date32, wider @ Timestamp(..)) | (Timestamp(..), wider @ Timestamp(TimeUnit::Nanosecond, _))
            if new =>
        {
            wider.clone()
        }
        (List(element), List(other)) => List(widen(element, other, new).into()),
        (Struct(known), Struct(others)) => {
            let names_of =
                |fields: &arrow_schema::Fields| fields.iter().map(|it| it.name().clone()).collect::<Vec<_>>();
            let mut fields = known.to_vec();
            for (other, pair) in others.iter().zip(names::pair(&names_of(others), &names_of(known))) {
                match pair {
                    Some(index) => fields[index] = widen(&known[index], other, new).into(),
                    None => fields.push(other.as_ref().clone().with_nullable(true).into()),
                }
            }
            Struct(fields.into())
        }
        (same, _) => same.clone(),
    };
    field.clone().with_data_type(data_type)
}
