//! Tells a title, or an export's details, from the table below it.

use super::row::{Class, Row};

const MOST_TITLE_ROWS: usize = 50;

/// The index of the first row of the table proper. Rows above it must be plainly narrower, since a
/// header over rows with too many fields is an error and no title.
pub(super) fn table_start(rows: &[Row], known: &[String]) -> usize {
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

/// Whether the `skipped` rows could as well be a header and its data, so that skipping them may lose rows.
pub(super) fn may_be_a_table(skipped: &[Row], header: &Row, below: &[Row]) -> bool {
    let is_label = |row: &Row| row.cells.first().is_some_and(|it| it.ends_with(':') || it.starts_with('#'));
    let rows: Vec<Row> = skipped.iter().filter(|row| row.filled() > 1 && !is_label(row)).cloned().collect();
    let [first, data @ ..] = &rows[..] else { return false };
    let Some(last) = data.last() else { return false };
    let follows_directly = header.line == last.line + 1;
    if follows_directly && !header.stands_out_from(below) {
        return true;
    }
    // An export's details are pairs of a name and a value, each pair of its own kind.
    let starts_with_value = |row: &Row| matches!(row.classes[0], Class::Number | Class::Other);
    let is_wide = data.len() > 1 && rows.iter().all(|row| row.filled() > 2);
    let is_regular = data.len() > 2 && (first.stands_out_from(data) || last.recurs_in(data));
    first.typed() == 0 && (data.iter().all(starts_with_value) || is_wide || is_regular)
}
