"""The embedded engine: `pool` in the daemon, and a `worker` process for each loaded model."""
