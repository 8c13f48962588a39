use std::collections::BTreeSet;

use bergy::unstable::Sharing::{Exclusive, Shared};

use super::*;

fn create(disk: &SimDisk, name: &str) -> Box<dyn RawFile> {
    disk.open(Path::new(name), Mode::Create).unwrap()
}

/// A file whose name and bytes are durable.
fn synced(disk: &SimDisk, name: &str, bytes: &[u8]) -> Box<dyn RawFile> {
    let file = create(disk, name);
    file.write(0, bytes).unwrap();
    file.sync_data().unwrap();
    disk.sync_dir(Path::new("/")).unwrap();
    file
}

fn outcomes(disk: &SimDisk, name: &str) -> BTreeSet<Option<Vec<u8>>> {
    (0..2000).map(|seed| disk.power_cut(Loss::Some, seed).map(Path::new(name)).ok().map(Vec::from)).collect()
}

#[test]
fn reads_agree_with_a_plain_vector_and_a_sync_keeps_them() {
    let (disk, mut rng, mut plain) = (SimDisk::new(0), Rng::with_seed(1), Vec::new());
    let file = synced(&disk, "f", b"");
    for step in 0..500 {
        let (offset, len) = (rng.usize(..20_000), rng.usize(1..9000));
        if rng.u8(..4) == 0 {
            file.set_len(offset as u64).unwrap();
            plain.resize(offset, 0);
        } else {
            file.write(offset as u64, &vec![step as u8; len]).unwrap();
            plain.resize(plain.len().max(offset + len), 0);
            plain[offset..offset + len].fill(step as u8);
        }
        assert_eq!(disk.map(Path::new("f")).unwrap(), plain);
        if rng.u8(..3) == 0 {
            file.sync_data().unwrap();
            assert_eq!(disk.power_cut(Loss::Some, step).map(Path::new("f")).unwrap(), plain);
        }
    }
}

#[test]
fn unsynced_writes_are_dropped_torn_and_reordered() {
    let disk = SimDisk::new(0);
    let file = synced(&disk, "f", b"....");
    file.write(1, b"ab").unwrap();
    file.write(4, b"c").unwrap();
    let mut expected = BTreeSet::new();
    for first in ["....", ".a..", "..b.", ".ab."] {
        expected.extend(["", "\0", "c"].map(|second| Some(format!("{first}{second}").into_bytes())));
    }
    assert_eq!(outcomes(&disk, "f"), expected);
}

#[test]
fn a_name_needs_the_sync_of_every_directory_above_it() {
    let disk = SimDisk::new(0);
    disk.create_dir(Path::new("d")).unwrap();
    create(&disk, "d/f").sync_data().unwrap();
    disk.sync_dir(Path::new("d")).unwrap();
    assert_eq!(outcomes(&disk, "d/f"), [None, Some(vec![])].into());
    disk.sync_dir(Path::new("/")).unwrap();
    assert_eq!(outcomes(&disk, "d/f"), [Some(vec![])].into());
}

#[test]
fn a_rename_is_atomic_but_not_durable() {
    let disk = SimDisk::new(0);
    synced(&disk, "old", b"x");
    disk.rename(Path::new("old"), Path::new("new")).unwrap();
    let names: BTreeSet<_> = (0..100).map(|seed| disk.power_cut(Loss::Some, seed).files()).collect();
    assert_eq!(names, [vec![PathBuf::from("/new")], vec![PathBuf::from("/old")]].into());
}

#[test]
fn a_second_sync_does_not_save_what_a_failed_one_lost() {
    let disk = SimDisk::new(0);
    let file = synced(&disk, "f", b"old");
    file.write(0, b"new").unwrap();
    disk.fail_sync(Path::new("f"), Loss::All, 0).unwrap();
    file.sync_data().unwrap();
    assert_eq!(disk.map(Path::new("f")).unwrap(), b"new"[..]);
    assert_eq!(outcomes(&disk, "f"), [Some(b"old".to_vec())].into());
}

#[test]
fn a_removed_file_takes_space_until_it_is_closed() {
    let disk = SimDisk::new(0);
    disk.set_capacity(Some(2 * PAGE));
    let (first, second) = (synced(&disk, "a", &[1; 4097]), create(&disk, "b"));
    disk.remove(Path::new("a")).unwrap();
    assert!(second.write(0, b"x").is_err());
    drop(first);
    second.write(0, b"x").unwrap();
    assert_eq!(disk.used(), PAGE);
}

#[test]
fn locks_belong_to_one_open_and_end_with_it() {
    let disk = SimDisk::new(0);
    let (first, second) = (create(&disk, "f"), create(&disk, "f"));
    assert!(first.try_lock(0..10, Shared).unwrap());
    first.unlock(4..5).unwrap();
    assert!(second.try_lock(0..1, Shared).unwrap());
    assert!(second.try_lock(4..5, Exclusive).unwrap());
    assert!(!second.try_lock(5..6, Exclusive).unwrap());
    assert!(second.is_locked(9..u64::MAX).unwrap());
    assert!(!second.is_locked(10..u64::MAX).unwrap());
    drop(first);
    assert!(second.try_lock(0..u64::MAX, Exclusive).unwrap());
}
