"""How many agents a job takes, by a rule of thumb from the physics. `domain.py` says where it can be trusted."""

import math
import statistics
from dataclasses import dataclass

from envsim.config.limits import top_speed_time
from envsim.config.task import Task
from envsim.scene.regions import plan_regions
from heuristics.sizing.team import ImpossibleJobError, Team

# Fitted to the teacher on `floor`. docs/deploy.md compares the rule with measurement.
USEFUL_SHARE = 0.85  # of a front-row agent's force
LONG_TRIP = 0.7  # of the longest that the regions allow: about one in twenty is longer
APPROACH = 1.5  # times the steps of a straight run to the payload, for getting behind it and forming up
AWKWARD_SHAPE = 0.75  # what is left of the useful share with a shape of several parts
BY_SENSORS = 0.75  # the same for a policy that does not know the true poses; checked with the generalist


def by_rule(task: Task, max_agents: int, by_sensors: bool = False) -> Team | None:
    """The fewest agents that overcome the floor and arrive in time, or None if that is more than `max_agents`.

    The rule errs on the large side, so None does not mean that the job cannot be done.
    """
    job = Job.of(task, by_sensors)
    for agents in range(1, max_agents + 1):
        if job.steps(agents) <= task.max_steps:
            return Team(agents, job.reasoning(agents))
    return None


def fewest_with_traction(task: Task) -> int:
    """Of twist drives, that can move the lightest payload at all. Other agents might move one by ramming it."""
    holding = task.payload.lightest * task.payload.friction[0]
    return max(1, math.ceil(holding / task.agents.strongest_force)) if task.has_twist_drive else 1


def check_strong_enough(task: Task, max_agents: int) -> None:
    """Refuses a payload that half of all teams could not move, even if none of their force were lost."""
    job = Job.of(task, by_sensors=False)
    if max_agents * job.force <= job.friction:
        raise ImpossibleJobError(
            f"too few agents: the floor holds the payload with {job.friction:.3g} N, "
            f"and the {max_agents} at hand have {max_agents * job.force:.3g} N in all"
        )


@dataclass(frozen=True)
class Job:
    """The hard end of a task: its heaviest and smallest payload, and its longer journeys."""

    task: Task
    mass: float  # kg
    friction: float  # N
    force: float  # N, of the average agent
    abreast: float  # agents that fit side by side behind the payload
    distance: float  # m that the payload travels
    walk: float  # m that an agent travels to reach it
    useful_share: float  # of an agent's force

    @staticmethod
    def of(task: Task, by_sensors: bool) -> Job:
        payload, regions = task.payload, plan_regions(task)
        mass = max(payload.mass_range(outline)[1] for outline in payload.outlines)
        width = min(outline.width * payload.size_range(outline)[0] for outline in payload.outlines)
        across = regions.goal.right - regions.payload.left
        aside = max(regions.goal.top - regions.payload.bottom, regions.payload.top - regions.goal.bottom)
        useful_share = USEFUL_SHARE
        if any(len(outline.parts) > 1 for outline in payload.outlines):
            useful_share *= AWKWARD_SHAPE
        if by_sensors:
            useful_share *= BY_SENSORS
        return Job(
            task=task,
            mass=mass,
            friction=mass * payload.friction[1],
            force=task.agents.mean_force,
            abreast=width / (2 * statistics.fmean(task.agents.radius)),
            distance=LONG_TRIP * math.hypot(across, aside) - task.goal.radius,
            walk=math.hypot(regions.payload.right - regions.agents.left, regions.arena.depth / 2),
            useful_share=useful_share,
        )

    def pushers(self, agents: int) -> float:
        """How many of a team get their force to the payload. Those behind the front row help less and less."""
        room = 1.5 * self.abreast**1.5
        return self.useful_share * room * math.log1p(agents / room)

    def steps(self, agents: int) -> float:
        """That a long trip takes. Infinite if the floor holds the payload."""
        pushers, agent_mass = self.pushers(agents), statistics.fmean(self.task.agents.mass)
        net_force = pushers * self.force - self.friction
        if net_force <= 0:
            return math.inf
        approach = APPROACH * self._steps_at_top_speed(self.walk, self.force / agent_mass)
        return approach + self._steps_at_top_speed(self.distance, net_force / (self.mass + pushers * agent_mass))

    def reasoning(self, agents: int) -> str:
        sentences = [
            f"The floor holds the {self.mass:.3g} kg payload with {self.friction:.3g} N.",
            f"About {self.abreast:.0f} agents fit abreast behind it, and {agents} of {self.force:.3g} N each bring "
            f"about {self.pushers(agents) * self.force:.3g} N to bear.",
            f"A long trip of {self.distance:.1f} m then takes about {self.steps(agents):.0f} steps, "
            f"within the {self.task.max_steps} allowed.",
        ]
        if agents > 1:
            sentences.append("One fewer leaves too little margin.")
        return " ".join(sentences)

    def _steps_at_top_speed(self, distance: float, acceleration: float) -> float:
        return distance / (acceleration * top_speed_time(self.task) * self.task.dt)
