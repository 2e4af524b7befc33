"""The typed settings, how they are read, and the objects that they describe."""
