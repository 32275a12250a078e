"""Benchmarks of the engine. docs/performance.md gives the commands."""
