"""Keeping the box: its installed service, its log, upgrading and uninstalling."""
