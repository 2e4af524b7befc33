"""rexdet trains object detectors. Importing it, or any module of it, makes MXNet importable."""

# This file is installed as rexdet/__init__.py (see setup.py).
import rexdet.core  # noqa: F401
