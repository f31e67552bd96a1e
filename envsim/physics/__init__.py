"""Rigid-body motion: drives, contacts, floor friction and the integrator."""
