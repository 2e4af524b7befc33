"""MXNet's start-up and mending, devices and cards, and array helpers."""
