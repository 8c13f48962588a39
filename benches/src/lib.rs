//! What the benchmarks share: their rows, their folders, and the table of ratios that ends a run.

pub mod report;
pub mod rows;

/// A benchmark has no remedy for any error but to stop and say so.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A folder for stores. It is beside the program, since the system's temporary one may be in
/// memory, where a sync costs nothing.
pub fn scratch() -> Result<tempfile::TempDir> {
    Ok(tempfile::tempdir_in(std::env::current_exe()?.with_file_name(""))?)
}

/// How many files there are under `dir`, and their bytes.
pub fn disk_use(dir: &std::path::Path) -> Result<(u64, u64)> {
    let (mut files, mut bytes) = (0, 0);
    for entry in std::fs::read_dir(dir)? {
        let entry = entry?;
        let (more_files, more_bytes) = match entry.metadata() {
            Ok(found) if found.is_dir() => disk_use(&entry.path())?,
            Ok(found) => (1, found.len()),
            // Maintenance removed it meanwhile.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => (0, 0),
            Err(error) => return Err(error.into()),
        };
        files += more_files;
        bytes += more_bytes;
    }
    Ok((files, bytes))
}

/// The seconds that `work` takes, and its result.
pub fn timed<T, E>(work: impl FnOnce() -> std::result::Result<T, E>) -> std::result::Result<(f64, T), E> {
    let started = std::time::Instant::now();
    work().map(|result| (started.elapsed().as_secs_f64(), result))
}

/// The sample that the given share of all samples is below: 0.5 gives the median.
pub fn quantile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples.get((samples.len() as f64 * share) as usize).copied().unwrap_or(f64::NAN)
}

/// Stops a benchmark whose work gave a wrong result.
pub fn check(what: &str, got: u64, expected: u64) -> Result<()> {
    if got == expected { Ok(()) } else { Err(format!("{what}: got {got}, expected {expected}").into()) }
}
