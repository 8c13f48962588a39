"""What a branch, a diff, a merge and a revert cost on TPC-H's lineitem, as ratios from one run.

Run it with a release build of the Python package, pyarrow and `tpchgen-cli`. Each time is the median of
several rounds. A missed goal is only reported.
"""

import argparse
import random
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import bergy

KEY = ["l_orderkey", "l_linenumber"]
UPSERTED = 1000
BRANCH_GOAL_COMMITS = 10
BRANCH_GOAL_BYTES = 1_000_000
GOAL_UPSERTS = 3

T = TypeVar("T")


class Timings:
    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def of(self, name: str, work: Callable[[], T]) -> T:
        start = time.perf_counter()
        result = work()
        self.seconds[name].append(time.perf_counter() - start)
        return result

    def median(self, name: str) -> float:
        return statistics.median(self.seconds[name])


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def changed_rows(rows: pa.Table, dice: random.Random) -> pa.Table:
    some = rows.take(sorted(dice.sample(range(len(rows)), UPSERTED)))
    comments = pa.array([f"changed {dice.random()}"] * UPSERTED)
    return some.set_column(some.schema.get_field_index("l_comment"), "l_comment", comments)


def one_round(db: bergy.Store, rows: pa.Table, dice: random.Random, timings: Timings, suffix: str) -> None:
    """With a suffix, main is compacted between each upsert and the work on it."""
    table = db["lineitem"]

    def rewrite_main() -> None:
        if suffix:
            table.upsert(changed_rows(rows, dice))
            table.compact()

    start, change = db.version, changed_rows(rows, dice)
    commit = timings.of("upsert" + suffix, lambda: table.upsert(change))
    if suffix:
        table.compact()
    diff = timings.of("diff" + suffix, lambda: table.diff(start).to_arrow())
    assert pc.sum(pc.equal(diff["_change_type"], "update_postimage")).as_py() == UPSERTED
    assert timings.of("revert" + suffix, lambda: db.revert(commit.version)).rows_added == UPSERTED

    db.create_branch("fix")["lineitem"].upsert(changed_rows(rows, dice))
    rewrite_main()
    assert timings.of("merge" + suffix, lambda: db.merge_branch("fix", "branch")).rows_added == UPSERTED
    db.vacuum(older_than="0s", keep=0)


def report(line: str, ratio: float, goal: float) -> None:
    print(f"{line:<50}{ratio:>12,.2f}   goal {goal:,}{'' if ratio <= goal else ', missed'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="the goals are for 1")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path(__file__).resolve().parents[1] / "target")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    timings, dice = Timings(), random.Random(1)
    with tempfile.TemporaryDirectory(dir=options.out) as folder:
        generate = ["tpchgen-cli", "parquet", "--scale-factor", str(options.scale), "--tables", "lineitem"]
        subprocess.run([*generate, "--output-dir", folder], check=True)
        with bergy.open(Path(folder) / "store", auto_maintenance=False) as db:
            source = pq.read_table(Path(folder) / "lineitem.parquet")
            rows = db.create_table("lineitem", source, primary_key=KEY).to_arrow()
            small = db.create_table("small", {"id": "long"})
            for _ in range(100):
                timings.of("small commit", lambda: small.append([{"id": id} for id in range(10)]))
            small.compact()
            before = size(db.path)
            names = [f"idle{number}" for number in range(4 * options.rounds)]
            for name in names:
                timings.of("branch", partial(db.create_branch, name))
            branch_bytes = (size(db.path) - before) / len(names)
            for name in names:
                db.drop_branch(name)
            for suffix in ("", ", compacted"):
                for _ in range(options.rounds):
                    one_round(db, rows, dice, timings, suffix)

    report(
        "branch, in small commits",
        timings.median("branch") / timings.median("small commit"),
        BRANCH_GOAL_COMMITS,
    )
    report("branch, in bytes", branch_bytes, BRANCH_GOAL_BYTES)
    for suffix in ("", ", compacted"):
        upsert = timings.median("upsert" + suffix)
        for verb in ("diff", "merge", "revert"):
            report(
                f"{verb}{suffix}, in upserts of {1000 * upsert:.0f} ms",
                timings.median(verb + suffix) / upsert,
                GOAL_UPSERTS,
            )


if __name__ == "__main__":
    main()
