#!/bin/sh
# Makes the virtual environment $1, with a Python that MXNet runs on if there is one.

for newest in 12 99; do
    for python in ${PYTHON:-python3 python3.12 python3.11 python3.10 python3.13}; do
        "$python" -c "import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, $newest))" \
            2>/dev/null || continue
        "$python" -m venv "$1" && exit 0
        echo "error: $python cannot make an environment. On Debian and Ubuntu, run" >&2
        echo "  sudo apt-get install $(basename "$python")-venv" >&2
        exit 2
    done
done

found=$("${PYTHON:-python3}" --version 2>/dev/null || echo none)
echo "error: rexdet needs Python 3.10 or later, and found $found. With uv (docs.astral.sh/uv), run" >&2
echo "  uv python install 3.12 && make install PYTHON=\"\$(uv python find 3.12)\"" >&2
exit 2
