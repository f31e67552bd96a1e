"""Where everything starts."""
