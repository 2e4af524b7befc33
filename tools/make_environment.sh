#!/bin/sh
# Makes the virtual environment $1 with a Python that MXNet runs on, or says how to get one.

if [ "$(uname -sm)" != "Linux x86_64" ]; then
    echo "error: rexdet needs Linux on x86-64, and this is $(uname -sm). Use Docker:" >&2
    echo "  docker build -t rexdet . && docker run --rm -v \"\$PWD:/work\" rexdet train --config demo" >&2
    exit 2
fi

for python in ${PYTHON:-python3 python3.12 python3.11 python3.10}; do
    "$python" -c 'import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, 12))' \
        2>/dev/null || continue
    "$python" -m venv "$1" && exit 0
    echo "error: $python cannot make an environment. On Debian and Ubuntu, run" >&2
    echo "  sudo apt-get install $(basename "$python")-venv" >&2
    exit 2
done

found=$("${PYTHON:-python3}" --version 2>/dev/null || echo none)
echo "error: rexdet needs Python 3.10, 3.11 or 3.12, and found $found. With uv (docs.astral.sh/uv), run" >&2
echo "  uv python install 3.12 && make install PYTHON=\"\$(uv python find 3.12)\"" >&2
exit 2
