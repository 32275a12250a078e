"""The service that manages runs: it starts, resumes, reviews and expires them."""
