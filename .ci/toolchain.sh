#!/usr/bin/env bash
# Installs nvcc, ptxas and cuobjdump from NVIDIA's wheels, unless they are on PATH. None needs a GPU or a driver.
set -euo pipefail
prefix=${1:-/usr/local}

# install FOLDER PACKAGE...: the wheels unpack into one toolkit, which is moved to FOLDER.
install() {
    local folder=$1 unpacked
    unpacked=$(mktemp -d)
    python3 -m pip install --quiet --no-deps --target "$unpacked" "${@:2}"
    mkdir -p "$folder" "$prefix/bin"
    cp -a "$unpacked/nvidia/cu13/." "$folder"
    rm -r "$unpacked"
}

# A script and not a link, since nvcc looks for the rest of the toolkit beside the name it was called by.
expose() {
    printf '#!/bin/sh\nexec %q "$@"\n' "$1/bin/$2" >"$prefix/bin/$2"
    chmod +x "$prefix/bin/$2"
}

if ! command -v nvcc >/dev/null; then
    cuda=$prefix/cuda
    install "$cuda" nvidia-cuda-{nvcc,crt,runtime,cccl}=='13.0.*' nvidia-nvvm=='13.0.*'
    ln -sfn lib "$cuda/lib64"
    expose "$cuda" nvcc
    expose "$cuda" ptxas
fi
if ! command -v cuobjdump >/dev/null; then
    install "$prefix/cuobjdump" 'nvidia-cuda-cuobjdump>=13,<14'
    expose "$prefix/cuobjdump" cuobjdump
fi
