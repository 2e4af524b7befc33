"""The formats that are JSON, or a JSON value on each line."""
