"""Race Bergy against other table formats, with SQLite and DuckDB as references.

With no flags, this installs the peers and a release build of Bergy in target/race/venv, runs every
line for every system, and prints each ratio against its goal. It exits 1 if a system gave a wrong
result or failed to run. A missed goal is only reported.
"""

import argparse
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from pathlib import Path

from chart import chart
from lines import FAILURES, LINES, SYSTEMS, Results, report

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
STAGE_SECONDS = 600
ROUNDS = 7
SECONDS_FOR_ROUNDS = 8
"""A system that has spent this long on a stage sits its other rounds out."""


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--no-install", action="store_true", help="use this interpreter and its packages as they are")
    add("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS), help="default: all")
    add("--lines", nargs="+", choices=LINES, default=list(LINES), help="default: all")
    add("--scale", type=float, default=1.0, help="of the rows and the commits; the goals are for 1")
    add("--keep-results", action="store_true", help="keep the last run's figures for what is not run now")
    add("--out", type=Path, default=ROOT / "target/race", help="for stores and results; must be a real disk")
    options = parser.parse_args()
    if not options.scale >= 0.001:
        parser.error("--scale must be at least 0.001")
    return options


def install(home: Path) -> tuple[Path, Path]:
    """Make the race's own environment, and return its interpreter and its folder of programs."""
    scripts = home / ("Scripts" if os.name == "nt" else "bin")
    if not scripts.exists():
        venv.create(home, with_pip=True)
    pip = [str(scripts / "python"), "-m", "pip", "--disable-pip-version-check", "install", "--quiet"]
    subprocess.run([*pip, "-r", HERE / "requirements.txt"], check=True)
    subprocess.run([*pip, "--force-reinstall", ROOT], check=True)
    return scripts / "python", scripts


def run_stage(command: list[str]) -> str | None:
    """Run one worker to its end, and return what went wrong."""
    with subprocess.Popen(command, start_new_session=True) as worker:
        try:
            return f"exit status {worker.returncode}" if worker.wait(STAGE_SECONDS) else None
        except subprocess.TimeoutExpired:
            return f"not done in {STAGE_SECONDS} s"
        finally:
            if worker.returncode is None:
                os.killpg(worker.pid, signal.SIGKILL)


def race(python: Path, scratch: Path, options: argparse.Namespace, results: Results) -> list[str]:
    """Run each stage, and return the failures."""
    failures = []
    for stage in dict.fromkeys(LINES[line].stage for line in options.lines):
        failures += race_stage(stage, python, scratch, options, results)
    return failures


def race_stage(
    stage: str, python: Path, scratch: Path, options: argparse.Namespace, results: Results
) -> list[str]:
    """The systems take turns, so that a slow spell hits all. A figure is the median of its rounds."""
    spent = dict.fromkeys(options.systems, 0.0)
    samples: dict[tuple[str, str], list[float]] = {}
    problems: dict[str, str] = {}
    for system in options.systems * ROUNDS:
        lines = [name for name in options.lines if LINES[name].stage == stage and LINES[name].has(system)]
        if not lines or system in problems or spent[system] > SECONDS_FOR_ROUNDS:
            continue
        started = time.monotonic()
        folder, figures = scratch / "stores", scratch / "figures.json"
        job = [stage, system, folder, options.scale, scratch / "orders.parquet", figures, *lines]
        problem = run_stage([str(part) for part in (python, HERE / "work.py", *job)])
        shutil.rmtree(folder, ignore_errors=True)
        spent[system] += time.monotonic() - started
        print(f"{stage}, {system}: {problem or 'done'} ({spent[system]:.0f} s)", file=sys.stderr)
        for line in lines:
            results.setdefault(line, {}).pop(system, None)
        if problem:
            problems[system] = problem
            continue
        for line, figure in json.loads(figures.read_text()).items():
            samples.setdefault((line, system), []).append(figure)
    for (line, system), values in samples.items():
        if system not in problems:
            # A commit that failed in any round counts.
            results.setdefault(line, {})[system] = (
                max(values) if line == FAILURES else statistics.median(values)
            )
    return [f"{system}, {stage}: {problem}" for system, problem in problems.items()]


def main() -> int:
    options = arguments()
    out: Path = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    if options.no_install:
        python, scripts = Path(sys.executable), Path(sysconfig.get_path("scripts"))
    else:
        print("installing the peers and building Bergy", file=sys.stderr)
        python, scripts = install(out / "venv")

    saved = out / "results.json"
    results: Results = {}
    if options.keep_results and saved.exists():
        last = json.loads(saved.read_text())
        if last["scale"] != options.scale:
            sys.exit(f"the last run had --scale {last['scale']}, so its figures cannot be kept")
        results = last["results"]
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        if any(LINES[line].stage in ("orders", "reads", "keyed") for line in options.lines):
            generate = [
                "parquet",
                "--quiet",
                "-s",
                str(options.scale),
                "--tables=orders",
                "--output-dir",
                scratch,
            ]
            subprocess.run([scripts / "tpchgen-cli", *generate], check=True)
        failures = race(python, Path(scratch), options, results)

    saved.write_text(json.dumps({"scale": options.scale, "results": results}, indent=1))
    (out / "race.svg").write_text(chart(results), encoding="utf-8")
    print(report(results))
    print(f"\nScale {options.scale:g}, {os.cpu_count()} cores. The chart is {out / 'race.svg'}")
    for failure in failures:
        print(f"FAILED: {failure}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
