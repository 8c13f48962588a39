//! The engine's imports point one way.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../engine/src")
}

/// The code under a path, by file and without comments.
fn code(path: &Path) -> Vec<(PathBuf, String)> {
    if let Ok(entries) = path.read_dir() {
        return entries.flat_map(|entry| code(&entry.unwrap().path())).collect();
    }
    let Ok(text) = std::fs::read_to_string(path) else { return Vec::new() };
    let lines: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    vec![(path.to_owned(), lines.join("\n"))]
}

fn code_of(layer: &str) -> Vec<(PathBuf, String)> {
    [code(&source().join(layer)), code(&source().join(layer).with_extension("rs"))].concat()
}

/// The layers, from the bottom up.
fn layers() -> Vec<String> {
    let root = &code_of("lib")[0].1;
    root.lines().filter_map(|line| Some(line.split_once("mod ")?.1.strip_suffix(';')?.to_owned())).collect()
}

/// The first name of each path that starts here: one, or each of a group in braces.
fn first_names(paths: &str) -> Vec<&str> {
    let name = |path: &'_ str| path.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(path.len());
    let Some(group) = paths.strip_prefix('{') else { return vec![&paths[..name(paths)]] };
    group.split_once('}').unwrap().0.split(',').map(str::trim).map(|path| &path[..name(path)]).collect()
}

#[test]
fn each_layer_imports_only_those_below_it() {
    let layers = layers();
    let root = &code_of("lib")[0].1;
    let mut heights: BTreeMap<&str, usize> = layers.iter().map(String::as_str).zip(0..).collect();
    for (height, layer) in layers.iter().enumerate() {
        for exported in root.split(&format!("pub use {layer}::")).skip(1) {
            heights.extend(first_names(exported).into_iter().map(|name| (name, height)));
        }
    }
    assert!(heights["Store"] == heights["api"] && heights["Error"] < heights["disk"]);
    let mut imports = 0;
    for (height, layer) in layers.iter().enumerate() {
        for (file, text) in code_of(layer) {
            for name in text.split("crate::").skip(1).flat_map(first_names) {
                imports += 1;
                assert!(heights.get(name).is_none_or(|own| *own <= height), "{} uses {name}", file.display());
            }
        }
    }
    assert!(imports > 300, "only {imports} imports were found");
}

#[test]
fn only_the_catalog_knows_redb_and_the_layout_of_keys() {
    for layer in layers() {
        let code: String = code_of(&layer).into_iter().map(|(_, text)| text).collect();
        let knows_keys =
            code.split("bergy_format::").skip(1).flat_map(first_names).any(|name| name == "keys");
        assert_eq!([code.contains("redb::"), knows_keys], [layer == "catalog"; 2], "{layer}");
    }
}
