"""The loop, its context, and the gate that every tool call passes."""
