"""Runs `rexdet evaluate` on this clone's code."""

if __name__ == "__main__":
    import _script

    _script.run("evaluate")
