#!/usr/bin/env bash
# Usage: test-release.sh [PYTEST_OPTION...]
# Tries the Linux files of scripts/release.sh on other distributions than the one that built them.
# SUITE is a release of Debian, from bullseye on.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

export THIMBLE_TOOLS=$TOOLS SUITE=${SUITE:-bullseye}

# Its packages are only unpacked, since configuring them under emulation takes minutes.
need_root() {
    local processor=$1 debian_name=$2 root=$TOOLS/$SUITE-$1 package version
    [ -d "$root/wheels" ] && return
    as_root rm -rf "$root"
    as_root debootstrap --foreign --arch="$debian_name" --variant=minbase \
        --include=python3-pip "$SUITE" "$root" >/dev/null
    as_root chown -R "$(id -u)" "$root"
    [ ! -L "$root/proc" ] || rm "$root/proc" # which debootstrap makes a link, in a container
    for package in "$root"/var/cache/apt/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$root"
    done
    version=$(readlink "$root/usr/bin/python3")
    .venv/bin/python -m pip download --quiet --disable-pip-version-check numpy --only-binary :all: \
        --python-version "${version#python}" --platform=manylinux{2014,_2_28}_"$processor" \
        --dest "$root/wheels"
}

scripts/setup.sh test
need_packages debootstrap qemu-user-static
need_root x86_64 amd64
need_root aarch64 arm64
exec .venv/bin/python -m pytest tests/platforms/release.py "$@"
