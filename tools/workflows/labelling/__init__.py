"""The rounds of labelling: what to label next, and what to correct."""
