"""What runs on a robot. None of it imports torch."""

from experiments.robot.driver import Driver, Status

__all__ = ["Driver", "Status"]
