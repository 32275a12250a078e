"""A task that is tried more than once, so that only what two attempts agree on is applied unwatched."""
