"""Measuring a model and its harness on suites of tasks that code can check."""
