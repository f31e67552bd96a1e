"""Rewards, observations and terminations, each one named function."""
