#!/usr/bin/env bash
# Usage: test-wheel.sh PYTHON BUILD [PYTEST_OPTION...]
# Builds the wheel, installs it under BUILD/wheel, and tests it by itself and with other projects.
# BUILD is a finished build, for its stand-in GPU and example plugin.
set -euo pipefail
python=$1
build=$(realpath "$2")
shift 2
root=$(realpath "$(dirname "$0")/..")
work=$build/wheel

rm -rf "$work/dist" "$work/site"
"$python" -m pip wheel "$root" --quiet --no-index --no-deps --no-build-isolation \
    --wheel-dir "$work/dist" --config-settings build-dir="$work/build"
"$python" -m pip install "$work"/dist/*.whl --quiet --no-index --no-deps --target "$work/site"

export THIMBLE_BUILD=$build THIMBLE_CACHE=$work/cache
export PYTHONPATH=$work/site:$root/tests/python/installed${PYTHONPATH:+:$PYTHONPATH}
export PATH=$work/site/bin:$PATH
cd "$work"
exec "$build/standin/with" "$python" -m pytest --noconftest -p package_fixtures --capture=sys \
    "$root/tests/python/installed" "$root/tests/integrations" "$@"
