//! One import: its input, surveyed and planned against the table. `write` hands the rows to the engine.

mod drift;
mod write;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use arrow_array::RecordBatch;
use bergy::{ErrorKind, Outline};

use crate::batches::{Rows, batches};
use crate::error::{Error, Result, listed, printable, quoted};
use crate::options::{Mode, Options, Source};
use crate::pass::{Event, Inputs};
use crate::plan::{self, Plan};
use crate::settings::Settings;
use crate::survey::{Survey, survey};
use crate::{names, read, repeats};

/// Whether the engine holds the rows to more than their types.
pub(crate) fn has_row_rules(options: &Options) -> bool {
    !options.primary_key.is_empty() || !options.on.is_empty() || options.filter.is_some()
}

pub(crate) fn only_rows(event: Result<(usize, Event<Rows>)>) -> Option<Result<RecordBatch>> {
    match event {
        Ok((_, Event::Rows(Rows { batch, .. }))) => (batch.num_rows() > 0).then_some(Ok(batch)),
        Ok((_, Event::End(_))) => None,
        Err(error) => Some(Err(error)),
    }
}

pub(crate) fn unless_missing<T>(found: bergy::Result<T>) -> Result<Option<T>> {
    match found {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => Ok(Some(found?)),
    }
}

pub(crate) struct Job<'a> {
    table: &'a str,
    pub inputs: Arc<Inputs>,
    survey: Survey,
    /// The table that the plan was made for.
    pub existing: Option<Outline>,
    pub plan: Arc<Plan>,
    warnings: Vec<String>,
}

impl<'a> Job<'a> {
    /// `later_passes` tells how often the caller will read the rows, for the progress.
    pub fn start(
        table: &'a str,
        existing: Option<Outline>,
        sources: &[Source],
        options: Options,
        later_passes: impl FnOnce(&[read::Input]) -> u64,
    ) -> Result<Self> {
        let settings = Settings::new(&options)?;
        plan::given_types(&options)?;
        let existing = existing.map(as_input_sees);
        let columns = existing.as_ref().map(|it| it.columns.as_slice());
        let known: Vec<String> =
            columns.unwrap_or_default().iter().map(|column| column.name.clone()).collect();
        let mut warnings = Vec::new();
        let files = read::open(sources, table, &known, &settings, &mut warnings)?;
        let later_passes = later_passes(&files) + u64::from(options.keep.is_some());
        let inputs = Arc::new(Inputs { later_passes, files, settings });
        let survey = survey(&inputs, &mut warnings)?;
        let plan = Arc::new(Plan::new(&inputs, &survey, columns, BTreeSet::new())?);
        let mut job = Self { table, inputs, survey, existing, plan, warnings };
        job.check_key()?;
        job.find_drift()?;
        job.find_repeats()?;
        Ok(job)
    }

    fn options(&self) -> &Options {
        &self.inputs.settings.options
    }

    /// Plans again, for the table as another commit has left it.
    fn replan(&mut self, existing: Option<Outline>) -> Result<()> {
        let existing = existing.map(as_input_sees);
        let columns = existing.as_ref().map(|it| it.columns.as_slice());
        self.plan = Arc::new(Plan::new(&self.inputs, &self.survey, columns, BTreeSet::new())?);
        self.existing = existing;
        self.check_key()?;
        self.find_drift()?;
        self.find_repeats()
    }

    /// The rows, for a check that comes before the write or in its place.
    pub fn trial_batches(&self) -> Result<impl Iterator<Item = Result<(usize, Event<Rows>)>> + use<>> {
        batches(&self.inputs, &self.plan, 1 + u64::from(self.options().keep.is_some()))
    }

    /// The rows, for the write.
    fn rows(&self) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        Ok(batches(&self.inputs, &self.plan, self.inputs.later_passes)?.filter_map(only_rows))
    }

    /// Tells the plan which rows `--keep` leaves out.
    fn find_repeats(&self) -> Result<()> {
        let options = self.options();
        let Some(keep) = options.keep else { return Ok(()) };
        let primary_key = self.existing.as_ref().map_or(&options.primary_key, |table| &table.primary_key);
        let given = if options.on.is_empty() { primary_key } else { &options.on };
        if given.is_empty() {
            return Err(Error::usage(
                "--keep needs a key, and the table has no primary key. Name one with --on",
            ));
        }
        let columns: Vec<&String> = self.plan.schema.fields().iter().map(|field| field.name()).collect();
        let column = |name: &String| match names::pair(&[name], &columns)[0] {
            Some(index) => Ok(columns[index].clone()),
            None => Err(Error::input(format!(
                "the key names {}, but the columns are {}",
                quoted(name),
                listed(&columns)
            ))),
        };
        let key = given.iter().map(column).collect::<Result<Vec<_>>>()?;
        let rows = batches(&self.inputs, &self.plan, 1)?.filter_map(only_rows);
        let repeats = repeats::find(rows, &key, keep, options, self.inputs.settings.key_memory)?;
        self.plan.repeats.get_or_init(|| repeats);
        Ok(())
    }

    /// The options that shape a new table may be repeated, so that one command serves every day.
    fn check_key(&self) -> Result<()> {
        let given = &self.options().primary_key;
        match self.existing.as_ref().map(|it| &it.primary_key).filter(|_| !given.is_empty()) {
            Some(key) if key.len() != given.len() || names::pair(given, key).contains(&None) => {
                let has = if key.is_empty() {
                    "no primary key".into()
                } else {
                    format!("the primary key {}", listed(key))
                };
                Err(Error::input(format!(
                    "table {} exists with {has}, which --primary-key cannot change. Leave it out, or name an \
                     upsert's key with --on",
                    quoted(self.table)
                )))
            }
            _ => Ok(()),
        }
    }

    /// Call it once the rows have been read. `replaced` counts the table's rows that the import takes the place of.
    pub fn warnings(&self, replaced: u64) -> Vec<String> {
        let mut warnings = [&self.warnings[..], &self.plan.warnings].concat();
        warnings.extend(self.drift_warnings());
        let mut warned = HashSet::new();
        for (file, routes) in self.inputs.files.iter().zip(&self.plan.routes) {
            for route in routes {
                if let Some((row, value)) = route.code.get().filter(|_| warned.insert(route.target.name())) {
                    warnings.push(plan::code_warning(&file.place(*row), route.target.name(), value));
                }
            }
        }
        if self.options().mode == Mode::Upsert && replaced > 0 {
            let mut emptied = self.plan.unfilled_columns();
            emptied
                .retain(|name| self.existing.iter().flat_map(|it| &it.columns).any(|it| it.name == **name));
            if !emptied.is_empty() {
                warnings.push(format!(
                    "an upsert replaces whole rows, and the input lacks {}, so the rows that it replaces lose their \
                     values there. --mode merge keeps them",
                    listed(emptied)
                ));
            }
        }
        if let Some(table) = &self.existing {
            let plain =
                |parts: &[String]| parts.join(",").to_lowercase().replace(" asc", "").replace([' ', '"'], "");
            for (option, given, has) in [
                ("--partition-by", &self.options().partition_by, &table.partition_by),
                ("--sort-by", &self.options().sort_by, &table.sort_by),
            ] {
                if !given.is_empty() && plain(given) != plain(has) {
                    warnings.push(format!(
                        "{option} has no effect on a table that exists. `bergy alter` changes it"
                    ));
                }
            }
        }
        warnings.iter().map(|warning| printable(warning)).collect()
    }
}

/// A file may lack a column of automatic ids, or leave cells of it empty.
fn as_input_sees(mut table: Outline) -> Outline {
    for column in table.columns.iter_mut().filter(|column| table.auto_id.as_ref() == Some(&column.name)) {
        column.required = false;
    }
    table
}
