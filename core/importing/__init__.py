"""Detectors from the files that MXNet and GluonCV saved."""
