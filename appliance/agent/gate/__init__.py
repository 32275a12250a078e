"""The one path of every tool call, with its permissions and hooks."""
