"""The embedder: finding its files, its worker process, and the daemon's side of that."""
