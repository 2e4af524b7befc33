"""The commands. `python tools/NAME.py` and `rexdet NAME` are the same."""
