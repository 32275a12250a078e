"""Values that a model finds in one document and that code checks, for a collection's fields and for `ask_each`."""
