"""Routes among obstacles."""
