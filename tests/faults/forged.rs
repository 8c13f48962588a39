//! Stores with a record or a payload changed, and every checksum made right again. They may hold anything, so
//! any answer will do, but for a panic, a hang or a huge allocation.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use bergy::unstable::{self, Disk};
use bergy::{Result, Store};
use bergy_format::edit::LogPosition;
use bergy_format::keys::{self, TableKey};
use bergy_format::record::{
    BLOCK_BYTES, BranchRecord, Cursor, DataFile, Definition, Entry, EntryBody, Expired, Extent, Head,
    KeyedCommit, Location, Properties, Retention, Sequence, SharedIds, StoreRecord, TableList, TableName,
    TableRecord, TableVersions, Tag, TagList, VersionRecord,
};
use bergy_format::{FileKey, Version, frame, limits, seal};
use bergy_tests::SimDisk;
use fastrand::Rng;
use redb::{ReadableDatabase, ReadableTable, TableDefinition};

use crate::campaign::{self, Checked, ensure};
use crate::damage::{SAMPLES, Sample};
use crate::fuzz::{mutate, rounds};
use crate::sample::{self, STORE, rows};
use crate::{allocations, state};

const TABLE: TableDefinition<&[u8], &[u8]> = TableDefinition::new("bergy");

/// Has redb alone work on a copy of the catalog, and then puts that back.
fn with_catalog<T>(disk: &SimDisk, work: impl FnOnce(&redb::Database) -> T) -> T {
    let (path, copy) = (Path::new(STORE).join("catalog.redb"), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&copy, disk.map(&path).unwrap()).unwrap();
    let outcome = work(&redb::Database::open(&copy).unwrap());
    sample::put(disk, &path, &std::fs::read(&copy).unwrap());
    outcome
}

type Records = Vec<(Vec<u8>, Vec<u8>)>;

/// The keys and stored bytes of a catalog.
fn records_of(disk: &SimDisk) -> Records {
    with_catalog(&disk.fork(), |catalog| {
        let table = catalog.begin_read().unwrap().open_table(TABLE).unwrap();
        let records = table.iter().unwrap().map(|record| record.unwrap());
        records.map(|(key, value)| (key.value().to_vec(), value.value().to_vec())).collect()
    })
}

pub static RECORDS: LazyLock<[Records; 2]> =
    LazyLock::new(|| SAMPLES.each_ref().map(|sample| records_of(&sample.closed)));

/// Sets or removes a record.
fn put(disk: &SimDisk, key: &[u8], stored: Option<&[u8]>) -> Checked {
    with_catalog(disk, |catalog| {
        let write = catalog.begin_write()?;
        match stored {
            Some(stored) => drop(write.open_table(TABLE)?.insert(key, stored)?),
            None => drop(write.open_table(TABLE)?.remove(key)?),
        }
        Ok(write.commit()?)
    })
}

/// The record as text, if it decodes as what its key calls for.
fn decode(key: &[u8], stored: &[u8]) -> Option<String> {
    fn text<T: seal::Record + std::fmt::Debug>(key: &[u8], stored: &[u8]) -> Option<String> {
        seal::open::<T>(key, stored).ok().map(|record| format!("{record:?}"))
    }
    let decoder = match key {
        keys::FORMAT => text::<u32>,
        keys::RETENTION => text::<Retention>,
        keys::TAG_LIST => text::<TagList>,
        keys::EXPIRED => text::<Expired>,
        keys::FAILURE => text::<String>,
        keys::HEAD => text::<Head>,
        keys::STORE => text::<StoreRecord>,
        keys::EXPIRED_EARLY => text::<TableVersions>,
        keys::POSITION => text::<LogPosition>,
        [keys::SHARED_IDS, ..] => text::<SharedIds>,
        [keys::BRANCH, ..] => text::<BranchRecord>,
        [keys::SEQUENCE, ..] => text::<Sequence>,
        [keys::TAG, ..] => text::<Tag>,
        [keys::NAME, ..] => text::<TableName>,
        [keys::PROPERTIES, ..] => text::<Properties>,
        [keys::CURSOR, ..] => text::<Cursor>,
        [keys::COMMIT_KEY, ..] => text::<KeyedCommit>,
        [keys::TABLE_LIST, ..] => text::<TableList>,
        [keys::DEFINITION, ..] => text::<Definition>,
        [keys::VERSION, ..] => text::<VersionRecord>,
        _ if TableKey::parse(key)?.entry == TableKey::STATE => text::<TableRecord>,
        _ => text::<Entry>,
    };
    decoder(key, stored)
}

/// Fails if `work` took much memory at once, or panicked. A library may panic on a forged payload, if that is caught.
fn survives<T>(work: impl FnOnce() -> T) -> Checked<T> {
    allocations::take_largest();
    let (outcome, panics) = campaign::with_panics(work);
    let largest = allocations::take_largest();
    ensure!(largest <= 4 * limits::ROW_BYTES, "an allocation of {largest} bytes");
    let own = panics.iter().find(|place| place.starts_with("engine") || place.starts_with("format"));
    ensure!(own.is_none(), "a panic at {own:?}");
    outcome.ok_or_else(|| format!("a panic at {panics:?}").into())
}

/// Returns how many of the calls worked.
fn use_everything(sample: &Sample, disk: &SimDisk) -> Result<usize> {
    let rescued = unstable::rescue(&sample::options(), STORE, "/saved", Arc::new(disk.fork()));
    let store = sample::open(disk, STORE, &sample::options())?;
    let table = |name| store.table(name);
    let answers = (sample.fixture.survey)(&store).iter().filter(|(_, answer)| answer.is_ok()).count();
    let outcomes = [
        rescued.map(drop),
        store.verify().map(drop),
        store.snapshot_at("2026-01-01T01:30:00Z").map(drop),
        table("people").and_then(|people| people.upsert(rows(38..43, "new"))).map(drop),
        table("parts").and_then(|parts| parts.update([("price", "1")], "site <> 'north'")).map(drop),
        table("types").and_then(|types| types.delete("c1 > 0 AND c4 IS NOT NULL")).map(drop),
        table("events").and_then(|events| events.add_column("more", bergy::Type::Int)).map(drop),
        table("accounts").and_then(|accounts| accounts.update([("email", "city")], "age > 40")).map(drop),
        store.merge_branch("draft").map(drop),
        store.disk_usage().map(drop),
        store.create_table(sample::table("new")).map(drop),
        store.compact().map(drop),
        store.restore("early").map(drop),
        unstable::maintain(&store),
        store.vacuum_with(sample::everything()).map(drop),
    ];
    Ok(answers + outcomes.iter().flatten().count())
}

#[test]
fn a_forged_record_gives_answers_or_errors() {
    SAMPLES.iter().zip(&*RECORDS).for_each(|(sample, records)| forge_records(sample, records));
}

#[test]
fn a_clone_may_claim_other_columns_for_the_payloads_that_it_shares() {
    for is_flushed in [false, true] {
        let disk = SimDisk::new(0);
        let store = sample::open(&disk, STORE, &sample::options()).unwrap();
        let table = store.create_table(bergy::TableDef::new("t", rows(0..0, "").schema())).unwrap();
        table.append(rows(0..5, "row")).unwrap();
        if is_flushed {
            table.compact().unwrap();
        }
        table.clone_as("copy", None).unwrap();
        store.close().unwrap();
        let (key, stored) =
            records_of(&disk).into_iter().rfind(|(key, _)| key[0] == keys::DEFINITION).unwrap();
        let mut definition: Definition = seal::open(&key, &stored).unwrap();
        let mut more = definition.columns[0].clone();
        (more.id.0, more.name) = (99, "more".to_owned());
        definition.columns.push(more);
        put(&disk, &key, Some(&seal::seal_body(&key, &seal::body(&definition).unwrap()))).unwrap();

        let store = sample::open(&disk, STORE, &sample::options()).unwrap();
        let read = |name| store.table(name)?.scan().run()?.collect::<Result<Vec<_>>>();
        read("t").unwrap();
        assert_eq!(survives(|| read("copy")).unwrap().unwrap_err().kind(), bergy::ErrorKind::Corrupt);
        read("t").unwrap();
    }
}

#[test]
fn a_feed_ends_where_a_state_names_itself_as_the_commit_before() {
    let disk = SimDisk::new(0);
    let store = sample::open(&disk, STORE, &sample::options()).unwrap();
    store.create_table(sample::table("t")).unwrap().append(rows(0..5, "row")).unwrap();
    store.close().unwrap();
    let is_live_state = |key: &[u8]| {
        TableKey::parse(key).is_some_and(|key| key.until == Version::LIVE && key.entry == TableKey::STATE)
    };
    let (key, stored) = records_of(&disk).into_iter().find(|(key, _)| is_live_state(key)).unwrap();
    let mut record: TableRecord = seal::open(&key, &stored).unwrap();
    (record.previous_write, record.last_write) = (record.from, Version(record.from.0 + 1));
    put(&disk, &key, Some(&seal::seal_body(&key, &seal::body(&record).unwrap()))).unwrap();

    let table = sample::open(&disk, STORE, &sample::options()).unwrap().table("t").unwrap();
    campaign::run(1, |_, _| survives(|| table.changes(Version(0), None).map(Iterator::count)).map(drop));
}

fn forge_records(sample: &Sample, records: &Records) {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for record @ (key, _) in records {
        let place =
            TableKey::parse(key).map(|key| (key.until == Version::LIVE, key.entry == TableKey::STATE));
        kinds.entry((key[0], place)).or_default().push(record);
    }
    // The large kinds come up more often, but not so much as to crowd out the single records.
    let kinds: Vec<_> = kinds.values().flat_map(|kind| vec![kind; kind.len().isqrt()]).collect();
    let (count, worked) = (rounds(40), AtomicU64::new(0));
    campaign::run(count, |_, rng| {
        let kind = rng.choice(&kinds).unwrap();
        let (key, stored) = rng.choice(kind.iter()).unwrap();
        let (other_key, other) = rng.choice(kind.iter()).unwrap();
        let bodies = [seal::check(key, stored)?, seal::check(other_key, other)?];
        let forged = match rng.u8(..16) {
            0 => None,
            1 => Some(seal::seal_body(key, bodies[1])),
            _ => std::iter::repeat_with(|| seal::seal_body(key, &mutate(bodies[0], rng)))
                .find(|forged| forged != stored && decode(key, forged).is_some()),
        };
        let disk = sample.closed.fork();
        put(&disk, key, forged.as_deref())?;
        let outcome = survives(|| use_everything(sample, &disk)).map_err(|problem| {
            format!("{problem}, with {key:?} as {:?}", forged.and_then(|forged| decode(key, &forged)))
        })?;
        worked.fetch_add(outcome.unwrap_or(0) as u64, Relaxed);
        Ok(())
    });
    assert!(worked.into_inner() > 10 * count, "the forgeries were stopped at the door");
    campaign::report(count, "stores with a forged record");
}

/// Mostly keeps the length, so that what follows is still found.
fn disturb(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    if rng.u8(..8) == 0 {
        return mutate(bytes, rng);
    }
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..bytes.len());
        let end = bytes.len().min(at + 4);
        match rng.u8(..5) {
            0 => bytes[at] ^= 1 << rng.u8(..8),
            1 => bytes[at] = rng.u8(..),
            // A large varint in place of a small one, at the cost of some later bytes.
            4 => {
                let cut = at + 5 + rng.usize(..40);
                bytes.splice(at..=at, [0xfe, 0xff, 0xff, 0xff, rng.choice([0x03, 0x0f]).unwrap()]);
                let cut = cut.min(bytes.len() - 4);
                bytes.drain(cut..cut + 4);
            }
            // The largest number at a fixed width.
            2 => bytes[at..end].copy_from_slice(&[0xfe, 0xff, 0xff, 0x7f][..end - at]),
            _ => bytes[at..end].fill(rng.choice([0, 0xff]).unwrap()),
        }
    }
    bytes
}

fn path(folder: &str, key: FileKey, extension: &str) -> PathBuf {
    Path::new(STORE).join(folder).join(format!("{key}.{extension}"))
}

fn forge_frame(disk: &SimDisk, extent: &mut Extent, rng: &mut Rng) -> Checked {
    let old = disk.map(&path("log", extent.segment, "log"))?.split_off(extent.offset as usize);
    let (whole, mut bytes) = (frame::read(&old)?, Vec::new());
    let checksum = frame::write(whole.header, &disturb(&old[whole.payload], rng), &mut bytes);
    *extent =
        Extent { segment: FileKey { origin: 0, random: 0 }, offset: 0, len: bytes.len() as u32, checksum };
    sample::put(disk, &path("log", extent.segment, "log"), &bytes);
    Ok(())
}

fn forge_file(disk: &SimDisk, file: &mut DataFile, rng: &mut Rng) -> Checked {
    let path = path("data", file.key, "parquet");
    let old = disk.map(&path)?;
    let (body, trailer) = old.split_at(file.body_len as usize);
    let footer = &trailer[4 * file.body_len.div_ceil(BLOCK_BYTES) as usize..];
    let (body, footer) = match rng.bool() {
        true => (disturb(body, rng), footer.to_vec()),
        false => (body.to_vec(), disturb(footer, rng)),
    };
    let checksums = body.chunks(BLOCK_BYTES as usize).flat_map(|block| crc32fast::hash(block).to_le_bytes());
    let trailer: Vec<u8> = checksums.chain(footer).collect();
    (file.body_len, file.checksum) = (body.len() as u64, crc32fast::hash(&trailer));
    file.len = file.body_len + trailer.len() as u64;
    sample::put(disk, &path, &[body, trailer].concat());
    Ok(())
}

/// True if the table reads in full.
fn read_every_way(store: &Store, name: &str) -> Result<bool> {
    let table = store.table(name)?;
    let filter =
        if name == "types" { "c1 = 7 OR c4 < 0 OR c14 > 'a' OR c5 IS NULL" } else { "id IN (2, 30)" };
    let is_whole = table.scan().with_row_ids().run().and_then(state::lines).is_ok();
    let _ = table.scan().filter(filter).run().and_then(state::lines);
    let _ = table.scan().filter("city = 'Oslo' AND age = 52").count();
    let _ = table.scan().filter("email = 'a@x'").count();
    let _ = table.lookup(30).and_then(|scan| state::lines(scan.run()?));
    let _ = (table.delete(filter), table.compact());
    Ok(is_whole)
}

#[test]
fn a_forged_payload_gives_rows_or_an_error() {
    // Format 2 has every kind of payload.
    let records = &RECORDS[1];
    let live = records.iter().filter_map(|(key, stored)| {
        let place =
            TableKey::parse(key).filter(|key| key.until == Version::LIVE && key.entry != TableKey::STATE)?;
        let name_key = keys::name(place.table, Version::LIVE);
        let (_, name) = records.iter().find(|(key, _)| *key == name_key)?;
        let name = seal::open::<TableName>(&name_key, name).unwrap().name;
        Some((key, name, seal::open::<Entry>(key, stored).unwrap()))
    });
    let (files, frames): (Vec<_>, Vec<_>) =
        live.partition(|(.., entry)| matches!(entry.body.location(), Location::File(_)));
    let (count, read) = (rounds(200), AtomicU64::new(0));
    campaign::run(count, |number, rng| {
        let (key, name, mut entry) =
            rng.choice(if number % 3 == 0 { &frames } else { &files }).unwrap().clone();
        let disk = SAMPLES[1].closed.fork();
        match &mut entry.body {
            EntryBody::Piece(Location::File(file), _) => forge_file(&disk, file, rng)?,
            EntryBody::Piece(Location::Log(extent), _) => forge_frame(&disk, extent, rng)?,
            EntryBody::Index(index) => forge_file(&disk, &mut index.file, rng)?,
            EntryBody::Bitmap(bitmap) => forge_frame(&disk, &mut bitmap.extent, rng)?,
        }
        put(&disk, key, Some(&seal::seal(key, &entry)))?;
        let store = sample::open(&disk, STORE, &sample::options().memory_maps(rng.bool()))?;
        let is_whole = survives(|| read_every_way(&store, &name))
            .map_err(|problem| format!("{problem}, in {name} at {:?}", entry.body.location()))??;
        read.fetch_add(is_whole.into(), Relaxed);
        Ok(())
    });
    let read = read.into_inner();
    assert!(count / 20 < read && read < count, "{read} of {count} forgeries were read");
    campaign::report(count, "forged data files and frames");
}
