"""Work on many files in one step: code loops, each file gets a fresh context, and the model sees a table."""
