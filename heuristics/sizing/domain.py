"""The jobs that the rule was checked on: a square on `floor`, for two policies. All others are measured."""

from dataclasses import dataclass

from envsim.config.loading import load_task
from envsim.config.schema import flatten, to_plain
from envsim.config.task import Task


@dataclass(frozen=True)
class Squares:
    size: tuple[float, float]  # m
    mass: tuple[float, float]  # kg


CHECKED = {
    "teacher": Squares(size=(0.15, 0.45), mass=(1.5, 14)),
    "generalist": Squares(size=(0.3, 0.5), mass=(1, 12)),  # behind a small, heavy one, its crowd gets in its own way
}
FREE_SETTINGS = "agents.count", "payload.size", "payload.mass"


def checked_task() -> Task:
    return load_task("floor", {"agents.formation": "even"})


def unchecked(task: Task, policy: str | None) -> str | None:
    """What takes a job outside the rule's domain, or None. `policy` is the name of one of PoPT's own.

    Every setting but the free ones must be as it was in the check, so a new setting needs no entry here.
    """
    if policy not in CHECKED:
        return "this policy"
    checked = flatten(to_plain(checked_task()))
    for key, value in flatten(to_plain(task)).items():
        if key not in FREE_SETTINGS and value != checked.get(key):
            return f"this {key}"
    (square,) = task.payload.outlines
    if not _is_one_value_within(task.payload.size_range(square), CHECKED[policy].size):
        return "this payload.size"
    if not _is_one_value_within(task.payload.mass, CHECKED[policy].mass):
        return "this payload.mass"
    return None


def _is_one_value_within(given: tuple[float, float], limits: tuple[float, float]) -> bool:
    (low, high), (lowest, highest) = given, limits
    return low == high and lowest <= low <= highest
