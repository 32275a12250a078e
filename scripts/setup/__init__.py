"""What scripts/start and scripts/test install. Standard library only: it runs before anything else is there."""
