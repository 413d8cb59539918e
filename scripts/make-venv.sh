#!/bin/sh
# Usage: make-venv.sh DIR [PYTHON]. Makes an environment with a Python that MXNet runs on.
set -eu
venv=$1

fail() {
    echo "error: $*" >&2
    exit 1
}

supported() {
    "$1" -c 'import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, 12))' 2>/dev/null
}

case "$(uname -s) $(uname -m)" in
    "Linux x86_64" | "Linux aarch64" | "Darwin x86_64") ;;
    Darwin*) fail "MXNet has no wheel for Apple Silicon: use a Linux container, or an Intel Python under 'arch -x86_64 make'" ;;
    *) fail "MXNet has wheels for Linux and Intel macOS only: on Windows, use WSL" ;;
esac

if [ $# -gt 1 ]; then
    supported "$2" || fail "$2 is not Python 3.10, 3.11 or 3.12"
    set -- "$2"
else
    set -- python3 python3.12 python3.11 python3.10 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[012]*/bin/python
    if command -v uv >/dev/null && uv venv --quiet --seed --python '>=3.10,<3.13' "$venv"; then
        exit 0
    fi
fi

for python in "$@"; do
    if supported "$python"; then
        "$python" -m venv "$venv" && exit 0
        fail "$python cannot make an environment: on Debian or Ubuntu, run 'sudo apt install python3-venv'"
    fi
done
fail "MXNet needs Python 3.10, 3.11 or 3.12. Install uv (https://docs.astral.sh/uv/), which fetches one, or name yours: make PYTHON=/path/to/python3.12"
