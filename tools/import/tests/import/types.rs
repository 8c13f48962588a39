//! The types of a new table's columns.

use bergy_import::Options;

use crate::desk::{Desk, Loaded, SMALL_MEMORY, mentions, options, strings};

/// One column of `values`, separated by ` ~ `, in a file with `delimiter`.
fn column(desk: &Desk, delimiter: char, values: &str, options: &Options) -> Loaded {
    let rows: String = values.split(" ~ ").map(|value| format!("\"{value}\"{delimiter}\n")).collect();
    desk.load_with(format!("v{delimiter}\n{rows}"), options)
}

#[track_caller]
fn check(delimiter: char, cases: &[(&str, &str, &str)]) {
    let desk = Desk::new();
    for (values, ty, expected) in cases {
        let loaded = column(&desk, delimiter, values, &Options::default());
        assert_eq!((&loaded.columns[2..], &*loaded.rows.join(" ~ ")), (*ty, *expected), "{values}");
    }
}

/// Each stays as it is written, with a warning that has the given word, or with none.
#[track_caller]
fn check_text(delimiter: char, cases: &[(&str, &str)]) {
    let desk = Desk::new();
    for (values, word) in cases {
        let loaded = column(&desk, delimiter, values, &Options::default());
        assert_eq!((&*loaded.columns, &*loaded.rows.join(" ~ ")), ("v string", *values));
        assert_eq!(loaded.warnings.is_empty(), word.is_empty(), "{values}: {}", loaded.warnings);
        mentions(&loaded.warnings, &[word]);
    }
}

#[test]
fn numbers() {
    check(
        ',',
        &[
            ("1 ~ -20 ~ +3 ~ 0", "long", "1 ~ -20 ~ 3 ~ 0"),
            (
                "9223372036854775807 ~ -9223372036854775808",
                "long",
                "9223372036854775807 ~ -9223372036854775808",
            ),
            ("1 ~ 2.5 ~ .5 ~ 1e3 ~ -1.5E-3", "double", "1.0 ~ 2.5 ~ 0.5 ~ 1000.0 ~ -0.0015"),
            ("1.234 ~ 2.500", "double", "1.234 ~ 2.5"),
            ("1 ~ NaN ~ -inf ~ Infinity", "double", "1.0 ~ NaN ~ -inf ~ inf"),
            ("1,234 ~ 1,234.5", "double", "1234.0 ~ 1234.5"),
            ("1,234 ~ 1,234,567 ~ 12,34,567", "long", "1234 ~ 1234567 ~ 1234567"),
            ("1'234.5 ~ (20.25) ~ 3.5- ~ −4", "double", "1234.5 ~ -20.25 ~ -3.5 ~ -4.0"),
        ],
    );
    check(
        ';',
        &[
            ("1.234 ~ 2,5", "double", "1234.0 ~ 2.5"),
            ("1,234 ~ 0,125", "double", "1.234 ~ 0.125"),
            ("1.234.567,89 ~ 1 234,5 ~ 2\u{a0}000", "double", "1234567.89 ~ 1234.5 ~ 2000.0"),
            ("1.234 ~ 2.5", "double", "1.234 ~ 2.5"),
        ],
    );
}

#[test]
fn every_digit_survives() {
    check(
        ',',
        &[
            ("12345678901234567890 ~ 1", "decimal(38,0)", "12345678901234567890 ~ 1"),
            ("9007199254740993 ~ 0.5", "decimal(38,1)", "9007199254740993.0 ~ 0.5"),
            ("0.12345678901234567891", "decimal(38,20)", "0.12345678901234567891"),
            ("0.30000000000000004 ~ 1.000000000000000056e-01", "double", "0.30000000000000004 ~ 0.1"),
        ],
    );
    check_text(
        ',',
        &[
            ("00810 ~ 12345", ""),
            ("+4930123456 ~ +4930123457", ""),
            ("123456789012345678901234567890123456789 ~ 1", "all its digits"),
            ("12E345 ~ 1E5", "all its digits"),
            ("192.168.100.200 ~ 192.168.100.201", "--decimal"),
            ("123 456 789", "--decimal"),
        ],
    );
}

#[test]
fn the_last_row_of_a_long_file_has_its_say() {
    let desk = Desk::new();
    let small = options![memory_limit: SMALL_MEMORY];
    let numbers: String = (1..=30_000).map(|n| format!("{n}\n")).collect();
    for (last, ty) in [("2.75", "double"), ("00810", "string"), ("12345678901234567890", "decimal(38,0)")] {
        let loaded = desk.load_with(format!("v\n{numbers}{last}\n"), &small);
        assert_eq!((&loaded.columns[2..], loaded.rows.len(), &*loaded.rows[30_000]), (ty, 30_001, last));
    }
    let dirty = desk.load_with(format!("v\n{numbers}#DIV/0!\n"), &small);
    mentions(&dirty.warnings, &["line 30002", "#DIV/0!", "--null"]);
    let dates = desk.load_with(format!("v\n{}13/04/2026\n", "03/04/2026\n".repeat(10_000)), &small);
    assert_eq!(dates.rows[0], "2026-04-03");
}

#[test]
fn an_ambiguous_number_follows_its_file_or_stays_text() {
    check_text(',', &[("1,234 ~ 5,678", "--decimal"), ("1.5 ~ 2,5", "\"2,5\""), ("$5 ~ $7.50", "\"$5\"")]);
    check_text(';', &[("1.234 ~ 5.678", "--decimal"), ("1,234", "--decimal")]);
    let desk = Desk::new();
    assert_eq!(desk.load("a;b\n1.234;2,5\n").rows, ["1234|2.5"]);
    assert_eq!(desk.load("a,b\n\"1,234\",2.5\n").rows, ["1234|2.5"]);
    assert_eq!(desk.load("a,b\n1.234,\"2,5\"\n").rows, ["1.234|2.5"]);
    assert_eq!(column(&desk, ';', "1.234", &options![decimal: Some(',')]).rows, ["1234"]);
    assert_eq!(column(&desk, ';', "1.234", &options![decimal: Some('.')]).rows, ["1.234"]);
}

#[test]
fn null_spellings_are_null_only_where_they_cannot_be_text() {
    check(
        ',',
        &[
            ("1 ~ NA ~ n/a ~ NULL ~ None ~ #N/A ~ -", "long", "1 ~ ∅ ~ ∅ ~ ∅ ~ ∅ ~ ∅ ~ ∅"),
            ("NA ~ TRUE ~ false", "boolean", "∅ ~ true ~ false"),
            ("NaT ~ 2026-01-15", "date", "∅ ~ 2026-01-15"),
        ],
    );
    check_text(',', &[("DE ~ NA ~ NO", "--null"), ("Nan ~ Inf", ""), ("yes ~ no", "")]);
    let told = options![null: strings(&["NA", "-999"])];
    assert_eq!(Desk::new().load_with("land,n\nDE,-999\nNA,2\n", &told).rows, ["DE|∅", "∅|2"]);
}

#[test]
fn dates_and_times() {
    let day = "2026-01-31";
    let zoned = "Sat, 31 Jan 2026 08:00:00 GMT ~ 31 Jan 2026 08:00 UT ~ Sat, 31 Jan 2026 09:00:00 +0100 (CET) ~ \
                 Sat Jan 31 08:00:00 UTC 2026 ~ Sat Jan 31 07:00:00 -0100 2026 ~ 2026-01-31 09:00:00 +0100 CET ~ \
                 Sat Jan 31 2026 09:00:00 GMT+0100 (Central European Time) ~ 2026-01-31T09:00+01:00[Europe/Oslo]";
    let spellings = "2026/1/31 ~ 2026.01.31 ~ 31 Jan 2026 ~ 31-JAN-2026 ~ January 31st, 2026 ~ \
                     Sat, Jan. 31 2026 ~ 31JAN2026 ~ 2026年1月31日";
    check(
        ',',
        &[
            (spellings, "date", &[day; 8].join(" ~ ")),
            ("03/04/2026 ~ 31/01/2026", "date", "2026-04-03 ~ 2026-01-31"),
            ("3/4/2026 ~ 1/31/2026", "date", "2026-03-04 ~ 2026-01-31"),
            ("03.04.2026 8:05 ~ 31.01.2026", "timestamp", "2026-04-03T08:05:00 ~ 2026-01-31T00:00:00"),
            (
                "1/31/2026 12:05 AM ~ 1/31/2026 12:05:01 pm",
                "timestamp",
                "2026-01-31T00:05:00 ~ 2026-01-31T12:05:01",
            ),
            (
                "2026-03-08 02:30:00,25 ~ 20260131T083000",
                "timestamp",
                "2026-03-08T02:30:00.250 ~ 2026-01-31T08:30:00",
            ),
            (
                "2026-01-31T00:30+01:00 ~ 2026-01-31 08:00:00 UTC",
                "timestamptz",
                "2026-01-30T23:30:00Z ~ 2026-01-31T08:00:00Z",
            ),
            ("31/Jan/2026:08:00:00 -0530", "timestamptz", "2026-01-31T13:30:00Z"),
            (
                "Sat Jan 31 08:00:00 2026 ~ Tue Feb  3 08:00:00 2026 ~ 31JAN2026:09:00:00",
                "timestamp",
                "2026-01-31T08:00:00 ~ 2026-02-03T08:00:00 ~ 2026-01-31T09:00:00",
            ),
            (zoned, "timestamptz", &["2026-01-31T08:00:00Z"; 8].join(" ~ ")),
            ("1969-12-31T23:59:59.999999999Z", "timestamptz_ns", "1969-12-31T23:59:59.999999999Z"),
            ("9999-12-31 23:59:59.1234560", "timestamp", "9999-12-31T23:59:59.123456"),
            ("8:30 ~ 17:45:10 ~ 1:15 PM", "time", "08:30:00 ~ 17:45:10 ~ 13:15:00"),
        ],
    );
}

#[test]
fn a_date_is_never_guessed() {
    check_text(
        ',',
        &[
            ("03/04/2026 ~ 05/06/2026", "--date-format"),
            ("31/01/2026 ~ 01/31/2026", "\"01/31/2026\""),
            ("15/01/26 ~ 16/01/26", "--date-format"),
            ("2026-01-31 ~ 2026-02-30", "\"2026-02-30\""),
            ("2026-01-31 08:00Z ~ 2026-01-31 09:00", "zone"),
            ("9999-01-01 00:00:00.000000001", "nanoseconds"),
            ("2026-01-31 08:00 CST", "--date-format"),
            ("Sat Jan 31 08:00:00 IST 2026", "--date-format"),
            ("31JAN26", "--date-format"),
            ("1:23 ~ 2:45", ""),
        ],
    );
    let desk = Desk::new();
    for (format, values, expected) in [
        ("%d/%m/%Y", "03/04/2026 ~ 2026-01-31", "2026-04-03 ~ 2026-01-31"),
        ("%m/%d/%Y", "03/04/2026 08:30", "2026-03-04T08:30:00"),
        ("%d-%b-%y", "31-Jan-26", "2026-01-31"),
        ("%Y-%m-%d %H:%M %Z", "2026-01-31 08:00 CST", "2026-01-31T08:00:00"),
        ("%Y%m%d", "20260131", "2026-01-31"),
        ("%d.%m.%Y %H.%M %z", "03.04.2026 08.30 +0200", "2026-04-03T06:30:00Z"),
        ("%d/%m/%Y", "01/31/2026", "01/31/2026"),
        ("%d/%m/%Y", "15/01/26", "15/01/26"),
    ] {
        let loaded = column(&desk, ',', values, &options![date_format: Some(format.into())]);
        assert_eq!(loaded.rows.join(" ~ "), expected, "{format}");
    }
}

#[test]
fn a_given_type_is_used_and_checked() {
    let desk = Desk::new();
    let given = |name: &str, ty: &str| options![types: vec![(name.into(), ty.into())]];
    assert_eq!(desk.load_with("a,b\n1.5,2\n", &given("A", "decimal(9,2)")).rows, ["1.50|2"]);
    let file = [desk.file("in.csv", "a,b\n1.5,2\n")];
    desk.refuses_into("t", &file, &given("a", "int"), &["line 2", "\"a\"", "\"1.5\""]);
    desk.refuses_into("t", &file, &given("c", "int"), &["\"c\"", "\"a\", \"b\""]);
    desk.refuses_into("t", &file, &given("a", "number-ish"), &["--type", "number-ish"]);
}

#[test]
fn several_files_make_one_table_in_one_commit() {
    let desk = Desk::new();
    let files = [
        desk.file("a.csv", "id,day,n\n1,03/04/2026,7\n"),
        desk.file("b.csv", "N;ID;Day\n1.234,5;2;31/01/2026\n"),
        desk.file("c.json", r#"[{"id": 3, "note": "x"}]"#),
    ];
    let loaded = desk.load_into("t", &files, &Options::default());
    assert_eq!(loaded.columns, "id long, day date, n double, note string");
    assert_eq!(loaded.rows, ["1|2026-04-03|7.0|∅", "2|2026-01-31|1234.5|∅", "3|∅|∅|x"]);
    assert_eq!(desk.store.version().unwrap().0, 1);
    desk.refuses_into(
        "t",
        &[files[0].clone(), files[1].clone(), desk.file("d.csv", "id\nx\n")],
        &Options::default(),
        &["d.csv, line 2"],
    );
}

#[test]
fn a_decimal_point_that_nothing_speaks_for_draws_a_warning() {
    let desk = Desk::new();
    for doubtful in ["n,x\n1.234,\"1,5\"\n950,\"2,25\"\n", "n\tx\n1.234\ta\n950\tb\n"] {
        mentions(&desk.load(doubtful).warnings, &["line 2", "\"n\"", "\"1.234\"", "--decimal ,"]);
    }
    for plain in ["n,x\n1.234,a\n", "n\tx\n1.234\t2.5\n", "n\tx\n1.234\ta\n0.5\tb\n"] {
        assert_eq!(desk.load(plain).warnings, "");
    }
}

#[test]
fn codes_and_versions_are_not_silently_numbers() {
    check_text(',', &[("1E5 ~ 12e4 ~ 300", "codes")]);
    check(',', &[("1e+05 ~ 300", "double", "100000.0 ~ 300.0")]);
    let desk = Desk::new();
    for name in ["version", "appVersion", "OS_VER"] {
        let loaded = desk.load(format!("{name}\n1.10\n2\n"));
        assert_eq!(loaded.rows, ["1.10", "2"]);
        mentions(&loaded.warnings, &[name, "--type"]);
    }
    mentions(&desk.load("part\n1.9\n1.10\n").warnings, &["--type part=string"]);
    assert_eq!(desk.load("price,driver\n1.90,2.5\n1.10,2.25\n").warnings, "");
    let typed = desk.load(r#"{"version": 1.10, "n": 1e5}"#);
    assert_eq!((&*typed.columns, &*typed.warnings), ("version double, n double", ""));
}

#[test]
fn a_word_after_a_time_is_kept_unless_it_names_a_zone() {
    let desk = Desk::new();
    for word in [" ERROR", " INFO", " (estimated)", " [late]", " (n/a)", "URICH"] {
        let value = format!("2026-01-31T08:30:00Z{word}");
        assert_eq!(desk.load(format!("at,n\n{value},1\n")).rows, [format!("{value}|1")]);
    }
}
