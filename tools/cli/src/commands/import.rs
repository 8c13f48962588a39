//! `import`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bergy::Store;
use bergy_import::{Format, Keep, Mode, Options, Preview, Source};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueHint};
use serde_json::json;

use crate::arguments::{CommitFlags, StorePath, expressions, names};
use crate::failure::{Failure, Result};
use crate::open::OpenFlags;
use crate::output::report::TEXT;
use crate::output::{Output, print};
use crate::progress::Bar;
use crate::terminal::say;
use crate::{interrupt, wording};

const MODES: [&str; 7] =
    ["append", "overwrite", "overwrite-partitions", "upsert", "merge", "insert-missing", "replace"];

/// Load files into a table in one commit, creating the store and the table if need be
#[derive(Args)]
#[command(after_help = "Example:
  bergy import plant daily readings.csv --primary-key id --partition-by \"day(ts)\"
  bergy import plant daily readings.csv --mode upsert -m \"corrected values\"")]
pub struct Import {
    #[command(flatten)]
    store: StorePath,
    /// The table to fill
    table: String,
    /// CSV, TSV, JSON, Parquet, Arrow or xlsx, plain or compressed, or a folder of them; - is standard input
    #[arg(value_name = "FILE", required = true, value_hint = ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    /// What happens to the rows already there
    #[arg(long, default_value = "append")]
    #[arg(value_parser = PossibleValuesParser::new(MODES).try_map(|mode| mode.parse::<Mode>()))]
    mode: Mode,
    /// With --mode overwrite: replace only the rows that match this SQL condition
    #[arg(long = "where", value_name = "FILTER", allow_hyphen_values = true)]
    filter: Option<String>,
    /// With --mode upsert, merge or insert-missing, or --keep: the columns that match rows [default: the primary key]
    #[arg(long, value_name = "COLS")]
    on: Vec<String>,
    /// Where the input has a key more than once, import only this one of its rows
    #[arg(long, value_parser = PossibleValuesParser::new(["first", "last"]).try_map(|keep| keep.parse::<Keep>()))]
    keep: Option<Keep>,
    /// Add the input's new columns to the table, and change types that are too narrow for it
    #[arg(long)]
    merge_schema: bool,
    /// Show what was detected, the schema and the first rows, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    commit: CommitFlags,
    #[command(flatten)]
    new_table: NewTable,
    #[command(flatten)]
    hints: Hints,
}

#[derive(Args)]
#[command(next_help_heading = "For a new table")]
struct NewTable {
    /// Columns whose values must be unique together
    #[arg(long, value_name = "COLS")]
    primary_key: Vec<String>,
    /// Any of COL, year(COL), month(COL), day(COL), hour(COL), bucket(N, COL) and truncate(N, COL)
    #[arg(long, value_name = "EXPRS")]
    partition_by: Vec<String>,
    /// The order that compaction keeps, such as "sensor, ts DESC"
    #[arg(long, value_name = "COLS")]
    sort_by: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Where detection needs help")]
struct Hints {
    /// csv, tsv, json, jsonl, parquet, arrow or xlsx
    #[arg(long)]
    format: Option<Format>,
    /// The character between fields, or "tab"
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<String>,
    /// The decimal mark: . or ,
    #[arg(long, value_name = "CHAR")]
    decimal: Option<char>,
    /// Such as utf-8, utf-16le, windows-1252 or shift_jis
    #[arg(long)]
    encoding: Option<String>,
    /// The number of rows above the header
    #[arg(long, value_name = "N")]
    skip_rows: Option<usize>,
    /// Leave out this line of each file, such as a row of units or of totals (repeatable)
    #[arg(long, value_name = "N", value_delimiter = ',')]
    drop_line: Vec<u64>,
    /// The first row is data
    #[arg(long)]
    no_header: bool,
    /// A row may leave out its last fields, which are then null
    #[arg(long)]
    pad_rows: bool,
    /// A spelling of null (repeatable)
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    null: Vec<String>,
    /// How dates are written, such as %d/%m/%Y
    #[arg(long, value_name = "PATTERN")]
    date_format: Option<String>,
    /// A column's type, such as zip=string (repeatable)
    #[arg(long = "type", value_name = "COL=TYPE", value_parser = column_type)]
    types: Vec<(String, String)>,
    /// The sheet of a workbook, by name or by number from 1
    #[arg(long)]
    sheet: Option<String>,
}

fn column_type(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (column, ty) = text.rsplit_once('=').ok_or("write COL=TYPE, such as zip=string")?;
    Ok((column.trim().to_owned(), ty.trim().to_owned()))
}

impl Import {
    pub fn run(self, open: &OpenFlags) -> Result {
        let source =
            |file: &PathBuf| if file == Path::new("-") { Source::Stdin } else { Source::Path(file.clone()) };
        let sources: Vec<_> = self.files.iter().map(source).collect();
        let bar = Bar::new(if self.dry_run { "reading" } else { "importing" });
        let options = self.options(open, &bar);
        let stoppable = |store: Store| store.with_monitor(|_| interrupt::go_on());
        let store = open.find(&self.store)?.map(stoppable);

        if self.dry_run {
            let preview = bergy_import::dry_run(store.as_ref(), &self.table, &sources, &options)?;
            drop(bar);
            return show(preview);
        }
        // Closing a store takes a moment for maintenance, so a new one is kept until the summary is out.
        let mut created = None;
        let create = || open.create(&self.store).map(|store| created.insert(stoppable(store)).clone());
        let imported = match &store {
            Some(store) => bergy_import::import(store, &self.table, &sources, &options),
            None => bergy_import::import_into_new_store(create, &self.table, &sources, &options),
        }?;
        drop(bar);
        warn(&imported.warnings);
        let verb = if imported.created { "created" } else { "imported into" };
        let mut action = format!("{verb} {:?}: {}", self.table, wording::row_changes(&imported.commit));
        if imported.repeats > 0 {
            action +=
                &format!(", {} with a repeated key left out", wording::counted(imported.repeats, "row"));
        }
        say(wording::committed(&imported.commit, &action));
        Ok(())
    }

    fn options(&self, open: &OpenFlags, bar: &Bar) -> Options {
        let mut options = Options::default();
        options.mode = self.mode;
        options.filter = self.filter.clone();
        options.on = names(&self.on);
        options.keep = self.keep;
        options.store_path = Some(self.store.path.clone());
        options.merge_schema = self.merge_schema;
        options.message = self.commit.message.clone();
        options.commit_key = self.commit.commit_key.clone();
        options.primary_key = names(&self.new_table.primary_key);
        options.partition_by = expressions(&self.new_table.partition_by);
        options.sort_by = expressions(&self.new_table.sort_by);
        options.format = self.hints.format;
        options.delimiter = self.hints.delimiter.clone();
        options.decimal = self.hints.decimal;
        options.encoding = self.hints.encoding.clone();
        options.skip_rows = self.hints.skip_rows;
        options.drop_line = self.hints.drop_line.clone();
        options.no_header = self.hints.no_header;
        options.pad_rows = self.hints.pad_rows;
        options.null = self.hints.null.clone();
        options.date_format = self.hints.date_format.clone();
        options.types = self.hints.types.clone();
        options.sheet = self.hints.sheet.clone();
        options.memory_limit = open.memory_limit;
        options.threads = open.threads.map(NonZeroUsize::get);
        let report = bar.reporter();
        options.progress = Some(Arc::new(move |done, total| {
            // Progress starts once every pipe has been drained, so no read can block any more.
            interrupt::catch();
            report(done, total);
        }));
        options.cancel = Some(Arc::new(interrupt::pressed));
        options
    }
}

fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| say(format!("warning: {warning}")));
}

fn show(preview: Preview) -> Result {
    print(preview.detected.join("\n") + "\n")?;
    let columns = preview.columns.iter().map(|(name, ty)| Ok(json!({"column": name, "type": ty})));
    Output::TABLE.report(&[("column", TEXT), ("type", TEXT)], columns)?;
    print("")?;
    Output::TABLE.rows(preview.first_rows.schema(), [Ok::<_, Failure>(preview.first_rows)])?;
    warn(&preview.warnings);
    say(format!("dry run: {} read, nothing written", wording::counted(preview.rows, "row")));
    Ok(())
}
