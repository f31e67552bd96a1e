"""The actor, the critics, and the inputs that they compute from observations."""
