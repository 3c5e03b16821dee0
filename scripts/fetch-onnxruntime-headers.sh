#!/bin/sh
# Puts ONNX Runtime's headers where the build looks for them, and sets up nothing else.
exec "$(dirname "$0")/setup.sh" headers
