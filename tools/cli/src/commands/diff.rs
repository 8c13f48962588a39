//! `diff`.

use std::io::{self, IsTerminal, Write};

use bergy::arrow_array::RecordBatch;
use bergy::arrow_array::cast::AsArray;
use bergy::{At, Batches, Store, Table};
use clap::Args;
use serde_json::json;

use crate::arguments::StorePath;
use crate::failure::{Failure, Result};
use crate::interrupt;
use crate::open::{MAIN, OpenFlags};
use crate::output::OutputFlags;
use crate::output::report::NUMBER;
use crate::terminal::{escape, say};

/// Print a table's net change between two versions or branches
#[derive(Args)]
#[command(
    after_help = "Example:\n  bergy diff plant readings --from 0\n  bergy branch plant trial\n  bergy diff plant readings --from main --to trial --stat"
)]
pub struct Diff {
    #[command(flatten)]
    store: StorePath,
    /// The table
    table: String,
    /// The earlier state [default: main, if --to or --branch names the later one]
    #[arg(long, value_name = "VERSION|TAG|TIME|BRANCH")]
    from: Option<String>,
    /// The later state [default: the newest]
    #[arg(long, value_name = "VERSION|TAG|TIME|BRANCH")]
    to: Option<String>,
    /// Only count the rows that were inserted, updated and deleted
    #[arg(long)]
    stat: bool,
    #[command(flatten)]
    output: OutputFlags,
}

impl Diff {
    pub fn run(self, open: &OpenFlags) -> Result {
        let output = self.output.resolve()?;
        let (from, to) = (self.from.as_deref().unwrap_or(MAIN), self.to.as_deref());
        if self.from.is_none() && to.or(open.branch()).is_none() {
            return Err(Failure::Usage("say what to compare, with --from, --to or --branch".into()));
        }
        let store = open.open(&self.store)?;
        let rows =
            find_table(&store, &self.table, to.into_iter().chain([from]))?.diff(from, to.map(At::from))?;
        if self.stat {
            let columns = [("inserted", NUMBER), ("updated", NUMBER), ("deleted", NUMBER)];
            output.report(&columns, [count(rows)])
        } else if output.prints_table() {
            print_marked(rows)
        } else {
            output.rows(rows.schema(), rows).map(drop)
        }
    }
}

/// The table may be at one of the `ends` only: it was dropped, or made on a branch.
fn find_table<'a>(
    store: &Store,
    name: &str,
    mut ends: impl Iterator<Item = &'a str>,
) -> bergy::Result<Table> {
    let at_end = |end: &str| {
        let on_branch = store.branch(end).and_then(|branch| branch.table(name));
        on_branch.or_else(|_| store.table_at(name, end)).ok()
    };
    store.table(name).or_else(|missing| ends.find_map(at_end).ok_or(missing))
}

fn change_types(batch: &RecordBatch) -> impl Iterator<Item = &str> {
    batch.column(batch.num_columns() - 1).as_string::<i32>().iter().flatten()
}

fn count(rows: Batches) -> Result<serde_json::Value> {
    let mut counts = [("insert", 0_u64), ("update_postimage", 0), ("delete", 0)];
    for batch in rows {
        let batch = batch?;
        for (kind, count) in &mut counts {
            *count += change_types(&batch).filter(|own| own == kind).count() as u64;
        }
    }
    Ok(json!({"inserted": counts[0].1, "updated": counts[1].1, "deleted": counts[2].1}))
}

/// Widths come from the rows, so a long diff is printed in pages.
const PAGE_LINES: usize = 1000;
const CELL_CHARS: usize = 200;

/// One row of the diff. An update is one line, on which a changed cell has both values.
struct Line {
    sign: char,
    cells: Vec<Cell>,
}

enum Cell {
    Same(String),
    Changed(String, String),
}

fn print_marked(rows: Batches) -> Result {
    let schema = rows.schema();
    let fields = &schema.fields()[..schema.fields().len() - 1];
    let header: Vec<_> = fields.iter().map(|field| escape(field.name())).collect();
    let mut page = Vec::new();
    let mut before = Vec::new();
    for batch in rows {
        let batch = batch?;
        for (row, kind) in change_types(&batch).enumerate() {
            let cells = fields
                .iter()
                .zip(batch.columns())
                .map(|(field, column)| bergy_import::cell_text(field, column, row));
            let cells = cells
                .collect::<io::Result<Vec<_>>>()
                .map_err(|error| Failure::writing("standard output", &error))?;
            if kind == "update_preimage" {
                before = cells;
                continue;
            }
            if page.len() == PAGE_LINES {
                print_page(&header, &std::mem::take(&mut page))?;
            }
            let sign = match kind {
                "insert" => '+',
                "delete" => '-',
                _ => '~',
            };
            let cell = |(at, new): (usize, &Option<String>)| match before
                .get(at)
                .filter(|old| sign == '~' && *old != new)
            {
                Some(old) => Cell::Changed(shown(old.as_deref()), shown(new.as_deref())),
                None => Cell::Same(shown(new.as_deref())),
            };
            page.push(Line { sign, cells: cells.iter().enumerate().map(cell).collect() });
        }
        if interrupt::pressed() {
            return Err(Failure::Interrupted);
        }
    }
    if page.is_empty() {
        say("no difference");
        return Ok(());
    }
    print_page(&header, &page)
}

fn shown(value: Option<&str>) -> String {
    let text = value.unwrap_or("NULL");
    text.char_indices().nth(CELL_CHARS).map_or_else(|| escape(text), |(cut, _)| escape(&text[..cut]) + "…")
}

fn print_page(header: &[String], lines: &[Line]) -> Result {
    let has_colors = io::stdout().is_terminal() && console::colors_enabled();
    let red = |text: &str| console::style(text).red().force_styling(has_colors).to_string();
    let green = |text: &str| console::style(text).green().force_styling(has_colors).to_string();
    let mut rows = vec![[&[" ".to_owned()], header].concat()];
    for Line { sign, cells } in lines {
        let paint = |text: &str| match sign {
            '+' => green(text),
            '-' => red(text),
            _ => text.to_owned(),
        };
        let cell = |cell: &Cell| match cell {
            Cell::Same(text) => paint(text),
            Cell::Changed(old, new) => format!("[{} → {}]", red(old), green(new)),
        };
        rows.push([paint(&sign.to_string())].into_iter().chain(cells.iter().map(cell)).collect());
    }
    let width =
        |column: usize| rows.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<_> = (0..=header.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| console::pad_str(cell, *width, console::Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    // The cells are escaped already. The usual way out would escape the colors too.
    let page: String = rows.iter().map(|row| line(row) + "\n").collect();
    io::stdout().write_all(page.as_bytes()).map_err(|error| Failure::writing("standard output", &error))
}
