#!/bin/bash
# The long form of the fault and model tests, on all cores. It runs every part, even after a failure, and ends
# with the counts.
# Usage: tests/long.sh [PART...] [-- arguments for cargo, in place of --release -p bergy-tests]
# The Python tests have long forms of their own: see BERGY_SQL_SEEDS and BERGY_DUCKDB_FILTERS in tools/python/tests.
# BERGY_SEED picks other trials, and each number below can be set from outside.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
export BERGY_POWER_CUTS=${BERGY_POWER_CUTS:-100000}
export BERGY_FAILURES=${BERGY_FAILURES:-1000000} # more than there are, so every one
export BERGY_FULL_DISKS=${BERGY_FULL_DISKS:-300}
export BERGY_KILLS=${BERGY_KILLS:-1000}
export BERGY_DAMAGED=${BERGY_DAMAGED:-10000}
export BERGY_FUZZ_FACTOR=${BERGY_FUZZ_FACTOR:-50}
export BERGY_YEARS=${BERGY_YEARS:-10}
export BERGY_LIVES=${BERGY_LIVES:-500}
export BERGY_MAINTAINED_HISTORIES=${BERGY_MAINTAINED_HISTORIES:-5000}
export BERGY_HISTORIES=${BERGY_HISTORIES:-100000}
export BERGY_BRANCH_SEEDS=${BERGY_BRANCH_SEEDS:-3000}
export BERGY_SOAK_SECONDS=${BERGY_SOAK_SECONDS:-600}

# Each is a module of tests. The quickest come first.
all=(syncs full_disk fuzz forged rescue edits damage company kills failures soak power unattended years three_way crossings model)
parts=()
while [ $# -gt 0 ] && [ "$1" != -- ]; do
    [[ " ${all[*]} " == *" $1 "* ]] || { echo "there is no part $1. The parts are: ${all[*]}" >&2; exit 2; }
    parts+=("$1")
    shift
done
[ ${#parts[@]} -gt 0 ] || parts=("${all[@]}")
if [ $# -gt 0 ]; then shift; else set -- --release -p bergy-tests; fi

cargo test --locked "$@" --test faults --test semantics --no-run || exit
scratch=$(mktemp -d) || exit
log=$scratch/log
as_root=$([ "$(id -u)" = 0 ] || echo sudo)
trap '! mountpoint -q "$scratch/disk" || $as_root umount "$scratch/disk"; rm -rf "$scratch"' EXIT
# The soak fills a file system, so it gets a small one of its own, unless BERGY_SMALL_DISK names one.
if [[ " ${parts[*]} " == *" soak "* && -z ${BERGY_SMALL_DISK:-} ]]; then
    export BERGY_SMALL_DISK=$scratch/disk
    mkdir "$BERGY_SMALL_DISK" && mkfs.ext4 -q -m 0 -b 4096 -i 4096 -E "root_owner=$(id -u):$(id -g)" "$scratch/image" 96M &&
        $as_root mount -o loop "$scratch/image" "$BERGY_SMALL_DISK" || exit
fi
summary='' failed=''
for part in "${parts[@]}"; do
    binary=faults start=$SECONDS verdict=passed
    [ -e "tests/faults/$part.rs" ] || binary=semantics
    # One test at a time, since each uses every core. A part that counted nothing has not passed.
    if ! cargo test --locked "$@" --test $binary -- "$part::" --test-threads=1 --nocapture | tee "$log" ||
        ! grep -q '^count: ' "$log"; then
        verdict=FAILED failed+=" $part"
    fi
    summary+="$part: $verdict in $((SECONDS - start)) s"$'\n'$(sed -n 's/^count: /    /p' "$log")$'\n'
done
printf '\n%s' "$summary"
[ -z "$failed" ] || { echo "FAILED:$failed"; exit 1; }
echo "Passed in $SECONDS s"
