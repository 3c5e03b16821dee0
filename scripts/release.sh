#!/usr/bin/env bash
# Usage: release.sh [x86_64] [aarch64] [windows]
# Makes the release archives in build-release, on x86-64 Debian. Those for Linux are linked against
# glibc 2.17, and have libpng, libjpeg and minizip inside, so that they start on any JetPack.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

OUT=$PWD/build-release
NEWEST_GLIBC=2.27

# Unpacks Debian's static libraries for an architecture, with no shared one to be found instead.
fetch_picture_libraries() {
    local architecture=$1 folder=$2 package
    [ -d "$folder/usr/include/minizip" ] && return
    mkdir -p "$folder/lists/partial"
    local options=(-qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture"
        -o Dir::State::Lists="$folder/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=)
    apt-get "${options[@]}" update
    (cd "$folder" && apt-get "${options[@]}" download libpng-dev libjpeg62-turbo-dev zlib1g-dev \
        libminizip-dev)
    for package in "$folder"/*.deb; do
        dpkg --extract "$package" "$folder"
    done
    find "$folder/usr" -name '*.so' -delete
    cp "$folder"/usr/include/*-linux-gnu/*.h "$folder/usr/include"
    cp "$folder"/usr/lib/*-linux-gnu/*.a "$folder/usr/lib"
}

check_glibc() {
    local needed
    needed=$(readelf --version-info "$1"/bin/thimble{,-trtexec} "$1"/lib/*.so |
        grep -o 'GLIBC_[0-9.]*' | sort -V | tail -1)
    echo "$1 needs $needed"
    [ "$(printf '%s\n' "$needed" "GLIBC_$NEWEST_GLIBC" | sort -V | tail -1)" = "GLIBC_$NEWEST_GLIBC" ]
}

# Takes the archive's name, and then options for CMake.
stage() {
    local name=$1
    shift
    rm -rf "${OUT:?}/$name"
    build_in "$OUT/build-$name" -DCMAKE_INSTALL_PREFIX="$OUT/$name" -DCMAKE_INSTALL_LIBDIR=lib "$@"
    (cd "$OUT/build-$name" && cmake -P cmake_install.cmake >/dev/null)
}

release_linux() {
    local processor=$1 conda_name=$2 debian_name=$3 name=thimble-linux-$1
    need_conda "gcc-$processor" "gcc_$conda_name" "sysroot_$conda_name=2.17"
    fetch_picture_libraries "$debian_name" "$TOOLS/pictures-$processor"
    CC=$TOOLS/gcc-$processor/bin/$processor-conda-linux-gnu-gcc stage "$name" \
        -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$processor" \
        -DCMAKE_FIND_ROOT_PATH="$TOOLS/pictures-$processor" \
        -DCMAKE_FIND_ROOT_PATH_MODE_{LIBRARY,INCLUDE}=ONLY
    install scripts/board-report.sh "$OUT/$name/bin/thimble-board-report"
    install -D -m 644 -t "$OUT/$name/share/thimble" examples/digits.onnx
    check_glibc "$OUT/$name"
    tar -C "$OUT" -czf "$OUT/$name.tar.gz" "$name"
}

release_windows() {
    need_packages gcc-mingw-w64-x86-64
    local name=thimble-windows-x86_64
    stage $name -DCMAKE_TOOLCHAIN_FILE="$PWD/cmake/toolchains/windows.cmake"
    (cd "$OUT" && cmake -E tar cf $name.zip --format=zip $name)
}

[ $# -gt 0 ] || set -- x86_64 aarch64 windows
for platform in "$@"; do
    case $platform in
    x86_64) release_linux x86_64 linux-64 amd64 ;;
    aarch64) release_linux aarch64 linux-aarch64 arm64 ;;
    windows) release_windows ;;
    *) echo "usage: $0 [x86_64] [aarch64] [windows]" >&2 && exit 2 ;;
    esac
done
