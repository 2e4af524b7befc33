"""What objects have beyond a box and an outline, from the labels as written to columns."""
