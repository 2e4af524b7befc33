"""Objects in a picture: their boxes and outlines, and how they move with it."""
