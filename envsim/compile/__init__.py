"""Builds of pure tensor functions, their cache, and CUDA graphs."""
