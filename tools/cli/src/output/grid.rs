//! Rows as an aligned table.

use std::io::{self, Write};

use bergy::arrow_array::RecordBatch;
use bergy::arrow_schema::SchemaRef;
use comfy_table::{CellAlignment, ContentLineStyle, LineStyle, Table, TableStyle};

use crate::terminal::escape;

/// Widths come from the rows, so a long result is printed in pages, each under its own header.
const PAGE_ROWS: usize = 1000;

/// Every line of a page is padded to its widest cell, so one huge value must not set the width.
const CELL_CHARS: usize = 1000;

const STYLE: TableStyle = TableStyle::new()
    .header_lines(ContentLineStyle::none().junction('│'))
    .header_separator(LineStyle::none().fill('─').junction('┼'))
    .content_lines(ContentLineStyle::none().junction('│'));

pub struct Grid<W> {
    out: W,
    schema: SchemaRef,
    null: &'static str,
    page: Vec<Vec<String>>,
}

impl<W: Write> Grid<W> {
    pub fn new(out: W, schema: SchemaRef, null: &'static str) -> Self {
        Self { out, schema, null, page: Vec::new() }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        for row in 0..batch.num_rows() {
            if self.page.len() == PAGE_ROWS {
                self.print_page()?;
                writeln!(self.out)?;
            }
            let cells = self.schema.fields().iter().zip(batch.columns()).map(|(field, column)| {
                Ok(cell(bergy_import::cell_text(field, column, row)?.as_deref().unwrap_or(self.null)))
            });
            self.page.push(cells.collect::<io::Result<_>>()?);
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.print_page()
    }

    fn print_page(&mut self) -> io::Result<()> {
        let fields = self.schema.fields();
        let mut table = Table::new();
        table.load_style(STYLE).set_header(fields.iter().map(|field| cell(field.name())));
        table.add_rows(self.page.drain(..));
        for (column, field) in table.column_iter_mut().zip(fields) {
            if field.data_type().is_numeric() {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        table.lines().try_for_each(|line| writeln!(self.out, "{}", line.trim_end()))
    }
}

fn cell(text: &str) -> String {
    match text.char_indices().nth(CELL_CHARS) {
        Some((cut, _)) => escape(&text[..cut]) + "…",
        None => escape(text),
    }
}
