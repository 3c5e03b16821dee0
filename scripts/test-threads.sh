#!/usr/bin/env bash
# Usage: test-threads.sh [BUILD_FOLDER]
# Builds the runtime with ThreadSanitizer, and runs eight threads on one CPU engine. The engines
# come from the build that `make test` left.
set -euo pipefail
cd "$(dirname "$0")/.."

ordinary=${1:-build}
folder=build-threads
mkdir -p $folder
# Unoptimised code compiles quickly, and hides no access. For the definition, see simd/inline.h.
flags="-fsanitize=thread -DCHECKS_EACH_ACCESS="
(cd $folder && cmake .. -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS="$flags" >/dev/null)
cmake --build $folder --target races -- -j"${JOBS:-$(nproc)}" >/dev/null
.venv/bin/python bench/soak_model.py attention $folder/soak.onnx

# Takes a title, and the options of the build.
try() {
    echo "$1"
    "$ordinary/thimble" build $folder/soak.onnx -o $folder/soak.engine \
        --no-cache --profile x=1x3x2x2:1x3x8x8:2x3x24x24 "${@:2}" >/dev/null
    # Older sanitizers cannot start when newer kernels randomise addresses.
    TSAN_OPTIONS=halt_on_error=1 \
        setarch "$(uname -m)" --addr-no-randomize $folder/bench/races $folder/soak.engine
}

try "On the CPU" --device cpu
try "On the CPU, in the least memory" --device cpu --budget min
