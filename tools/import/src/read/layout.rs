//! Finds the table in a grid of cells: title rows, the header, and the rows below it.

use std::sync::Arc;

use super::remark::Remark;
use crate::block::{Block, Kind, Span};
use crate::error::quoted;
use crate::names;
use crate::options::Settings;
use crate::value::moment::{self, Moment};
use crate::value::number::Needs;
use crate::value::{self, Mark};

/// How many rows are looked at.
pub(crate) const HEAD_ROWS: usize = 200;
const MOST_TITLE_ROWS: usize = 50;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Blank,
    Missing,
    Text,
    Number,
    /// A date, a time or a boolean.
    Other,
}

/// One of the first rows that have any content.
pub(crate) struct Row {
    pub line: u64,
    cells: Vec<String>,
    classes: Vec<Class>,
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
    fn lacks_row_names(&self, below: &[Self]) -> bool {
        let number = |row: &Self| {
            let longer = row.quoted > 0 && row.cells.len() == self.cells.len() + 1;
            row.cells.first()?.parse::<u64>().ok().filter(|_| longer)
        };
        let numbers: Option<std::collections::HashSet<u64>> = below.iter().map(number).collect();
        self.is_all_quoted()
            && numbers.is_some_and(|numbers| numbers.len() == below.len().max(2))
            && below.iter().any(|row| row.extent() == row.cells.len())
    }

    fn filled(&self) -> usize {
        self.classes.iter().filter(|&&class| class != Class::Blank).count()
    }

    /// The number of fields up to the last one that is not blank.
    fn extent(&self) -> usize {
        self.classes.iter().rposition(|&class| class != Class::Blank).map_or(0, |last| last + 1)
    }

    fn typed(&self) -> usize {
        self.classes.iter().filter(|class| matches!(class, Class::Number | Class::Other)).count()
    }

    fn fits_under(&self, header: &Self) -> bool {
        self.extent() <= header.cells.len() && self.cells.len() >= header.extent()
    }

    /// Whether its only typed cells are a run of years, as above the columns of a statistics table.
    fn lists_years(&self) -> bool {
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

    fn names_all(&self, known: &[String]) -> bool {
        let cells: Vec<&String> = self.cells.iter().filter(|cell| !cell.is_empty()).collect();
        !cells.is_empty() && !names::pair(&cells, known).contains(&None)
    }

    /// Whether one of its cells comes again in its column, as values do and names do not.
    fn recurs_in(&self, below: &[Self]) -> bool {
        let mut others = below.iter().filter(|row| row.cells != self.cells);
        others.any(|row| row.cells.iter().zip(&self.cells).any(|(cell, own)| cell == own && !own.is_empty()))
    }

    /// Its first number or date that has its like in the next row.
    fn value_like(&self, next: &Self) -> Option<&String> {
        let alike =
            |(own, other): (&Class, &Class)| own == other && matches!(own, Class::Number | Class::Other);
        self.cells.get(self.classes.iter().zip(&next.classes).position(alike)?)
    }

    /// Whether some column holds values of one type in `below`, and something else in this row.
    fn stands_out_from(&self, below: &[Self]) -> bool {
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

/// The index of the first row of the table proper. Rows above it must be plainly narrower, since a
/// header over rows with too many fields is an error and no title.
fn table_start(rows: &[Row], known: &[String]) -> usize {
    let (mut start, mut widest, mut most_fields) = (0, 0, 0);
    for (index, row) in rows.iter().enumerate().take(MOST_TITLE_ROWS) {
        let (filled, below) = (row.filled(), &rows[index + 1..]);
        if filled > widest && row.names_all(known) && (index == 0 || filled > 1) {
            return index;
        }
        let fitting = below.iter().filter(|it| it.fits_under(row)).count();
        if index > 0
            && filled > widest
            && (row.typed() == 0 || row.lists_years())
            && fitting * 2 > below.len()
        {
            let gap = row.line > rows[index - 1].line + 1;
            let (much_wider, more_fields) = (filled >= widest * 2, row.cells.len() > most_fields);
            let signs = [gap, row.stands_out_from(below), much_wider || more_fields];
            // Right above longer rows, one word or several names are sooner a header than a title.
            let above = &rows[0];
            let named =
                if above.cells.len() == 1 { !above.cells[0].contains(' ') } else { above.filled() > 1 };
            let under_header = index == 1 && more_fields && named && above.typed() == 0;
            let wide_text = much_wider && filled >= 3 && !under_header && !row.recurs_in(below);
            if signs.iter().filter(|&&sign| sign).count() >= 2 || wide_text {
                start = index;
            }
        }
        let first = row.cells.first().map_or("", String::as_str);
        let comment =
            first.starts_with('#') && rows.last().is_some_and(|last| last.cells.len() != row.cells.len());
        widest = widest.max(if comment || first.ends_with(':') { 1 } else { filled });
        most_fields = most_fields.max(row.cells.len());
    }
    start
}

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
    /// A row may leave out only unnamed columns.
    least_fields: usize,
    pub score: Score,
    /// What was assumed, for the user to check.
    pub warnings: Vec<String>,
}

impl Layout {
    /// `known` holds the columns of the table, if it exists. The rows of a sheet have no length of their
    /// own, so `sparse` pads them.
    pub fn find(mut rows: Vec<Row>, sparse: bool, known: &[String], settings: &Settings) -> Option<Self> {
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
                "took line {} for the header and skipped the title above it, {}. --skip-rows sets where the \
                 header is",
                first.line,
                quoted(title.cells.iter().find(|cell| !cell.is_empty()).map_or("", String::as_str))
            ));
        }
        let named = first.names_all(known);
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
            least_fields: if sparse { 0 } else { first.extent() },
            score: Score {
                named,
                fitting: fitting * 100 / rows.len(),
                typed: (typed * 100).div_ceil(filled.max(1)),
                columns: first.filled(),
            },
            warnings,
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
                "{counts}: it ends at {}, before column {}. Complete the row, or pass --drop-line {line}",
                quoted(last.of(text)),
                quoted(&self.names[row.len()])
            )),
            None => Ok(()),
        }
    }
}
