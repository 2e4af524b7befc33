"""Runs `rexdet serve` on this clone's code."""

if __name__ == "__main__":
    import _script

    _script.run("serve")
