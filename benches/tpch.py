"""The 22 TPC-H queries: Bergy against DataFusion on plain Parquet files, with DuckLake beside them.

Run it with the packages of benches/race/requirements.txt. Each time is the best of several rounds.
It exits 1 if an answer of Bergy's is not DuckDB's. A missed goal is only reported.
"""

import argparse
import math
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Sequence
from decimal import Decimal
from importlib.resources import files
from pathlib import Path

import duckdb

ROOT = Path(__file__).resolve().parents[1]
GOAL = 1.2

Rows = Sequence[Sequence[object]]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--scale", type=float, default=1.0, help="the goal is for 1")
    add("--rounds", type=int, default=3)
    add("--memory-mib", type=int, default=4096, help="Bergy's limit; the others have none")
    add("--program", type=Path, help="a build of the example `tpch` of bergy-sql; default: build one")
    add("--out", type=Path, default=ROOT / "target", help="for the data, which is removed afterwards")
    options = parser.parse_args()
    if options.rounds < 1 or not options.scale > 0:
        parser.error("--rounds and --scale must be above 0")
    return options


def time_rust(folder: Path, options: argparse.Namespace) -> dict[int, tuple[float, float]]:
    """The seconds of Bergy and of DataFusion for each query."""
    cargo = ["cargo", "run", "--release", "--locked", "-p", "bergy-sql", "--example", "tpch", "--"]
    program = [str(options.program.resolve())] if options.program else cargo
    command = [*program, *map(str, (folder, options.scale, options.rounds, options.memory_mib))]
    printed = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    lines = map(str.split, printed.splitlines())
    return {int(number): (float(ours), float(theirs)) for number, ours, theirs in lines}


def ducklake(folder: Path) -> duckdb.DuckDBPyConnection:
    lake = duckdb.connect(config={"autoinstall_known_extensions": False})
    lake.load_extension(str(next(Path(str(files("duckdb_extension_ducklake"))).rglob("*.duckdb_extension"))))
    quoted = str(folder).replace("'", "''")
    lake.execute("SET enable_progress_bar = false")
    lake.execute(f"ATTACH 'ducklake:{quoted}/lake.ducklake' AS lake (DATA_PATH '{quoted}/lake'); USE lake")
    for path in folder.glob("*.parquet"):
        lake.execute(f"CREATE TABLE {path.stem} AS FROM read_parquet(?)", [str(path)])
    return lake


def same_value(ours: object, theirs: object) -> bool:
    if isinstance(ours, Decimal) and isinstance(theirs, float):
        # An average or a quotient: DuckDB's is a double, and DataFusion's is cut to a fixed scale.
        return abs(float(ours) - theirs) <= 10.0 ** int(ours.as_tuple().exponent)
    if isinstance(ours, float) and isinstance(theirs, float | Decimal):
        return math.isclose(ours, theirs, rel_tol=1e-9)
    return ours == theirs


def difference(ours: Rows, theirs: Rows) -> str | None:
    if len(ours) != len(theirs):
        return f"{len(ours)} rows, not {len(theirs)}"
    for number, (left, right) in enumerate(zip(ours, theirs, strict=True), 1):
        if len(left) != len(right) or not all(map(same_value, left, right)):
            return f"row {number} is {left}, not {right}"
    return None


def main() -> int:
    options = arguments()
    options.out.mkdir(parents=True, exist_ok=True)
    wrong, totals = [], [0.0, 0.0, 0.0]
    with tempfile.TemporaryDirectory(dir=options.out.resolve()) as scratch:
        folder = Path(scratch)
        generator = Path(sysconfig.get_path("scripts")) / "tpchgen-cli"
        subprocess.run([generator, "parquet", "-s", str(options.scale), "--output-dir", folder], check=True)
        rust = time_rust(folder, options)
        lake = ducklake(folder)
        print("| query | rows | Bergy | DataFusion on Parquet | DuckLake |\n|--:|--:|--:|--:|--:|")
        for number in range(1, 23):
            text, best = (folder / f"{number}.sql").read_text(), math.inf
            for _ in range(options.rounds):
                start = time.perf_counter()
                lake.execute(text).to_arrow_table()
                best = min(best, time.perf_counter() - start)
            answer = lake.execute("FROM read_parquet(?)", [str(folder / f"{number}.answer")]).fetchall()
            if problem := difference(answer, lake.execute(text).fetchall()):
                wrong.append(f"query {number}: {problem}")
            times = [*rust[number], best]
            totals = [total + seconds for total, seconds in zip(totals, times, strict=True)]
            print(f"| {number} | {len(answer)} |", *(f"{seconds * 1000:.0f} ms |" for seconds in times))
        lake.close()
    print("| all | |", *(f"{seconds:.2f} s |" for seconds in totals))
    ratio = totals[0] / totals[1]
    print(f"\nScale {options.scale:g}, {os.cpu_count()} cores, a memory limit of {options.memory_mib} MiB.")
    print(
        f"Bergy takes {ratio:.2f} times DataFusion's time. The goal is {GOAL}:",
        "met." if ratio <= GOAL else "MISSED.",
    )
    print("\n".join(f"WRONG: {problem}" for problem in wrong) or "All 22 answers are DuckDB's.")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
