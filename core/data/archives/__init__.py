"""Data sets that are given as a .zip, and the cache into which they are unpacked."""
