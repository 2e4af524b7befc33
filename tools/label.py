"""Runs `rexdet label` on this clone's code."""

if __name__ == "__main__":
    import _script

    _script.run("label")
