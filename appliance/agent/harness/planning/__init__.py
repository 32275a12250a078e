"""Short tasks for a small model: it says what the files should become, and the program makes the calls."""
