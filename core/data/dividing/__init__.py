"""Which pictures are trained on, and which are kept apart for scoring."""
