"""Reads settings and turns them into a run. None of it is for use outside rexdet."""
