//! CSV and TSV, in the ways that people and programs save them.

use bergy_import::Format;

use crate::desk::{Desk, SMALL_MEMORY, mentions, options, strings};

const CLEAN: &str = "id,name,price\n1,Zoë,2.5\n2,Al Bo,10\n";

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[test]
fn every_way_to_save_a_table_gives_that_table() {
    let desk = Desk::new();
    let mut forms: Vec<Vec<u8>> = [
        CLEAN.to_owned(),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ", "),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\r\r\n"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace('\n', "\n,,\n  \n\n"),
        CLEAN.replacen('\n', "\r\n", 1),
        CLEAN.trim_end().to_owned(),
        format!("{CLEAN}\x1a"),
        format!("\u{feff}{CLEAN}"),
        format!("\n\n{CLEAN}"),
        format!("sep=:\n{}", CLEAN.replace(',', ":")),
        format!("Prices for May\n{CLEAN}"),
        format!("Prices, May\n\n{CLEAN}"),
        format!("Prices,,\n,,\n{CLEAN}"),
        format!("Account:,12,\nExported:,2026-01-05,\n{CLEAN}"),
        format!("# written by a logger, v2, at night, again\n{CLEAN}"),
        format!("```csv\n{CLEAN}```\n"),
        format!("# one, two, three\n{CLEAN}"),
        format!("# a,\"disk\n{CLEAN}"),
        format!("{}#\n{CLEAN}", "# a;b;c, \"d\n".repeat(5000)),
        format!("# log\n{}", CLEAN.replace("\n2", "\n# reset, at, noon\n2")),
        CLEAN.replace("\n2", "\n# reset\n2"),
        format!("{}(2 rows)\n\n", CLEAN.replace(',', "|")),
        format!("{}\n(2 rows affected)\n", CLEAN.replace("price\n", "price\n--,----,-----\n")),
        " id | name  | price\n----+-------+------\n  1 | Zoë   |   2.5\n  2 | Al Bo |    10\n(2 rows)\n".to_owned(),
        "+---+---+---+\n| id | name | price |\n+---+---+---+\n| 1 | Zoë | 2.5 |\n| 2 | Al Bo | 10 |\n+---+---+---+\n".to_owned(),
        "| id | name | price |\n|---:|:---|---|\n| 1 | Zoë | 2.5 |\n| 2 | Al Bo | 10 |\n".to_owned(),
        "\"id\" \"name\" \"price\"\n1 \"Zoë\" 2.5\n2 \"Al Bo\" 10\n".to_owned(),
        "id,name,price\n1,Zoë,2.5,\n2,Al Bo,10,\n".to_owned(),
        "id,name,price,,\n1,Zoë,2.5\n2,Al Bo,10\n".to_owned(),
        " id , name ,price \n1,\"Zoë\" ,2.5\n2, \"Al Bo\",10\n".to_owned(),
        "\"id\",\"name\",\"price\"\n\"1\",\"Zoë\",\"2.5\"\n\"2\",\"Al Bo\",\"10\"\n".to_owned(),
    ]
    .map(String::into_bytes)
    .into();
    forms.push(b"id,name,price\n1,Zo\xEB,2.5\n2,Al Bo,10\n".to_vec());
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        forms.extend([utf16(&format!("\u{feff}{CLEAN}"), unit), utf16(CLEAN, unit)]);
    }
    for form in forms {
        let (loaded, shown) = (desk.load(&form), String::from_utf8_lossy(&form));
        assert_eq!(loaded.columns, "id long, name string, price double", "{shown}");
        assert_eq!(loaded.rows, ["1|Zoë|2.5", "2|Al Bo|10.0"], "{shown}");
    }
}

#[test]
fn a_clean_file_has_no_warning_and_every_assumption_has_one() {
    let desk = Desk::new();
    assert_eq!(desk.load(CLEAN).warnings, "");
    mentions(&desk.load(format!("May \x1b[2J\n\n{CLEAN}")).warnings, &["line 3", "May", "--skip-rows"]);
    mentions(&desk.load(b"name\nZo\xEB\n").warnings, &["Windows-1252", "--encoding"]);
    mentions(&desk.load("name,n\n a,1\n").warnings, &["spaces", "\"name\"", "--type"]);
    mentions(&desk.load("item,n\ntea,1\nTotal,1\n").warnings, &["line 3", "totals row"]);
    mentions(&desk.load("order_date\n46037\n").warnings, &["order_date", "serial"]);
}

#[test]
fn a_first_row_of_text_is_the_header_unless_told_otherwise() {
    let desk = Desk::new();
    assert_eq!(desk.load("Ann,Oslo\nBo,Rome\n").columns, "Ann string, Oslo string");
    let told = desk.load_with("Ann,Oslo\nBo,Rome\n", &options![no_header: true]);
    assert_eq!((&*told.columns, told.rows.len(), &*told.warnings), ("column1 string, column2 string", 2, ""));
}

#[test]
fn a_first_row_like_the_others_is_data() {
    let desk = Desk::new();
    let loaded = desk.load("1,Ann\n2,Bo\n");
    assert_eq!(loaded.rows, ["1|Ann", "2|Bo"]);
    mentions(&loaded.warnings, &["looks like data", "--skip-rows 0"]);
    assert_eq!(desk.load_with("1,Ann\n2,Bo\n", &options![skip_rows: Some(0)]).columns, "1 long, Ann string");
    assert_eq!(desk.load("1,5;2,5\n3,5;4,5\n").rows, ["1.5|2.5", "3.5|4.5"]);
    assert_eq!(desk.load("land,2019,2020\nFR,1,2\n").columns, "land string, 2019 long, 2020 long");
    assert_eq!(desk.load("land,2026-01-31\nFR,1\n").columns, "land string, 2026-01-31 long");
}

#[test]
fn odd_names_become_distinct_columns() {
    let loaded = Desk::new().load(",a,a,a_2, Größe ,名前,\n0,1,2,3,4,5,\n");
    assert_eq!(loaded.columns, "column1 long, a long, a_3 long, a_2 long, Größe long, 名前 long");
}

#[test]
fn a_delimiter_that_the_header_lacks_is_text() {
    let desk = Desk::new();
    for rows in
        [&["late;damaged"][..], &["ok", "late;damaged"], &["late;damaged", "wet;torn"], &["a|b|c", "d|e|f"]]
    {
        let loaded = desk.load(format!("remark\n{}\n", rows.join("\n")));
        assert_eq!((&*loaded.columns, loaded.rows), ("remark string", strings(rows)));
    }
}

#[test]
fn a_ragged_row_is_refused_with_its_line() {
    let desk = Desk::new();
    desk.refuses("a,b\n1,\"x\ny\"\n\n2,y,extra\n", &["input, line 5", "\"extra\"", "2 fields"]);
    desk.refuses("a,b\n1,2,3\n4,5,6\n", &["line 2", "\"3\""]);
    desk.refuses("name,city\nAnn,Oslo,x\nBo,Rome,y\n", &["line 2", "\"x\""]);
    desk.refuses("a,b,c\r1,2,3\r4,5\r", &["line 3", "column \"c\""]);
    desk.refuses("n\n1\n2,5\n", &["line 3", "--delimiter"]);
    let long = format!("a,b\r\n{}3,4,5\r\n", "1,\"x\r\ny\"\r\n".repeat(20_000));
    desk.refuses_into(
        "t",
        &[desk.file("long.csv", long)],
        &options![memory_limit: SMALL_MEMORY],
        &["line 40002"],
    );
}

#[test]
fn quotes_keep_the_empty_string_and_what_they_enclose() {
    let desk = Desk::new();
    assert_eq!(desk.load("id,s\n1,\n2,\"\"\n3,\\N\n").rows, ["1|∅", "2|", "3|∅"]);
    assert_eq!(desk.load("id,n\n1,\"\"\n2,5\n").rows, ["1|∅", "2|5"]);
    let loaded = desk.load("s,n\n\"a,\r\n\"\"b\"\" \",1\n5\" disk,2\n\"Big\" Joe,3\n");
    assert_eq!(loaded.rows, ["a,\r\n\"b\" |1", "5\" disk|2", "\"Big\" Joe|3"]);
    let kept = options![types: vec![("s".into(), "string".into())]];
    assert_eq!(desk.load_with("s,n\n a ,1\n", &kept).rows, [" a |1"]);
}

#[test]
fn an_unclosed_quote_is_refused_where_it_opens() {
    let desk = Desk::new();
    desk.refuses("a,b\n1,x\n2,\"open\n3,y\n", &["line 3", "column \"b\"", "\"open\"", "not closed"]);
    desk.refuses("a,b\n2,\"open\n3,\"y\"\n", &["line 2", "column \"b\"", "not closed"]);
    desk.refuses("a,b\n1,\"say \"hi\"\"\n", &["line 2", "double any quote"]);
    desk.refuses("\"a,b\n1,2\n", &["line 1", "not closed"]);
    let long = desk.file("long.csv", format!("a,b\n1,x\n2,\"open\n{}", "3,y\n".repeat(600_000)));
    desk.refuses_into("t", &[long], &options![memory_limit: SMALL_MEMORY], &["line 3", "unclosed quote"]);
}

#[test]
fn an_encoding_is_never_guessed_wrongly() {
    let desk = Desk::new();
    let russian = b"name\n\xCF\xF0\xE8\xE2\xE5\xF2\n";
    desk.refuses(russian, &["line 2", "--encoding"]);
    assert_eq!(desk.load_with(russian, &options![encoding: Some("cp1251".into())]).rows, ["Привет"]);
    desk.refuses(b"name\nZo\xC3\xAB\nZo\xEB\n", &["line 3", "not valid UTF-8"]);
    assert_eq!(desk.load(b"name\ncaf\xE9").rows, ["café"]);

    // The first accent comes late, and on every side of the end of a chunk.
    let small = options![memory_limit: SMALL_MEMORY, threads: Some(2)];
    for length in (32 << 10) - 11..(32 << 10) - 4 {
        let start = format!("name\n{}\n", "x".repeat(length));
        assert_eq!(desk.load_with(format!("{start}€\n"), &small).rows[1], "€");
        assert_eq!(desk.load_with([start.as_bytes(), b"\x80\n"].concat(), &small).rows[1], "€");
    }
}

#[test]
fn options_override_detection() {
    let desk = Desk::new();
    let told = options![skip_rows: Some(2), delimiter: Some(" ".into())];
    assert_eq!(desk.load_with("an \"open quote\r\n\r\na b\r\n1 2\r\n", &told).rows, ["1|2"]);
    assert_eq!(desk.load_with("a,b\nx,y\n", &options![format: Some(Format::Tsv)]).columns, "a,b string");
    assert_eq!(desk.load_with("n\n1,5\n", &options![decimal: Some(',')]).rows, ["1.5"]);
    assert_eq!(desk.load("[id],[name]\n1,Ann\n").columns, "[id] long, [name] string");
}

#[test]
fn a_header_alone_makes_an_empty_table_and_less_is_refused() {
    let desk = Desk::new();
    let loaded = desk.load("a,b,\n");
    assert_eq!((&*loaded.columns, loaded.rows.len()), ("a string, b string", 0));
    desk.refuses("", &["input is empty"]);
    desk.refuses("\u{feff}\r\n \n", &["input is empty"]);
}

/// Well-formed text reads as the `csv` crate reads it, wherever the chunks end.
#[test]
fn agrees_with_the_csv_crate() {
    let desk = Desk::new();
    let pieces = ["a", "é", "語", "\"", ",", ";", "\t", "\n", "\r", "\r\n", " ", "\\N", "0123456789"];
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let delimiter = b",;\t"[seed as usize % 3];
        let end = if seed < 3 { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
        let mut writer =
            csv::WriterBuilder::new().delimiter(delimiter).terminator(end).from_writer(Vec::new());
        writer.write_record(["a", "b", "c"]).unwrap();
        for _ in 0..4000 {
            let mut cell =
                || (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
            writer
                .write_record([
                    format!("x{}", cell()),
                    format!("{}x", cell()),
                    format!("{}x{}", cell(), cell()),
                ])
                .unwrap();
        }
        let text = writer.into_inner().unwrap();
        let expected = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(&text[..]).into_records();
        let expected: Vec<_> =
            expected.map(|row| row.unwrap().iter().collect::<Vec<_>>().join("|")).collect();
        let types = ["a", "b", "c"].map(|name| (name.into(), "string".into())).into();
        assert!(
            desk.load_with(&text, &options![types: types, memory_limit: SMALL_MEMORY]).rows == expected,
            "seed {seed}"
        );
    }
}

/// Whatever the bytes, the outcome is a table or a message about the input.
#[test]
fn no_text_stops_a_thread() {
    let desk = Desk::new();
    let pieces = [
        "a",
        "1",
        "0",
        "-",
        "+",
        ".",
        ",",
        ";",
        ":",
        "/",
        "\"",
        "\n",
        "\r",
        " ",
        "\t",
        "e",
        "T",
        "é",
        "{",
        "}",
        "[",
        "]",
        "\\",
        "{\"a\":",
        "2026-01-",
        "999999999",
        "NaN",
        "Jan",
        "sep=",
        "\0",
        "(",
        ")",
    ];
    let mut random = fastrand::Rng::with_seed(6);
    let table = desk.table(&[("a", "string")]);
    for _ in 0..1500 {
        let text: String = (0..random.usize(..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let source = desk.file("input", [["", "a,b\n1,", "{\"b\":"][random.usize(..3)], &text].concat());
        if let Err(error) =
            bergy_import::dry_run(Some(&desk.store), &table, &[source], &options![merge_schema: true])
        {
            let message = error.to_string();
            assert!(
                message.contains("input") && !message.contains("cannot be decoded"),
                "{text:?}: {message}"
            );
        }
    }
}

#[test]
fn a_header_over_rows_with_too_many_fields_is_no_title() {
    let desk = Desk::new();
    desk.refuses("a,b\nw,x,y,z\nq,r,s,t\n", &["line 2", "\"y\""]);
    desk.refuses("home address\nRue A,Paris,FR\nRue B,Lyon,FR\n", &["line 2", "1 field and"]);
    assert_eq!(
        desk.load("the remark\nlate;torn;wet\nlate;lost;dry\n").rows,
        ["late;torn;wet", "late;lost;dry"]
    );
    assert_eq!(desk.load("Our staff\nname,city,role\nAnn,Rome,cook\n").rows, ["Ann|Rome|cook"]);
}

#[test]
fn a_header_that_may_be_data_draws_a_warning() {
    let loaded = Desk::new().load("ann,<5,1\nbob,6,2\ncid,7,3\n");
    mentions(&loaded.warnings, &["line 1", "\"1\"", "--no-header"]);
}

#[test]
fn names_that_are_too_long_are_cut_and_match_again() {
    let (desk, question) = (Desk::new(), "é".repeat(200));
    let file = [desk.file("form.csv", format!("{question}a,{question}b\n1,2\n"))];
    let cut = "é".repeat(120);
    assert_eq!(
        desk.load_into("form", &file, &Default::default()).columns,
        format!("{cut}… long, {cut}…_2 long")
    );
    assert_eq!(desk.load_into("form", &file, &Default::default()).rows, ["1|2", "1|2"]);
}

#[test]
fn a_file_that_shares_no_column_with_the_others_draws_a_warning() {
    let desk = Desk::new();
    let files = [desk.file("a.csv", "a,b\n1,2\n"), desk.file("x.csv", "x,y\n3,4\n")];
    mentions(&desk.load_into("t", &files, &Default::default()).warnings, &["x.csv shares no column"]);
}

#[test]
fn a_backslash_escapes_only_in_a_file_that_reads_no_other_way() {
    let desk = Desk::new();
    let standard = desk.load("a,b\n1,\"C:\\\\x\\\"\n");
    assert_eq!((standard.rows, &*standard.warnings), (strings(&[r"1|C:\\x\"]), ""));
    for (field, value) in
        [(r#""say \"hi\"""#, r#"say "hi""#), (r#""5\", wide""#, r#"5", wide"#), (r#""5\"""#, "5\"")]
    {
        for delimiter in [',', '\t'] {
            let loaded = desk.load(format!("a{delimiter}b\n1{delimiter}{field}\n2{delimiter}x\n"));
            assert_eq!(loaded.rows, [format!("1|{value}"), "2|x".into()]);
            mentions(&loaded.warnings, &["backslash"]);
        }
    }
    // The first sign comes late, and only in the second file.
    let early = format!("a,b\n{}", "1,\"x\\\\y\"\n".repeat(10_000));
    let files = [desk.file("a.csv", &early), desk.file("b.csv", format!("{early}2,\"\\\"z\\\"\"\n"))];
    let rows = desk.load_into("late", &files, &options![memory_limit: SMALL_MEMORY]).rows;
    assert_eq!([&rows[0], &rows[10_000], &rows[20_000]], [r"1|x\\y", r"1|x\y", "2|\"z\""]);
    desk.refuses("a,b\n1,\"\\\"x\\\"\"\n2,\"one\\ntwo\"\n", &["line 3", "column \"b\"", "backslash"]);
    desk.refuses("a,b\n1,\"C:\\\"\n2,\"D:\\\",3\n", &["line 3", "\"3\""]);
}

#[test]
fn a_header_one_name_short_is_read_only_over_row_numbers_in_quotes() {
    let desk = Desk::new();
    let from_r = "\"x\",\"y\"\n\"1\",5,\"a\"\n\"2\",6,\"b\"\n";
    for text in [from_r.to_owned(), from_r.replace(',', " "), from_r.replace(',', "\t")] {
        let loaded = desk.load(text);
        assert_eq!((&*loaded.columns, &*loaded.rows[1]), ("column1 long, x long, y string", "2|6|b"));
        mentions(&loaded.warnings, &["row numbers"]);
    }
    assert_eq!(desk.load("\"x\",\"y\"\n\"1\",5,\n\"2\",6,\n").columns, "x long, y long");
    let named = "\"x\",\"y\"\n\"Fiat\",5,1\n\"Saab\",6,2\n";
    desk.refuses(named, &["line 2", "--skip-rows 1 --no-header"]);
    assert_eq!(desk.load_with(named, &options![skip_rows: Some(1), no_header: true]).rows[0], "Fiat|5|1");
}

#[test]
fn only_what_cannot_be_a_row_is_skipped_as_a_remark() {
    let desk = Desk::new();
    mentions(&desk.load("a,b\n1,2\n# x\n3,4\n(2 rows)\n").warnings, &["line 3", "comment", "1 more"]);
    mentions(&desk.load("# one\n# two\na,b\n1,2\n").warnings, &["comments above line 3", "--skip-rows"]);
    assert_eq!(desk.load("# id,n\n#1,2\n").columns, "# id string, n long");
    assert_eq!(desk.load("# x,y\n1,2\n").columns, "# x long, y long");
    assert_eq!(desk.load("#,n\n#1,2\n# 2,3\n").rows, ["#1|2", "# 2|3"]);
    assert_eq!(desk.load("# logger\n1,2\n3,4\n").rows, ["1|2", "3|4"]);
    assert_eq!(desk.load("a,b\nx,y\n---,---\n").rows, ["x|y", "---|---"]);
    desk.refuses("a,b\n#1,2\n#2\n", &["line 3"]);
    desk.refuses(" id | note\n----+------\n  1 | one +\n    | two\n(1 row)\n", &["line 3", "psql --csv"]);
    let table = desk.fresh_name();
    let file = [desk.file("quoted.csv", "\"# a\"\n\"---\"\n\"# b\"\n\"(2 rows)\"\n")];
    let rows = desk.load_into(&table, &file, &Default::default()).rows;
    assert_eq!(rows, ["---", "# b", "(2 rows)"]);
    assert_eq!(desk.load(desk.export(&table, bergy_import::Output::Csv)).rows, rows);
}

#[test]
fn a_wide_row_reads_as_a_narrow_one_does() {
    let desk = Desk::new();
    for width in [63, 64, 65, 128, 129] {
        let header: Vec<_> = (0..width).map(|n| format!("c{n}")).collect();
        for (field, value) in [("x", "x"), ("\"a,\"\"\"", "a,\""), (" \"a,\nb\" ", "a,\nb")] {
            let row = format!("{},", vec![field; width - 1].join(","));
            let loaded = desk.load(format!("{}\r\n{row}\r\n{row}", header.join(",")));
            assert_eq!(loaded.rows, vec![format!("{}|∅", vec![value; width - 1].join("|")); 2]);
        }
    }
}

#[test]
fn the_lines_that_messages_name_can_be_dropped() {
    let desk = Desk::new();
    let statement = "day,amount\n,EUR\n2026-01-31,2.5\nTotal,2.5\n";
    mentions(&desk.load(statement).warnings, &["line 2", "--drop-line 4"]);
    let with_footer = format!("{statement}End of statement\n");
    desk.refuses(&with_footer, &["--drop-line 5"]);
    let loaded = desk.load_with(&with_footer, &options![drop_line: vec![2, 4, 5]]);
    assert_eq!((&*loaded.columns, &*loaded.warnings), ("day date, amount double", ""));
    assert_eq!(loaded.rows, ["2026-01-31|2.5"]);
}

#[test]
fn a_header_or_a_row_that_starts_with_a_number_sign_is_no_comment() {
    let desk = Desk::new();
    for (text, first) in [
        ("Report,,\n,,\n#,name,n\n1,Bo,2\n2,Al,3\n", "#"),
        ("Report for May\n\n# of items,name,n\n1,Bo,2\n2,Al,3\n", "# of items"),
        ("#,name,n\n1,Bo,2,\n2,Al,3,\n", "#"),
    ] {
        let loaded = desk.load(text);
        assert_eq!(loaded.columns, format!("{first} long, name string, n long"));
        assert_eq!(loaded.rows, ["1|Bo|2", "2|Al|3"]);
    }
    assert_eq!(desk.load("a,b\n# 1,x,\n2,y,\n").rows, ["# 1|x", "2|y"]);
}

#[test]
fn a_short_markdown_rule_is_no_row() {
    let desk = Desk::new();
    for rule in ["|-|-|", "|:-:|--:|", "| - | - |"] {
        assert_eq!(desk.load(format!("| a | b |\n{rule}\n| 1 | 2 |\n| - | - |\n")).rows, ["1|2", "∅|∅"]);
    }
}

#[test]
fn a_field_too_many_is_refused_where_every_line_ends_with_a_delimiter() {
    let desk = Desk::new();
    desk.refuses("a,b,\n1,Doe, Jo,\n2,Al,\n", &["line 2", "Jo", "no column"]);
    desk.refuses("| a | b |\n|---|---|\n| x \\| y | 2 |\n| z | 3 |\n", &["line 3", "no column"]);
    assert_eq!(desk.load("a,b,\n1,x,note\n2,y,,\n").rows, ["1|x|note", "2|y|∅"]);
}

#[test]
fn a_dropped_line_that_may_be_the_wrong_one_draws_a_warning() {
    let desk = Desk::new();
    let warnings = |texts: &[&str]| {
        let files: Vec<_> = texts.iter().zip(0..).map(|(it, n)| desk.file(&format!("{n}.txt"), it)).collect();
        desk.load_into(&desk.fresh_name(), &files, &options![drop_line: vec![3]]).warnings
    };
    let short = "a,b\nx,2\nTotal,2\n";
    assert_eq!(warnings(&[short, short]), "");
    mentions(
        &warnings(&[short, "a,b\nx,2\ny,4\nTotal,6\n"]),
        &["1.txt, line 3", "\"y\"", "0.txt has \"Total\""],
    );
    for none_there in ["a,b\nx,2\n", "a,b\n\"x\ny\",2\n"] {
        mentions(&warnings(&[none_there]), &["line 3", "nothing"]);
    }
    mentions(&warnings(&[&"{\"a\": 1}\n".repeat(3)]), &["imported whole"]);
}

#[test]
fn western_text_of_any_length_is_read_as_windows_1252() {
    let desk = Desk::new();
    let words = "£5|5 €|20 °C|3 µg|m²|½|Peña|São João|Ærø|Åsa|Straße|Müller|œuf|à|È|Þórður|“quoted”|a – b|it’s|©|ÉCOLE|¿Qué?|\
                 Curaçao|naïve|n\u{a0}b|±1|§ 3|Ñ|Ø|Hämäläinen|não|più|ï|ÿ|Šiška";
    let together = words.replace('|', " ");
    let mut misread = Vec::new();
    for word in words.split('|').chain([&*together]) {
        for rows in [1, 50] {
            let text = format!("id,name\n{}", format!("1,x {word} y\n").repeat(rows));
            let loaded = desk.load(encoding_rs::WINDOWS_1252.encode(&text).0);
            if loaded.rows[0] != format!("1|x {word} y") {
                misread.push((word, rows, loaded.warnings));
            }
        }
    }
    assert_eq!(misread, []);
}

#[test]
fn text_that_its_encoding_cannot_hold_is_never_replaced_in_silence() {
    let desk = Desk::new();
    let file = [desk.file("in.csv", b"name\nok\n\x82\xA0\x82\n")];
    desk.refuses_into("t", &file, &options![encoding: Some("shift_jis".into())], &["line 3", "Shift_JIS"]);
    desk.refuses(b"name\nZo\xEB\nZo\xC3\xAB\n", &["line 2", "not valid UTF-8"]);
    desk.refuses(b"name\nM\x81ller\n", &["line 2", "--encoding"]);
    let broken = [utf16("\u{feff}name\nx", u16::to_le_bytes), vec![0x00, 0xD8, b'\n', 0]].concat();
    mentions(&desk.load(broken).warnings, &["line 2", "U+FFFD"]);
    assert_eq!(desk.load(utf16("имя,n\nЯ,1\n", u16::to_le_bytes)).rows, ["Я|1"]);
}

#[test]
fn rows_that_all_leave_out_their_last_fields_are_padded() {
    let desk = Desk::new();
    let loaded = desk.load("job,score,note,by\na,1\nb,2,late\n");
    assert_eq!(loaded.rows, ["a|1|∅|∅", "b|2|late|∅"]);
    mentions(&loaded.warnings, &["\"note\", \"by\"", "--pad-rows"]);
    for ambiguous in ["job,score,note\na,1,x\nb,2\n", "job,who,note\na,Al\nb,Bo\n"] {
        desk.refuses(ambiguous, &["--pad-rows"]);
        let padded = desk.load_with(ambiguous, &options![pad_rows: true]);
        assert!(padded.rows[1].ends_with("|∅") && padded.warnings.is_empty(), "{padded:?}");
    }
    desk.refuses("Report, May, 2026\nname,n\na,1\n", &["line 2", "--skip-rows"]);
}

#[test]
fn rows_that_may_be_data_are_not_skipped_as_a_title() {
    let desk = Desk::new();
    let wider_row = "name,team,,,\nAl,red,,,\nBo,blue,,,\nCy,green,left,in,May\nDi,red,,,\n";
    desk.refuses(wider_row, &["line 1 and line 4", "--skip-rows 0", "--skip-rows 3"]);
    assert_eq!(desk.load_with(wider_row, &options![skip_rows: Some(0)]).rows.len(), 4);
    let second = ",,,\nsite,owner,town,since\nnorth,Ann,Ely,2020\n";
    for first in ["day,n,,\n2026-01-01,1,,\n", "site,n,,\na,1,,\nb,2,,\nc,3,,\n", "a,b,c,\nd,e,f,\ng,h,i,\n"]
    {
        desk.refuses(format!("{first}{second}"), &["both look like a header"]);
    }
    let details =
        desk.load(format!("Account,Main,,\nOpened,2020-01-01,,\nBalance,12,,\nOwner,Ann,,\n{second}"));
    assert_eq!(details.rows, ["north|Ann|Ely|2020"]);
    mentions(&details.warnings, &["skipped 5 lines"]);
}
