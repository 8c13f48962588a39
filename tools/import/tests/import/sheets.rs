//! xlsx workbooks.

use bergy_import::Options;

use crate::desk::{Desk, mentions, options, zip};

/// A workbook of (name, rows). Cells are separated by `|`, and start with `n:` for a number, `d:` for a
/// number shown as a date, `b:` for a boolean, `e:` for an error, and `f:` or `t:` for a formula
/// with that number or text as its saved value.
fn workbook(from_1904: bool, sheets: &[(&str, &[&str])]) -> Vec<u8> {
    let office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let (mut entries, mut links, mut members) = (String::new(), String::new(), Vec::new());
    for (id, (name, rows)) in (1..).zip(sheets) {
        entries += &format!(r#"<sheet name="{name}" sheetId="{id}" r:id="r{id}"/>"#);
        links +=
            &format!(r#"<Relationship Id="r{id}" Type="{office}/worksheet" Target="worksheets/s{id}.xml"/>"#);
        let mut data = String::new();
        for (row, cells) in (1..).zip(*rows) {
            data += &format!(r#"<row r="{row}">"#);
            for (column, cell) in ('A'..).zip(cells.split('|')).filter(|(_, cell)| !cell.is_empty()) {
                let body = match cell.split_once(':') {
                    Some(("n", number)) => format!("><v>{number}</v>"),
                    Some(("d", serial)) => format!(r#" s="1"><v>{serial}</v>"#),
                    Some(("f", saved)) => format!("><f>A2</f><v>{saved}</v>"),
                    Some(("t", saved)) => format!(r#" t="str"><f>A2</f><v>{saved}</v>"#),
                    Some((kind @ ("b" | "e"), value)) => format!(r#" t="{kind}"><v>{value}</v>"#),
                    _ => format!(r#" t="inlineStr"><is><t>{cell}</t></is>"#),
                };
                data += &format!(r#"<c r="{column}{row}"{body}</c>"#);
            }
            data += "</row>";
        }
        members.push((
            format!("xl/worksheets/s{id}.xml"),
            format!("<worksheet><sheetData>{data}</sheetData></worksheet>"),
        ));
    }
    let epoch = format!(r#"<workbookPr date1904="{}"/>"#, u8::from(from_1904));
    let root = format!(r#"<Relationship Id="r" Type="{office}/officeDocument" Target="xl/workbook.xml"/>"#);
    let styles = r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>"#;
    members.extend([
        ("_rels/.rels".into(), format!("<Relationships>{root}</Relationships>")),
        (
            "xl/workbook.xml".into(),
            format!(r#"<workbook xmlns:r="{office}">{epoch}<sheets>{entries}</sheets></workbook>"#),
        ),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{links}</Relationships>")),
        ("xl/styles.xml".into(), styles.into()),
    ]);
    zip(&members.iter().map(|(name, content)| (name.as_str(), content.as_bytes())).collect::<Vec<_>>())
}

#[test]
fn cells_keep_their_types_under_a_title_and_beside_a_margin() {
    let rows = [
        "|Orders of January",
        "",
        "|id|price|day|at|clock|paid|zip",
        "|n:1|n:1.234|d:46053|d:46053.354166666664|d:0.75|b:1|00810",
        "",
        "|n:2|e:#N/A|d:46054|d:46054",
    ];
    let loaded = Desk::new().load(workbook(false, &[("Orders", &rows)]));
    assert_eq!(
        loaded.columns,
        "id long, price double, day date, at timestamp, clock time, paid boolean, zip string"
    );
    let expected = [
        "1|1.234|2026-01-31|2026-01-31T08:30:00|18:00:00|true|00810",
        "2|∅|2026-02-01|2026-02-01T00:00:00|∅|∅|∅",
    ];
    assert_eq!(loaded.rows, expected);
}

#[test]
fn dates_count_from_the_workbooks_own_epoch() {
    assert_eq!(Desk::new().load(workbook(true, &[("S", &["day", "d:44591"])])).rows, ["2026-01-31"]);
}

#[test]
fn the_first_sheet_with_a_table_is_read_unless_another_is_named() {
    let desk = Desk::new();
    let book = workbook(
        false,
        &[("Cover", &["Notes", "By us"]), ("Jan", &["a|b", "n:1|x"]), ("Feb", &["a|b", "n:2|y"])],
    );
    let loaded = desk.load(&book);
    assert_eq!(loaded.rows, ["1|x"]);
    mentions(&loaded.warnings, &["\"Jan\"", "\"Feb\"", "--sheet"]);
    for sheet in ["feb", "3"] {
        let loaded = desk.load_with(&book, &options![sheet: Some(sheet.into())]);
        assert_eq!((loaded.rows, loaded.warnings), (vec!["2|y".to_owned()], String::new()));
    }
    desk.refuses_into(
        "t",
        &[desk.file("b.xlsx", &book)],
        &options![sheet: Some("Mar".into())],
        &["\"Mar\"", "\"Feb\""],
    );
}

#[test]
fn faults_name_the_sheets_row() {
    let desk = Desk::new();
    let book = workbook(false, &[("S", &["a", "n:1", "", "n:2.75"])]);
    let table = desk.table(&[("a", "int")]);
    desk.refuses_into(
        &table,
        &[desk.file("b.xlsx", &book)],
        &Options::default(),
        &["b.xlsx, row 4", "\"a\"", "2.75"],
    );
    desk.refuses(&book[..book.len() / 2], &["truncated"]);
}

#[test]
fn a_formula_gives_its_saved_value_and_is_refused_without_one() {
    let desk = Desk::new();
    let book = |rows: &[&str]| workbook(false, &[("S", rows)]);
    assert_eq!(desk.load(book(&["a|b", "n:1|f:2", "n:3|t:"])).rows, ["1|2", "3|∅"]);
    desk.refuses(book(&["a|b", "n:1|f:2", "n:3|f:"]), &["row 3", "\"b\"", "no saved value"]);
}

#[test]
fn a_workbook_reads_however_it_is_packed() {
    let desk = Desk::new();
    let plain = workbook(false, &[("S", &["day", "d:46053"])]);
    let mut archive = zip::ZipArchive::new(std::io::Cursor::new(&plain)).unwrap();
    let mut members = Vec::new();
    let mut other_times = plain.clone();
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).unwrap();
        other_times[member.header_start() as usize + 10] ^= 1;
        let content = std::io::read_to_string(&mut member).unwrap();
        members.push((member.name().unwrap().to_string(), content));
    }
    let repacked = |rename: &dyn Fn(&str) -> String, rewrite: &dyn Fn(&str) -> String| {
        let members: Vec<_> =
            members.iter().map(|(name, content)| (rename(name), rewrite(content))).collect();
        zip(&members.iter().map(|(name, content)| (name.as_str(), content.as_bytes())).collect::<Vec<_>>())
    };
    let elsewhere = |text: &str| text.replace("xl/", "").replace("workbook.xml", "book.xml");
    let styles_link = r#"<Relationships><Relationship Id="s" Type="x/styles" Target="../looks.xml"/>"#;
    for packed in [
        other_times,
        repacked(&elsewhere, &elsewhere),
        repacked(&|name| name.replace('/', "\\"), &str::to_owned),
        repacked(&|name| format!("/{name}"), &str::to_owned),
        repacked(&str::to_owned, &|text| text.replace("\"worksheets/", "\"../xl/./worksheets/")),
        repacked(&|name| name.replace("xl/styles", "looks"), &|text| {
            text.replace("<Relationships>", styles_link)
        }),
    ] {
        assert_eq!(desk.load(packed).rows, ["2026-01-31"]);
    }
    desk.refuses(zip(&[("[Content_Types].xml", b"<Types/>"), ("word/document.xml", b"<a/>")]), &["no xlsx"]);
}
