#!/usr/bin/env bash
# Usage: setup.sh demo|headers|test|models|integrations|release|lint
# Installs what that make target needs and this machine lacks: packages with apt, and the rest
# with pip into .venv. PYTHON names the interpreter for a new .venv.
set -euo pipefail
cd "$(dirname "$0")/.."

PYTHON=${PYTHON:-python3}
BUILD_PACKAGES=(gcc libc6-dev make cmake libpng-dev libjpeg-dev libminizip-dev
    libgraphicsmagick-q16-3)
TEST_PACKAGES=(g++ libcmocka-dev pkg-config file dpkg-dev locales)
LINT_PACKAGES=(clang-format clang-tidy mingw-w64-x86-64-dev)

fail() {
    echo "setup: $*" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        fail "there is no sudo; run this as root and try again: $*"
    fi
}

# A program counts as present wherever it came from.
is_installed() {
    command -v "$1" >/dev/null ||
        dpkg-query --show --showformat='${Status}\n' "$1" 2>/dev/null | grep -q 'ok installed'
}

install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "setup: there is no apt here, so make sure that you have the like of: $*" >&2
        return
    fi
    local package missing=()
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    if [ ${#missing[@]} -gt 0 ]; then
        echo "setup: installing ${missing[*]}"
        # One unreachable source need not stop the rest.
        as_root apt-get update -qq || true
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends "${missing[@]}"
    fi
}

make_venv() {
    if .venv/bin/python -m pip --version >/dev/null 2>&1; then
        return
    fi
    "$PYTHON" -c 'import ensurepip' 2>/dev/null || install_packages python3 python3-venv
    echo "setup: creating .venv"
    "$PYTHON" -m venv .venv
}

pip_install() {
    .venv/bin/python -m pip install --quiet --disable-pip-version-check "$@"
}

# A copy of the list records that it was installed, so a second run needs no network.
install_requirements() {
    local list=$1 record=.venv/installed-${1##*/}
    make_venv
    if cmp -s "$list" "$record"; then
        return
    fi
    .venv/bin/python -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
        fail "the tests need Python 3.10 or later; remove .venv and set PYTHON to one"
    echo "setup: installing $list into .venv"
    pip_install --requirement "$list"
    cp "$list" "$record"
}

# Whether the loader, a toolkit or .venv has a library whose name starts so.
has_library() {
    [[ $(PATH=$PATH:/sbin:/usr/sbin ldconfig -p 2>/dev/null) == *"$1"* ]] ||
        compgen -G "/usr/local/cuda*/lib64/$1*" >/dev/null ||
        compgen -G ".venv/lib/python3*/site-packages/nvidia/*/lib/$1*" >/dev/null
}

install_nvrtc() {
    make_venv
    echo "setup: installing NVRTC into .venv; Thimble finds it after '. .venv/bin/activate'"
    pip_install 'nvidia-cuda-nvrtc-cu12~=12.9'
}

# All but the provider builds without them, so a machine that cannot fetch them goes on.
try_headers() {
    scripts/setup.sh headers ||
        echo "setup: ONNX Runtime's headers, which need Python 3.8 and conda-forge, are missing" >&2
}

case ${1:-} in
headers)
    if [ -z "${ONNXRUNTIME_ROOT:-}" ] && [ ! -d build-tools/onnxruntime/include ]; then
        make_venv
        echo "setup: fetching ONNX Runtime's headers into build-tools"
        pip_install --only-binary :all: 'py-rattler>=0.25,<1'
        .venv/bin/python scripts/onnxruntime_headers.py build-tools/onnxruntime
    fi
    ;;
demo)
    install_packages "${BUILD_PACKAGES[@]}"
    try_headers
    if has_library libcuda.so.1 && ! has_library libnvrtc.so && [ -z "${THIMBLE_NVRTC:-}" ]; then
        install_nvrtc
    fi
    ;;
test)
    install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
    install_requirements scripts/requirements-test.txt
    try_headers
    # The tests compile for every architecture, and NVRTC 13 has dropped the older Jetsons.
    has_library libnvrtc.so.12 || install_nvrtc
    ;;
models)
    scripts/setup.sh test
    install_requirements scripts/requirements-models.txt
    ;;
integrations)
    scripts/setup.sh test
    install_requirements scripts/requirements-integrations.txt
    ;;
release)
    install_packages make cmake binutils
    scripts/setup.sh headers
    install_requirements scripts/requirements-release.txt
    ;;
lint)
    install_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${LINT_PACKAGES[@]}"
    install_requirements scripts/requirements-test.txt # mypy reads their types
    install_requirements scripts/requirements-lint.txt
    ;;
*)
    fail "usage: $0 demo|headers|test|models|integrations|release|lint"
    ;;
esac
