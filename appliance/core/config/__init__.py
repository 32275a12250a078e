"""The schema of config.toml, and where the appliance keeps its files."""
