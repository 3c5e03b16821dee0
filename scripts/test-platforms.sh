#!/usr/bin/env bash
# Usage: test-platforms.sh [aarch64] [windows] [gcc7] [nvrtcVERSION]...
# Builds for other systems and with other compilers, and tests the results. With no argument it does
# all. It needs this machine's own build too, in BUILD.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

export THIMBLE_NATIVE_BUILD=${BUILD:-build} THIMBLE_TOOLS=$TOOLS
CPU_TESTS=(tests/platforms/other_system.py tests/test_cpu_{products,maps,bytes,elements}.py)

run_tests() {
    .venv/bin/python -m pytest -q -n "${JOBS:-$(nproc)}" "$@"
}

# Takes the launcher's path, and then the command that it stands for.
write_launcher() {
    mkdir -p "${1%/*}"
    printf '#!/bin/sh\nexec %s "$@"\n' "${*:2}" >"$1"
    chmod +x "$1"
}

test_aarch64() {
    need_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
    local folder=$PWD/build-aarch64 emulator="qemu-aarch64 -cpu cortex-a57 -L /usr/aarch64-linux-gnu"
    build_in "$folder" -DCMAKE_TOOLCHAIN_FILE="$PWD/cmake/toolchains/aarch64-linux.cmake"
    write_launcher "$folder/launchers/thimble" "$emulator '$folder/thimble'"
    write_launcher "$folder/launchers/classify" "$emulator '$folder/examples/classify'"
    THIMBLE_BUILD=$folder/launchers THIMBLE_TEST_VARIANTS=neon run_tests "${CPU_TESTS[@]}"
    write_launcher "$folder/launchers/thimble" "${emulator/cortex-a57/max} '$folder/thimble'"
    THIMBLE_BUILD=$folder/launchers THIMBLE_TEST_VARIANTS="neonbf16 neonfp16" \
        run_tests tests/test_cpu_shortcuts.py -k 16
}

test_windows() {
    need_packages gcc-mingw-w64-x86-64 wine wine64
    local folder=$PWD/build-windows
    build_in "$folder" -DCMAKE_TOOLCHAIN_FILE="$PWD/cmake/toolchains/windows.cmake"
    write_launcher "$folder/launchers/thimble" "wine '$folder/thimble.exe'"
    write_launcher "$folder/launchers/classify" "wine '$folder/examples/classify.exe'"
    (
        export WINEPREFIX=$TOOLS/wine WINEPATH=$folder WINEDEBUG=-all LC_ALL=C.UTF-8
        export WINEDLLOVERRIDES=mscoree,mshtml= # so that it offers to download nothing
        mkdir -p "$WINEPREFIX"
        wineserver --persistent >/dev/null 2>&1
        trap 'wineserver --kill' EXIT
        wineboot --init >/dev/null 2>&1
        THIMBLE_BUILD=$folder/launchers run_tests "${CPU_TESTS[@]:0:2}"
    )
}

test_nvrtc() {
    need_nvrtc "$1"
    case $1 in
    10.2 | 11.[01]) need_conda ptxas --no-deps cuda-nvcc-tools=12.6 ;;
    esac
    THIMBLE_BUILD=$THIMBLE_NATIVE_BUILD run_tests tests/platforms/compilers.py -k "nvrtc$1-"
}

# JetPack 4's compiler, with a C library that is older than that board's.
test_gcc7() {
    need_conda gcc-7 gcc_linux-64=7.5 sysroot_linux-64=2.17
    local folder=$PWD/build-gcc7
    CC=$TOOLS/gcc-7/bin/x86_64-conda-linux-gnu-gcc build_in "$folder" -DCMAKE_SYSTEM_NAME=Linux \
        -DCMAKE_SYSTEM_PROCESSOR=x86_64 -DCMAKE_DISABLE_FIND_PACKAGE_{PNG,JPEG}=ON
    THIMBLE_BUILD=$folder run_tests "${CPU_TESTS[@]:1}"
}

# Neither PyPI nor conda-forge has 11.4, and there was no 12.7.
[ $# -gt 0 ] || set -- aarch64 windows gcc7 nvrtc10.2 nvrtc11.{0..3} nvrtc11.{5..8} \
    nvrtc12.{0..6} nvrtc12.{8,9} nvrtc13.0
for platform in "$@"; do
    echo "---- $platform ($SECONDS s in)"
    case $platform in
    nvrtc*) test_nvrtc "${platform#nvrtc}" ;;
    *) "test_$platform" ;;
    esac
done
