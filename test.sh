#!/usr/bin/env bash
# Runs every quick test: Rust, then the Python package in a virtual environment of its own.
# With --lint, it first checks formats, lints and types.
set -euo pipefail
cd "$(dirname "$0")"
target=${CARGO_TARGET_DIR:-$PWD/target}

[ -x "$target/venv/bin/python" ] || python3 -m venv "$target/venv"
source "$target/venv/bin/activate"
python - > "$target/venv/requirements.txt" <<'END'
import tomllib
with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)
print(*project["project"]["optional-dependencies"]["test"], sep="\n")
END
pip install --quiet --requirement "$target/venv/requirements.txt"

case $(uname) in
    Darwin) library=dylib ;;
    *) library=so; export PYO3_BUILD_EXTENSION_MODULE=1 ;; # The interpreter has the symbols, so libpython is not needed.
esac

if [ "${1:-}" = --lint ]; then
    cargo fmt --all --check
    ruff format --check .
    ruff check .
    mypy
    cargo clippy --locked --workspace --all-targets --features bergy-cli/sql -- -D warnings
    # Users build one package, whose dependencies then lack the features that the others turn on.
    for package in bergy bergy-c bergy-cli bergy-python; do cargo check --locked --package $package; done
fi

# First the one test of a build without SQL, so that the command that is left has SQL.
cargo test --locked --workspace --test cli a_build_without_sql
cargo test --locked --workspace --features bergy-cli/sql
# maturin would compile arrow again, since it selects one package. This selection has the features of the tests.
cargo build --locked --workspace --features bergy-cli/sql --lib --tests
install "$target/debug/libbergy_python.$library" tools/python/bergy/_native.abi3.so
PYTHONPATH="$PWD/tools/python" BERGY_BIN="$target/debug/bergy" DO_NOT_TRACK=1 pytest --quiet
