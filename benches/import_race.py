"""Times `bergy import` of TPC-H lineitem as CSV beside DuckDB, with each one's peak memory.

    pip install duckdb tpchgen-cli
    cargo build --release
    python benches/import_race.py target/release/bergy

Each run is a process of its own that detects the types and writes a new, durable database. The two take
turns, and the results must agree. Linux only: anonymous memory is sampled from /proc.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
LIMIT = "32MiB"
FILTERS = ["1 = 1", "l_shipdate < '1995-01-01' AND l_discount > 0.05", "l_comment LIKE '%final%'"]

# DuckDB is timed from inside, so that starting Python does not count against it.
DUCKDB = """
import json, sys, time
import duckdb
database, csv, *filters = sys.argv[1:]
start = time.perf_counter()
with duckdb.connect(database) as db:
    db.execute("SET enable_progress_bar = false")
    db.execute("CREATE TABLE lineitem AS FROM read_csv(?)", [csv])
seconds = time.perf_counter() - start
with duckdb.connect(database, read_only=True) as db:
    counts = [len(db.table("lineitem").filter(where)) for where in filters]
print(json.dumps([seconds, counts]))
"""


@dataclass
class Run:
    seconds: float
    resident: int
    anonymous: int
    counts: list[int]


def anonymous_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("RssAnon:"))


def measure(command: list[str]) -> tuple[Run, bytes]:
    """Runs a command to its end, and returns its figures and its output."""
    with tempfile.TemporaryFile() as output:
        start, anonymous = time.perf_counter(), 0
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            anonymous = max(anonymous, anonymous_bytes(process.pid))
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        _, status, usage = ended
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            sys.exit(f"{command[0]} failed: {process.communicate()[1].decode()}")
        output.seek(0)
        return Run(seconds, usage.ru_maxrss * 1024, anonymous, []), output.read()


def run_bergy(bergy: Path, csv: Path, folder: Path, flags: list[str]) -> Run:
    store = str(folder / "store")
    run, _ = measure([str(bergy), "import", store, "lineitem", str(csv), *flags])
    count = [str(bergy), "count", store, "lineitem", "--where"]
    run.counts = [int(subprocess.check_output([*count, where])) for where in FILTERS]
    shutil.rmtree(store)
    return run


def run_duckdb(csv: Path, folder: Path) -> Run:
    database = folder / "lineitem.duckdb"
    run, output = measure([sys.executable, "-c", DUCKDB, str(database), str(csv), *FILTERS])
    run.seconds, run.counts = json.loads(output)
    database.unlink()
    return run


def generate(scale: float, folder: Path) -> Path:
    search = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    generator = shutil.which("tpchgen-cli", path=search)
    if generator is None:
        sys.exit("tpchgen-cli is missing. Install it with: pip install duckdb tpchgen-cli")
    arguments = ["csv", f"--scale-factor={scale}", "--tables=lineitem", f"--output-dir={folder}", "--quiet"]
    subprocess.run([generator, *arguments], check=True)
    csv = folder / "lineitem.csv"
    # Otherwise the first run would pay for writing the input to disk.
    with csv.open("rb") as file:
        os.fsync(file.fileno())
    return csv


def race(bergy: Path, scale: float, repeats: int, parent: Path | None) -> None:
    runs: dict[str, list[Run]] = {"DuckDB": [], "Bergy": [], f"Bergy, {LIMIT} limit": []}
    theirs, ours, limited = runs.values()
    with tempfile.TemporaryDirectory(dir=parent) as name:
        folder = Path(name)
        csv = generate(scale, folder)
        size = csv.stat().st_size
        for _ in range(repeats):
            theirs.append(run_duckdb(csv, folder))
            ours.append(run_bergy(bergy, csv, folder, []))
            limited.append(run_bergy(bergy, csv, folder, ["--memory-limit", LIMIT]))
    expected = theirs[0].counts
    baseline = statistics.median(run.seconds for run in theirs)
    print(f"\nScale {scale:g}: {expected[0]:,} rows, {size / MIB:.0f} MiB of CSV, median of {repeats}\n")
    print("| | seconds | against DuckDB | peak resident MiB | peak anonymous MiB |\n|---|--:|--:|--:|--:|")
    for label, each in runs.items():
        if wrong := [run.counts for run in each if run.counts != expected]:
            sys.exit(f"{label} counts {wrong[0]} rows where DuckDB counts {expected}")
        seconds = statistics.median(run.seconds for run in each)
        resident, anonymous = max(run.resident for run in each), max(run.anonymous for run in each)
        memory = f"{resident / MIB:.0f} | {anonymous / MIB:.0f}"
        print(f"| {label} | {seconds:.2f} | {seconds / baseline:.2f} | {memory} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bergy", type=Path, help="the bergy binary, built with --release")
    parser.add_argument("--scales", type=float, nargs="+", default=[0.25, 1], help="TPC-H scale factors")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="where to work: a disk, not memory")
    options = parser.parse_args()
    for scale in options.scales:
        race(options.bergy.resolve(), scale, options.repeats, options.folder)


if __name__ == "__main__":
    main()
