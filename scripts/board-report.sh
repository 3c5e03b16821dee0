#!/bin/sh
# Usage: board-report.sh [MODEL.onnx [--shape NAME=DIMS]...]
# Checks Thimble's results on this machine, and prints its time and memory for a bug report. With no
# model it takes the small example. On a Jetson, run it as root to get the GPU's memory too.
here=$(dirname "$0")

first_that_exists() {
    for path in "$@"; do
        [ -e "$path" ] && echo "$path" && return
    done
}

thimble=${THIMBLE:-$(first_that_exists "$here/../build/thimble" "$here/thimble")}
if [ $# = 0 ]; then
    set -- "$(first_that_exists "$here/../examples/digits.onnx" "$here/../share/thimble/digits.onnx")"
fi
if [ ! -x "$thimble" ]; then
    echo "There is no thimble program. Run 'make' first, or set THIMBLE to its path." >&2
    exit 2
fi

heading() {
    printf '\n==== %s ====\n' "$1"
}

heading "System"
uname -srm
grep -hs -e '^PRETTY_NAME' -e '^# R' /etc/os-release /etc/nv_tegra_release
"$thimble" doctor

targets="cpu:fp32"
if "$thimble" doctor --json | grep -q '"architecture"'; then
    targets="$targets cuda:fp32 cuda:fp16"
fi

failed=
for target in $targets; do
    heading "$target"
    for command in verify bench; do
        "$thimble" $command "$@" --device "${target%:*}" --precision "${target#*:}" 2>&1 ||
            failed="$failed $command($target)"
    done
done

heading "Result"
if [ -n "$failed" ]; then
    echo "FAILED:$failed"
    exit 1
fi
echo "PASSED: $targets"
