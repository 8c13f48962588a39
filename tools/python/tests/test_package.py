"""The package itself, and the manual's Python examples."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bergy

ROOT = Path(__file__).resolve().parents[3]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, run_python):
    for samples in ROOT.glob("samples"):
        shutil.copytree(samples, tmp_path / samples.name)
    run_python("\n".join(BLOCK.findall(page.read_text("utf-8"))))


def test_the_stubs_match_the_native_module(tmp_path):
    # The stub is checked alone, since the package around it would have mypy read all of Polars.
    (tmp_path / "stubs/bergy").mkdir(parents=True)
    (tmp_path / "stubs/bergy/__init__.pyi").touch()
    shutil.copy(Path(bergy.__file__).with_name("_native.pyi"), tmp_path / "stubs/bergy")
    stubtest = [sys.executable, "-m", "mypy.stubtest", "bergy._native"]
    environment = os.environ | {"MYPYPATH": "stubs"}
    done = subprocess.run(stubtest, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_kind_of_error_is_a_bergy_error():
    classes = [getattr(bergy, name) for name in bergy.__all__ if name.endswith("Error")]
    assert len(classes) == 12
    assert all(issubclass(kind, bergy.Error) and kind.__module__ == "bergy" for kind in classes)
