# Sourced by the scripts that build for other platforms. Tools are fetched once, into build-tools.

TOOLS=$PWD/build-tools

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

need_packages() {
    dpkg-query --show "$@" >/dev/null 2>&1 && return
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "$@"
}

# Takes a folder's name, and then what to install in it.
need_conda() {
    local folder=$TOOLS/$1
    shift
    [ -d "$folder" ] && return
    command -v micromamba >/dev/null ||
        { echo "Install micromamba, which fetches $* from conda-forge." >&2 && exit 1; }
    micromamba create --quiet --yes --channel conda-forge --prefix "$folder" "$@"
}

need_wheel() {
    [ -d "$TOOLS/$1" ] || .venv/bin/python -m pip install --quiet --disable-pip-version-check \
        --no-deps --target "$TOOLS/$1" "$2"
}

# Takes the build folder, and then options for CMake.
build_in() {
    local folder=$1
    shift
    mkdir -p "$folder"
    (cd "$folder" && cmake "$OLDPWD" -DTHIMBLE_WERROR="${WERROR:-OFF}" "$@" >/dev/null)
    MAKEFLAGS= cmake --build "$folder" -- -s -j"${JOBS:-$(nproc)}" >/dev/null
}

# Puts one release's libraries in nvrtc/VERSION, and keeps nothing else of its package.
need_nvrtc() {
    local folder=$TOOLS/nvrtc/$1 package=nvrtc/package-$1
    [ -d "$folder" ] && return
    rm -rf "${TOOLS:?}/$package"
    case $1 in
    13.*) need_wheel "$package" "nvidia-cuda-nvrtc==$1.*" ;;
    12.* | 11.[78]) need_wheel "$package" "nvidia-cuda-nvrtc-cu${1%.*}==$1.*" ;;
    *) CONDA_PKGS_DIRS=$TOOLS/$package/downloads need_conda "$package/prefix" --no-deps \
        "cudatoolkit=$1" ;;
    esac
    mkdir "$TOOLS/$package/kept"
    find "$TOOLS/$package" \( -name downloads -o -name kept \) -prune -o \
        -name 'libnvrtc*.so*' ! -name '*.alt.*' -exec mv -t "$TOOLS/$package/kept" {} +
    mv "$TOOLS/$package/kept" "$folder"
    rm -rf "${TOOLS:?}/$package"
}
