"""Commands in bubblewrap, and the staged changes that they make."""
