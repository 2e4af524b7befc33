"""The formats that are rows of plain text."""
