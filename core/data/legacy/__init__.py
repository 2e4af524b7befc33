"""Brings in what was made with MXNet, GluonCV and SimpleDet: data sets and trained detectors."""
