"""`rexdet serve`: a detector behind HTTP."""
