"""A task: its settings, how they are read from YAML, and their limits."""
