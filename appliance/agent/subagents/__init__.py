"""Runs under a run: delegated work and the verifier."""
