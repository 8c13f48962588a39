//! CSV and TSV, quoted wherever an import would otherwise read a field as something else.

use std::io;

use arrow_schema::Fields;

use super::{Cells, Output};
use crate::read::Remark;

pub(super) struct Delimited {
    delimiter: u8,
    for_spreadsheet: bool,
    scratch: Vec<u8>,
}

impl Delimited {
    pub fn new(output: Output) -> Self {
        Self {
            delimiter: if output == Output::Tsv { b'\t' } else { b',' },
            for_spreadsheet: output == Output::SpreadsheetCsv,
            scratch: Vec::new(),
        }
    }

    pub fn header(&self, fields: &Fields, out: &mut Vec<u8>) {
        for (index, field) in fields.iter().enumerate() {
            out.extend((index > 0).then_some(self.delimiter));
            // The header is what an import tells the format and the delimiter from.
            let name = field.name();
            let misleading =
                name.contains([',', ';', '|', '\t']) || name.starts_with(['[', '{', '<', '#', '\u{feff}']);
            self.field(name.as_bytes(), true, misleading, out);
        }
        out.push(b'\n');
    }

    pub fn record(&mut self, columns: &mut [Cells<'_>], row: usize, out: &mut Vec<u8>) -> io::Result<()> {
        // An import skips empty rows, so a row of nulls spells one out: as "" if a column has no empty
        // value of its own, since every reader takes that for null, and otherwise as \N.
        let spelled = columns.iter().all(|column| column.is_null(row)).then(|| {
            columns
                .iter()
                .position(|column| !column.may_be_empty())
                .map_or((0, b"\\N"), |index| (index, b"\"\""))
        });
        for (index, column) in columns.iter_mut().enumerate() {
            out.extend((index > 0).then_some(self.delimiter));
            if let Some((_, null)) = spelled.filter(|&(at, _)| at == index) {
                out.extend_from_slice(null);
            } else if !column.is_null(row) {
                self.scratch.clear();
                column.text(row, &mut self.scratch)?;
                self.field(&self.scratch, column.is_text(), false, out);
            }
        }
        out.push(b'\n');
        Ok(())
    }

    fn field(&self, text: &[u8], is_text: bool, must_quote: bool, out: &mut Vec<u8>) {
        let defuse = self.for_spreadsheet && is_text;
        let formula = defuse
            && (starts_formula(text.trim_ascii_start()) || matches!(text.first(), Some(b'\t' | b'\r')));
        // A spreadsheet set to another locale splits at semicolons, which could start a new cell.
        let special = |byte: &u8| {
            *byte == self.delimiter || b"\"\n\r".contains(byte) || (defuse && b";\t".contains(byte))
        };
        let quote = must_quote
            || matches!(text, b"" | b"\\N" | b"\x1A")
            || text.trim_ascii().len() != text.len()
            || text.iter().any(special)
            || (is_text && Remark::resembled_by(text).is_some());
        out.extend(quote.then_some(b'"'));
        out.extend(formula.then_some(b'\''));
        if quote {
            for part in text.split_inclusive(|&byte| byte == b'"') {
                out.extend_from_slice(part);
                out.extend(part.ends_with(b"\"").then_some(b'"'));
            }
            out.push(b'"');
        } else {
            out.extend_from_slice(text);
        }
    }
}

fn starts_formula(text: &[u8]) -> bool {
    matches!(text.first(), Some(b'=' | b'+' | b'-' | b'@'))
}
