"""Starting a sandboxed process, and holding it to its limits."""
