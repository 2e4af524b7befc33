"""Following objects through a video, and counting those that cross a line or enter a zone."""
