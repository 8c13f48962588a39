//! Rows of untyped cells: what every textual format is parsed into, column by column.

use std::sync::Arc;

/// How the source wrote a cell, which decides what it may become.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Null,
    /// An unquoted CSV field or a spreadsheet's text. Spaces around it are padding.
    Bare,
    /// A quoted CSV field.
    Quoted,
    /// A string of a format that has other ways to write numbers.
    String,
    /// A value that its format had typed, in ISO form and with a decimal point.
    Literal,
    /// A JSON array or object.
    Nested,
}

/// A cell's place in its block's text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
    pub kind: Kind,
}

impl Span {
    pub const NULL: Self = Self { start: 0, end: 0, kind: Kind::Null };

    /// Readers keep blocks far below 4 GiB.
    #[inline]
    pub fn new(start: usize, end: usize, kind: Kind) -> Self {
        Self { start: start as u32, end: end as u32, kind }
    }

    /// Appends a cell to `text`.
    pub fn push(text: &mut Vec<u8>, cell: &[u8], kind: Kind) -> Self {
        text.extend_from_slice(cell);
        Self::new(text.len() - cell.len(), text.len(), kind)
    }

    #[inline]
    pub fn of(self, text: &[u8]) -> &[u8] {
        text.get(self.start as usize..self.end as usize).unwrap_or_default()
    }
}

#[derive(Default)]
pub(crate) struct Block {
    pub text: Vec<u8>,
    pub names: Arc<[String]>,
    pub columns: Vec<Vec<Span>>,
    /// Where each row came from: its line or, for the inside of nested values, the row that holds it.
    pub origins: Vec<u64>,
    pub remarks: Skipped,
    /// The line and the first value of each row that was left out on request.
    pub dropped: Vec<(u64, String)>,
}

/// Lines that were left out.
#[derive(Clone, Copy, Default)]
pub(crate) struct Skipped {
    pub first: u64,
    pub count: u64,
}

impl Skipped {
    pub fn add(&mut self, first: u64, count: u64) {
        if self.count == 0 {
            self.first = first;
        }
        self.count += count;
    }
}

impl Block {
    pub fn rows(&self) -> usize {
        self.origins.len()
    }

    pub fn column(&self, index: usize) -> Column<'_> {
        Column { text: &self.text, spans: &self.columns[index] }
    }

    /// Turns the cells that hold one of `spellings` into nulls.
    pub fn nullify(&mut self, spellings: &[String]) {
        for spelling in spellings {
            for span in self.columns.iter_mut().flatten() {
                if span.of(&self.text).trim_ascii() == spelling.as_bytes().trim_ascii() {
                    *span = Span::NULL;
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Column<'a> {
    pub text: &'a [u8],
    pub spans: &'a [Span],
}

impl<'a> Column<'a> {
    #[inline]
    pub fn cells(self) -> impl ExactSizeIterator<Item = (&'a [u8], Kind)> {
        self.spans.iter().map(move |span| (span.of(self.text), span.kind))
    }
}

/// A cell that cannot be read.
#[derive(Debug)]
pub(crate) struct Fault {
    pub row: usize,
    /// The way from the column down to the nested value, such as `.tags[]`.
    pub path: String,
    pub problem: String,
}

impl Fault {
    pub fn new(row: usize, problem: impl Into<String>) -> Self {
        Self { row, path: String::new(), problem: problem.into() }
    }

    /// The same fault, as the column that holds the values of `inner` sees it.
    pub fn outside(self, inner: &Block, step: &str) -> Self {
        let row = inner.origins.get(self.row).map_or(0, |&row| row as usize);
        Self { row, path: format!("{step}{}", self.path), problem: self.problem }
    }
}
