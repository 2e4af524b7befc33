"""Help with labelling: which pictures to label next, and which labels are probably wrong."""
