"""What the predictor is made of: options, engines, tiles, masks and tracking."""
