//! Decides which column of the table each column of the input goes to, and with what type.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use bergy::Type;

use crate::error::{Error, Result, listed, quoted};
use crate::infer::Profile;
use crate::names;
use crate::options::Options;
use crate::survey::{Inputs, Survey};

/// How one column of one file is imported.
pub(crate) struct Route {
    /// The file's name for it.
    pub source: String,
    pub target: FieldRef,
    pub profile: Option<Profile>,
    /// The file has the column in the table's type, or in a spelling of it that the engine takes.
    pub direct: bool,
    /// `--type` named the column, so its text keeps its padding.
    pub verbatim: bool,
}

pub(crate) struct Plan {
    /// The table's, once the import has created or extended it.
    pub schema: SchemaRef,
    /// Whether that is not what the table has now.
    pub changes_schema: bool,
    /// For each file, in the order of its columns.
    pub routes: Vec<Vec<Route>>,
    pub warnings: Vec<String>,
}

/// What the files hold for one column.
#[derive(Default)]
struct Found {
    /// Of all the files that are text.
    profile: Option<Profile>,
    /// From each file that comes typed, with that file's index.
    typed: Vec<(usize, FieldRef)>,
}

/// The types that `--type` gives.
pub(crate) fn given_types(options: &Options) -> Result<Vec<Field>> {
    let field = |(name, text): &(String, String)| match text.parse::<Type>() {
        Ok(ty) => Ok(ty.to_arrow(name)),
        Err(error) => Err(Error::usage(format!("--type for column {}: {error}", quoted(name)))),
    };
    options.types.iter().map(field).collect()
}

fn same_type(one: &Field, other: &Field) -> bool {
    // The spelling leaves out field ids and which parts are required.
    let spelling = |field| Type::from_arrow(field).ok().map(|ty| ty.to_string());
    spelling(one).is_some_and(|one| Some(one) == spelling(other))
}

impl Plan {
    /// `table` holds the columns of the table, if it exists.
    pub fn new(inputs: &Inputs, survey: &Survey, table: Option<&[bergy::Field]>) -> Result<Self> {
        let (options, existing) = (&inputs.settings.options, table.unwrap_or_default());
        let mut names: Vec<String> = existing.iter().map(|column| column.name.clone()).collect();
        let (mut found, mut sources, mut warnings) = (Vec::<Found>::new(), Vec::new(), Vec::new());
        for (index, (file, profiles)) in inputs.files.iter().zip(survey).enumerate() {
            let own = match file.schema() {
                Some(schema) => {
                    names::distinct(&schema.fields().iter().map(|it| it.name()).collect::<Vec<_>>())
                }
                None => profiles.iter().map(|(name, _)| name.clone()).collect(),
            };
            if let Some(key) = own.iter().find(|name| !(1..=names::LONGEST).contains(&name.len())) {
                return Err(Error::input(format!(
                    "{}: {} cannot name a column, which takes 1 to {} bytes. Rename it in the file",
                    file.name,
                    quoted(key),
                    names::LONGEST
                )));
            }
            let earlier = names.len();
            let targets = names::enrol(&own, &mut names);
            if table.is_none() && earlier > 0 && targets.iter().min().is_some_and(|&least| least >= earlier) {
                let advice = "If it holds another table, import it by itself";
                warnings.push(format!("{} shares no column with the files before it. {advice}", file.name));
            }
            if let Some(table) = table {
                check_columns(&file.name, &own, &targets, table, options)?;
            }
            found.resize_with(names.len(), Found::default);
            for (position, &target) in targets.iter().enumerate() {
                match file.schema() {
                    Some(schema) => found[target].typed.push((index, Arc::clone(&schema.fields()[position]))),
                    None => found[target].profile.get_or_insert_default().merge(&profiles[position].1),
                }
            }
            sources.push((own, targets));
        }
        if let Some((file, _)) = inputs.files.iter().zip(&sources).find(|(_, (own, _))| own.is_empty()) {
            if names.is_empty() || options.mode == crate::Mode::Overwrite {
                return Err(Error::input(format!("{} is empty: it has no columns and no rows", file.name)));
            }
            warnings.push(format!("{} is empty", file.name));
        }
        let given = place_types(options, &names, existing)?;
        let mut fields = Vec::with_capacity(names.len());
        for (index, name) in names.iter().enumerate() {
            let mut chooser = Chooser { inputs, name, found: &found[index], warnings: &mut warnings };
            fields.push(match (existing.get(index), &given[index]) {
                (Some(column), _) if options.merge_schema => chooser.widen(column.to_arrow(), false),
                (Some(column), _) => column.to_arrow(),
                (None, Some(field)) => field.clone().with_name(name),
                (None, None) => chooser.infer()?,
            });
        }
        if table.is_none() {
            for index in names::pair(&options.primary_key, &names).into_iter().flatten() {
                fields[index].set_nullable(false);
            }
        }
        for (field, found) in fields.iter().zip(&found).filter(|(field, _)| field.data_type().is_numeric()) {
            if let Some(((file, line), value)) = found.profile.as_ref().and_then(Profile::assumed_point) {
                warnings.push(format!(
                    "{}, column {}: read {value} with a decimal point. If that marks thousands, pass --decimal ,",
                    inputs.files[file].place(line),
                    quoted(field.name())
                ));
            }
        }
        let padded = (0..names.len()).filter(|&index| {
            let text = *fields[index].data_type() == DataType::Utf8 && given[index].is_none();
            text && found[index].profile.as_ref().is_some_and(Profile::is_padded)
        });
        let padded = listed(padded.map(|index| &names[index]));
        if !padded.is_empty() {
            warnings.push(format!(
                "dropped the spaces around unquoted text in {padded}. --type COLUMN=string keeps them"
            ));
        }
        let changes_schema = fields.iter().cloned().ne(existing.iter().map(bergy::Field::to_arrow));
        let schema = Arc::new(Schema::new(fields));
        let routes = sources.into_iter().enumerate().map(|(file, (own, targets))| {
            let route = |(position, (source, index)): (usize, (String, usize))| {
                let target = Arc::clone(&schema.fields()[index]);
                let typed = inputs.files[file].schema().map(|schema| schema.field(position));
                let (direct, verbatim) =
                    (typed.is_some_and(|it| same_type(it, &target)), given[index].is_some());
                let profile = survey[file].get(position).map(|(_, profile)| profile.clone());
                Route { source, target, profile, direct, verbatim }
            };
            own.into_iter().zip(targets).enumerate().map(route).collect()
        });
        Ok(Self { routes: routes.collect(), schema, changes_schema, warnings })
    }
}

fn check_columns(
    file: &str,
    own: &[String],
    targets: &[usize],
    table: &[bergy::Field],
    options: &Options,
) -> Result<()> {
    let unknown =
        listed(own.iter().zip(targets).filter(|(_, target)| **target >= table.len()).map(|(name, _)| name));
    if !unknown.is_empty() && !options.merge_schema {
        let known = listed(table.iter().map(|column| &column.name));
        return Err(Error::input(format!(
            "{file}: the table has no column {unknown}. Its columns are {known}. --merge-schema adds new ones"
        )));
    }
    let lacks = |(index, column): &(usize, &bergy::Field)| {
        column.required && column.default.is_none() && !targets.contains(index)
    };
    match table.iter().enumerate().find(lacks).filter(|_| !own.is_empty()) {
        Some((_, column)) => Err(Error::input(format!(
            "{file} has no column {}, which the table requires. Add it to the file",
            quoted(&column.name)
        ))),
        None => Ok(()),
    }
}

/// For each of `names`, the type that `--type` gives it.
fn place_types(options: &Options, names: &[String], existing: &[bergy::Field]) -> Result<Vec<Option<Field>>> {
    let mut placed = vec![None; names.len()];
    for field in given_types(options)? {
        let name = quoted(field.name());
        let Some(index) = names::pair(&[field.name()], names)[0] else {
            return Err(Error::input(format!("--type names {name}, but the columns are {}", listed(names))));
        };
        if let Some(column) = existing.get(index).filter(|column| !same_type(&column.to_arrow(), &field)) {
            let problem = "and --type cannot change that. Leave it out, or alter the table first";
            return Err(Error::input(format!(
                "column {name} has the type {} in the table, {problem}",
                column.ty
            )));
        }
        placed[index] = Some(field);
    }
    Ok(placed)
}

/// Chooses the type of one column.
struct Chooser<'a> {
    inputs: &'a Inputs,
    name: &'a str,
    found: &'a Found,
    warnings: &'a mut Vec<String>,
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
            Type::from_arrow(&nulls_as_text(field)).map(|ty| ty.to_arrow(self.name)).map_err(|error| {
                let file = &self.inputs.files[*file].name;
                Error::input(format!("{file}: {error}. --type {}=string imports it as text", self.name))
            })
        };
        valued.map(spell).collect()
    }

    fn infer(&mut self) -> Result<Field> {
        let text = self.found.profile.as_ref().filter(|profile| !profile.is_empty());
        let Some(first) = self.typed()?.into_iter().next() else {
            let data_type = text.map_or(DataType::Utf8, |profile| self.inferred(self.name, profile));
            return Ok(Field::new(self.name, data_type, true));
        };
        let field = self.widen(first, true);
        let from_text =
            text.map(|profile| profile.data_type(self.name, &self.inputs.settings.spelling, &mut Vec::new()));
        // Text that holds whole numbers has widened the field already, as far as it needs to.
        let from_text = from_text.filter(|data_type| *data_type != DataType::Int64 && !data_type.is_nested());
        Ok(from_text.map_or(field.clone(), |data_type| widen(&field, &Field::new("", data_type, true), true)))
    }

    fn widen(&mut self, field: Field, new: bool) -> Field {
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
}

/// Writers give no type to a nested part that holds only nulls, such as the elements of empty lists.
fn nulls_as_text(field: &Field) -> Field {
    let data_type = match field.data_type() {
        DataType::Null => DataType::Utf8,
        DataType::List(element) | DataType::LargeList(element) => {
            DataType::List(nulls_as_text(element).into())
        }
        DataType::Struct(parts) => DataType::Struct(parts.iter().map(|part| nulls_as_text(part)).collect()),
        same => same.clone(),
    };
    field.clone().with_data_type(data_type)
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
