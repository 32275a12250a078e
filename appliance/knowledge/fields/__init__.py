"""A collection's fields: values that a model finds in each document, that code checks, and that SQL can sum."""
