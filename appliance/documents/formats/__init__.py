"""A reader for each kind of document. They all run inside the sandbox."""
