"""From a path to clean records. `formats/` has a module for each label format."""
