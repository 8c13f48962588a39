//! The passes over the input, and the first of them, which profiles every column.

use std::sync::Arc;

use crate::block::{Block, Kind};
use crate::error::{Error, Result, quoted};
use crate::infer::{Profile, settle_file};
use crate::names;
use crate::nested::MOST_KEYS;
use crate::options::Settings;
use crate::parallel::{self, Results};
use crate::progress::Meter;
use crate::read::{Detected, Input, Piece};

/// What a pass yields, each with the index of its file.
pub(crate) enum Event<T> {
    Rows(T),
    /// The file has ended, and this is what it was detected as.
    End(Detected),
}

/// The files of an import.
pub(crate) struct Inputs {
    pub files: Vec<Input>,
    pub settings: Settings,
    /// How many passes after the survey the progress expects.
    pub later_passes: u64,
}

impl Inputs {
    /// Runs `work` on every piece. Pass 0 is the survey, which has no use for files that come typed.
    pub fn pass<T: Send + 'static>(
        self: &Arc<Self>,
        number: u64,
        work: impl Fn(usize, Piece) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Results<(usize, Event<T>)>> {
        let (inputs, work) = (Arc::clone(self), Arc::new(work));
        parallel::run(self.settings.threads, move |queue| {
            let options = &inputs.settings.options;
            let all: u64 = inputs.files.iter().map(Input::size).sum();
            let surveyed: u64 = inputs.files.iter().filter(|it| it.schema().is_none()).map(Input::size).sum();
            let total = surveyed + all * inputs.later_passes;
            let mut before = if number == 0 { 0 } else { surveyed + all * (number - 1) };
            for (index, file) in inputs.files.iter().enumerate() {
                if number == 0 && file.schema().is_some() {
                    continue;
                }
                let meter = Meter::new(options, before, file.size(), total);
                let detected = file.read(&inputs.settings, &meter, &mut |parse| {
                    options.check_cancel()?;
                    let (inputs, work) = (Arc::clone(&inputs), Arc::clone(&work));
                    queue.push(move || {
                        let mut piece = parse()?;
                        if let Piece::Cells(block) = &mut piece {
                            block.nullify(&inputs.settings.options.null);
                        }
                        Ok((index, Event::Rows(work(index, piece)?)))
                    })
                })?;
                meter.advance(file.size());
                before += file.size();
                queue.push(move || Ok((index, Event::End(detected))))?;
            }
            Ok(())
        })
    }
}

/// The settled profiles of each file's columns. A file that comes typed has none.
pub(crate) type Survey = Vec<Vec<(String, Profile)>>;

pub(crate) fn survey(inputs: &Arc<Inputs>, warnings: &mut Vec<String>) -> Result<Survey> {
    // A header gives columns even where no row follows it.
    let headed = |file: &Input| {
        let names = file.layout().into_iter().flat_map(|layout| layout.names.iter());
        names.map(|name| (name.clone(), Profile::default())).collect()
    };
    let mut survey: Survey = inputs.files.iter().map(headed).collect();
    let shared = Arc::clone(inputs);
    let events = inputs.pass(0, move |file, piece| {
        let Piece::Cells(block) = piece else { return Ok((Vec::new(), 0, None)) };
        let locate = |row: usize| (file, block.origins[row]);
        let profile = |index| Profile::of(block.column(index), &shared.settings.spelling, &locate);
        let columns = block.names.iter().enumerate().map(|(index, name)| (name.clone(), profile(index)));
        Ok((columns.collect(), block.rows(), totals_row(&block)))
    })?;
    let (mut rows, mut totals) = (0, None);
    for event in events {
        let (index, event) = event?;
        let ended = matches!(event, Event::End(_));
        let (file, columns) = (&inputs.files[index], &mut survey[index]);
        if matches!(event, Event::End(Detected { guessed_encoding: true, .. })) {
            let advice = "If its accents come out wrong, name its encoding with --encoding";
            warnings.push(format!("{} is not UTF-8, and was read as Windows-1252. {advice}", file.name));
        }
        match (event, file.layout()) {
            (Event::Rows((later, more, last_row)), layout) => {
                Profile::merge_named(columns, &later);
                if more > 0 {
                    (rows, totals) = (rows + more, last_row);
                }
                if layout.is_none() && columns.len() > MOST_KEYS {
                    return Err(Error::input(format!(
                        "{}: the rows have over {MOST_KEYS} different keys",
                        file.name
                    )));
                }
            }
            (Event::End(_), Some(layout)) => {
                let mut unnamed = layout.unnamed.iter();
                columns.retain(|(_, profile)| !(unnamed.next() == Some(&true) && profile.is_empty()));
                warnings.extend(totals.as_ref().map(|(line, label)| {
                    let problem = "looks like a totals row, and is imported as data. Remove it if it is one";
                    format!("{}: {label} {problem}", file.place(*line))
                }));
            }
            (Event::End(_), None)
                if rows == 1 && columns.iter().any(|(_, profile)| profile.may_hold_rows()) =>
            {
                let advice =
                    "If its rows lie inside that, write them as an array of objects or as JSON Lines";
                warnings.push(format!("{} is one JSON object, and so one row. {advice}", file.name));
            }
            (Event::End(_), None) => {}
        }
        if ended {
            (rows, totals) = (0, None);
        }
    }
    settle(&mut survey, &inputs.files);
    Ok(survey)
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
