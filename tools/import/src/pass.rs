//! A pass over all the input: one thread cuts it into pieces, and the engine's pool works on them.

use std::sync::Arc;

use crate::error::Result;
use crate::parallel::{self, Results};
use crate::progress::Meter;
use crate::read::{Detected, Input, Piece};
use crate::settings::Settings;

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
    /// Runs `work` on every piece, from the file numbered `first` on. Pass 0 is the survey, which has no use
    /// for files that come typed.
    pub fn pass<T: Send + 'static>(
        self: &Arc<Self>,
        number: u64,
        first: usize,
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
                if index < first {
                    before += file.size();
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
