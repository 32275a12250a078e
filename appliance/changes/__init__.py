"""A set of changes to a folder: recording it, showing it, applying it and undoing it."""
