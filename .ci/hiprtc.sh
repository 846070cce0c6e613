#!/usr/bin/env bash
# Installs AMD's run-time compiler from conda-forge, and prints the value for ROCM_PATH. It needs no GPU.
set -euo pipefail
prefix=${1:-/opt/hiprtc}

if [[ ! -e $prefix/lib/libhiprtc.so ]]; then
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge hip-runtime-amd=6.3 >&2
fi
echo "$prefix"
