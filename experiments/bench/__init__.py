"""Benchmarks: PoPT and its peers, timed side by side."""
