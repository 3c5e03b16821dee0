#!/usr/bin/env bash
# Puts ONNX Runtime's headers where the build looks for them, so that it makes the provider too.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/tools.sh

need_conda onnxruntime --no-deps 'onnxruntime-cpp=1.24.2=*cpu'
