//! Decides which column of the table each column of the input goes to, and with what type.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use bergy::Type;
use roaring::RoaringTreemap;

use crate::chooser::{Chooser, Found};
use crate::constants::{self, Constant};
use crate::error::{Error, Result, listed, quoted};
use crate::infer::Profile;
use crate::names;
use crate::options::{Mode, Options};
use crate::pass::Inputs;
use crate::survey::Survey;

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
    /// The row and the text of a value such as `02134` that a typed file has given to a column of numbers.
    pub code: OnceLock<(u64, String)>,
    /// Set once one of its values has not fitted the target.
    pub refused: OnceLock<()>,
}

pub(crate) struct Plan {
    /// The table's, once the import has created or extended it.
    pub schema: SchemaRef,
    /// Whether that is not what the table has now.
    pub changes_schema: bool,
    /// The table's columns that `--merge-schema` could give another type, if the input turns out not to fit them.
    pub may_drift: BTreeSet<String>,
    /// Those that take one.
    pub drifted: BTreeSet<String>,
    /// For each file, in the order of its columns.
    pub routes: Vec<Vec<Route>>,
    /// For each file, the columns that its folders give, each as an array of one value.
    pub constants: Vec<Vec<(FieldRef, ArrayRef)>>,
    /// The rows that `--keep` leaves out, numbered from 0 over all the files. Set once they have been found.
    pub repeats: OnceLock<RoaringTreemap>,
    pub warnings: Vec<String>,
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
    /// `table` holds the columns of the table, if it exists. `drifted` names those that are to change their type.
    pub fn new(
        inputs: &Inputs,
        survey: &Survey,
        table: Option<&[bergy::Field]>,
        drifted: BTreeSet<String>,
    ) -> Result<Self> {
        let options = &inputs.settings.options;
        // A replace chooses its columns as for a new table.
        let replaced = table.filter(|_| options.mode == Mode::Replace).unwrap_or_default();
        let table = table.filter(|_| options.mode != Mode::Replace);
        let existing = table.unwrap_or_default();
        let mut names: Vec<String> = existing.iter().map(|column| column.name.clone()).collect();
        let (mut found, mut sources, mut warnings) = (Vec::<Found>::new(), Vec::new(), Vec::new());
        let mut path_sources = Vec::new();
        let mut left_out = Vec::new();
        for (index, (file, profiles)) in inputs.files.iter().zip(survey).enumerate() {
            let mut own = match file.schema() {
                Some(schema) => {
                    names::distinct(&schema.fields().iter().map(|it| it.name()).collect::<Vec<_>>())
                }
                None => profiles.iter().map(|(name, _)| name.clone()).collect(),
            };
            let from_path = constants::of_file(
                inputs,
                index,
                &own,
                table.map(|_| &names[..existing.len()]),
                &mut left_out,
            )?;
            let stored = own.len();
            own.extend(from_path.iter().map(|constant| constant.name.clone()));
            if let Some(key) = own.iter().find(|name| !(1..=names::LONGEST).contains(&name.len())) {
                return Err(Error::input(format!(
                    "{}: {} cannot name a column, which takes 1 to {} bytes. Rename it in the file",
                    file.name,
                    quoted(key),
                    names::LONGEST
                )));
            }
            let earlier = names.len();
            let mut targets = names::enrol(&own, &mut names);
            if table.is_none() && earlier > 0 && targets.iter().min().is_some_and(|&least| least >= earlier) {
                let advice = "If it holds another table, import it by itself";
                warnings.push(format!("{} shares no column with the files before it. {advice}", file.name));
            }
            if let Some(table) = table {
                check_columns(&file.name, &own, &targets, table, options)?;
            }
            found.resize_with(names.len(), Found::default);
            own.truncate(stored);
            let from_path: Vec<(Constant, usize)> =
                from_path.into_iter().zip(targets.split_off(stored)).collect();
            for (constant, target) in &from_path {
                found[*target].profile.get_or_insert_default().merge(&constant.profile);
            }
            path_sources.push(from_path);
            for (position, &target) in targets.iter().enumerate() {
                match file.schema() {
                    Some(schema) => found[target].typed.push((index, Arc::clone(&schema.fields()[position]))),
                    None => found[target].profile.get_or_insert_default().merge(&profiles[position].1),
                }
            }
            sources.push((own, targets));
        }
        if !left_out.is_empty() {
            warnings.push(format!(
                "the names of the folders give {}, which the table lacks, so that is left out. --merge-schema adds it",
                listed(left_out)
            ));
        }
        if let Some((file, _)) = inputs.files.iter().zip(&sources).find(|(_, (own, _))| own.is_empty()) {
            if names.is_empty() || matches!(options.mode, Mode::Overwrite | Mode::Replace) {
                return Err(Error::input(format!("{} is empty: it has no columns and no rows", file.name)));
            }
            warnings.push(format!("{} is empty", file.name));
        }
        let given = place_types(options, &names, existing)?;
        let mut fields = Vec::with_capacity(names.len());
        let mut may_drift = BTreeSet::new();
        let namesakes = names::pair(&names, &replaced.iter().map(|column| &column.name).collect::<Vec<_>>());
        for (index, name) in names.iter().enumerate() {
            let replaced = namesakes[index].map(|at| &replaced[at].ty);
            let mut chooser =
                Chooser { inputs, name, found: &found[index], replaced, warnings: &mut warnings };
            fields.push(match (existing.get(index), &given[index]) {
                (Some(column), _) if options.merge_schema => {
                    let widened = chooser.widen(column.to_arrow(), false);
                    match chooser.drift(&widened).filter(|_| given[index].is_none()) {
                        Some(field) if drifted.contains(name) => field,
                        Some(_) => {
                            may_drift.insert(name.clone());
                            widened
                        }
                        None => widened,
                    }
                }
                (Some(column), _) => {
                    may_drift.extend(chooser.drift(&column.to_arrow()).map(|_| name.clone()));
                    column.to_arrow()
                }
                (None, Some(field)) => field.clone().with_name(name),
                (None, None) => chooser.infer()?,
            });
        }
        if table.is_none() {
            for index in names::pair(&options.primary_key, &names).into_iter().flatten() {
                fields[index].set_nullable(false);
            }
        }
        warn_of_changed_values(inputs, &fields, &found, &given, &mut warnings);
        let changes_schema =
            table.is_some() && fields.iter().cloned().ne(existing.iter().map(bergy::Field::to_arrow));
        let schema = Arc::new(Schema::new(fields));
        let routes = sources.into_iter().enumerate().map(|(file, (own, targets))| {
            let route = |(position, (source, index)): (usize, (String, usize))| {
                let target = Arc::clone(&schema.fields()[index]);
                let typed = inputs.files[file].schema().map(|schema| schema.field(position));
                let (direct, verbatim) =
                    (typed.is_some_and(|it| same_type(it, &target)), given[index].is_some());
                let profile = survey[file].get(position).map(|(_, profile)| profile.clone());
                Route {
                    source,
                    target,
                    profile,
                    direct,
                    verbatim,
                    code: OnceLock::new(),
                    refused: OnceLock::new(),
                }
            };
            own.into_iter().zip(targets).enumerate().map(route).collect()
        });
        let constants = path_sources.iter().zip(&inputs.files).map(|(constants, file)| {
            let read = |(constant, index): &(Constant, usize)| {
                let target = Arc::clone(&schema.fields()[*index]);
                Ok((Arc::clone(&target), constant.read(&file.name, &target, &inputs.settings)?))
            };
            constants.iter().map(read).collect()
        });
        Ok(Self {
            routes: routes.collect(),
            constants: constants.collect::<Result<_>>()?,
            repeats: OnceLock::new(),
            schema,
            changes_schema,
            may_drift,
            drifted,
            warnings,
        })
    }

    /// No rows, in the columns that any file gives.
    pub fn given_columns(&self) -> RecordBatch {
        let targets = self.routes.iter().flatten().map(|route| &route.target);
        let given: BTreeSet<_> = targets
            .chain(self.constants.iter().flatten().map(|(field, _)| field))
            .map(|field| field.name())
            .collect();
        let fields = self.schema.fields().iter().filter(|field| given.contains(field.name()));
        RecordBatch::new_empty(Arc::new(Schema::new(fields.cloned().collect::<Vec<_>>())))
    }

    /// The table's columns that some file with columns does not give.
    pub fn unfilled_columns(&self) -> Vec<&String> {
        let mut givers: HashMap<&String, usize> = HashMap::new();
        let targets = self.routes.iter().flatten().map(|route| &route.target);
        for target in targets.chain(self.constants.iter().flatten().map(|(field, _)| field)) {
            *givers.entry(target.name()).or_default() += 1;
        }
        let files = self.routes.iter().filter(|routes| !routes.is_empty()).count();
        let names = self.schema.fields().iter().map(|field| field.name());
        names.filter(|name| givers.get(name).copied().unwrap_or(0) < files).collect()
    }
}

/// Warns wherever a value that fits its column may still not be what the file meant.
fn warn_of_changed_values(
    inputs: &Inputs,
    fields: &[Field],
    found: &[Found],
    given: &[Option<Field>],
    warnings: &mut Vec<String>,
) {
    let mut padded = Vec::new();
    for ((field, found), given) in fields.iter().zip(found).zip(given) {
        let Some(profile) = &found.profile else { continue };
        if let Some(((file, line), value)) =
            profile.assumed_point().filter(|_| field.data_type().is_numeric())
        {
            warnings.push(format!(
                "{}, column {}: read {value} with a decimal point. If that marks thousands, pass --decimal ,",
                inputs.files[file].place(line),
                quoted(field.name())
            ));
        }
        if given.is_some() {
            continue;
        }
        if let Some(((file, line), value)) = profile.code_read_as_number(field.data_type()) {
            warnings.push(code_warning(&inputs.files[file].place(line), field.name(), value));
        }
        if *field.data_type() == DataType::Utf8 && profile.is_padded() {
            padded.push(field.name());
        }
    }
    if !padded.is_empty() {
        warnings.push(format!(
            "dropped the spaces around unquoted text in {}. --type COLUMN=string keeps them",
            listed(padded)
        ));
    }
}

/// `value` is in quotes.
pub(crate) fn code_warning(place: &str, column: &str, value: &str) -> String {
    format!(
        "{place}, column {}: {value} loses its leading zeros in a column of numbers. If it is a code, the column \
         needs the type string",
        quoted(column)
    )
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
    // A merge needs such a column only for the rows that it adds.
    match table.iter().enumerate().find(lacks).filter(|_| !own.is_empty() && options.mode != Mode::Merge) {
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
