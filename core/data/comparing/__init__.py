"""Which pictures are copies of each other, or neighbouring frames of a clip."""
