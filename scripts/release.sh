#!/usr/bin/env bash
# Usage: release.sh [x86_64] [aarch64] [windows] [source]
# Makes a release's files in build-release/dist, on x86-64 Debian 12. Those for Linux are linked
# against glibc 2.17 and have the decoders inside, so that they start on any JetPack.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

OUT=$PWD/build-release
DIST=$OUT/dist
python=$PWD/.venv/bin/python

# The wheel, the archive and the .deb come from one build folder, and so hold the same code.
release_linux() {
    local processor=$1 conda_name=$2 debian_name=$3
    local folder=$OUT/$processor compiler=$TOOLS/gcc-$processor decoders=$TOOLS/decoders-$processor
    need_conda "gcc-$processor" "gcc_$conda_name=15" "sysroot_$conda_name=2.17"
    # Or all that it links would look for libraries in the compiler's folder.
    sed -i 's/-rpath [^ }]*//' "$compiler"/lib/gcc/*/*/specs
    scripts/fetch-decoders.sh "$decoders" "$debian_name"

    local options=(-DTHIMBLE_RELEASE=ON -DCMAKE_FIND_ROOT_PATH="$decoders"
        -DCMAKE_FIND_ROOT_PATH_MODE_{LIBRARY,INCLUDE}=ONLY)
    if [ "$processor" != x86_64 ]; then
        need_packages qemu-user # for the manual pages
        options+=(-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$processor"
            -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-$processor")
    fi
    export QEMU_LD_PREFIX=$compiler/$processor-conda-linux-gnu/sysroot

    rm -rf "$folder/wheel"
    CC=$compiler/bin/$processor-conda-linux-gnu-gcc _PYTHON_HOST_PLATFORM=linux-$processor \
        "$python" -m pip wheel . --quiet --no-deps --no-build-isolation --wheel-dir "$folder/wheel" \
        --config-settings build-dir="$folder/build" "${options[@]/#/--config-settings=cmake.args=}"
    # This checks what the wheel needs, and gives it the tag.
    PATH=$PWD/.venv/bin:$PATH auditwheel repair --wheel-dir "$DIST" "$folder"/wheel/*.whl
    pack "$folder/build"
}

release_windows() {
    need_packages gcc-mingw-w64-x86-64
    build_in "$OUT/windows" -DTHIMBLE_RELEASE=ON \
        -DCMAKE_TOOLCHAIN_FILE="$PWD/cmake/toolchains/windows.cmake"
    pack "$OUT/windows"
}

pack() {
    cmake --build "$1" >/dev/null
    cpack --config "$1/CPackConfig.cmake" -B "$DIST" >/dev/null
    rm -r "$DIST/_CPack_Packages"
}

[ $# -gt 0 ] || { rm -rf "$DIST" && set -- x86_64 aarch64 windows source; }
scripts/setup.sh release
mkdir -p "$DIST"
export CMAKE_BUILD_PARALLEL_LEVEL=${JOBS:-$(nproc)}
for platform in "$@"; do
    echo "---- $platform ($SECONDS s in)"
    case $platform in
    x86_64) release_linux x86_64 linux-64 amd64 ;;
    aarch64) release_linux aarch64 linux-aarch64 arm64 ;;
    windows) release_windows ;;
    source) "$python" -m build --sdist --no-isolation --outdir "$DIST" >/dev/null ;;
    *) echo "usage: $0 [x86_64] [aarch64] [windows] [source]" >&2 && exit 2 ;;
    esac
done
cd "$DIST"
sha256sum thimble* | tee SHA256SUMS
