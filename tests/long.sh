#!/bin/bash
# The long form of the fault and model tests, on all cores. Ends with the counts.
# BERGY_SEED picks other trials, and each number below can be set from outside.
set -euo pipefail
cd "$(dirname "$0")/.."
export BERGY_POWER_CUTS=${BERGY_POWER_CUTS:-100000}
export BERGY_FAILURES=${BERGY_FAILURES:-1000000} # more than there are, so every one
export BERGY_FULL_DISKS=${BERGY_FULL_DISKS:-600}
export BERGY_KILLS=${BERGY_KILLS:-1000}
export BERGY_DAMAGED=${BERGY_DAMAGED:-10000}
export BERGY_FUZZ_FACTOR=${BERGY_FUZZ_FACTOR:-100}
export BERGY_HISTORIES=${BERGY_HISTORIES:-100000}

log=$(mktemp)
trap 'rm -f "$log"' EXIT
# One test at a time, since each uses every core.
cargo test --release -p bergy-tests --test faults -- --test-threads=1 --nocapture | tee "$log"
cargo test --release -p bergy-tests --test semantics model -- --test-threads=1 --nocapture
echo "Passed in $SECONDS seconds:"
sed -n 's/^count: /  /p' "$log"
echo "  $BERGY_HISTORIES model histories"
