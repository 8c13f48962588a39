//! The zip archive of an xlsx workbook. `calamine` reads one that is packed as Excel does it, so any other
//! is packed again that way.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, BufWriter, Read};

use quick_xml::events::Event;
use quick_xml::{Reader, XmlVersion};
use zip::result::{ZipError, ZipResult};
use zip::{ZipArchive, ZipWriter};

use super::file::{InputFile, Place};
use crate::error::{Error, Result};
use crate::options::Format;

type Archive = ZipArchive<BufReader<File>>;

/// A list of links takes about 200 bytes for each sheet.
const MOST_LINK_BYTES: u64 = 16 << 20;

/// `names` are those of the members, with `/` between their folders.
pub(super) fn is_office_document(names: &[String]) -> bool {
    let signs = ["xl/workbook.xml", "_rels/.rels", "[content_types].xml", "mimetype"];
    names.iter().any(|name| signs.contains(&&*part_key(name)))
}

/// `file`, or a copy of it that `calamine` reads.
pub(super) fn workbook(file: InputFile, mut archive: Archive, names: &[String]) -> Result<InputFile> {
    let failed = |error| match error {
        ZipError::Io(error) => Error::io(&file.name, error),
        other => Error::damaged(&file.name, other),
    };
    let members = names.iter().map(|name| part_key(name)).zip(0..).collect();
    let Some(mut moves) = misplaced_parts(&mut archive, &members).map_err(failed)? else {
        let problem = "is an office document, but no xlsx workbook. Save it as xlsx or as CSV";
        return Err(Error::input(format!("{} {problem}", file.name)));
    };
    let has_plain_names = !names.iter().any(|name| name.starts_with('/'));
    if moves.is_empty() && has_plain_names && archive.validate_header_consistency().is_ok() {
        return Ok(InputFile { binary: Some(Format::Xlsx), ..file });
    }
    let copy = tempfile::tempfile().map_err(Error::temporary)?;
    let mut writer = ZipWriter::new(BufWriter::new(&copy));
    let taken: Vec<String> = moves.values().map(|name| part_key(name)).collect();
    for (name, index) in members {
        // Members are copied as they are stored, and their checksums are checked when they are read.
        if let Some(name) = moves.remove(&index).or_else(|| (!taken.contains(&name)).then_some(name)) {
            writer
                .raw_copy_file_rename(archive.by_index_raw(index).map_err(failed)?, name)
                .map_err(failed)?;
        }
    }
    writer.finish().map_err(failed)?.into_inner().map_err(|error| Error::temporary(error.into_error()))?;
    let size = copy.metadata().map_err(Error::temporary)?.len();
    Ok(InputFile { binary: Some(Format::Xlsx), size, place: Place::Spool(copy), ..file })
}

/// For each member that `calamine` would look for in another place, that place. None if this is no workbook.
fn misplaced_parts(
    archive: &mut Archive,
    members: &HashMap<String, usize>,
) -> ZipResult<Option<HashMap<usize, String>>> {
    let top_links = links(archive, members.get("_rels/.rels"))?;
    let Some(main) = top_links.iter().find(|link| link.kind == "officeDocument") else { return Ok(None) };
    let main = main.target.trim_start_matches('/');
    let (folder, name) = main.split_at(main.rfind('/').map_or(0, |at| at + 1));
    let list = format!("{folder}_rels/{name}.rels");
    let links = links(archive, members.get(&resolved(&list)))?;
    if name.ends_with(".bin") || !links.iter().any(|link| link.kind == "worksheet") {
        return Ok(None);
    }
    // Where each part is, and where it is looked for.
    let mut places = vec![(main.to_owned(), main.to_owned()), (list.clone(), list)];
    for Link { kind, target } in links {
        let path = target.strip_prefix('/').map_or_else(|| format!("{folder}{target}"), str::to_owned);
        match kind.as_str() {
            "worksheet" => places.push((path.clone(), path)),
            "styles" | "sharedStrings" => places.push((path, format!("{folder}{kind}.xml"))),
            _ => {}
        }
    }
    let moves = places.into_iter().filter(|(path, wanted)| resolved(path) != part_key(wanted));
    Ok(Some(moves.filter_map(|(path, wanted)| Some((*members.get(&resolved(&path))?, wanted))).collect()))
}

/// A relationship of one part to another.
struct Link {
    /// The last word of its type, such as `worksheet`.
    kind: String,
    target: String,
}

fn links(archive: &mut Archive, member: Option<&usize>) -> ZipResult<Vec<Link>> {
    let Some(&index) = member else { return Ok(Vec::new()) };
    let mut reader = Reader::from_reader(BufReader::new(archive.by_index(index)?.take(MOST_LINK_BYTES)));
    let mut buffer = Vec::new();
    let mut links = Vec::new();
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer).map_err(std::io::Error::other)? {
            Event::Start(tag) | Event::Empty(tag) => {
                let attribute = |name| {
                    let attribute = tag.try_get_attribute(name).ok()??;
                    Some(attribute.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
                };
                if let Some((kind, target)) = attribute("Type").zip(attribute("Target")) {
                    links.push(Link { kind: kind.rsplit('/').next().unwrap_or_default().to_owned(), target });
                }
            }
            Event::Eof => return Ok(links),
            _ => {}
        }
    }
}

/// Names of parts match in any letter case.
fn part_key(name: &str) -> String {
    name.replace('\\', "/").trim_start_matches('/').to_ascii_lowercase()
}

/// The key of the part that a path with `.` and `..` in it leads to.
fn resolved(path: &str) -> String {
    let path = part_key(path);
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "." | "" => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}
