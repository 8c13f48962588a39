//! A pass over all the input: one thread cuts it into pieces, and the engine's pool works on them.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use bergy::unstable::Pipeline;

use crate::error::{Error, Result};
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
    ) -> Result<Pass<T>> {
        let inputs = Arc::clone(self);
        let (sender, receiver) = sync_channel(1);
        let read = move || {
            let threads = inputs.settings.threads;
            // The reader is a thread beside those that parse, though it helps them while it waits.
            let mut feed = Feed { pool: Pipeline::new(threads + 1), depth: threads * 2, sender };
            if let Err(error) = inputs.feed(number, first, Arc::new(work), &mut feed) {
                // It comes after the jobs before it, so that the earliest fault in the input is the one reported.
                feed.pool.push_now(|| Ok(Err(error)));
            }
            // Nobody is left to tell if this fails.
            let _ = feed.pass_on(0);
        };
        let reader = thread::Builder::new().name("bergy-import".into()).spawn(read);
        let reader = reader.map_err(|error| Error::io("a new thread", error))?;
        Ok(Pass { receiver: Some(receiver), reader: Some(reader) })
    }

    fn feed<T: Send + 'static>(
        self: &Arc<Self>,
        number: u64,
        first: usize,
        work: Arc<impl Fn(usize, Piece) -> Result<T> + Send + Sync + 'static>,
        feed: &mut Feed<T>,
    ) -> Result<()> {
        let options = &self.settings.options;
        let all: u64 = self.files.iter().map(Input::size).sum();
        let surveyed: u64 = self.files.iter().filter(|it| it.schema().is_none()).map(Input::size).sum();
        let total = surveyed + all * self.later_passes;
        let mut before = if number == 0 { 0 } else { surveyed + all * (number - 1) };
        for (index, file) in self.files.iter().enumerate() {
            if number == 0 && file.schema().is_some() {
                continue;
            }
            if index < first {
                before += file.size();
                continue;
            }
            let meter = Meter::new(options, before, file.size(), total);
            let detected = file.read(&self.settings, &meter, &mut |parse| {
                options.check_cancel()?;
                let inputs = Arc::clone(self);
                let work = Arc::clone(&work);
                feed.push(move || {
                    let mut piece = parse()?;
                    if let Piece::Cells(block) = &mut piece {
                        block.nullify(&inputs.settings.options.null);
                    }
                    Ok((index, Event::Rows(work(index, piece)?)))
                })
            })?;
            meter.advance(file.size());
            before += file.size();
            feed.push(move || Ok((index, Event::End(detected))))?;
        }
        Ok(())
    }
}

type Item<T> = Result<(usize, Event<T>)>;

/// The reader's end of a pass.
struct Feed<T> {
    pool: Pipeline<Item<T>>,
    /// The most jobs in flight.
    depth: usize,
    sender: SyncSender<Item<T>>,
}

impl<T: Send + 'static> Feed<T> {
    fn push(&mut self, job: impl FnOnce() -> Item<T> + Send + 'static) -> Result<()> {
        self.pool.push(|| Ok(job()));
        self.pass_on(self.depth - 1)
    }

    /// Sends the oldest results until only `keep` jobs are in flight. Fails once nobody wants them.
    fn pass_on(&mut self, keep: usize) -> Result<()> {
        while self.pool.len() > keep {
            let Some(result) = self.pool.pop().transpose() else { break };
            let item = result.unwrap_or_else(|panic| Err(panic.into()));
            self.sender.send(item).map_err(|_| Error::Cancelled)?;
        }
        Ok(())
    }
}

/// The events of a pass in the order of the input. They end after the first error.
pub(crate) struct Pass<T> {
    receiver: Option<Receiver<Item<T>>>,
    reader: Option<JoinHandle<()>>,
}

impl<T> Pass<T> {
    /// Waits for the reader, since the next pass shares a spooled file's position with it.
    fn stop(&mut self) -> Result<()> {
        self.receiver = None;
        let ended = self.reader.take().map_or(Ok(()), JoinHandle::join);
        ended.map_err(|_| Error::input("a thread of the import stopped, and nothing was committed"))
    }
}

impl<T> Iterator for Pass<T> {
    type Item = Item<T>;

    fn next(&mut self) -> Option<Item<T>> {
        match self.receiver.as_ref()?.recv() {
            Ok(Ok(event)) => Some(Ok(event)),
            Ok(Err(error)) => {
                self.receiver = None;
                Some(Err(error))
            }
            // A reader that died must not be taken for the end of the input.
            Err(_) => self.stop().err().map(Err),
        }
    }
}

impl<T> Drop for Pass<T> {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}
