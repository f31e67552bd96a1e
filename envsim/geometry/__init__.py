"""Plane vectors, convex shapes and payload outlines."""
