#!/usr/bin/env bash
# Installs McStas from conda-forge, with the libraries that its components link, and prints the value for MCSTAS.
set -euo pipefail
prefix=${1:-/opt/mcstas}
resources=$prefix/share/mcstas/resources

if [[ ! -d $resources ]]; then
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
        mcstas-core=3.7.25 mcstas-data ncrystal-core mcpl-core gsl >&2
fi
echo "$resources"
