"""What goes into a prompt, and the token budget that bounds it."""
