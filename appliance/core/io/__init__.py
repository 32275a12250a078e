"""File, process and HTTP plumbing that several packages use."""
