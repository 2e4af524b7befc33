"""Writing data sets: in another layout, or as labels to correct in a labelling tool."""
