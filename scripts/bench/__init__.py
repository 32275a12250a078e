"""Benchmarks of the engine. docs/internals/measurements.md gives the commands."""
