//! A progress bar on standard error, drawn only on a terminal.

use bergy::Store;
use indicatif::{ProgressBar, ProgressStyle};

use crate::interrupt;

/// Clears itself when dropped, so drop it before saying anything.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn new(activity: &'static str) -> Self {
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent:>3}%  {eta} left")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        Self(ProgressBar::no_length().with_style(style).with_prefix(activity))
    }

    /// Takes the work done and the total.
    pub fn reporter(&self) -> impl Fn(u64, u64) + Send + Sync + 'static {
        let bar = self.0.downgrade();
        move |done, total| {
            if let Some(bar) = bar.upgrade() {
                bar.update(|state| {
                    state.set_len(total);
                    state.set_pos(done);
                });
            }
        }
    }

    /// A handle whose long work moves this bar and stops at Ctrl-C.
    pub fn watch(&self, store: &Store) -> Store {
        interrupt::catch();
        let report = self.reporter();
        store.with_monitor(move |progress| {
            if let Some(total) = progress.total {
                report(progress.done, total);
            }
            interrupt::go_on()
        })
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
