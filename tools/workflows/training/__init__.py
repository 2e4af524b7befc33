"""A training run, from its settings to its results."""
