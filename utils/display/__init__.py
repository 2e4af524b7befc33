"""What is shown to a person: pictures with boxes, plots and tables."""
