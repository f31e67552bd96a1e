"""MuJoCo in place of our physics, as a second opinion on a policy for wheeled robots."""
