//! A folder with a store in it, and files to import.

use std::cell::Cell;
use std::path::PathBuf;

use arrow_array::RecordBatch;
use bergy::{Store, TableDef, Type};
use bergy_import::{Error, Imported, Options, Output, Source, Writer, cell_text, import};
use tempfile::TempDir;

/// `options![no_header: true]`
macro_rules! options {
    ($($field:ident: $value:expr),*) => {{
        let mut options = bergy_import::Options::default();
        $(options.$field = $value;)*
        options
    }};
}
pub(crate) use options;

/// Small enough for a file of a few hundred kilobytes to be cut into many chunks.
pub const SMALL_MEMORY: Option<usize> = Some(4 << 20);

pub struct Desk {
    pub store: Store,
    folder: TempDir,
    tables: Cell<u32>,
}

/// A new table's columns as `name type`, its rows as `cell|cell`, and the warnings.
#[derive(Debug)]
pub struct Loaded {
    pub columns: String,
    pub rows: Vec<String>,
    pub warnings: String,
}

impl Desk {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = bergy::Options::new().auto_maintenance(false).open(folder.path().join("store")).unwrap();
        Self { store, folder, tables: Cell::new(0) }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> Source {
        std::fs::write(self.path(name), content).unwrap();
        Source::Path(self.path(name))
    }

    pub fn fresh_name(&self) -> String {
        format!("t{}", self.tables.replace(self.tables.get() + 1))
    }

    pub fn definition(&self, name: &str, columns: &[(&str, &str)]) -> TableDef {
        let fields = columns.iter().map(|(name, ty)| ty.parse::<Type>().unwrap().to_arrow(name));
        TableDef::new(name, arrow_schema::Schema::new(fields.collect::<Vec<_>>()))
    }

    /// Creates a table and returns its name.
    pub fn table(&self, columns: &[(&str, &str)]) -> String {
        let name = self.fresh_name();
        self.store.create_table(self.definition(&name, columns)).unwrap();
        name
    }

    pub fn import(&self, table: &str, sources: &[Source], options: &Options) -> Result<Imported, Error> {
        import(&self.store, table, sources, options)
    }

    pub fn load_into(&self, table: &str, sources: &[Source], options: &Options) -> Loaded {
        let imported = self.import(table, sources, options).unwrap_or_else(|error| panic!("{error}"));
        let columns = self.store.table(table).unwrap().describe().unwrap().columns;
        let columns: Vec<_> = columns.iter().map(|column| format!("{} {}", column.name, column.ty)).collect();
        Loaded { columns: columns.join(", "), rows: self.rows(table), warnings: imported.warnings.join("\n") }
    }

    pub fn load_with(&self, content: impl AsRef<[u8]>, options: &Options) -> Loaded {
        self.load_into(&self.fresh_name(), &[self.file("input", content)], options)
    }

    /// Imports a file whose name tells nothing into a new table.
    pub fn load(&self, content: impl AsRef<[u8]>) -> Loaded {
        self.load_with(content, &Options::default())
    }

    /// Checks that the import fails with all of `words` in its message, and commits nothing.
    #[track_caller]
    pub fn refuses_into(&self, table: &str, sources: &[Source], options: &Options, words: &[&str]) {
        let before = self.store.version().unwrap();
        let Err(error) = self.import(table, sources, options) else {
            panic!("imported {:?}", self.rows(table))
        };
        mentions(&error.to_string(), words);
        assert_eq!(self.store.version().unwrap(), before);
    }

    #[track_caller]
    pub fn refuses(&self, content: impl AsRef<[u8]>, words: &[&str]) {
        self.refuses_into(&self.fresh_name(), &[self.file("input", content)], &Options::default(), words);
    }

    pub fn batches(&self, table: &str) -> Vec<RecordBatch> {
        self.store.table(table).unwrap().scan().run().unwrap().map(Result::unwrap).collect()
    }

    /// A null shows as `∅`.
    pub fn rows(&self, table: &str) -> Vec<String> {
        let row = |batch: &RecordBatch, row| {
            let cells = batch.schema_ref().fields().iter().zip(batch.columns());
            let cells =
                cells.map(|(field, array)| cell_text(field, array, row).unwrap().unwrap_or("∅".into()));
            cells.collect::<Vec<_>>().join("|")
        };
        self.batches(table)
            .iter()
            .flat_map(|batch| (0..batch.num_rows()).map(move |at| row(batch, at)))
            .collect()
    }

    pub fn export(&self, table: &str, output: Output) -> Vec<u8> {
        let mut writer =
            Writer::new(Vec::new(), self.store.table(table).unwrap().schema().unwrap(), output).unwrap();
        self.batches(table).iter().for_each(|batch| writer.write(batch).unwrap());
        writer.finish().unwrap()
    }
}

#[track_caller]
pub fn mentions(message: &str, words: &[&str]) {
    for word in words {
        assert!(message.contains(word), "{word:?} is not in {message:?}");
    }
    assert!(!message.contains(|c: char| c.is_control() && c != '\n'), "{message:?}");
}

pub fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|item| item.to_string()).collect()
}

pub fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(&mut archive, content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
