"""Runs `rexdet outline` on this clone's code."""

if __name__ == "__main__":
    import _script

    _script.run("outline")
