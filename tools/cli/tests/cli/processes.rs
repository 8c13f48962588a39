//! Many processes on one store.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::desk::{Desk, numbered};

#[test]
fn four_importers_share_a_new_store_that_can_then_be_moved() {
    let desk = Desk::new();
    let start = Barrier::new(4);
    thread::scope(|scope| {
        for importer in 0..4 {
            let (desk, start) = (&desk, &start);
            scope.spawn(move || {
                start.wait();
                for first in (0..20).map(|run| (importer * 20 + run) * 5) {
                    desk.feed("import plant t -", numbered(first..first + 5)).exits(0);
                }
            });
        }
    });
    std::fs::rename(desk.path("plant"), desk.path("two é #1")).unwrap();
    let mut ids: Vec<u64> =
        desk.rows("scan 'two é #1' t --columns id").iter().map(|id| id.parse().unwrap()).collect();
    ids.sort();
    assert_eq!(ids, Vec::from_iter(0..400));
    assert_eq!(desk.json("history 'two é #1'").len(), 80);
    desk.ok("verify 'two é #1'");
}

#[test]
fn an_overwrite_that_would_lose_a_new_row_exits_3() {
    let desk = Desk::new();
    desk.feed("import plant t -", numbered(0..1)).exits(0);
    desk.write("replacement.csv", numbered(1..20_000));
    let table = bergy::Store::open(desk.path("plant")).unwrap().table("t").unwrap();
    let row = table.scan().run().unwrap().next().unwrap().unwrap();
    let stop = AtomicBool::new(false);
    let lost = thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(Ordering::Relaxed) {
                table.append(&row).unwrap();
            }
        });
        let attempt =
            |n| (n, desk.run(&format!("import plant t replacement.csv --mode overwrite --commit-key k{n}")));
        let lost = (0..50).map(attempt).find(|(_, ran)| ran.code != Some(0));
        stop.store(true, Ordering::Relaxed);
        lost
    });
    let (attempt, ran) = lost.expect("no overwrite met an append");
    ran.exits(3).says("conflict").says("\"t\"").says("version");
    assert!(!desk.ok("history plant").contains(&format!("k{attempt}\n")));
}

#[test]
fn a_store_held_exclusively_is_reported_busy() {
    let desk = Desk::with_readings("");
    let store = bergy::Options::new().exclusive(true).open(desk.path("plant")).unwrap();
    desk.run("delete plant readings --all --lock-timeout 0s").exits(1).says("exclusive");
    drop(store);
    assert_eq!(desk.ok("count plant readings"), "4\n");
}
