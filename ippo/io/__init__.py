"""Checkpoints, their migrations, and export."""
