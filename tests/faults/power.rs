//! A power cut at every I/O.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bergy::ErrorKind;
use bergy_tests::{Call, Io, Loss, SimDisk, Tap, Verdict};
use fastrand::Rng;

use crate::campaign::{self, Checked};
use crate::recovery::{Moment, Recorder, holds, recover};
use crate::sample::{self, STORE};
use crate::workload::{Kind, WORKLOADS, Workload};

pub fn record(
    workload: &Workload,
    disk: &SimDisk,
    verdict: impl Fn(Io<'_>) -> Verdict + Send + Sync + 'static,
) -> Checked<Vec<Moment>> {
    let mut recorder = Recorder::new(disk, verdict);
    let (first, last) = (&workload.promises[0], workload.promises.last().unwrap());
    let store = sample::open(&recorder.tap, STORE, &workload.options())?;
    recorder.end(
        "open",
        if workload.creates { Kind::Copy } else { Kind::Quiet },
        &workload.before_open,
        first,
    )?;
    for (step, promises) in workload.steps.iter().zip(workload.promises.windows(2)) {
        (step.run)(&store)?;
        recorder.end(step.name, step.kind, &promises[0], &promises[1])?;
    }
    store.close()?;
    recorder.end("close", Kind::Quiet, last, last)?;
    Ok(recorder.moments)
}

static MOMENTS: LazyLock<Vec<(&Workload, Moment)>> = LazyLock::new(|| {
    let of = |workload: &'static Workload| {
        let moments = record(workload, &workload.disk(), |_| Verdict::Proceed).unwrap();
        moments.into_iter().map(move |moment| (workload, moment))
    };
    WORKLOADS.iter().flat_map(of).collect()
});

pub fn cut(workload: &Workload, moment: &Moment, loss: Loss, rng: &mut Rng) -> Checked<Vec<Moment>> {
    let disk = moment.disk.power_cut(loss, rng.u64(..));
    let mut check = || {
        if rng.u8(..8) == 0 {
            read_from_read_only_media(workload, moment, &disk)?;
        }
        recover(&disk, &moment.promise, &workload.options(), rng)
    };
    check().map_err(|problem| {
        format!("cut {}, exclusive: {}: {problem}", moment.label, workload.exclusive).into()
    })
}

fn read_from_read_only_media(workload: &Workload, moment: &Moment, disk: &SimDisk) -> Checked {
    let media = Tap::new(disk.clone(), |io| match io.call.changes_disk() || io.call == Call::OpenWrite {
        true => Verdict::Fail(std::io::ErrorKind::ReadOnlyFilesystem),
        false => Verdict::Proceed,
    });
    match sample::open(&media, STORE, &workload.options().read_only(true)) {
        Err(error) if error.kind() == ErrorKind::NotFound && moment.promise.version.0 == 0 => Ok(()),
        opened => holds(&opened?, disk, &moment.promise).map(drop),
    }
}

#[test]
fn a_power_cut_at_any_io_loses_no_commit() {
    let asked = campaign::setting("BERGY_POWER_CUTS");
    // The quick slice has every I/O with the catalog shared, and every fourth with it exclusive.
    let is_chosen = |(at, (workload, _)): &(usize, &(&Workload, _))| {
        asked.is_some() || !workload.exclusive || at % 4 == 0
    };
    let chosen: Vec<_> = MOMENTS.iter().enumerate().filter(is_chosen).collect();
    let moments = chosen.len() as u64;
    let cuts = asked.unwrap_or(0).max(moments);
    campaign::run(cuts, |number, rng| {
        let (_, (workload, moment)) = chosen[(number % moments) as usize];
        let loss = if number / moments == 1 { Loss::All } else { Loss::Some };
        cut(workload, moment, loss, rng).map(drop)
    });
    campaign::report(cuts, &format!("power cuts, at each of {moments} points in the workloads"));
}

/// After a kill the page cache shows what is not yet durable, and the next process must not build on that.
#[test]
fn a_second_power_cut_during_recovery_from_a_cut_or_a_kill_loses_no_commit() {
    let cuts = AtomicU64::new(0);
    let recoveries = campaign::setting("BERGY_POWER_CUTS").map_or(4, |cuts| cuts / 500);
    campaign::run(recoveries, |number, rng| {
        let (workload, first) = &MOMENTS[rng.usize(..MOMENTS.len())];
        let moments = match number % 2 {
            0 => cut(workload, first, Loss::Some, rng)?,
            _ => recover(&first.disk.fork(), &first.promise, &workload.options(), rng)?,
        };
        for second in &moments {
            cut(workload, second, Loss::Some, rng)
                .map_err(|problem| format!("{}, then {problem}", first.label))?;
        }
        cuts.fetch_add(moments.len() as u64, Relaxed);
        Ok(())
    });
    campaign::report(cuts.into_inner(), &format!("more power cuts, at each I/O of {recoveries} recoveries"));
}

#[test]
fn a_commit_that_follows_a_kill_at_any_io_survives_a_power_cut() {
    let long = campaign::setting("BERGY_POWER_CUTS").is_some();
    let before_sync = |moment: &Moment| moment.label.contains("(Sync");
    let moments: Vec<_> = MOMENTS
        .iter()
        .filter(|(workload, moment)| long || (!workload.exclusive && before_sync(moment)))
        .collect();
    campaign::run(moments.len() as u64, |number, rng| {
        let (workload, kill) = moments[number as usize];
        let mut check = || {
            let moments = recover(&kill.disk.fork(), &kill.promise, &workload.options(), rng)?;
            let written =
                moments.iter().find(|moment| moment.label == "after \"write after recovery\"").unwrap();
            cut(workload, written, Loss::All, rng).map(drop)
        };
        check().map_err(|problem| format!("kill {}, then {problem}", kill.label).into())
    });
    campaign::report(moments.len() as u64, "simulated kills, each followed by a commit and a power cut");
}
