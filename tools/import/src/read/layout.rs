//! Finds the table in a grid of cells: title rows, the header, and the rows below it.

use std::sync::Arc;

use super::row::{Class, Row};
use super::title::{may_be_a_table, table_start};
use crate::block::{Block, Kind, Span};
use crate::error::{counted, listed, quoted};
use crate::names;
use crate::settings::Settings;

/// How many rows are looked at.
pub(crate) const HEAD_ROWS: usize = 200;

/// How well the rows agree with a reading of them, the weightiest measure first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Score {
    /// The header names columns of the table, and nothing else.
    pub named: bool,
    /// The percentage of rows that fit under the header.
    fitting: usize,
    /// The percentage of cells that are not text.
    pub typed: usize,
    pub columns: usize,
}

pub(crate) struct Layout {
    pub names: Arc<[String]>,
    /// The columns with a blank name, which exist only if they hold a value.
    pub unnamed: Vec<bool>,
    pub header_line: Option<u64>,
    /// Rows that start before this line are not data.
    first_line: u64,
    dropped: Vec<u64>,
    /// A row may leave out the columns after this many.
    least_fields: usize,
    pub score: Score,
    /// What was assumed, for the user to check.
    pub warnings: Vec<String>,
    /// Why the user must say where the table starts.
    pub doubt: Option<String>,
}

impl Layout {
    /// `known` holds the columns of the table, if it exists. The rows of a sheet have no length of their
    /// own, so `sparse` pads them.
    pub(super) fn find(
        mut rows: Vec<Row>,
        sparse: bool,
        known: &[String],
        settings: &Settings,
    ) -> Option<Self> {
        let options = &settings.options;
        rows.retain(|row| !options.drop_line.contains(&row.line));
        if sparse {
            let width = rows.iter().map(Row::extent).max()?;
            for row in &mut rows {
                row.cells.resize(width, String::new());
                row.classes.resize(width, Class::Blank);
            }
        }
        let mut warnings = Vec::new();
        if let [header, below @ ..] = &mut rows[..]
            && !options.no_header
            && header.lacks_row_names(below)
        {
            header.cells.insert(0, String::new());
            header.classes.insert(0, Class::Blank);
            warnings.push("the header is one name short, so the first column is taken for row numbers, as R writes them".into());
        }
        let told = options.no_header || options.skip_rows.is_some();
        let (titles, table) = rows.split_at(if told { 0 } else { table_start(&rows, known) });
        let (first, below) = table.split_first()?;
        if let Some(title) = titles.first() {
            warnings.push(format!(
                "took line {} for the header and skipped {} above it as a title, {}. --skip-rows sets where the \
                 header is",
                first.line,
                counted(first.line - 1, "line"),
                quoted(title.cells.iter().find(|cell| !cell.is_empty()).map_or("", String::as_str))
            ));
        }
        let named = first.names_all(known);
        let doubt = titles.first().filter(|_| !named && may_be_a_table(titles, first, below)).map(|top| {
            let header = titles.iter().find(|row| row.filled() > 1).unwrap_or(top).line;
            format!(
                "line {header} and line {} both look like a header, so the rows between them may be data. Pass \
                 --skip-rows {} for the first or --skip-rows {} for the second. If these are two tables, save each \
                 by itself",
                first.line,
                header - 1,
                first.line - 1
            )
        });
        // pandas writes a blank name over its index, and numbers the columns that have no names.
        let numbered = first.cells.len() > 2
            && first.cells.iter().skip(1).zip(0u32..).all(|(cell, number)| *cell == number.to_string())
            && first.cells[0].is_empty();
        let years = first.lists_years() && !below.iter().any(Row::lists_years);
        let sure = told || named || numbered || years || first.typed() == 0;
        let header = !options.no_header && (sure || first.stands_out_from(below));
        if let Some(value) = below.first().and_then(|next| first.value_like(next)).filter(|_| header && !sure)
        {
            warnings.push(format!(
                "took line {} for the header, though {} looks like a value. If it is data, pass --no-header",
                first.line,
                quoted(value)
            ));
        }
        let mut cells = if header { first.cells.clone() } else { vec![String::new(); first.cells.len()] };
        let positional = !header && (first.extent()..=cells.len()).contains(&known.len());
        if positional {
            cells[..known.len()].clone_from_slice(known);
        }
        if !header && !options.no_header {
            warnings.push(format!(
                "line {} looks like data, so the columns are {}. If it is the header, pass --skip-rows {}",
                first.line,
                if positional { "taken in the table's order" } else { "named column1, column2 and so on" },
                first.line - 1
            ));
        }
        let mut least_fields = if sparse || options.pad_rows { 0 } else { first.extent() };
        if let Some(fields) = fewest_fields(below).filter(|_| header && all_end_early(below, least_fields)) {
            warnings.push(format!(
                "the rows are shorter than the header, so what they leave out of {} is null. --pad-rows says that \
                 this is meant",
                listed(&cells[fields..least_fields])
            ));
            least_fields = fields;
        }
        let fitting = 1 + below.iter().filter(|row| row.fits_under(first)).count();
        let typed: usize = table.iter().map(Row::typed).sum();
        let filled: usize = table.iter().map(Row::filled).sum();
        Some(Self {
            names: names::distinct(&cells).into(),
            unnamed: cells
                .iter()
                .enumerate()
                .map(|(at, cell)| cell.is_empty() && (header || sparse || at >= first.extent()))
                .collect(),
            header_line: header.then_some(first.line),
            first_line: first.line + u64::from(header),
            dropped: options.drop_line.clone(),
            least_fields,
            score: Score {
                named,
                fitting: fitting * 100 / rows.len(),
                typed: (typed * 100).div_ceil(filled.max(1)),
                columns: first.filled(),
            },
            warnings,
            doubt,
        })
    }

    pub fn describe(&self) -> String {
        self.header_line.map_or("no header".into(), |line| format!("header on line {line}"))
    }

    pub fn block(&self, rows: usize) -> Block {
        let columns = self.names.iter().map(|_| Vec::with_capacity(rows)).collect();
        Block {
            names: Arc::clone(&self.names),
            columns,
            origins: Vec::with_capacity(rows),
            ..Block::default()
        }
    }

    #[inline]
    pub fn leaves_out(&self, line: u64) -> bool {
        line < self.first_line || self.dropped.contains(&line)
    }

    /// Adds a row whose cells lie in `text`, or says why it does not fit.
    #[inline]
    pub fn push(&self, block: &mut Block, line: u64, text: &[u8], row: &[Span]) -> Result<(), String> {
        if self.leaves_out(line) {
            if self.dropped.contains(&line) {
                let first = row.iter().find(|span| span.kind != Kind::Null);
                block.dropped.push((line, quoted(first.map_or(&[][..], |span| span.of(text)))));
            }
            return Ok(());
        }
        if row.len() != block.columns.len() {
            self.check(line, text, row)?;
            block.columns.iter_mut().skip(row.len()).for_each(|column| column.push(Span::NULL));
        }
        for (column, &span) in block.columns.iter_mut().zip(row) {
            column.push(span);
        }
        block.origins.push(line);
        Ok(())
    }

    pub fn check(&self, line: u64, text: &[u8], row: &[Span]) -> Result<(), String> {
        let (width, above) =
            (self.names.len(), if self.header_line.is_some() { "header" } else { "first row" });
        let (fields, flags) =
            if width == 1 { ("field", "--delimiter, --decimal") } else { ("fields", "--delimiter") };
        let counts = format!("the {above} has {width} {fields} and this row has {}", row.len());
        // Where every line ends with a delimiter, a field too many pushes the last value past the last name.
        let room = width - usize::from(row.len() > width && self.unnamed.last() == Some(&true));
        if let Some(extra) =
            row.iter().skip(room).find(|span| span.kind != Kind::Null && span.start < span.end)
        {
            let row_names = match self.header_line {
                Some(header) if line == header + 1 && row.len() == width + 1 => format!(
                    ". If every row starts with a name of its own, put a delimiter before the header, or pass \
                     --skip-rows {header} --no-header"
                ),
                _ => String::new(),
            };
            return Err(format!(
                "{counts}, so {} has no column. Put values that hold the delimiter in quotes, or \
                 pass {flags}, --skip-rows or --drop-line {line}{row_names}",
                quoted(extra.of(text))
            ));
        }
        match row.last().filter(|_| row.len() < self.least_fields) {
            Some(last) => Err(format!(
                "{counts}: it ends at {}, before column {}. Complete the row, or pass --pad-rows if \
                 rows leave out their last empty fields, --skip-rows if the header is further down, or \
                 --drop-line {line}",
                quoted(last.of(text)),
                quoted(&self.names[row.len()])
            )),
            None => Ok(()),
        }
    }
}

fn fewest_fields(rows: &[Row]) -> Option<usize> {
    rows.iter().map(|row| row.cells.len()).min()
}

/// Whether the writer left out every row's last fields. Where some rows are whole, a short one may be cut off.
/// Rows of one field may have another delimiter, and a first row of text may be the real header.
fn all_end_early(rows: &[Row], width: usize) -> bool {
    rows.len() > 1 && rows[0].typed() > 0 && rows.iter().all(|row| (2..width).contains(&row.cells.len()))
}
