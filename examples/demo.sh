#!/bin/sh
# Reads a digit from a picture, on the GPU if there is one and otherwise on the CPU.
#
#   examples/demo.sh [PICTURE]
set -eu

examples=$(dirname "$0")
thimble=${THIMBLE_BUILD:-$examples/../build}/thimble
picture=${1:-$examples/digit.png}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
engine=$scratch/digits.engine

show() {
    printf '\n$ thimble %s\n' "$*"
    "$thimble" "$@" >"$scratch/report"
    cat "$scratch/report"
}

show build "$examples/digits.onnx" -o "$engine"
show bench "$engine" --input "picture=$picture"
show run "$engine" --input "picture=$picture" --top 3

# The first of the top values is printed as "[digit] probability".
tr -d '[]' <"$scratch/report" | awk 'NF == 2 && $1 ~ /^[0-9]$/ {
    printf "\nThe picture shows the digit %s (%.1f%% sure).\n", $1, 100 * $2
    exit
}'
