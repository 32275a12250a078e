"""What the program says to the model."""
