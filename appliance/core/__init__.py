"""Values, protocols, config and errors that every other package shares. No I/O."""
