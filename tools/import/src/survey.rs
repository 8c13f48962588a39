//! The first pass over the input, which profiles every column.

use std::collections::HashMap;
use std::sync::Arc;

use crate::block::{Block, Kind, Skipped};
use crate::error::{Error, Result, quoted};
use crate::infer::{Profile, settle_file};
use crate::names;
use crate::nested::MOST_KEYS;
use crate::pass::{Event, Inputs};
use crate::read::{Detected, Input, Piece};

/// The settled profiles of each file's columns. A file that comes typed has none.
pub(crate) type Survey = Vec<Vec<(String, Profile)>>;

pub(crate) fn survey(inputs: &Arc<Inputs>, warnings: &mut Vec<String>) -> Result<Survey> {
    let (mut survey, mut drops) = (Survey::new(), Drops::new());
    let escaped = || inputs.files.iter().filter(|file| file.has_backslashes()).count();
    loop {
        let before = escaped();
        match survey_rest(inputs, &mut survey, &mut drops, warnings) {
            // A file's first `\"` may come anywhere, and changes how all of it is read.
            Err(Error::Input(_)) if escaped() > before => {}
            outcome => break outcome?,
        }
    }
    survey.resize_with(inputs.files.len(), Vec::new);
    settle(&mut survey, &inputs.files);
    Ok(survey)
}

/// Adds the files after those that `survey` has, each once it has been read to its end.
fn survey_rest(
    inputs: &Arc<Inputs>,
    survey: &mut Survey,
    drops: &mut Drops,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let shared = Arc::clone(inputs);
    let events = inputs.pass(0, survey.len(), move |file, piece| {
        let Piece::Cells(block) = piece else { return Ok(Findings::default()) };
        let locate = |row: usize| (file, block.origins[row]);
        let profile = |index| Profile::of(block.column(index), &shared.settings.spelling, &locate);
        let columns = block.names.iter().enumerate().map(|(index, name)| (name.clone(), profile(index)));
        let (rows, totals, remarks) = (block.rows(), totals_row(&block), block.remarks);
        Ok(Findings { columns: columns.collect(), rows, totals, remarks, dropped: block.dropped.clone() })
    })?;
    let mut open = None;
    for event in events {
        let (index, event) = event?;
        let file = &inputs.files[index];
        let mut found = open.take().unwrap_or_else(|| Findings::of_header(file));
        match event {
            Event::Rows(later) => {
                found.add(later);
                if file.layout().is_none() && found.columns.len() > MOST_KEYS {
                    let name = &file.name;
                    return Err(Error::input(format!(
                        "{name}: the rows have over {MOST_KEYS} different keys"
                    )));
                }
                open = Some(found);
            }
            Event::End(detected) => {
                found.warn(file, &detected, warnings);
                found.warn_of_drops(file, &inputs.settings.options.drop_line, drops, warnings);
                let mut unnamed = file.layout().into_iter().flat_map(|layout| &layout.unnamed);
                found.columns.retain(|(_, profile)| !(unnamed.next() == Some(&true) && profile.is_empty()));
                survey.resize_with(index, Vec::new);
                survey.push(found.columns);
            }
        }
    }
    Ok(())
}

/// What some rows of a file show.
#[derive(Default)]
struct Findings {
    columns: Vec<(String, Profile)>,
    rows: usize,
    totals: Option<(u64, String)>,
    remarks: Skipped,
    dropped: Vec<(u64, String)>,
}

/// For each line to drop, the first file that had a row there, and that row's first value.
type Drops = HashMap<u64, (Arc<str>, String)>;

impl Findings {
    /// A header gives columns even where no row follows it.
    fn of_header(file: &Input) -> Self {
        let names = file.layout().into_iter().flat_map(|layout| layout.names.iter());
        Self { columns: names.map(|name| (name.clone(), Profile::default())).collect(), ..Self::default() }
    }

    fn add(&mut self, later: Self) {
        Profile::merge_named(&mut self.columns, &later.columns);
        self.remarks.add(later.remarks.first, later.remarks.count);
        self.dropped.extend(later.dropped);
        if later.rows > 0 {
            (self.rows, self.totals) = (self.rows + later.rows, later.totals);
        }
    }

    /// The line of one file's totals may hold a row of the next.
    fn warn_of_drops(&self, file: &Input, lines: &[u64], drops: &mut Drops, warnings: &mut Vec<String>) {
        for &line in lines.iter().filter(|_| file.layout().is_some()) {
            let place = file.place(line);
            let Some((_, value)) = self.dropped.iter().find(|(own, _)| *own == line) else {
                warnings.push(format!("{place}: --drop-line left nothing out, since no row starts there"));
                continue;
            };
            let (other, first) = drops.entry(line).or_insert_with(|| (Arc::clone(&file.name), value.clone()));
            if first != value {
                warnings.push(format!(
                    "{place}: --drop-line left out the row that starts with {value}, where {other} has {first}. If \
                     it is data, import the files one by one"
                ));
            }
        }
    }

    fn warn(&self, file: &Input, detected: &Detected, warnings: &mut Vec<String>) {
        let name = &file.name;
        warnings.extend(detected.warning.iter().map(|warning| format!("{name} {warning}")));
        if file.has_backslashes() {
            warnings.push(format!("{name} escapes quotes with a backslash, and was read that way"));
        }
        if self.remarks.count > 0 {
            let others = match self.remarks.count - 1 {
                0 => String::new(),
                more => format!(", and {more} more"),
            };
            warnings.push(format!(
                "{}: skipped a comment or the frame of a printed table{others}. Put its first value in quotes if it is data",
                file.place(self.remarks.first)
            ));
        }
        if let Some((line, label)) = self.totals.as_ref().filter(|_| file.layout().is_some()) {
            let problem = "looks like a totals row, and is imported as data. If it is one, pass --drop-line";
            warnings.push(format!("{}: {label} {problem} {line}", file.place(*line)));
        }
        let wraps = || self.columns.iter().any(|(_, profile)| profile.may_hold_rows());
        if file.layout().is_none() && self.rows == 1 && wraps() {
            let advice = "If its rows lie inside that, write them as an array of objects or as JSON Lines";
            warnings.push(format!("{name} is one JSON object, and so one row. {advice}"));
        }
    }
}

/// The line and the label of the block's last row, if it is labelled as a sum.
fn totals_row(block: &Block) -> Option<(u64, String)> {
    const LABELS: [&str; 8] =
        ["total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"];
    let first =
        block.columns.iter().filter_map(|column| column.last()).find(|span| span.kind != Kind::Null)?;
    let text = first.of(&block.text).trim_ascii();
    let label = text.strip_suffix(b":").unwrap_or(text);
    LABELS
        .iter()
        .any(|it| label.eq_ignore_ascii_case(it.as_bytes()))
        .then_some((*block.origins.last()?, quoted(text)))
}

/// A file whose dates or numbers are ambiguous follows the other files, if they agree.
fn settle(survey: &mut Survey, files: &[Input]) {
    let (mut known, mut wholes) = (Vec::new(), Vec::<Profile>::new());
    let mut places = Vec::new();
    for columns in survey.iter() {
        let own: Vec<&String> = columns.iter().map(|(name, _)| name).collect();
        let indexes = names::enrol(&own, &mut known);
        wholes.resize_with(known.len(), Profile::default);
        indexes.iter().zip(columns).for_each(|(&index, (_, profile))| wholes[index].merge(profile));
        places.push(indexes);
    }
    for ((columns, indexes), file) in survey.iter_mut().zip(places).zip(files) {
        let columns = columns.iter_mut().zip(indexes).map(|((_, profile), index)| (profile, &wholes[index]));
        settle_file(columns.collect(), file.delimiter());
    }
}
