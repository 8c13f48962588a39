//! An xlsx workbook of one sheet, whose rows wait in a temporary file.

use std::io::{self, Seek, Write};

use arrow_schema::{DataType, Fields};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use rust_xlsxwriter::{Format, XlsxError};

use super::Cells;
use crate::error::{printable, quoted};

/// The format's own limits. The header takes one row more.
const MOST_ROWS: u32 = 1_048_575;
const MOST_COLUMNS: usize = 16_384;
/// The digits of a number that a spreadsheet keeps.
const MOST_DIGITS: usize = 15;
const MILLISECONDS_A_DAY: f64 = 86_400_000.0;

pub(super) struct Workbook {
    workbook: rust_xlsxwriter::Workbook,
    names: Vec<String>,
    formats: Vec<Format>,
    rows: u32,
}

impl Workbook {
    pub fn new(fields: &Fields) -> io::Result<Self> {
        if fields.len() > MOST_COLUMNS {
            return Err(too_large("a sheet holds 16,384 columns. Choose fewer"));
        }
        let mut workbook = rust_xlsxwriter::Workbook::new();
        let sheet = workbook.add_worksheet_with_constant_memory().map_err(io::Error::other)?;
        sheet.set_freeze_panes(1, 0).map_err(io::Error::other)?;
        let bold = Format::new().set_bold();
        let mut formats = Vec::new();
        for (field, column) in fields.iter().zip(0..) {
            let pattern = match field.data_type() {
                DataType::Date32 => "yyyy-mm-dd",
                DataType::Timestamp(..) => "yyyy-mm-dd hh:mm:ss",
                DataType::Time32(_) | DataType::Time64(_) => "hh:mm:ss",
                // The general format would show twelve digits with an exponent.
                whole if whole.is_integer() => "0",
                _ => "General",
            };
            formats.push(Format::new().set_num_format(pattern));
            // A date in a column that is too narrow shows as ####.
            let width = field.name().chars().count().max(pattern.len()).clamp(10, 60) + 2;
            sheet.set_column_width(column, width as f64).map_err(io::Error::other)?;
            sheet.write_string_with_format(0, column, field.name(), &bold).map_err(io::Error::other)?;
        }
        let names = fields.iter().map(|field| field.name().clone()).collect();
        Ok(Self { workbook, names, formats, rows: 0 })
    }

    pub fn write(&mut self, columns: &mut [Cells<'_>], rows: usize) -> io::Result<()> {
        if rows > (MOST_ROWS - self.rows) as usize {
            return Err(too_large("a sheet holds 1,048,575 rows. Choose fewer"));
        }
        let sheet = self.workbook.worksheet_from_index(0).map_err(io::Error::other)?;
        let mut bytes = Vec::new();
        for row in 0..rows {
            self.rows += 1;
            for (cells, column) in columns.iter_mut().zip(0u16..).filter(|(cells, _)| !cells.is_null(row)) {
                bytes.clear();
                cells.text(row, &mut bytes)?;
                let text = String::from_utf8_lossy(&bytes);
                let format = &self.formats[usize::from(column)];
                let written = match number(cells.data_type, &text) {
                    Some(number) => sheet.write_number_with_format(self.rows, column, number, format),
                    None if *cells.data_type == DataType::Boolean => {
                        sheet.write_boolean(self.rows, column, text == "true")
                    }
                    None => sheet.write_string(self.rows, column, text),
                };
                written.map_err(|error| match error {
                    XlsxError::MaxStringLengthExceeded => too_large(&format!(
                        "row {}, column {}: a cell holds 32,767 characters. Leave the column out",
                        self.rows,
                        quoted(&self.names[usize::from(column)])
                    )),
                    other => io::Error::other(other),
                })?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, out: &mut impl Write) -> io::Result<()> {
        let mut packed = tempfile::tempfile()?;
        self.workbook.save_to_writer(&mut packed).map_err(io::Error::other)?;
        packed.rewind()?;
        io::copy(&mut packed, out).map(drop)
    }
}

fn too_large(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, printable(&format!("{problem}, or write CSV or Parquet")))
}

/// The number that a cell holds for the value whose text this is, if one holds it exactly.
fn number(data_type: &DataType, text: &str) -> Option<f64> {
    match data_type {
        DataType::Date32 => day_number(text.parse().ok()?),
        DataType::Time32(_) | DataType::Time64(_) => day_fraction(text.parse().ok()?),
        DataType::Timestamp(..) => {
            let moment: NaiveDateTime = text.trim_end_matches('Z').parse().ok()?;
            Some(day_number(moment.date())? + day_fraction(moment.time())?)
        }
        float if float.is_floating() => text.parse().ok().filter(|value: &f64| value.is_finite()),
        exact if exact.is_numeric() => {
            let significant = if text.contains('.') { text.trim_end_matches('0') } else { text };
            let digits = significant.trim_start_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit);
            text.parse().ok().filter(|_| digits.count() <= MOST_DIGITS)
        }
        _ => None,
    }
}

/// Spreadsheets agree on the days from 1900-03-01 to 9999-12-31.
fn day_number(date: NaiveDate) -> Option<f64> {
    let days = (date - NaiveDate::from_ymd_opt(1899, 12, 30)?).num_days();
    (61..=2_958_465).contains(&days).then_some(days as f64)
}

/// A spreadsheet keeps milliseconds.
fn day_fraction(time: NaiveTime) -> Option<f64> {
    let milliseconds = time.num_seconds_from_midnight() * 1000 + time.nanosecond() / 1_000_000;
    time.nanosecond().is_multiple_of(1_000_000).then(|| f64::from(milliseconds) / MILLISECONDS_A_DAY)
}
