//! Imports the files that people really have into Bergy tables, and writes rows back out.
//!
//! ```
//! use bergy::Store;
//! use bergy_import::{Options, Source, import};
//!
//! let folder = tempfile::tempdir()?;
//! let file = folder.path().join("prices.csv");
//! std::fs::write(&file, "day;price\n31.01.2026;1.234,50\n")?;
//!
//! let store = Store::open(folder.path().join("shop"))?;
//! let imported = import(&store, "prices", &[Source::Path(file)], &Options::default())?;
//! assert_eq!(imported.commit.rows_added, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// `read` cuts files into blocks of untyped cells. A first pass over them (`survey`, `infer`) profiles every
// column, `plan` gives each its place and type in the table, a second pass (`batches`, `convert`) makes
// Arrow batches, and `job` hands those to the engine, for the entry points in `commit`. `repeats` finds the
// rows that `--keep` leaves out, and `blame` the line of a row that the engine refuses. `export` goes the other way.
mod batches;
mod blame;
mod block;
mod chooser;
mod commit;
mod constants;
mod convert;
mod error;
mod export;
mod infer;
mod job;
mod names;
mod nested;
mod options;
mod pass;
mod plan;
mod progress;
mod read;
mod repeats;
mod settings;
mod survey;
mod value;

pub use commit::{Imported, Preview, dry_run, import, import_in_transaction, import_into_new_store};
pub use error::Error;
pub use export::{Output, Writer, cell_text};
pub use options::{Format, Keep, Mode, Options, Source};
