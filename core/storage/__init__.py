"""Checkpoints and their migrations, and putting weights into a detector."""
