//! One of the first rows of a grid, and what its cells show: names, or values like those of other rows.

use super::remark::Remark;
use crate::block::{Kind, Span};
use crate::names;
use crate::value::moment::{self, Moment};
use crate::value::number::Needs;
use crate::value::{self, Mark};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Blank,
    Missing,
    Text,
    Number,
    /// A date, a time or a boolean.
    Other,
}

/// One of the first rows that have any content.
#[derive(Clone)]
pub(super) struct Row {
    pub line: u64,
    pub cells: Vec<String>,
    pub classes: Vec<Class>,
    /// How many of its first cells are in quotes.
    quoted: usize,
    remark: Option<Remark>,
}

impl Row {
    pub fn new(line: u64, text: &[u8], spans: &[Span]) -> Self {
        let cell =
            |span: &Span| String::from_utf8_lossy(span.of(text)).trim_start_matches('\u{feff}').trim().into();
        let cells: Vec<String> = spans.iter().map(cell).collect();
        let classes = cells.iter().map(|cell| classify(cell.as_bytes())).collect();
        let quoted = spans.iter().take_while(|span| span.kind == Kind::Quoted).count();
        Self { line, classes, cells, quoted, remark: Remark::of(text, spans) }
    }

    pub fn is_all_quoted(&self) -> bool {
        self.quoted == self.cells.len()
    }

    /// Drops a remark above the table, and tells whether there was a comment. One such as
    /// `# x,y` stays if it may name the columns.
    pub fn drop_opening_remarks(rows: &mut Vec<Self>, known: &[String], no_header: bool) -> bool {
        let [first, next, below @ ..] = &rows[..] else { return false };
        let other_width = !first.is_as_wide_as(next);
        let comment = first.remark == Some(Remark::Comment)
            && !first.names_all(known)
            && (other_width || no_header || (next.typed() == 0 && next.stands_out_from(below)));
        if comment
            || (first.remark == Some(Remark::Rule) && other_width)
            || first.remark == Some(Remark::Frame)
        {
            rows.remove(0);
        }
        comment
    }

    /// Drops the remarks below the first row. Unless the file opens with a comment, one as wide as a row stays:
    /// under a title, `#,name,price` is the header.
    pub fn drop_later_remarks(rows: &mut Vec<Self>, commented: bool) {
        let stays = |row: &Self| match row.remark {
            None => true,
            Some(Remark::Comment) if !commented => {
                rows.iter().rfind(|other| other.remark.is_none()).is_some_and(|last| row.is_as_wide_as(last))
            }
            Some(_) => false,
        };
        let mut kept =
            std::iter::once(true).chain(rows.iter().skip(1).map(stays)).collect::<Vec<_>>().into_iter();
        rows.retain(|_| kept.next() == Some(true));
    }

    /// Some programs end each row with a delimiter, but not the header.
    fn is_as_wide_as(&self, row: &Self) -> bool {
        self.cells.len() == row.cells.len() || (self.extent() > 1 && row.fits_under(self))
    }

    /// Whether each of `below` starts with a number in quotes that this header has no name for, as R writes.
    pub fn lacks_row_names(&self, below: &[Self]) -> bool {
        let number = |row: &Self| {
            let longer = row.quoted > 0 && row.cells.len() == self.cells.len() + 1;
            row.cells.first()?.parse::<u64>().ok().filter(|_| longer)
        };
        let numbers: Option<std::collections::HashSet<u64>> = below.iter().map(number).collect();
        self.is_all_quoted()
            && numbers.is_some_and(|numbers| numbers.len() == below.len().max(2))
            && below.iter().any(|row| row.extent() == row.cells.len())
    }

    pub fn filled(&self) -> usize {
        self.classes.iter().filter(|&&class| class != Class::Blank).count()
    }

    /// The number of fields up to the last one that is not blank.
    pub fn extent(&self) -> usize {
        self.classes.iter().rposition(|&class| class != Class::Blank).map_or(0, |last| last + 1)
    }

    pub fn typed(&self) -> usize {
        self.classes.iter().filter(|class| matches!(class, Class::Number | Class::Other)).count()
    }

    pub fn fits_under(&self, header: &Self) -> bool {
        self.extent() <= header.cells.len() && self.cells.len() >= header.extent()
    }

    /// Whether its only typed cells are a run of years, as above the columns of a statistics table.
    pub fn lists_years(&self) -> bool {
        let years: Vec<i32> = self
            .cells
            .iter()
            .filter_map(|cell| cell.parse().ok())
            .filter(|year| (1800..2200).contains(year))
            .collect();
        years.len() >= 2
            && years.len() == self.typed()
            && years.windows(2).all(|two| two[0].abs_diff(two[1]) == 1)
    }

    pub fn names_all(&self, known: &[String]) -> bool {
        let cells: Vec<&String> = self.cells.iter().filter(|cell| !cell.is_empty()).collect();
        !cells.is_empty() && !names::pair(&cells, known).contains(&None)
    }

    /// Whether one of its cells comes again in its column, as values do and names do not.
    pub fn recurs_in(&self, below: &[Self]) -> bool {
        let mut others = below.iter().filter(|row| row.cells != self.cells);
        others.any(|row| row.cells.iter().zip(&self.cells).any(|(cell, own)| cell == own && !own.is_empty()))
    }

    /// Its first number or date that has its like in the next row.
    pub fn value_like(&self, next: &Self) -> Option<&String> {
        let alike =
            |(own, other): (&Class, &Class)| own == other && matches!(own, Class::Number | Class::Other);
        self.cells.get(self.classes.iter().zip(&next.classes).position(alike)?)
    }

    /// Whether some column holds values of one type in `below`, and something else in this row.
    pub fn stands_out_from(&self, below: &[Self]) -> bool {
        let is_value = |class: &Class| !matches!(class, Class::Blank | Class::Missing);
        self.classes.iter().enumerate().filter(|(_, own)| is_value(own)).any(|(column, &own)| {
            let mut values = below.iter().filter_map(|row| row.classes.get(column).copied()).filter(is_value);
            values
                .next()
                .is_some_and(|first| first != Class::Text && first != own && values.all(|it| it == first))
        })
    }
}

fn classify(text: &[u8]) -> Class {
    if text.is_empty() {
        Class::Blank
    } else if value::is_missing(text) {
        Class::Missing
    } else if let Some(needs) = Needs::of(text, Mark::Point).or_else(|| Needs::of(text, Mark::Comma)) {
        if needs.has(Needs::FINITE) { Class::Number } else { Class::Missing }
    } else if value::boolean(text).is_some()
        || Moment::parse(text, None).is_some()
        || moment::clock(text).is_some()
    {
        Class::Other
    } else {
        Class::Text
    }
}
