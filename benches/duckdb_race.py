"""DuckDB on a store, through `Store.duckdb`: one aggregate against Parquet, and TPC-H against DuckLake.

Run it on a release build, with the packages of benches/race/requirements.txt. Each time is the best of
several rounds. It exits 1 if an answer differs. A missed goal is only reported.
"""

import argparse
import math
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import duckdb
import pyarrow.dataset as ds
from tpch import ROOT, difference, ducklake

import bergy

GOAL = 1.5
AGGREGATE = "SELECT o_orderstatus, count(*), sum(o_totalprice) FROM orders GROUP BY ALL ORDER BY ALL"

Connection = duckdb.DuckDBPyConnection


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--scale", type=float, default=1.0, help="the goals are for 1")
    add("--rounds", type=int, default=3)
    add("--out", type=Path, default=ROOT / "target", help="for the data, which is removed afterwards")
    options = parser.parse_args()
    if options.rounds < 1 or not options.scale > 0:
        parser.error("--rounds and --scale must be above 0")
    return options


def queries() -> list[tuple[int, str]]:
    with duckdb.connect() as connection:
        package = Path(str(files("duckdb_extension_tpch")))
        connection.load_extension(str(next(package.rglob("*.duckdb_extension"))))
        return connection.sql("SELECT query_nr, query FROM tpch_queries() ORDER BY 1").fetchall()


def race(query: str, ours: Connection, theirs: Connection, rounds: int) -> tuple[float, float]:
    """The best seconds of each. They take turns, so that a slow spell of the machine hits both."""
    if problem := difference(ours.execute(query).fetchall(), theirs.execute(query).fetchall()):
        sys.exit(f"WRONG: {problem}, for\n{query}")
    best_ours = math.inf
    best_theirs = math.inf
    for _ in range(rounds):
        best_ours = min(best_ours, seconds(ours, query))
        best_theirs = min(best_theirs, seconds(theirs, query))
    return best_ours, best_theirs


def seconds(connection: Connection, query: str) -> float:
    start = time.perf_counter()
    connection.execute(query).to_arrow_table()
    return time.perf_counter() - start


def verdict(what: str, ours: float, theirs: float) -> str:
    outcome = "met" if ours <= GOAL * theirs else "MISSED"
    times = f"{ours * 1000:.0f} ms against {theirs * 1000:.0f} ms"
    return f"{what}: {times}, or {ours / theirs:.2f} times. The goal is {GOAL}: {outcome}."


def main() -> None:
    options = arguments()
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.out.resolve()) as scratch:
        folder = Path(scratch)
        generator = Path(sysconfig.get_path("scripts")) / "tpchgen-cli"
        subprocess.run([generator, "parquet", "-s", str(options.scale), "--output-dir", folder], check=True)
        with bergy.open(folder / "store") as db:
            for path in folder.glob("*.parquet"):
                db.create_table(path.stem, ds.dataset(path))
        with bergy.open(folder / "store") as db, db.duckdb() as ours, ducklake(folder) as lake:
            ours.execute("SET enable_progress_bar = false")
            with duckdb.connect() as plain:
                plain.read_parquet(str(folder / "orders.parquet")).create_view("orders")
                aggregate = race(AGGREGATE, ours, plain, 5 * options.rounds)
            times = {number: race(query, ours, lake, options.rounds) for number, query in queries()}
    print("| query | Bergy | DuckLake |\n|--:|--:|--:|")
    for number, pair in times.items():
        print(f"| {number} |", *(f"{taken * 1000:.0f} ms |" for taken in pair))
    print(f"\nScale {options.scale:g}, {os.cpu_count()} cores.")
    print(verdict("One aggregate, against Parquet", *aggregate))
    print(verdict("The 22 queries, against DuckLake", *map(sum, zip(*times.values(), strict=True))))


if __name__ == "__main__":
    main()
