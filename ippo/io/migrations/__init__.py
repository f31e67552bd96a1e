"""Brings what earlier releases stored up to date, in memory. The files themselves are never rewritten."""
