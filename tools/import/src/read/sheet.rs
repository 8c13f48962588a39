//! A sheet of an xlsx workbook, read cell by cell.

use std::io::{BufReader, Read, Seek, Write};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};

use super::file::InputFile;
use super::layout::{HEAD_ROWS, Layout};
use super::row::Row;
use super::{Emit, Piece};
use crate::block::{Kind, Span};
use crate::error::{Error, Result, listed, quoted};
use crate::progress::Meter;
use crate::settings::Settings;

/// The format's own limit.
const MOST_COLUMNS: usize = 16_384;

pub(crate) struct Sheet {
    pub name: String,
    pub layout: Layout,
}

impl Sheet {
    /// The sheet that was asked for, or else the first visible one that holds a table. None if all are empty.
    pub fn detect(file: &InputFile, known: &[String], settings: &Settings) -> Result<Option<Self>> {
        let mut workbook =
            Xlsx::new(BufReader::new(file.open()?)).map_err(|it| Error::damaged(&file.name, it))?;
        let sheets = workbook.sheets_metadata().to_vec();
        let names: Vec<&String> = match &settings.options.sheet {
            Some(wanted) => {
                let all: Vec<&String> = sheets.iter().map(|sheet| &sheet.name).collect();
                let by_number = || wanted.parse::<usize>().ok()?.checked_sub(1);
                let index = crate::names::pair(&[wanted], &all)[0].or_else(by_number);
                vec![*index.and_then(|index| all.get(index)).ok_or_else(|| {
                    Error::input(format!(
                        "{} has no sheet {}. It has {}",
                        file.name,
                        quoted(wanted),
                        listed(&all)
                    ))
                })?]
            }
            None => sheets
                .iter()
                .filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible)
                .map(|sheet| &sheet.name)
                .collect(),
        };
        let mut filled = Vec::new();
        for name in names {
            let mut rows = Vec::new();
            each_row(&mut workbook, &file.name, name, settings, &|_, _| Ok(()), |line, text, spans| {
                rows.push(Row::new(line, text, spans));
                text.clear();
                Ok(rows.len() < HEAD_ROWS)
            })?;
            filled.extend(
                Layout::find(rows, true, known, settings).map(|layout| Self { name: name.clone(), layout }),
            );
        }
        // A cover sheet has a column of notes, and seldom a number.
        let rank = |sheet: &Self| {
            (sheet.layout.score.named, sheet.layout.score.columns > 1, sheet.layout.score.typed > 0)
        };
        let Some(best) = (0..filled.len()).rev().max_by_key(|&index| rank(&filled[index])) else {
            return Ok(None);
        };
        let mut chosen = filled.remove(best);
        if !filled.is_empty() {
            let (name, others) = (quoted(&chosen.name), listed(filled.iter().map(|sheet| &sheet.name)));
            chosen
                .layout
                .warnings
                .push(format!("read sheet {name}, and not {others}. --sheet picks another"));
        }
        Ok(Some(chosen))
    }

    pub fn read(&self, file: &InputFile, settings: &Settings, meter: &Meter, emit: Emit<'_>) -> Result<()> {
        let source = BufReader::new(meter.watch(file.open()?));
        let mut workbook = Xlsx::new(source).map_err(|error| Error::damaged(&file.name, error))?;
        let mut block = self.layout.block(0);
        let unsaved = |line: u64, column: usize| -> Result<()> {
            if self.layout.leaves_out(line) && self.layout.header_line != Some(line) {
                return Ok(());
            }
            let column = self.layout.names.get(column).map_or_else(|| (column + 1).to_string(), quoted);
            Err(Error::input(format!(
                "{}, row {line}, column {column}: the formula has no saved value. Open the workbook in a \
                 spreadsheet and save it again",
                file.name
            )))
        };
        let rest =
            each_row(&mut workbook, &file.name, &self.name, settings, &unsaved, |line, text, spans| {
                let pushed = self.layout.push(&mut block, line, text, spans);
                pushed.map_err(|problem| Error::input(format!("{}, row {line}: {problem}", file.name)))?;
                if text.len() + block.rows() * block.columns.len() >= settings.chunk {
                    let mut full = std::mem::replace(&mut block, self.layout.block(0));
                    full.text = std::mem::take(text);
                    emit(Box::new(move || Ok(Piece::Cells(full))))?;
                }
                Ok(true)
            })?;
        block.text = rest;
        emit(Box::new(move || Ok(Piece::Cells(block))))
    }
}

/// Calls `visit` with each row that has content, while it returns true. The cells pile up in one text,
/// which it may take or clear, and whose rest is returned. `unsaved` gets the row and the column of each
/// formula that has no value, as programs that do not calculate write them.
fn each_row<R: Read + Seek>(
    workbook: &mut Xlsx<R>,
    file: &str,
    sheet: &str,
    settings: &Settings,
    unsaved: &dyn Fn(u64, usize) -> Result<()>,
    mut visit: impl FnMut(u64, &mut Vec<u8>, &[Span]) -> Result<bool>,
) -> Result<Vec<u8>> {
    let damaged = |error| Error::damaged(file, error);
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let (mut text, mut spans, mut line) = (Vec::new(), Vec::new(), 0);
    loop {
        let cell = cells.next_cell_with_formula_metadata().map_err(damaged)?;
        let position = cell.as_ref().map(|cell| cell.pos);
        if position.is_none_or(|(row, _)| u64::from(row) + 1 != line) && !spans.is_empty() {
            if !visit(line, &mut text, &spans)? {
                return Ok(text);
            }
            spans.clear();
        }
        let (Some(cell), Some((row, column))) = (cell, position) else { return Ok(text) };
        let column = column as usize;
        if column >= MOST_COLUMNS {
            return Err(Error::damaged(file, "a cell lies outside its sheet"));
        }
        line = u64::from(row) + 1;
        if line > settings.options.skip_rows.unwrap_or(0) as u64 {
            if cell.formula.is_some() && matches!(cell.value, DataRef::Empty) {
                unsaved(line, column)?;
            }
            let start = text.len();
            let kind = write_cell(&mut text, &cell.value).map_err(|error| Error::io(file, error))?;
            if !text[start..].trim_ascii().is_empty() {
                spans.resize(spans.len().max(column + 1), Span::NULL);
                spans[column] = Span::new(start, text.len(), kind);
            }
        }
    }
}

fn write_cell(out: &mut Vec<u8>, value: &DataRef<'_>) -> std::io::Result<Kind> {
    match value {
        DataRef::Empty => {}
        DataRef::String(text) => return out.write_all(text.as_bytes()).map(|()| Kind::Bare),
        DataRef::SharedString(text) => return out.write_all(text.as_bytes()).map(|()| Kind::Bare),
        DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => out.write_all(text.as_bytes())?,
        DataRef::Error(error) => write!(out, "{error}")?,
        DataRef::Bool(flag) => write!(out, "{flag}")?,
        DataRef::Int(number) => write!(out, "{number}")?,
        DataRef::Float(number) if number.abs() < 1e18 => write!(out, "{number}")?,
        DataRef::Float(number) => write!(out, "{number:e}")?,
        DataRef::DateTime(moment) => write_moment(out, moment)?,
    }
    Ok(Kind::Literal)
}

fn write_moment(out: &mut Vec<u8>, moment: &ExcelDateTime) -> std::io::Result<()> {
    let serial = moment.as_f64();
    if moment.is_duration() || (0.0..1.0).contains(&serial) {
        let millis = (serial.abs() * 86_400_000.0).round() as u64;
        let (sign, seconds) = (if serial < 0.0 { "-" } else { "" }, millis / 1000);
        write!(out, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
        return if millis.is_multiple_of(1000) { Ok(()) } else { write!(out, ".{:03}", millis % 1000) };
    }
    // The last day that a spreadsheet shows is 9999-12-31.
    match (serial.abs() < 3e6).then(|| moment.as_datetime()).flatten() {
        Some(at) if serial.fract() == 0.0 => write!(out, "{}", at.date()),
        Some(at) => write!(out, "{at}"),
        None => write!(out, "{serial}"),
    }
}
