"""What a command's outputs may replace: the rule, the kinds of output, and what counts as input."""
