#!/bin/sh
# Make a virtual environment in the folder $1, with a Python that DGL has wheels for. PYTHON names the first to try.
set -eu

"$1/bin/python" -m pip --version >/dev/null 2>&1 && exit 0
for python in "${PYTHON:-python3.11}" python3.11 python3.12 python3 python; do
    if "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))' 2>/dev/null; then
        exec "$python" -m venv "$1"
    fi
done
if command -v uv >/dev/null; then
    exec uv venv --seed --python 3.11 "$1"
fi
echo "Install Python 3.11 or 3.12 with its venv module, or install uv, and run make again." >&2
exit 1
