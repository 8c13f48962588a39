//! History and commit keys age by the time that the store has seen pass, whatever the clock says.

use std::time::{SystemTime, UNIX_EPOCH};

use bergy::unstable::Disk;
use bergy::{Store, Table, VacuumOptions};

use crate::readings::{DAY, HOUR};
use crate::rows::pairs;
use crate::site::{Layout, Site, pair_table};

struct Device {
    site: Site,
    store: Store,
    table: Table,
    start: SystemTime,
}

impl Device {
    /// Only age keeps its history.
    fn new() -> Self {
        let site = Site::new(Layout::Log.tuning());
        let store = site.open();
        store.set_config("retention.commits", "0").unwrap();
        Self { table: pair_table(&store), start: site.disk.now(), site, store }
    }

    /// Returns whether the key had been used.
    fn write_at(&self, time: SystemTime, key: &str) -> bool {
        self.site.disk.set_time(time);
        let commit = self.table.with_commit_key(key).append(pairs([(0, 0)])).unwrap();
        self.store.vacuum().unwrap();
        commit.repeated
    }

    fn versions(&self) -> usize {
        self.store.history().unwrap().count()
    }

    fn rows_at(&self, time: SystemTime) -> u64 {
        self.table.scan().at(time).count().unwrap()
    }
}

#[test]
fn a_step_either_way_expires_no_version_and_no_key() {
    for wrong in [UNIX_EPOCH, UNIX_EPOCH + 100 * 365 * DAY] {
        let device = Device::new();
        device.write_at(device.start, "before");
        device.write_at(wrong, "during");
        device.write_at(device.start + HOUR, "after");
        assert_eq!(device.versions(), 4);
        for key in ["before", "during", "after"] {
            assert!(device.write_at(device.start + 2 * HOUR, key), "{key}");
        }
    }
}

#[test]
fn a_device_that_boots_at_1970_every_day_ages_by_the_hours_that_it_runs() {
    let device = Device::new();
    device.store.set_config("retention.commit-keys", "7d").unwrap();
    for day in 0..16 {
        device.write_at(UNIX_EPOCH, &format!("boot {day}"));
        device.write_at(device.start + day * DAY, &format!("morning {day}"));
        device.write_at(device.start + day * DAY + 12 * HOUR, &format!("evening {day}"));
        assert_eq!(device.store.find_commit("boot 0").unwrap().is_some(), day < 14, "day {day}");
    }
    assert!((42..48).contains(&device.versions()), "{}", device.versions());
}

#[test]
fn an_explicit_age_means_the_wall_clock() {
    let device = Device::new();
    device.write_at(device.start, "old");
    device.write_at(device.start + 100 * DAY, "new");
    assert_eq!(device.versions(), 3);
    device.store.vacuum_with(VacuumOptions::new().older_than(50 * DAY)).unwrap();
    assert_eq!(device.versions(), 1);
}

#[test]
fn one_wrong_stamp_does_not_mislead_time_travel() {
    for wrong in [UNIX_EPOCH, UNIX_EPOCH + 100 * 365 * DAY] {
        let device = Device::new();
        let hour = |hours| device.start + hours * HOUR;
        for (key, time) in [hour(2), hour(4), wrong, hour(8), hour(10)].into_iter().enumerate() {
            device.write_at(time, &key.to_string());
        }
        assert_eq!([1, 3, 9, 11].map(|at| device.rows_at(hour(at))), [0, 1, 4, 5]);
    }
}
