"""Rules that need no training: how many agents a job takes, and scripted pushers."""
