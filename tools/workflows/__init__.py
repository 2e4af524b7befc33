"""What the commands do, as functions that return results: `rexdet.train` and its kin."""
