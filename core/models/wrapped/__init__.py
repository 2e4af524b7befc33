"""GluonCV's own SSD, YOLOv3 and CenterNet, with their targets and losses, as `Detector`s."""
