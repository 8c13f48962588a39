//! What the kernel counts for this process, and the programs that it starts.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use bergy_benches::Result;

/// The bytes that this process has passed to the kernel to write.
pub fn bytes_passed() -> Result<u64> {
    counter("/proc/self/io", "wchar:")
}

/// The bytes written to the disk that holds `dir`, by every process and with the file system's journal,
/// so keep the machine quiet. A process's own count is no substitute: it includes whole cached units
/// of which one page was written. Not a number if the file system has no single disk.
pub fn bytes_written(dir: &Path) -> Result<f64> {
    let device = output(Command::new("stat").arg("--format=%Hd:%Ld").arg(dir))?;
    let counts =
        std::fs::read_to_string(format!("/sys/dev/block/{}/stat", device.trim())).unwrap_or_default();
    let sectors = counts.split_whitespace().nth(6).and_then(|sectors| sectors.parse().ok());
    Ok(sectors.unwrap_or(f64::NAN) * 512.0)
}

/// How often the threads other than the main one have left a processor. One that never ran made no system call.
pub fn background_switches() -> Result<u64> {
    let (main, mut switches) = (std::process::id().to_string(), 0);
    for thread in std::fs::read_dir("/proc/self/task")? {
        let thread = thread?;
        if thread.file_name() != *main {
            let status = thread.path().join("status");
            switches += counter(&status, "voluntary_ctxt_switches:")?;
            switches += counter(&status, "nonvoluntary_ctxt_switches:")?;
        }
    }
    Ok(switches)
}

/// The most anonymous memory in use during `work`, in MiB. The kernel's own peak would count mapped
/// files too, so this looks every millisecond.
pub fn peak_memory<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let (working, done) = mpsc::channel::<()>();
    let sampler = std::thread::spawn(move || -> Result<u64> {
        let mut peak = 0;
        loop {
            peak = peak.max(counter("/proc/self/status", "RssAnon:")?);
            if done.recv_timeout(Duration::from_millis(1)) != Err(RecvTimeoutError::Timeout) {
                return Ok(peak);
            }
        }
    });
    let result = work();
    drop(working);
    let kibibytes = sampler.join().map_err(|_| "the sampler panicked")??;
    Ok((kibibytes as f64 / 1024.0, result?))
}

/// Another program of the same build.
pub fn sibling(name: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(name);
    if !path.exists() {
        return Err(format!(
            "{} is missing. Build bergy-cli and bergy-benches in one profile",
            path.display()
        )
        .into());
    }
    Ok(path)
}

/// Runs a program to its successful end, and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| format!("{command:?} did not start: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

fn counter(file: impl AsRef<Path>, label: &str) -> Result<u64> {
    let text = std::fs::read_to_string(file)?;
    let value = text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    Ok(value.ok_or_else(|| format!("this kernel does not count {label}"))?.parse()?)
}
