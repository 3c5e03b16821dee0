#!/usr/bin/env bash
# Usage: tidy.sh BUILD_FOLDER JOBS C_FILE...
# Runs clang-tidy on the C files, and then on the C++ and the CUDA kernels. The folder must have been built.
set -euo pipefail
cd "$(dirname "$0")/.."

build=$1
jobs=$2
shift 2

# Takes options for clang-tidy, with {} for the file. Reads file names, each ended by a zero.
# Without carets, it leaves out the count of warnings in system headers.
tidy_each() {
    xargs -0 -r -P "$jobs" -I {} \
        clang-tidy --quiet --config-file=.clang-tidy --extra-arg=-fno-caret-diagnostics "$@"
}

# Kernels are read as C++, against the stand-in's twin of ptx.cuh. Only written files count, not
# generated text.
tidy_kernels() {
    # On a GPU, indices are 32-bit by choice, and start from the unsigned threadIdx.
    local checks=-bugprone-implicit-widening-of-multiplication-result
    checks+=,-bugprone-narrowing-conversions
    # `x != x` finds NaN, and compile-time parameters make other expressions look redundant.
    checks+=,-misc-redundant-expression
    # A body's arguments are a plain struct with methods.
    checks+=,-misc-non-private-member-variables-in-classes
    tidy_each --checks=$checks --line-filter='[{"name": ".cu"}, {"name": ".cuh"}]' {} -- \
        -x c++ -std=c++14 -D__CUDA_ARCH__=870 -include entry.cuh \
        -I "$PWD/tests/standin/device" -I "$PWD/src/builder/targets/cuda/kernels" "$@"
}

# TensorRT's C++ headers are read through the programs that test them.
tidy_cpp() {
    # Its API has structs with public fields and methods, and a Dims that starts unset.
    local checks=-misc-non-private-member-variables-in-classes
    checks+=,-clang-analyzer-optin.cplusplus.UninitializedObject
    tidy_each --checks=$checks {} -- -std=c++14 -I "$PWD/include" \
        -I "$PWD/integrations/tensorrt/include" -I "$PWD/tests/tensorrt_cpp/standin" "$@"
}

# Against mingw-w64's headers.
tidy_windows() {
    tidy_each {} -- --target=x86_64-w64-mingw32 -isystem /usr/x86_64-w64-mingw32/include -std=c11 \
        -D_WIN32_WINNT=0x0A00 -DWIN32_LEAN_AND_MEAN -I "$PWD/include" -I "$PWD/src" -I "$PWD/cli" \
        -I "$PWD/integrations/trtexec"
}

# A kernel is complete only with the text that the builder puts in front of it.
generate_kernels() {
    local folder=$1 precision source
    for precision in fp32 fp16; do
        THIMBLE_TEST_GPU=0 THIMBLE_CACHE=$folder/cache THIMBLE_KEEP_KERNELS=$folder \
            "$build/standin/with" "$build/thimble" build examples/digits.onnx \
            --arch sm_87 --precision $precision -o "$folder/engine" >/dev/null
    done
    for source in "$folder"/*.cu; do
        mv "$source" "$source.generated"
    done
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
generate_kernels "$scratch"

# The provider for ONNX Runtime can be read only if the build has found that project's headers.
left_out=(-e /windows/)
grep -q integrations/onnxruntime/ "$build/compile_commands.json" ||
    left_out+=(-e integrations/onnxruntime/ -e tests/libonnxruntime/ -e bench/drop_in_runs)

status=0
printf '%s\0' "$@" | grep -zv "${left_out[@]}" | tidy_each -p "$build" {} || status=1
printf '%s\0' "$@" | grep -z /windows/ | tidy_windows || status=1
printf '%s\0' tests/tensorrt_cpp/{behaviours,style_10}.cpp | tidy_cpp || status=1
printf '%s\0' tests/tensorrt_cpp/style_8.cpp | tidy_cpp -DTHIMBLE_TENSORRT_MAJOR=8 || status=1
printf '%s\0' "$scratch"/*.generated | tidy_kernels || status=1
printf '%s\0' tests/unit/kernels/*.cu | tidy_kernels -include tests/unit/kernels/mistakes.h ||
    status=1
exit $status
