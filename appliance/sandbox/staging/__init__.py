"""Turning what commands write into snapshots, and settling those."""
