#!/usr/bin/env bash
# Usage: tidy.sh BUILD_FOLDER JOBS C_FILE...
# Runs clang-tidy on the C files in parallel, and then on the CUDA code that can stand alone.
set -euo pipefail
cd "$(dirname "$0")/.."

build=$1
jobs=$2
shift 2

# The first flag silences the count of warnings in system headers.
tidy=(clang-tidy --extra-arg=-fno-caret-diagnostics --quiet)
status=0

printf '%s\0' "$@" | xargs -0 -n 1 -P "$jobs" "${tidy[@]}" -p "$build" || status=1

# It is read as C++, against the stand-in's twin of ptx.cuh. On a GPU, 32-bit indices are a choice.
"${tidy[@]}" --checks=-bugprone-implicit-widening-of-multiplication-result \
    tests/unit/kernels/*.cu -- -x c++ -std=c++14 -D__CUDA_ARCH__=870 \
    -I "$PWD/tests/standin/device" -include entry.cuh -include tests/unit/kernels/mistakes.h ||
    status=1

exit $status
