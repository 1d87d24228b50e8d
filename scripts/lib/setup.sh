# shellcheck shell=bash
# Installs what is missing and builds. Sourced by the scripts beside this folder.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
venv=${ALLOCRIG_VENV:-$root/build/venv}

# Installs the Debian packages in the given lists of scripts/packages/.
install_packages() {
    local list package wanted=() missing=() as_root=()
    for list in "$@"; do
        mapfile -t -O "${#wanted[@]}" wanted < <(grep -v '^#' "$root/scripts/packages/$list.txt")
    done
    if ! command -v apt-get >/dev/null; then
        if ! pkg-config --exists glib-2.0 libcjson zlib libxxhash libarchive benchmark; then
            echo "Install what your system has in place of these Debian packages: ${wanted[*]}" >&2
            return 3
        fi
        return
    fi
    for package in "${wanted[@]}"; do
        dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "As root, run: apt-get install ${missing[*]}" >&2
            return 3
        fi
        as_root=(sudo)
    fi
    echo "Installing ${missing[*]}" >&2
    quietly "${as_root[@]}" apt-get update
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y --no-install-recommends "${missing[@]}"
}

# Makes the Python environment for the tests and the linters. It sees the system's own PyTorch.
install_python_tools() {
    local requirements=$root/scripts/packages/requirements.txt
    cmp -s "$requirements" "$venv/installed.txt" && return
    install_packages python
    echo "Installing the Python test tools" >&2
    quietly /usr/bin/python3 -m venv --system-site-packages "$venv"
    quietly "$venv/bin/pip" install -r "$requirements"
    cp "$requirements" "$venv/installed.txt"
}

# Makes an environment with the packages of a list, unless it has them.
install_environment() {
    local list=$1 environment=$2
    cmp -s "$list" "$environment/installed.txt" && return
    echo "Installing ${list#"$root"/}" >&2
    quietly /usr/bin/python3 -m venv --clear --without-pip "$environment"
    quietly "$venv/bin/uv" pip install --system-certs --python "$environment/bin/python" -r "$list"
    cp "$list" "$environment/installed.txt"
}

# Makes an environment with real PyTorch for CUDA, about 5 GB, for each list in packages/pytorch.
# The same tests need RMM.
install_pytorch() {
    local list
    install_rmm
    for list in "$root"/scripts/packages/pytorch/*.txt; do
        install_environment "$list" "${ALLOCRIG_PYTORCH:-$root/build/pytorch}/$(basename "$list" .txt)"
    done
}

install_rmm() {
    install_environment "$root/scripts/packages/rmm.txt" "${ALLOCRIG_RMM:-$root/build/rmm}"
}

# Configures and builds a CMake preset.
build() {
    quietly cmake -S "$root" --preset "$1" -DALLOCRIG_PYTHON="$venv/bin/python"
    (cd "$root" && quietly cmake --build --preset "$1")
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) || {
        echo "$output" >&2
        return 3
    }
}
