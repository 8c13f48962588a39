//! The Rust half of `benches/tpch.py`: times the 22 TPC-H queries on a store, and on DataFusion's own
//! reader of the Parquet files that the store was filled from.
//!
//! `tpch DIR SCALE ROUNDS MEMORY_MIB` reads `DIR/TABLE.parquet`. It writes each query's text to `DIR/N.sql`
//! and Bergy's answer to `DIR/N.answer`, as Parquet, and prints `N BERGY_SECONDS DATAFUSION_SECONDS`.

use std::error::Error;
use std::fs::{self, File};
use std::path::Path;
use std::time::Instant;

use bergy::{Input, Options, TableDef};
use bergy_sql::{Connection, Outcome};
use datafusion::arrow::array::RecordBatchReader;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::prelude::{ParquetReadOptions, SessionContext};

const TABLES: [&str; 8] =
    ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"];

/// The specification's validation parameters, and how many rows it keeps of each result.
const QUERIES: [(&str, Option<u32>); 22] = [
    ("90", None),
    ("15|BRASS|EUROPE", Some(100)),
    ("BUILDING|1995-03-15", Some(10)),
    ("1993-07-01", None),
    ("ASIA|1994-01-01", None),
    ("1994-01-01|0.06|24", None),
    ("FRANCE|GERMANY", None),
    ("BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", None),
    ("green", None),
    ("1993-10-01", Some(20)),
    ("GERMANY|FRACTION", None),
    ("MAIL|SHIP|1994-01-01", None),
    ("special|requests", None),
    ("1995-09-01", None),
    ("1996-01-01", None),
    ("Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9", None),
    ("Brand#23|MED BOX", None),
    ("300", Some(100)),
    ("Brand#12|Brand#23|Brand#34|1|10|20", None),
    ("forest|1994-01-01|CANADA", None),
    ("SAUDI ARABIA", Some(100)),
    ("13|31|23|29|30|18|17", None),
];

fn query(number: i32, (parameters, limit): (&str, Option<u32>), scale: f64) -> Option<String> {
    let template =
        tpchgen::q_and_a::queries::query(number)?.replace(" day (3)", " day").replace("revenue:s", "revenue");
    let mut parts = template.split(';').map(str::trim);
    let mut text = parts.next()?.to_owned();
    if let Some((head, body)) = text.strip_prefix("create view").and_then(|view| view.split_once(" as\n")) {
        text = format!("with {head} as ({body}) {}", parts.next()?);
    }
    let parameters = parameters.replace("FRACTION", &(0.0001 / scale).to_string());
    // From the last, since :1 is the start of :10.
    for (index, value) in parameters.split('|').collect::<Vec<_>>().into_iter().enumerate().rev() {
        text = text.replace(&format!(":{}", index + 1), value);
    }
    Some(limit.map_or_else(|| text.clone(), |limit| format!("{text} limit {limit}")))
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, scale, rounds, memory] = arguments.as_slice() else {
        return Err("usage: tpch DIR SCALE ROUNDS MEMORY_MIB".into());
    };
    let folder = Path::new(folder);
    let options = Options::new().memory_limit(memory.parse::<usize>()? << 20).auto_maintenance(false);
    let store = options.open(folder.join("store"))?;
    let (runtime, plain) = (tokio::runtime::Builder::new_multi_thread().build()?, SessionContext::new());
    for table in TABLES {
        let path = folder.join(format!("{table}.parquet"));
        let rows =
            ParquetRecordBatchReaderBuilder::try_new(File::open(&path)?)?.with_batch_size(65_536).build()?;
        store.create_table(TableDef::new(table, rows.schema()))?.append(Input::stream(rows))?;
        runtime.block_on(plain.register_parquet(
            table,
            path.to_string_lossy(),
            ParquetReadOptions::default(),
        ))?;
    }

    let mut connection = Connection::new(store)?;
    for (number, spec) in (1..).zip(QUERIES) {
        let text = query(number, spec, scale.parse()?).ok_or("a query is missing")?;
        fs::write(folder.join(format!("{number}.sql")), &text)?;
        let (mut ours, mut theirs) = (f64::INFINITY, f64::INFINITY);
        for _ in 0..rounds.parse::<u32>()? {
            let start = Instant::now();
            let Outcome::Rows(rows) = connection.execute(&text, &[])? else { return Err("no rows".into()) };
            let (schema, batches) = (rows.schema(), rows.collect::<Result<Vec<_>, _>>()?);
            ours = ours.min(start.elapsed().as_secs_f64());

            let start = Instant::now();
            runtime.block_on(async { plain.sql(&text).await?.collect().await })?;
            theirs = theirs.min(start.elapsed().as_secs_f64());

            let mut answer =
                ArrowWriter::try_new(File::create(folder.join(format!("{number}.answer")))?, schema, None)?;
            batches.iter().try_for_each(|batch| answer.write(batch))?;
            answer.close()?;
        }
        println!("{number} {ours} {theirs}");
    }
    Ok(())
}
