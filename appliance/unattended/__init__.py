"""What the daemon does with nobody there: starting tasks at their times and for their files, and telling people."""
