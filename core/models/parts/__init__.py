"""What detectors share: layers, necks, heads, anchors, assigners and losses."""
