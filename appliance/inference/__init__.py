"""Models: the embedded engine, upstream servers, and the catalog."""
