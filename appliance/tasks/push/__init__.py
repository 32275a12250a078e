"""Messages to a person's phone."""
