"""SQLite: the event log, keys and their migrations."""
