#!/bin/bash
# Runs the engine's tests on 64-bit ARM under qemu-user, and type-checks the engine for Windows, macOS and
# 32-bit Android. Needs x86-64 Debian, micromamba, and root if qemu or the cross compiler is missing.
# Usage: tests/platforms.sh [arm|windows|macos|android] [more arguments for cargo]
# The toolchains and their builds are kept in BERGY_PLATFORMS, an absolute path, or else in target/platforms.
set -euo pipefail
cd "$(dirname "$0")/.."
home=${BERGY_PLATFORMS:-$PWD/target/platforms}

# toolchain NAME VERSION TARGET: conda-forge's Rust, with the standard library for TARGET, first on the path.
toolchain() {
    if [ ! -x "$home/$1/bin/rustc" ] || [ ! -d "$home/$1/lib/rustlib/$3" ]; then
        micromamba create -y -q -p "$home/$1" --override-channels -c conda-forge "rust=$2" "rust-std-$3=$2"
    fi
    export PATH=$home/$1/bin:$PATH CARGO_TARGET_DIR=$home/$1-target CARGO_BUILD_TARGET=$3 CARGO_INCREMENTAL=0
}

# For some targets, conda-forge's newest library is older than 1.95. Crates that ask for 1.95 get the features that
# became stable by then, and the others see a plain stable compiler.
as_1_95() {
    cat >"$home/as-1.95" <<'WRAPPER'
#!/bin/sh
case ${CARGO_PKG_RUST_VERSION:-} in
    1.95*) RUSTC_BOOTSTRAP=1 exec "$@" \
        '-Zcrate-attr=feature(atomic_try_update,cfg_select,cold_path,if_let_guard,ptr_as_ref_unchecked)' ;;
esac
exec "$@"
WRAPPER
    chmod +x "$home/as-1.95"
    export RUSTC_WRAPPER=$home/as-1.95
}

arm() (
    if ! command -v qemu-aarch64 >/dev/null || ! command -v aarch64-linux-gnu-gcc >/dev/null; then
        apt-get update -qq
        apt-get install -y -qq --no-install-recommends qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    fi
    toolchain arm 1.94.0 aarch64-unknown-linux-gnu
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-aarch64 QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
    # Tests that start their own binary again need the emulator too.
    export BERGY_TEST_RUNNER=qemu-aarch64
    as_1_95
    # Emulation is several times slower, which a little optimisation makes up for.
    cargo test --locked --ignore-rust-version --no-fail-fast \
        --config profile.dev.opt-level=1 -p bergy-format -p bergy -p bergy-tests --tests "$@"
)

# A type check links nothing, so the C in dependencies need not be compiled: its outputs only have to exist.
type_check() {
    cat >"$home/no-cc" <<'STUB'
#!/bin/sh
for argument; do
    case $argument in
        -Fo*) : >"${argument#-Fo}" ;;
        -out:*) : >"${argument#-out:}" ;;
        *.o | *.a) : >"$argument" ;;
    esac
done
STUB
    chmod +x "$home/no-cc"
    export "CC_${CARGO_BUILD_TARGET//-/_}=$home/no-cc" "AR_${CARGO_BUILD_TARGET//-/_}=$home/no-cc"
    cargo check --locked --ignore-rust-version -p bergy "$@"
}

windows() (
    toolchain windows 1.95.0 x86_64-pc-windows-msvc
    type_check -p bergy-cli "$@"
)

macos() (
    toolchain macos 1.96.0 aarch64-apple-darwin
    type_check "$@"
)

android() (
    toolchain android 1.93.1 armv7-linux-androideabi
    as_1_95
    type_check "$@"
)

case ${1:-all} in
    arm | windows | macos | android) "$@" ;;
    all) arm; windows; macos; android ;;
    *) echo "usage: $0 [arm|windows|macos|android] [more arguments for cargo]" >&2; exit 2 ;;
esac
echo "platforms: passed"
