"""Values, protocols and errors that every other package shares. Only `io` touches files, processes or the network."""
