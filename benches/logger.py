"""A logger beside SQLite: rows a second when pushed singly, and the bytes that reach the disk in a day.

    python benches/logger.py speed DIR
    python benches/logger.py wear DIR

DIR is a folder on the disk to measure. SQLite runs with a write-ahead log and `synchronous=FULL`, so both
make each commit durable. `wear` needs Linux and a quiet machine, since it reads the disk's own counter.
"""

import argparse
import os
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime, timedelta, timezone
from pathlib import Path
from random import Random

import bergy

SENSORS = [f"sensor-{number:02}" for number in range(50)]
START = datetime(2026, 1, 5, tzinfo=timezone.utc)
DAY = 86_400
INSERT = "INSERT INTO readings VALUES (?, ?, ?)"
# Linux writes dirty pages back after this many seconds. Time is compressed here, so the run does it.
WRITEBACK = 30

Reading = tuple[datetime, str, float]


def seconds_of_readings(seconds: int) -> Iterator[list[Reading]]:
    random = Random(1)
    for second in range(seconds):
        now = START + timedelta(seconds=second)
        yield [(now, sensor, round(random.gauss(20, 2), 2)) for sensor in SENSORS]


def open_sqlite(folder: Path) -> sqlite3.Connection:
    db = sqlite3.connect(folder / "readings.db")
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = FULL")
    db.execute("CREATE TABLE readings (ts REAL, sensor TEXT, value REAL)")
    return db


def create_table(db: bergy.Store) -> bergy.Table:
    return db.create_table("readings", {"ts": "timestamptz", "sensor": "string", "value": "double"})


def bergy_speed(folder: Path, readings: list[Reading]) -> float:
    with bergy.open(folder) as db:
        table = create_table(db)
        start = time.perf_counter()
        with table.appender() as out:
            for ts, sensor, value in readings:
                out.push({"ts": ts, "sensor": sensor, "value": value})
        seconds = time.perf_counter() - start
        assert table.count() == len(readings)
    return len(readings) / seconds


def sqlite_speed(folder: Path, readings: list[Reading]) -> float:
    """SQLite has no type for times, so it is handed numbers, which are made before the clock starts."""
    rows = [(ts.timestamp(), sensor, value) for ts, sensor, value in readings]
    with closing(open_sqlite(folder)) as db:
        start = committed = time.perf_counter()
        for first in range(0, len(rows), 1000):
            for ts, sensor, value in rows[first : first + 1000]:
                db.execute(INSERT, (ts, sensor, value))
            if time.perf_counter() - committed >= 1:
                db.commit()
                committed = time.perf_counter()
        db.commit()
        seconds = time.perf_counter() - start
        assert db.execute("SELECT count(*) FROM readings").fetchone() == (len(rows),)
    return len(rows) / seconds


def speed(parent: Path, scale: float) -> None:
    readings = [row for second in seconds_of_readings(int(40_000 * scale)) for row in second]
    rates: dict[Callable[[Path, list[Reading]], float], list[float]] = {bergy_speed: [], sqlite_speed: []}
    for _ in range(5):
        for run, found in rates.items():
            with tempfile.TemporaryDirectory(dir=parent) as folder:
                found.append(run(Path(folder), readings))
    ours, theirs = (statistics.median(found) for found in rates.values())
    print(
        f"rows a second: Bergy {ours:,.0f}, SQLite {theirs:,.0f}. Ratio {ours / theirs:.2f}, goal at least 1"
    )


def log(seconds: int, delay: int, write: Callable[[Reading], object], commit: Callable[[], object]) -> None:
    for second, readings in enumerate(seconds_of_readings(seconds), 1):
        for reading in readings:
            write(reading)
        if second % delay == 0 or second == seconds:
            commit()
        if second % WRITEBACK == 0:
            os.sync()


def bergy_log(folder: Path, seconds: int, delay: int) -> None:
    with bergy.open(folder) as db, create_table(db).appender(max_delay="1d") as out:
        log(
            seconds, delay, lambda row: out.push({"ts": row[0], "sensor": row[1], "value": row[2]}), out.flush
        )


def sqlite_log(folder: Path, seconds: int, delay: int) -> None:
    with closing(open_sqlite(folder)) as db:
        log(seconds, delay, lambda row: db.execute(INSERT, (row[0].timestamp(), *row[1:])), db.commit)


def bytes_written(folder: Path) -> int:
    """All that the folder's disk has been sent, the file system's journal included."""
    os.sync()
    device = folder.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    if not counters.exists():
        raise SystemExit(f"{folder} is not on one disk with counters. Name a folder that is")
    return int(counters.read_text().split()[6]) * 512


def wear(parent: Path, scale: float) -> None:
    seconds = int(DAY * scale)
    for delay in (1, 60):
        for name, run in (("Bergy", bergy_log), ("SQLite", sqlite_log)):
            with tempfile.TemporaryDirectory(dir=parent) as folder:
                before = bytes_written(parent)
                run(Path(folder), seconds, delay)
                written = (bytes_written(parent) - before) * DAY / seconds
                kept = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
            print(f"delay {delay:2} s, {name:6}: {written / 1e6:6,.0f} MB a day, {kept / 1e6:,.1f} MB kept")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["speed", "wear"])
    parser.add_argument("dir", type=Path)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    arguments = parser.parse_args()
    {"speed": speed, "wear": wear}[arguments.what](arguments.dir, arguments.scale)


if __name__ == "__main__":
    main()
