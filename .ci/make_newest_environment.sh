#!/bin/sh
# Makes the virtual environment $1 with Python 3.13, for which there is no MXNet.

try() { "$@" -c 'import sys; sys.exit(sys.version_info[:2] != (3, 13))' 2>/dev/null; }

for python in python3.13 "$(pyenv root 2>/dev/null || echo "$HOME/.pyenv")"/versions/3.13*/bin/python; do
    try "$python" && "$python" -m venv --clear "$1" && exit 0
done
if command -v uv >/dev/null; then
    uv venv --clear --seed --python 3.13 "$1" && exit 0
fi
if command -v micromamba >/dev/null; then
    rm -rf "$1" && micromamba create -yq -p "$(realpath -m "$1")" -c conda-forge python=3.13 pip && exit 0
fi
echo "error: there is no Python 3.13 on the PATH or in pyenv, and no uv or micromamba to fetch it" >&2
exit 2
