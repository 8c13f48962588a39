//! Runs many seeded trials on all cores, and names the one that fails or hangs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

/// Far longer than anything should take, on a busy emulated machine too.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// What went wrong in a trial.
pub type Checked<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

macro_rules! ensure {
    ($holds:expr, $($problem:tt)*) => {
        if !$holds {
            return Err(format!($($problem)*).into());
        }
    };
}
pub(crate) use ensure;

/// The number in an environment variable.
pub fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

/// Prints a figure for `tests/long.sh` to collect.
pub fn report(count: u64, what: &str) {
    println!("\ncount: {count} {what}");
}

/// Runs `trial` for each number below `count`. Its randomness follows from that number and `BERGY_SEED`.
pub fn run(count: u64, trial: impl Fn(u64, &mut Rng) -> Checked + Sync) {
    let seed = setting("BERGY_SEED").unwrap_or(0);
    let (next, failure, stop) = (AtomicU64::new(0), Mutex::new(None), AtomicBool::new(false));
    let work = |starting: mpsc::Sender<u64>| {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        for number in numbers.take_while(|number| *number < count && !stop.load(Relaxed)) {
            starting.send(number).unwrap();
            let mut rng = Rng::with_seed(seed << 40 | number);
            let outcome = catch_unwind(AssertUnwindSafe(|| trial(number, &mut rng)));
            if let Err(problem) = outcome.unwrap_or_else(|_| Err("it panicked".into())) {
                stop.store(true, Relaxed);
                failure.lock().get_or_insert(format!("trial {number} with BERGY_SEED={seed}: {problem}"));
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            let (starting, started) = mpsc::channel();
            scope.spawn(|| work(starting));
            scope.spawn(move || watch(&started, seed));
        }
    });
    if let Some(failure) = failure.into_inner() {
        panic!("{failure}");
    }
}

/// A thread that hangs cannot be stopped, so the process ends.
fn watch(started: &mpsc::Receiver<u64>, seed: u64) {
    let mut current = 0;
    loop {
        match started.recv_timeout(PATIENCE) {
            Ok(number) => current = number,
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                let message = format!("trial {current} with BERGY_SEED={seed} hangs\n");
                // Written directly, since the harness holds back what `eprintln!` prints.
                std::io::Write::write_all(&mut std::io::stderr(), message.as_bytes()).unwrap();
                std::process::abort();
            }
        }
    }
}
