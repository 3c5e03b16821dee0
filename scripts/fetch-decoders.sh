#!/usr/bin/env bash
# Usage: fetch-decoders.sh FOLDER [DEBIAN_ARCHITECTURE]
# Unpacks the static libpng, libjpeg, zlib and minizip of this Debian or Ubuntu into FOLDER/usr,
# with no shared library to be found instead. It installs nothing, and needs no root.
set -euo pipefail
folder=$(realpath -m "$1")
architecture=${2:-$(dpkg --print-architecture)}
[ -d "$folder/usr" ] && exit

mkdir -p "$folder"
scratch=$(mktemp -d "$folder/partial.XXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p lists/partial
options=(-qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture"
    -o Dir::State::Lists="$scratch/lists" -o Dir::State::status=/dev/null
    -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o APT::Sandbox::User="$(id -un)")
apt-get "${options[@]}" update || true # one unreachable source need not stop the rest
# That is Debian's name for libjpeg-turbo or Ubuntu's, whichever there is.
apt-get "${options[@]}" download libpng-dev zlib1g-dev libminizip-dev '^libjpeg(62-turbo|-turbo8)-dev$'

for package in *.deb; do
    dpkg --extract "$package" .
done
find usr -name '*.so' -delete
cp usr/include/*-linux-*/*.h usr/include
cp usr/lib/*-linux-*/*.a usr/lib
mv usr "$folder"
