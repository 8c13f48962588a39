//! From format 1 to format 2. Older records stay readable as they are, so no payload and no history is rewritten.

use bergy_format::edit::{LogPosition, Step};
use bergy_format::record::{Clock, Head, StoreRecord};
use bergy_format::{FORMAT_VERSION, keys, seal};

use super::records::Writer;
use super::{Edit, Entries, Reader};
use crate::Result;
use crate::disk::StoreDir;

pub(super) fn new_store_id(dir: &StoreDir) -> u128 {
    u128::from(dir.disk.random()) << 64 | u128::from(dir.disk.random())
}

/// It has the layout of format 1 in every format, so that any release can name the format that it refuses.
pub(super) fn format_record() -> Step {
    Step::Put { key: keys::FORMAT.into(), body: seal::untagged_body(FORMAT_VERSION) }
}

/// Upgrades a store of format 1, in one transaction of its checkpoint file. That rewrites the head, which a release
/// that knows only format 1 reads in every call, and then refuses as newer.
pub(super) fn upgrade(writer: &mut Writer<'_>, dir: &StoreDir) -> Result<()> {
    // A writer that died may have come as far as this, unseen by readers.
    if writer.reader().log_position()?.is_some() {
        return Ok(());
    }
    let segments = writer.reader().head()?.segments;
    writer.apply(&upgrading_edit(writer.reader(), dir)?.steps)?;
    writer.set_position(&LogPosition::first(dir.disk.random(), segments + 1))
}

fn upgrading_edit(reader: Reader<'_>, dir: &StoreDir) -> Result<Edit> {
    let head = reader.head()?;
    let mut edit = Edit::default();
    edit.steps.push(format_record());
    edit.put(keys::STORE, &StoreRecord { id: new_store_id(dir), names_from: head.directory })?;

    for (name, version) in reader.tags()? {
        edit.set_tag(&name, version)?;
    }
    edit.remove_key(keys::TAG_LIST);

    let names = reader.table_names(head.directory)?;
    let tables = names.len() as u32;
    for (table, name) in names {
        edit.add_name(table, &name)?;
        let mut record = reader.newest_table_record(table)?;
        reader.scan_entries(table, Entries::ALL_LIVE, |_, entry| {
            // A damaged entry is for its readers to report. It must not keep the table from being dropped.
            let bytes = entry.decode().map_or(0, |entry| entry.body.location().bytes());
            record.bytes = record.bytes.saturating_add(bytes);
            Ok(true)
        })?;
        edit.set_table_record(table, &record)?;
    }
    edit.remove_key(keys::table_list(head.directory));

    // Older records age by the wall time that they carry, so the steady time starts at the latest of those.
    let mut latest = None;
    reader.scan_versions(head.version, &reader.expired()?, |_, record| {
        latest = latest.max(Some(record.time));
        Ok(true)
    })?;
    edit.set_head(&Head {
        clock: Clock::at(latest.unwrap_or_else(|| dir.now())),
        tables,
        tail: None,
        ..head
    })?;
    Ok(edit)
}
