import os
import subprocess
import sys
import textwrap

import pytest

import bergy

pytest.register_assert_rewrite("iceberg_readers")

# Daft, which the manual's examples import too, would report its use over the network.
os.environ["DO_NOT_TRACK"] = "1"


@pytest.fixture
def db(tmp_path):
    with bergy.open(tmp_path / "store") as store:
        yield store


@pytest.fixture
def jobs(db):
    """Three rows with a primary key."""
    table = db.create_table("jobs", {"id": "long", "state": "string", "tries": "int"}, primary_key="id")
    table.append([{"id": id, "state": "new", "tries": 0} for id in (1, 2, 3)])
    return table


@pytest.fixture
def table(tmp_path):
    """For tests of Iceberg exports. The import is here, since it loads other engines."""
    from iceberg_readers import Table

    return Table(tmp_path)


@pytest.fixture(scope="module")
def readers():
    """The engines that read an export."""
    from iceberg_readers import Daft, DuckDB, PyIceberg

    return [PyIceberg(), DuckDB(), Daft()]


@pytest.fixture
def run_python(tmp_path):
    """Runs a script in a new interpreter, in the test's folder, and returns what it printed."""

    def run(script):
        # The time-out turns a hang into a failure. It is no measure of speed.
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(script)],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert done.returncode == 0, done.stderr
        assert "panicked" not in done.stderr
        return done.stdout.strip()

    return run
