"""What runs in a collection's own processes, so that a hung folder or a hostile file costs only those."""
