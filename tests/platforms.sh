#!/bin/bash
# Runs the engine's tests on 32-bit and 64-bit ARM under qemu-user and for Windows under wine, and type-checks it for
# Windows with MSVC, macOS and Android. Needs x86-64 Debian, micromamba, and root if a package is missing.
# Usage: tests/platforms.sh [arm32|arm64|wine|windows|macos|android] [more arguments for cargo]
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

# from_source TARGET: conda-forge has no standard library for it, so cargo builds one.
from_source() {
    if [ ! -d "$home/source/lib/rustlib/src" ]; then
        micromamba create -y -q -p "$home/source" --override-channels -c conda-forge rust=1.95.0 rust-src=1.95.0
    fi
    export PATH=$home/source/bin:$PATH CARGO_TARGET_DIR=$home/source-target CARGO_BUILD_TARGET=$1 CARGO_INCREMENTAL=0
    export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std,panic_unwind
}

install() {
    dpkg -s "$@" >/dev/null 2>&1 || { apt-get update -qq; apt-get install -y -qq --no-install-recommends "$@"; }
}

run_tests() {
    cargo test --locked --ignore-rust-version --no-fail-fast -p bergy-format -p bergy -p bergy-tests --tests "$@"
}

# emulated QEMU GNU_TARGET [arguments for cargo]
emulated() {
    local target=${CARGO_BUILD_TARGET^^}
    export "CARGO_TARGET_${target//-/_}_LINKER=$2-gcc" "CARGO_TARGET_${target//-/_}_RUNNER=$1" QEMU_LD_PREFIX=/usr/$2
    # Tests that start their own binary again need the emulator too.
    export BERGY_TEST_RUNNER=$1
    # Emulation is several times slower, which a little optimisation makes up for.
    run_tests --config profile.dev.opt-level=1 "${@:3}"
}

arm32() (
    install qemu-user gcc-arm-linux-gnueabihf libc6-dev-armhf-cross
    from_source armv7-unknown-linux-gnueabihf
    emulated qemu-arm arm-linux-gnueabihf "$@"
)

arm64() (
    install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    toolchain arm 1.94.0 aarch64-unknown-linux-gnu
    as_1_95
    emulated qemu-aarch64 aarch64-linux-gnu "$@"
)

wine() (
    install wine wine64 gcc-mingw-w64-x86-64-win32
    from_source x86_64-pc-windows-gnu
    # Cargo builds the standard library without its two start-up objects.
    local rustlib=$home/source/lib/rustlib
    mkdir -p "$rustlib/$CARGO_BUILD_TARGET/lib"
    for object in rsbegin rsend; do
        rustc --target "$CARGO_BUILD_TARGET" --emit obj -o "$rustlib/$CARGO_BUILD_TARGET/lib/$object.o" \
            "$rustlib/src/rust/library/rtstartup/$object.rs"
    done
    # Debian's wine lacks the one function by which the standard library gets random bytes.
    x86_64-w64-mingw32-gcc -shared -o "$home/bcryptprimitives.dll" -x c - <<'DLL'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T len) { return RtlGenRandom(bytes, len); }
DLL
    export WINEPREFIX=$home/wine WINEPATH=$home WINEDEBUG=-all CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine
    run_tests "$@"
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
    from_source armv7-linux-androideabi
    type_check "$@"
)

case ${1:-all} in
    arm32 | arm64 | wine | windows | macos | android) "$@" ;;
    all) arm32; arm64; wine; windows; macos; android ;;
    *) echo "usage: $0 [arm32|arm64|wine|windows|macos|android] [more arguments for cargo]" >&2; exit 2 ;;
esac
echo "platforms: passed"
