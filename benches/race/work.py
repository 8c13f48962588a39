"""One stage of the race for one system, in a process of its own. run.py starts it."""

import itertools
import json
import multiprocessing
import os
import random
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lines import FAILURES
from systems import CLASSES, System

KEY = "o_orderkey"
CHANGED_COLUMNS = {"upsert": "o_comment", "merge-price": "o_totalprice", "merge-comment": "o_comment"}
"""A merge reads the column that changes, to learn that it does. These are a narrow one and the widest."""
WRITERS = 4
PATTERN = "%special%requests%"
SECTORS_WRITTEN = 6
"""The place of that count among Linux's statistics of a device."""
SECONDS_PER_LINE = 4.0
SECONDS_PER_WRITER = 10.0
START: Barrier
"""Where the concurrent writers wait for each other."""


@dataclass
class Job:
    system: type[System]
    folder: Path
    scale: float
    orders: Path
    lines: list[str]

    def commits(self, full: int) -> int:
        return max(5, round(full * self.scale))


class Clock:
    """The times of the repeats of one line."""

    def __init__(self) -> None:
        self.seconds: list[float] = []

    def time(self, work: Callable[..., Any], *arguments: Any) -> Any:
        started = time.perf_counter()
        result = work(*arguments)
        self.seconds.append(time.perf_counter() - started)
        return result

    def repeats(self, most: int) -> Iterator[int]:
        while len(self.seconds) < most and self.has_time:
            yield len(self.seconds)

    @property
    def has_time(self) -> bool:
        """A system that takes seconds each time stops early."""
        return sum(self.seconds) < SECONDS_PER_LINE

    @property
    def median_ms(self) -> float:
        return statistics.median(self.seconds) * 1000


def check(what: str, got: pa.Table, expected: pa.Table) -> None:
    """Compare every value. `expected` is in the order of its first column, and `got` in any."""
    got = got.cast(expected.schema)
    if not got.equals(expected) and not got.sort_by(expected.column_names[0]).equals(expected):
        sys.exit(f"wrong result of {what}: {len(got)} rows that differ from the {len(expected)} expected")


def readings(commit: int) -> pa.Table:
    ids = range(commit * 10, commit * 10 + 10)
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "sensor": [f"sensor-{number % 17}" for number in ids],
            "value": [number * 0.37 for number in ids],
        }
    )


def bytes_written(folder: Path) -> int:
    """What the folder's device has taken from all processes, so the machine must be idle."""
    os.sync()
    device = folder.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text().split()
    return int(counters[SECTORS_WRITTEN]) * 512


def small(job: Job) -> dict[str, float]:
    batches = [readings(commit) for commit in range(job.commits(500))]
    system = job.system(job.folder)
    system.create(batches[0].schema.empty_table())
    commits = Clock()
    before = bytes_written(job.folder)
    for batch in batches:
        commits.time(system.append, batch)
    figures = {
        "commit": commits.median_ms,
        "wear": (bytes_written(job.folder) - before) / len(batches) / 1024,
    }
    for line in ("small-scan", "compacted-scan"):
        if line == "compacted-scan":
            system.compact()
        scans = Clock()
        for _ in scans.repeats(9):
            check("the scan", scans.time(system.scan), pa.concat_tables(batches))
        figures[line] = scans.median_ms
    system.close()
    return figures


def join(barrier: Barrier) -> None:
    global START
    START = barrier


def write(job: Job, writer: int) -> tuple[float, float, list[int], int]:
    """Return when this writer began and ended, its commits, and how many failed. None is retried here."""
    each = job.commits(50)
    batches = {commit: readings(commit) for commit in range(writer * each, (writer + 1) * each)}
    # One at a time, since some catalogs fail when they are opened at the same moment.
    for turn in range(WRITERS):
        if turn == writer:
            system = job.system(job.folder, shared=True)
            system.open(readings(0).schema)
        START.wait(120)
    started, done, errors = time.time(), [], []
    for commit, batch in batches.items():
        try:
            system.append(batch)
            done.append(commit)
        except Exception as error:
            errors.append(str(error))
        if time.time() - started > SECONDS_PER_WRITER:
            break
    ended = time.time()
    START.wait()
    system.close()
    if errors:
        print(f"{len(errors)} commits failed, the last with {errors[-1][-120:]!r}", file=sys.stderr)
    return started, ended, done, len(errors)


def concurrent(job: Job) -> dict[str, float]:
    empty = readings(0).schema.empty_table()
    system = job.system(job.folder, shared=True)
    system.create(empty)
    system.close()
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(WRITERS, context, join, (context.Barrier(WRITERS),)) as pool:
        starts, ends, lists, failed = zip(*pool.map(write, [job] * WRITERS, range(WRITERS)), strict=True)
    done = [commit for commits in lists for commit in commits]
    system = job.system(job.folder, shared=True)
    system.open(empty.schema)
    check("the concurrent commits", system.scan(), pa.concat_tables([empty, *map(readings, done)]))
    system.close()
    return {
        "concurrent": len(done) / (max(ends) - min(starts)),
        FAILURES: sum(failed),
    }


def read_orders(job: Job) -> pa.Table:
    read = pq.read_table(job.orders)
    plain = [(f.name, pa.string() if pa.types.is_string_view(f.type) else f.type) for f in read.schema]
    return read.cast(pa.schema(plain))


def first_scan(job: Job, schema: pa.Schema) -> float:
    """The seconds to open the table and scan it, in a process that has only loaded the library."""
    system = job.system(job.folder)
    started = time.perf_counter()
    system.open(schema)
    got = system.scan()
    seconds = time.perf_counter() - started
    check("the first scan", got, read_orders(job))
    system.close()
    return seconds


def reads(job: Job) -> dict[str, float]:
    rows = read_orders(job)
    system = job.system(job.folder)
    system.create(rows)
    system.close()
    first, customer, like = Clock(), Clock(), Clock()
    for _ in first.repeats(3):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            first.seconds.append(pool.submit(first_scan, job, rows.schema).result())

    system = job.system(job.folder)
    system.open(rows.schema)
    chance = random.Random(3)
    for _ in customer.repeats(21):
        key = rows["o_custkey"][chance.randrange(len(rows))].as_py()
        expected = rows.filter(pc.field("o_custkey") == key)
        check("a customer's rows", customer.time(system.point, "o_custkey", key), expected)
    matches = len(rows.filter(pc.match_like(rows["o_comment"], PATTERN)))
    for _ in like.repeats(9):
        if like.time(system.count_like, "o_comment", PATTERN) != matches:
            sys.exit("wrong count with LIKE")
    system.close()
    return {"first-scan": first.median_ms, "customer": customer.median_ms, "like": like.median_ms}


def keyed(job: Job) -> dict[str, float]:
    rows = read_orders(job)
    system = job.system(job.folder)
    system.create_for_gets(rows, KEY)
    system.close()
    system = job.system(job.folder)
    system.open(rows.schema)
    gets, chance = Clock(), random.Random(4)
    for _ in gets.repeats(2000):
        row = rows.slice(chance.randrange(len(rows)), 1).to_pylist()[0]
        # As text, which is how SQLite holds dates and decimals.
        if list(map(str, gets.time(system.get, KEY, row[KEY]))) != list(map(str, row.values())):
            sys.exit(f"wrong row for the key {row[KEY]}")
    system.close()
    return {"get": gets.median_ms}


def orders(job: Job) -> dict[str, float]:
    rows = read_orders(job)
    clocks = {line: Clock() for line in ("load", "scan", "point", "delete", *CHANGED_COLUMNS)}

    for _ in clocks["load"].repeats(3 if "load" in job.lines else 1):
        shutil.rmtree(job.folder, ignore_errors=True)
        system = job.system(job.folder)
        clocks["load"].time(system.create_for_changes, rows, KEY)
        system.close()
    size = sum(file.stat().st_size for file in job.folder.rglob("*") if file.is_file())

    system = job.system(job.folder)
    system.open(rows.schema)
    chance = random.Random(1)
    if "scan" in job.lines:
        for _ in clocks["scan"].repeats(5):
            check("the scan", clocks["scan"].time(system.scan), rows)
    if "point" in job.lines:
        for _ in clocks["point"].repeats(50):
            row = rows.slice(chance.randrange(len(rows)), 1)
            check("a point read", clocks["point"].time(system.point, KEY, row[KEY][0].as_py()), row)
    rows = change(system, rows, job.lines, clocks)
    check("the final scan", system.scan(), rows)
    system.close()
    return {"size": size / 1e6} | {line: clock.median_ms for line, clock in clocks.items() if clock.seconds}


def change(system: System, rows: pa.Table, lines: list[str], clocks: dict[str, Clock]) -> pa.Table:
    """Run the deletes, upserts and merges, each on its own rows, and return what the table must hold."""
    deletes, upserts, batch = 20, 5, min(1000, len(rows) // 20)
    places = iter(random.Random(2).sample(range(len(rows)), deletes + len(CHANGED_COLUMNS) * upserts * batch))
    doomed = [rows[KEY][next(places)].as_py() for _ in range(deletes)]
    gone, added = [], []
    if "delete" in lines:
        for repeat in clocks["delete"].repeats(deletes):
            clocks["delete"].time(system.delete, KEY, doomed[repeat])
            gone.append(doomed[repeat])
    # In turns, since each change leaves the table more deleted rows to skip.
    for repeat, line in itertools.product(range(upserts), filter(lines.__contains__, CHANGED_COLUMNS)):
        if clocks[line].has_time:
            column = rows.schema.field(CHANGED_COLUMNS[line])
            old = rows.take([next(places) for _ in range(batch)])
            text = f"changed in round {repeat}" if column.name == "o_comment" else f"{50_000 + repeat}.25"
            values = pa.array([text] * batch).cast(column.type)
            new = old.set_column(old.schema.get_field_index(column.name), column.name, values)
            clocks[line].time(system.upsert if line == "upsert" else system.merge, KEY, new)
            gone += new[KEY].to_pylist()
            added.append(new)
    kept = rows.filter(pc.invert(pc.is_in(rows[KEY], pa.array(gone, pa.int64()))))
    return pa.concat_tables([kept, *added]).sort_by(KEY)


def main() -> None:
    stage, system, folder, scale, source, output, *lines = sys.argv[1:]
    job = Job(CLASSES[system], Path(folder), float(scale), Path(source), lines)
    stages = {"small": small, "concurrent": concurrent, "orders": orders, "reads": reads, "keyed": keyed}
    figures = stages[stage](job)
    Path(output).write_text(
        json.dumps({line: figures[line] for line in figures if line in [*lines, FAILURES]})
    )


if __name__ == "__main__":
    main()
