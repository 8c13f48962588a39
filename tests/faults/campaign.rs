//! Runs many seeded trials on all cores, and names the one that fails or hangs.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

/// Far longer than anything should take, on a busy emulated machine too.
pub const PATIENCE: Duration = Duration::from_secs(900);

/// A campaign stops after so many.
const FAILURES_SHOWN: usize = 20;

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

/// Runs `work`, and lists the place of each panic, also of those that were caught: any on this thread, and redb's on
/// any other, since the engine opens and closes the catalog on helper threads.
pub fn with_panics<T>(work: impl FnOnce() -> T) -> (Option<T>, Vec<String>) {
    thread_local! {
        static OWN: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
    }
    static OF_REDB: Mutex<Vec<String>> = Mutex::new(Vec::new());
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let place = format!("{}: {:?}", panic.location().unwrap(), panic.payload_as_str());
            OWN.with_borrow_mut(|own| match own {
                Some(own) => own.push(place),
                None => {
                    OF_REDB.lock().extend(place.contains("redb-").then_some(place));
                    usual(panic);
                }
            });
        }));
    });
    OWN.set(Some(Vec::new()));
    let outcome = catch_unwind(AssertUnwindSafe(work)).ok();
    (outcome, [OWN.take().unwrap(), std::mem::take(&mut OF_REDB.lock())].concat())
}

/// Runs `trial` for each number below `count`, or only for `BERGY_TRIAL`. Its randomness follows from that number
/// and `BERGY_SEED`.
pub fn run(count: u64, trial: impl Fn(u64, &mut Rng) -> Checked + Sync) {
    let seed = setting("BERGY_SEED").unwrap_or(0);
    let (first, count) = setting("BERGY_TRIAL").map_or((0, count), |only| (only, count.min(only + 1)));
    let (next, failures) = (AtomicU64::new(first), Mutex::new(Vec::new()));
    let work = |starting: mpsc::Sender<u64>| {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        for number in numbers.take_while(|number| *number < count && failures.lock().len() < FAILURES_SHOWN) {
            starting.send(number).unwrap();
            let mut rng = Rng::with_seed(seed << 40 | number);
            let outcome = catch_unwind(AssertUnwindSafe(|| trial(number, &mut rng)));
            if let Err(problem) = outcome.unwrap_or_else(|_| Err("it panicked".into())) {
                failures.lock().push(format!("BERGY_SEED={seed} BERGY_TRIAL={number}: {problem}"));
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
    let failures = failures.into_inner();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// A thread that hangs cannot be stopped, so the process ends.
fn watch(started: &mpsc::Receiver<u64>, seed: u64) {
    let mut current = 0;
    loop {
        match started.recv_timeout(PATIENCE) {
            Ok(number) => current = number,
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                let message = format!("BERGY_SEED={seed} BERGY_TRIAL={current} hangs\n");
                // Written directly, since the harness holds back what `eprintln!` prints.
                std::io::Write::write_all(&mut std::io::stderr(), message.as_bytes()).unwrap();
                std::process::abort();
            }
        }
    }
}
