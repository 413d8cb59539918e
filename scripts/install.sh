#!/bin/sh
# Usage: install.sh VENV none|112|117. Installs the project with exactly one build of MXNet.
set -eu
venv=$1 cuda=$2
pip() { "$venv/bin/python" -m pip --quiet --disable-pip-version-check "$@"; }

case "$cuda" in
    none | 112 | 117) ;;
    *) echo "error: CUDA must be 117, 112 or none, not $cuda" >&2; exit 1 ;;
esac

echo "installing d2l_nmt in $venv" >&2
rm -f "$venv"/installed-*
# The builds share one directory, so a CUDA build goes before the CPU build comes, and vice versa.
if pip show mxnet-cu112 mxnet-cu117 >/dev/null 2>&1; then
    pip uninstall --yes mxnet mxnet-cu112 mxnet-cu117 2>/dev/null
fi
pip install --editable .
if [ "$cuda" != none ]; then
    "$venv/bin/python" scripts/requirements.py cuda > "$venv/extra-cuda.txt"
    pip install -r "$venv/extra-cuda.txt"
    pip uninstall --yes mxnet
    pip install --no-deps "mxnet-cu$cuda==1.9.1"
fi
echo "$cuda" > "$venv/cuda"
