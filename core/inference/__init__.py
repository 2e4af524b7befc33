"""What the predictor is made of: engines that run a graph, tiles, masks and the pipeline."""
