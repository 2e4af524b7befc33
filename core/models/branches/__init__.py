"""What RexDet can find besides upright boxes: rotated boxes, masks and keypoints."""
