#!/usr/bin/env bash
# Builds the command line, and runs it on the sample in a temporary store.
set -euo pipefail
cd "$(dirname "$0")"
cargo build --locked --quiet -p bergy-cli
store=$(mktemp -d)/plant
trap 'rm -rf "$(dirname "$store")"' EXIT

bergy() {
    printf '\n$ bergy'
    for word in "${@/#$store/plant}"; do
        case $word in *[\ \(]*) printf ' "%s"' "$word" ;; *) printf ' %s' "$word" ;; esac
    done
    printf '\n'
    cargo run --locked --quiet -p bergy-cli -- "$@"
}

bergy import "$store" readings samples/readings.csv --partition-by "day(ts)"
bergy delete "$store" readings --where "celsius < -50" -m "s2 was unplugged"
bergy scan "$store" readings --where "sensor = 's2' AND ts >= '2026-01-06'" --format table
bergy count "$store" readings --at 1
bergy history "$store" --format table
