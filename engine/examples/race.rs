//! Two writers race for the seats of one flight. Run it with `cargo run -p bergy --example race`.

use bergy::{Store, TableDef, col, lit};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
struct Seat {
    number: i32,
    passenger: Option<String>,
}

/// Takes the lowest free seat, if there is one.
fn book(tx: &bergy::Transaction, passenger: &str) -> bergy::Result<Option<i32>> {
    let seats = tx.table("seats")?;
    let free: Vec<Seat> = seats.scan().filter("passenger IS NULL").rows()?;
    let Some(number) = free.iter().map(|seat| seat.number).min() else { return Ok(None) };
    seats.update([("passenger", lit(passenger))], col("number").eq(number))?;
    Ok(Some(number))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let store = Store::open(folder.path())?;
    let seats = store.create_table(TableDef::of::<Seat>("seats")?.primary_key(["number"]))?;
    seats.append_rows(&(1..=7).map(|number| Seat { number, passenger: None }).collect::<Vec<_>>())?;

    // Both transactions see seat 1 free. The first to commit has it, and the other is told why not.
    let (first, second) = (store.begin()?, store.begin()?);
    book(&first, "Ada")?;
    book(&second, "Bo")?;
    println!("Ada has seat 1 as of version {}", first.commit()?.version);
    match second.commit() {
        Err(error) if error.conflict().is_some() => println!("Bo does not: {error}\n"),
        other => return Err(format!("expected a conflict, got {other:?}").into()),
    }

    // `transact` runs the closure again after a conflict, so two threads can simply race.
    let fill = |passenger: &str| -> bergy::Result<()> {
        while let (Some(number), commit) = store.transact(|tx| book(tx, passenger))? {
            println!("version {}: {passenger} takes seat {number}", commit.version);
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(|| fill("Ada"));
        fill("Bo")?;
        other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;

    let free = seats.scan().filter("passenger IS NULL").count()?;
    println!("\n{} seats, {free} of them free", seats.count()?);
    Ok(())
}
