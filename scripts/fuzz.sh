#!/usr/bin/env bash
# Usage: fuzz.sh [SECONDS [TARGET...]]
# Fuzzes each target in turn, under the address and undefined-behaviour sanitizers, and stops at the
# first finding. The default is 20 minutes for each of model, engine, tensor and flags.
# It needs clang with libFuzzer, and the build and the .venv that `make test` leaves.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:-1200}
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || targets=(model engine tensor flags)
folder=$PWD/build-fuzz

if ! command -v clang >/dev/null; then
    echo "Fuzzing needs clang and libFuzzer: apt install clang libclang-rt-dev" >&2
    exit 1
fi
mkdir -p "$folder/findings"
(cd "$folder" && CC=clang cmake .. -DTHIMBLE_SANITIZE=ON -DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link)

# Recording where each block was allocated takes most of the time. A replay does record it.
export ASAN_OPTIONS=malloc_context_size=2

for target in "${targets[@]}"; do
    cmake --build "$folder" --target "fuzz_$target" -- -j"${JOBS:-$(nproc)}"
    [ -d "$folder/seeds/$target" ] || .venv/bin/python tests/fuzz/seeds.py "$folder/seeds" "$target"
    # What a run learns is kept for the next. To see a finding again, give the target its file.
    mkdir -p "$folder/corpus/$target"
    (cd "$folder" && "./fuzz_$target" "corpus/$target" "seeds/$target" \
        -max_total_time="$seconds" -max_len=8192 -timeout=30 -malloc_limit_mb=256 \
        -artifact_prefix="findings/$target-" -print_final_stats=1)
done
